"""What a workflow asks of one attempt."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from pawl.settings.sections.safety import Gate
from pawl.settings.sections.workers import Worker

if TYPE_CHECKING:
    from pawl.guardrails.rules import Rule
    from pawl.tools.tool import Tool


class Job(Struct, frozen=True):
    name: str
    """Unique in the run, and with no slash: the scope of the attempt's events."""
    task: str
    agent: str | None = "build"
    """With none, nobody works, and the gates judge the files as they are."""
    gates: tuple[Gate, ...] = ()
    root: Path | None = None
    """A worktree, if not the workspace itself."""
    model: str | None = None
    worker: Worker | None = None
    rounds: int | None = None
    """How often a failed gate goes back to the worker, if not as the settings say."""
    timeout: float | None = None
    budget: float | None = None
    since: str | None = None
    """An earlier attempt. Tests are cross-checked against its start, not this one's."""
    also_since: str | None = None
    """An earlier attempt. Tests are cross-checked against its start as well as this one's."""
    allowed_test_edits: Sequence[str] = ()
    checkpoint: int | None = None
    """The step number that its end has in the history."""
    env: Mapping[str, str] = {}
    """More variables for its commands."""
    withheld: Sequence[str] = ()
    """Tools that the built-in agent is not given."""
    decisive: bool = False
    """Its failure ends the workflow, so a resume takes it up again."""
    rules: "Sequence[Rule]" = ()
    """On what may change, besides the guardrails."""
    tools: "Sequence[Tool]" = ()
    """For the built-in agent, besides those of its profile."""
    tries_the_start: bool = True
    """A gate that fails for good is run on the starting files too, to say how it stood then."""
    is_committed: bool = False
    """Its work ends up in a commit, so the gates must not need a new file that git ignores."""
    is_advice: bool = False
    """Its answer is only a proposal, so no review or evaluation judges it as work."""
