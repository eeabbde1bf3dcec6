"""The log entry, and the state that the log keeps from one event to the next."""

from collections import Counter, defaultdict
from typing import Any, Literal

from pawl.journal.events import Facts

Level = Literal["debug", "info", "warning", "error"]
LogEntry = dict[str, Any]


def make_entry(event: str, level: Level = "debug", /, **fields: Any) -> LogEntry:
    """Return a log entry with the event name `event`, a level and further fields."""
    return fields | {"event": event, "level": level}


class WorkflowProgress:
    """What a workflow has done so far. `usd`, `steps` and `gates` are keyed by attempt."""

    def __init__(self) -> None:
        self.workflow = self.task = ""
        self.started_at = 0.0
        self.started_stages: set[str] = set()
        self.usd: defaultdict[str, float] = defaultdict(float)
        self.steps: Counter[str] = Counter()
        self.gates: defaultdict[str, dict[str, bool]] = defaultdict(dict)


class LogState:
    """The values from earlier events that later log entries repeat."""

    def __init__(self) -> None:
        self.scope = ""
        """The scope of the event that is being converted."""
        self.at = 0.0
        self.progress = WorkflowProgress()
        self.start_fields: LogEntry = {}
        """The run's prompt and timeout, which each `agent.loop.start` entry repeats."""
        self.run_id = ""
        self.streams = True
        self.spent = 0.0
        self.arguments: dict[str, Facts] = {}
        """The arguments of the tool call that is under way in each scope."""
        self._totals: defaultdict[str, Counter[str]] = defaultdict(Counter)

    @property
    def totals(self) -> Counter[str]:
        """The counts of turns, steps and calls in the current scope."""
        return self._totals[self.scope]
