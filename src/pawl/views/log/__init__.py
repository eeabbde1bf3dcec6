"""The journal as log entries, under the event names that architect's users query with jq.

A family of entries is a function `(event, memory)`, listed in `_FAMILIES`.
"""

from collections.abc import Iterator
from datetime import UTC, datetime

from pawl.journal.events import Record
from pawl.views.log import attempt, run
from pawl.views.log.entry import Entry, Memory

_FAMILIES = (
    run.run_entries,
    attempt.model_entries,
    attempt.context_entries,
    attempt.tool_entries,
    attempt.guardrail_entries,
    attempt.hook_entries,
    attempt.gate_entries,
    attempt.subagent_entries,
    run.stage_entries,
)


def timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat().replace("+00:00", "Z")


class Log:
    def __init__(self) -> None:
        self._memory = Memory()

    def recall(self, record: Record) -> None:
        for _ in self.entries(record):
            pass

    def entries(self, record: Record) -> Iterator[Entry]:
        self._memory.scope, self._memory.at = record.scope, record.at
        common = {"timestamp": timestamp(record.at), "logger": "pawl", "scope": record.scope}
        for family in _FAMILIES:
            for entry in family(record.event, self._memory):
                yield entry | common
