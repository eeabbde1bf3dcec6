"""The division of a run into units of work: its stages, and any attempts outside a stage."""

from collections import Counter
from dataclasses import dataclass, field

from pawl.journal import events
from pawl.journal.state import attempt_of


@dataclass(eq=False)
class WorkUnit:
    """A stage, or an attempt that belongs to no stage, with its status, time and cost."""

    name: str
    kind: str
    number: int
    began: float
    last_event_at: float
    seconds: float = 0.0
    """The time spent, without the time between a stop and its resume."""
    status: str = "running"
    title: str = ""
    facts: events.Facts = field(default_factory=dict)
    tokens_in: int = 0
    tokens_out: int = 0
    usd: float = 0.0

    @property
    def has_ended(self) -> bool:
        return self.status != "running"


class WorkUnitTracker:
    """A tracker that assigns each journal record to a unit of work, and keeps the units' totals."""

    def __init__(self) -> None:
        self.by_name: dict[str, WorkUnit] = {}
        self._counts: Counter[str] = Counter()
        self._latest: WorkUnit | None = None

    def track(self, record: events.Record) -> WorkUnit | None:
        """Apply the next record, and return the unit that it belongs to.

        A record of the run itself belongs to the latest unit, or to None before the first.
        """
        unit = self._find_unit(attempt_of(record.scope))
        match event := record.event:
            case events.StageChanged() if event.status != "queued":
                unit = self.by_name.get(event.name) or self._add_unit(
                    event.name, event.kind, record.at
                )
                unit.title, unit.facts = event.title or unit.title, unit.facts | event.facts
                unit.number = unit.facts.get("iteration", unit.number)
                unit.status = event.status
            case events.AgentStarted() if not unit:  # Gates alone are no unit of work.
                unit = self._add_unit(attempt_of(record.scope), "attempt", record.at)
            case events.AttemptFinished() if unit and unit.kind == "attempt":
                unit.status = "failed" if event.verdict.failure else "passed"
            case events.ModelAsked() if unit and unit.kind == "attempt":  # It was resumed.
                unit.status = "running"
            case events.RunResumed():
                for each in self.by_name.values():
                    each.last_event_at = record.at
            case events.ModelReplied() if unit:
                unit.usd += event.usd
                if usage := event.reply.usage:
                    unit.tokens_in += usage.input_tokens
                    unit.tokens_out += usage.output_tokens
            case events.ModelFailed() if unit:
                unit.usd += event.usd
        if unit:
            unit.seconds += record.at - unit.last_event_at
            unit.last_event_at, self._latest = record.at, unit
        return self._latest

    def _find_unit(self, attempt: str) -> WorkUnit | None:
        """Return the unit named `attempt`, or named by its longest prefix before a dash."""
        while attempt and attempt not in self.by_name:
            attempt = attempt.rpartition("-")[0]
        return self.by_name.get(attempt)

    def _add_unit(self, name: str, kind: str, at: float) -> WorkUnit:
        self._counts[kind] += 1
        self.by_name[name] = WorkUnit(name, kind, self._counts[kind], began=at, last_event_at=at)
        return self.by_name[name]
