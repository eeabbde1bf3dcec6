"""The tries that a queue is made of, and how rivals at one task are ranked."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.events import Verdict
from pawl.settings.documents import checked, read_document, read_text


def read_tasks(file: Path) -> tuple[str, ...]:
    """A YAML or JSON list, or else one task a line."""
    if file.suffix.lower() in (".yaml", ".yml", ".json"):
        tasks = checked(read_document(file) or [], tuple[str, ...], file)
    else:
        lines = map(str.strip, read_text(file).split("\n"))
        tasks = tuple(line for line in lines if line and line.split()[0].strip("#"))
    if not tasks:
        raise Fault(catalog.CONFIG_INVALID, f"{file}: holds no task")
    return tasks


_STATUS_POINTS = {"success": 30, "partial": 15, "timeout": 5, "failed": 0}


class Entry(Struct, frozen=True):
    """One try at one task."""

    number: int
    task_number: int
    task: str
    model: str | None

    @property
    def name(self) -> str:
        return f"parallel-{self.number}"


class Outcome(Struct, frozen=True):
    entry: Entry
    verdict: Verdict
    branch: str
    steps: int
    cost: float
    checks: dict[str, bool]

    @property
    def passed(self) -> bool:
        return not self.verdict.failure

    @property
    def status(self) -> str:
        if not (failure := self.verdict.failure):
            return "success"
        return "timeout" if failure.row.stop_reason == "timeout" else failure.row.status

    def score(self, rivals: Sequence["Outcome"]) -> float:
        """Out of 100: 40 for checks, 30 for status, 20 for few steps and 10 for low cost."""
        checks = sum(self.checks.values()) / len(self.checks) if self.checks else 0.5
        points = 40 * checks + _STATUS_POINTS[self.status]
        if self.steps:
            points += 20 * _saving(self.steps, max(rival.steps for rival in rivals))
            points += 10 * _saving(self.cost, max(rival.cost for rival in rivals))
        return round(points, 1)


def entries_for(tasks: Sequence[str], models: Sequence[str], tries: int) -> list[Entry]:
    """One task goes to every model. Of several, the Nth goes to the Nth model, if there is one."""
    pairs: list[tuple[int, str | None]] = [(0, model) for model in models]
    if len(tasks) > 1 or not models:
        pairs = [(index, dict(enumerate(models)).get(index)) for index in range(len(tasks))]
    repeated = (pair for pair in pairs for _ in range(tries))
    return [
        Entry(number, index + 1, tasks[index], model)
        for number, (index, model) in enumerate(repeated, 1)
    ]


def rankings(outcomes: Sequence[Outcome]) -> list[list[Outcome]]:
    """For each task, its tries with the best first."""
    by_task: dict[int, list[Outcome]] = {}
    for outcome in outcomes:
        by_task.setdefault(outcome.entry.task_number, []).append(outcome)
    return list(map(_ranked, by_task.values()))


def _ranked(rivals: list[Outcome]) -> list[Outcome]:
    """No saving makes up for a failed gate."""
    return sorted(rivals, key=lambda each: (not each.passed, -each.score(rivals)))


def _saving(used: float, most: float) -> float:
    return 1 - used / most if most else 1
