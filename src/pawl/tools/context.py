"""Where guardrails and hooks meet the work.

These classes do nothing, so that a run with no rule and no hook loads neither. The real ones are
in `guards` and `hooks`.
"""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.journal.conversation import Conversation
from pawl.journal.events import Facts, Verdict
from pawl.journal.writer import Journal
from pawl.models.protocol import BYTES_PER_TOKEN
from pawl.settings.schema import Settings
from pawl.tools.arguments import ToolArguments
from pawl.workspace.changes.baseline import Baseline
from pawl.workspace.sandbox.shells import Shells

_UNLIMITED_RESULT_TOKENS = 100_000


class Visit(Struct):
    """One tool call, on its way through the checks."""

    step: int
    tool: str
    arguments: Facts
    notes: list[str] = []
    """What the model reads after the tool's own output."""


class Breach(Struct, frozen=True):
    """A rule that a change breaks."""

    fault: Fault
    paths: Sequence[str] = ()
    """The edits to refuse or undo. With none, it is a warning."""


class GateEvidence(Protocol):
    """What tells a gate's change to a file from one that the user made at the same time."""

    @property
    def passed_by_rewriting(self) -> bool:
        """Whether the gates failed, changed files, and then passed."""

    def rewritten_again(self, snapshot: str, paths: Sequence[str]) -> Collection[str]:
        """Run the gates with these paths as `snapshot` has them, and return those that change."""


class Guard:
    """Holds a worker's calls, and the changes that they make, to the guardrails."""

    def vet(self, action: ToolArguments) -> None:
        """Raise a `Fault` if the call can be seen to break a rule."""

    def hides(self, path: str) -> bool:
        """Whether searches and listings leave this path out."""
        return False

    def count(self, action: ToolArguments) -> None:
        """Take note of a call that is about to run."""

    def enforce(
        self, action: ToolArguments | None = None, gates: GateEvidence | None = None
    ) -> None:
        """Undo what has changed against the rules. `action` is the call that has just ended."""

    def take_breaches(self) -> Breach | None:
        """Return, as one, the breaches that the worker has not been told of."""
        return None

    def untested(self) -> Fault | None:
        """An objection, if tests must follow edits and have not."""
        return None


class Hooks:
    def within(self, journal: Journal, conversation: Conversation) -> "Hooks":
        """The same hooks, for another conversation of the attempt."""
        return self

    def before_call(self, visit: Visit) -> bool:
        """Whether the arguments were rewritten. Raises a `Fault` to deny the call."""
        return False

    def after_call(self, visit: Visit, output: str, succeeded: bool) -> None:
        pass

    def on_error(self, visit: Visit, fault: Fault) -> None:
        pass

    def before_request(self) -> None:
        pass

    def after_reply(self, has_calls: bool) -> None:
        pass

    def before_compression(self) -> None:
        pass

    def begin(self, task: str, agent: str) -> None:
        pass

    def before_commit(self, base: Callable[[], str]) -> Fault | None:
        """Return an objection to what differs from the snapshot that `base` gives."""
        return None

    def end(self, verdict: Verdict) -> None:
        pass


class AttemptContext(Struct, frozen=True):
    root: Path
    """The workspace: absolute, with symlinks resolved."""
    settings: Settings
    journal: Journal
    halt: Halt
    shells: Shells
    baseline: Baseline
    outputs: Path
    """A private folder for output that was too long to show. It may not exist yet."""

    guard: Guard = Guard()
    hooks: Hooks = Hooks()

    @property
    def result_bytes(self) -> int:
        """The most text that one result may hold."""
        tokens = self.settings.context.max_tool_result_tokens or _UNLIMITED_RESULT_TOKENS
        return tokens * BYTES_PER_TOKEN
