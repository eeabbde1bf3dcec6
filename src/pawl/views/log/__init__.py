"""The journal as log entries, under the event names that architect's users query with jq.

Each function in `_CONVERTERS` takes `(event, state)` and yields the entries for one topic.
"""

from collections.abc import Iterator
from datetime import UTC, datetime

from pawl.journal.events import Record
from pawl.views.log import attempt, run
from pawl.views.log.entry import LogEntry, LogState

_CONVERTERS = (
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


def format_timestamp(at: float) -> str:
    """Format seconds since the epoch as an ISO 8601 time in UTC."""
    return datetime.fromtimestamp(at, UTC).isoformat().replace("+00:00", "Z")


class LogConverter:
    """A converter from one run's journal records, taken in order, to log entries."""

    def __init__(self) -> None:
        self._state = LogState()

    def recall(self, record: Record) -> None:
        """Update the state from a record written before a resume, and drop its entries."""
        for _ in self.convert(record):
            pass

    def convert(self, record: Record) -> Iterator[LogEntry]:
        """Yield the log entries for the next record of the journal."""
        self._state.scope, self._state.at = record.scope, record.at
        common = {"timestamp": format_timestamp(record.at), "logger": "pawl", "scope": record.scope}
        for convert in _CONVERTERS:
            for entry in convert(record.event, self._state):
                yield entry | common
