"""Records what failed in a slice and what fixed it, and recalls that for later slices."""

from collections.abc import Sequence
from functools import partial

from pawl.engine.lessons import error_line, name_changed_files, write_lessons
from pawl.engine.run import Run
from pawl.journal.state import AttemptState
from pawl.memory.store import format_entries, rank_by_relevance
from pawl.tools.arguments import Effect
from pawl.tools.context import AttemptContext
from pawl.tools.tool import Action, Tool
from pawl.workflows.plans.plan import Slice

_PROMPT_CHARACTERS = 2000
_RECALL_CHARACTERS = 4000
_QUOTE_CHARACTERS = 300


class Lessons:
    """A run's lessons. They are kept in the workspace itself, so slices in worktrees share them."""

    def __init__(self, run: Run, topic: str) -> None:
        self._run = run
        opening = run.formats.plan_memory(run.settings, topic, run.journal)
        self._memory = run.resources.enter_context(opening)

    def recall_for(self, part: Slice) -> str:
        """Return the lessons that are relevant to a slice, for its prompt."""
        return self._recall(part.text, _PROMPT_CHARACTERS)

    def recall_tool(self) -> Tool:
        """Return the `memory_recall` tool, with which a worker searches the lessons."""
        recall = self._recall

        class MemoryRecall(Action, frozen=True):
            """Search lessons from earlier work on this project: what failed, and what fixed it.
            They are hints, and may be out of date."""

            name = "memory_recall"
            effect = Effect.READS

            query: str

            def run(self, context: AttemptContext) -> str:
                return recall(self.query, _RECALL_CHARACTERS) or (
                    "No lesson matches. Try a file name or an error's words, or go on without."
                )

        return Tool.from_action(MemoryRecall)

    def record(self, part: Slice, tries: Sequence[str]) -> None:
        """Write a lesson if anything failed. `tries` names the finished attempts at the slice."""
        if text := _compose_lesson(part, [self._run.state.attempts[name] for name in tries]):
            write = partial(write_lessons, self._memory, "lesson", [text], self._run.journal)
            self._run.once(f"{tries[-1]}-lesson", type(None), write)

    def _recall(self, query: str, limit: int) -> str:
        return format_entries(rank_by_relevance(self._memory.search(), query), limit)


def _compose_lesson(part: Slice, tries: Sequence[AttemptState]) -> str | None:
    causes = dict.fromkeys(filter(None, map(_failure_cause, tries)))
    if not (causes and (last := tries[-1].verdict)):
        return None
    failed = f'"{part.title}" failed: {"; ".join(list(causes)[-2:])}.'
    files = name_changed_files(last) or "no file"
    if last.failure:
        return f"{failed} Work on {files} did not fix it."
    return f"{failed} It passed after work on {files}. {_excerpt(last.output or '')}".strip()


def _failure_cause(attempt: AttemptState) -> str | None:
    """Return why an attempt failed, unless an outage or a spent budget ended the run.

    Those say nothing about the project.
    """
    if gate := attempt.first_failed_gate:
        return f"its gate gave {error_line(gate)}"
    verdict = attempt.verdict
    if not (verdict and verdict.failure) or verdict.ends_run:
        return None
    return f"{verdict.failure.code} ({_excerpt(verdict.failure.evidence)})"


def _excerpt(text: str) -> str:
    return " ".join(text.split())[:_QUOTE_CHARACTERS]
