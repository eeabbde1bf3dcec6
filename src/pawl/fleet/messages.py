"""All that Temporal gets to see: numbers, commits and short reasons."""

from dataclasses import dataclass, field

WORKFLOW = "pawl-job"
ACTIVITY = "pawl-turn"


@dataclass(frozen=True)
class Setback:
    """Why a task is not finished."""

    code: str
    evidence: str


@dataclass
class Ledger:
    charged: float = 0
    """Dollars that were spent, or that a lost worker may have spent."""
    turns: int = 0
    setback: Setback | None = None
    """The first that a task was given up for."""


@dataclass
class Order:
    """What is left of a job."""

    job: str
    remote: str
    spec: str
    """The commit that holds the tasks and the settings."""
    waiting: list[int]
    at_once: int
    budget: float | None
    lost_after: float
    chained: bool
    """Each task starts from the result of the one before, and a failure ends the job."""
    ledger: Ledger = field(default_factory=Ledger)


@dataclass(frozen=True)
class Turn:
    """One worker's go at one task."""

    job: str
    remote: str
    spec: str
    task: int
    number: int
    """Of two turns at a task, only the higher may push."""
    allowance: float | None


@dataclass(frozen=True)
class Receipt:
    spent: float
    passed: bool = False
    setback: Setback | None = None
