"""Holding a worker to the rules, by what really changes between one snapshot and the next."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.guardrails import precheck
from pawl.guardrails.rules import Edit, GuardedFiles, Rule, Work, breaches_of, rules_of
from pawl.journal.change_history import WORKER
from pawl.journal.events import Author, Remembered
from pawl.journal.state import RunState
from pawl.tools.arguments import Effect, ToolArguments
from pawl.tools.context import AttemptContext, Breach, GateEvidence, Guard
from pawl.tools.file_access import printable
from pawl.tools.file_tools import DeleteFile
from pawl.tools.file_walk import Tree
from pawl.tools.run_command import RunCommand
from pawl.workspace.changes.change_set import ChangeSet
from pawl.workspace.changes.undo import listed
from pawl.workspace.files import resolve
from pawl.workspace.git.command import Git, is_ancestor
from pawl.workspace.snapshots.repository import unique_name

REJECTED = "rejected"
"""The folder of the run that keeps what was undone."""

_MOST_TOLD = 10
_RUNNING_ITS_CODE: tuple[Author, ...] = ("gate", "background")


class _Counts(Struct):
    """What the guard must remember across a resume."""

    judged: int = 0
    """The position up to which the history has been judged."""
    commands: int = 0
    is_untested: bool = False


class RuleGuard(Guard):
    """Enforces the guardrails of the settings, and `extra` rules of the job's own.

    In the user's checkout, a change made while a gate or a background process runs may be the
    user's. There only protected and sensitive files are put back.
    """

    def __init__(
        self,
        context: AttemptContext,
        extra: Sequence[Rule],
        state: RunState,
        hook_scripts: Collection[str],
    ) -> None:
        self._root, self._baseline, self._journal = context.root, context.baseline, context.journal
        self._tracker = tracker = context.baseline.tracker
        self._settings = settings = context.settings.guardrails
        self._files = GuardedFiles(settings)
        self._rules = [*extra, *rules_of(settings)]
        self._hook_scripts = hook_scripts
        self._authors = (*WORKER, *_RUNNING_ITS_CODE) if tracker.is_private else WORKER
        self._key = f"{context.journal.scope}-guard"
        self._counts = msgspec.convert(state.remembered.get(self._key, {}), _Counts)
        self._earlier: dict[str, Edit] = {}
        if self._counts.judged:
            earlier = tracker.changes(context.baseline.position, self._counts.judged)
            edits = self._edits(earlier, (*self._authors, "pawl"))
            self._earlier = {edit.path: edit for edit in edits}
        self._unsaid: list[Breach] = []

    def vet(self, action: ToolArguments) -> None:
        if isinstance(action, RunCommand):
            precheck.vet_command(action, self._settings, self._root)
            self._vet_the_count()
        elif path := getattr(action, "path", None):
            writes = action.effect is Effect.WRITES
            names = precheck.names_of(self._root, path)
            for name in names[:1] if isinstance(action, DeleteFile) else names:
                if fault := self._files.to_read(name, "write" if writes else "read"):
                    raise fault
                if writes and (fault := self._files.to_write(name)):
                    raise fault
            if writes and (edit := self._proposed(action, path)):
                for breach in breaches_of(self._rules, Work([edit], self._earlier)):
                    if breach.paths:
                        raise breach.fault

    def hides(self, path: str) -> bool:
        return self._files.to_read(path) is not None

    def count(self, action: ToolArguments) -> None:
        if isinstance(action, RunCommand) and self._settings.max_commands_executed is not None:
            self._remember(commands=self._counts.commands + 1)

    def enforce(
        self, action: ToolArguments | None = None, gates: GateEvidence | None = None
    ) -> None:
        self._baseline.now(quickly=True)
        changes = self._tracker.changes(max(self._counts.judged, self._baseline.position))
        edits = self._edits(changes, self._authors)
        checked_out = self._checked_out(changes)
        breaches = list(self._files.judge(Work([e for e in edits if e.path in checked_out], {})))
        edits = [edit for edit in edits if edit.path not in checked_out]
        breaches += breaches_of(self._rules, Work(edits, self._earlier))
        if not self._tracker.is_private:
            breaches += self._breaches_by_its_code(changes, gates)
        breaches = _gravest_first(breaches)
        undone = _with_obstacles({path for each in breaches for path in each.paths}, changes.steps)
        if undone:
            self._undo(changes, sorted(undone))
        for breach in breaches[:_MOST_TOLD]:
            self._journal.notice(breach.fault)
        self._unsaid += breaches
        kept = {edit.path: edit for edit in edits if edit.path not in undone}
        self._earlier |= kept
        if changes.spans:
            self._remember(judged=changes.end)
        if action and self._settings.require_test_after_edit:
            has_tested = isinstance(action, RunCommand) and precheck.runs_tests(action.command)
            self._remember(is_untested=not has_tested and (bool(kept) or self._counts.is_untested))

    def take_breaches(self) -> Breach | None:
        breaches, self._unsaid = _gravest_first(self._unsaid), []
        if not breaches:
            return None
        undone = [printable(path) for breach in breaches for path in breach.paths]
        lines = [breach.fault.evidence for breach in breaches[:_MOST_TOLD]]
        if undone:
            more = f" and {len(undone) - _MOST_TOLD} more" * (len(undone) > _MOST_TOLD)
            lines.append(f"Undone: the change to {', '.join(undone[:_MOST_TOLD])}{more}.")
        return Breach(Fault(breaches[0].fault.row, "\n".join(lines), undone=undone), undone)

    def untested(self) -> Fault | None:
        if self._settings.require_test_after_edit and self._counts.is_untested:
            return Fault(catalog.EDITS_UNTESTED, "Run the tests: files have changed since.")
        return None

    def _edits(self, changes: ChangeSet, authors: Collection[Author]) -> list[Edit]:
        return [
            Edit.of(changes, path, authors, self._earlier.get(path))
            for path in changes.paths_of(authors)
        ]

    def _checked_out(self, changes: ChangeSet) -> set[str]:
        """The files that changed only because the worker visited another commit, or came back."""
        moves = [each for each in changes.git_changes if each.before.commit != each.after.commit]
        if not moves:
            return set()
        start, now = (
            self._tracker.changes(self._baseline.position).git_changes[0].before,
            moves[-1].after,
        )
        is_back = now.commit == start.commit and moves[0].before.branch != start.branch
        is_older = (
            now.commit and start.commit and is_ancestor(Git(self._root), now.commit, start.commit)
        )
        if not is_older or not (is_back or now.branch != start.branch):
            return set()
        theirs = changes.versions.in_commit(now.commit, changes.steps)
        return {path for path, steps in changes.steps.items() if steps[-1].after == theirs[path]}

    def _breaches_by_its_code(self, changes: ChangeSet, gates: GateEvidence | None) -> list[Breach]:
        """A gate's change to a guarded file is told from the user's by running the gate again."""
        # A pass that rests on a change which may not be committed would prove nothing.
        rules = self._rules if gates and gates.passed_by_rewriting else [self._files]
        breaches = breaches_of(rules, Work(self._edits(changes, _RUNNING_ITS_CODE), self._earlier))
        paths = {path for breach in breaches for path in breach.paths}
        # A hook runs outside the sandbox, so its script gets no benefit of the doubt.
        doubtful = paths.intersection(changes.paths_of(["gate"])).difference(self._hook_scripts)
        if not doubtful or not gates:
            return breaches
        before = {path: changes.before_first(path, ["gate"]) for path in doubtful}
        old = changes.versions.snapshot_with(changes.snapshot, before)
        if users := doubtful.difference(gates.rewritten_again(old, sorted(doubtful))):
            evidence = f"These changed while the gates ran, and stay so: {listed(sorted(users))}"
            self._journal.notice(Fault(catalog.CHANGE_UNCLEAR, evidence))
        return [breach for breach in breaches if users.isdisjoint(breach.paths)]

    def _undo(self, changes: ChangeSet, paths: list[str]) -> None:
        """Copies are kept, since the user may have saved a file during a command."""
        authors, steps = (*WORKER, *_RUNNING_ITS_CODE), changes.steps
        files = {path: changes.taken_out(steps[path], authors)[0] for path in paths}
        paths = [path for path in paths if files[path] != steps[path][-1].after]
        target = changes.versions.snapshot_with(changes.snapshot, files)
        if present := [path for path in paths if steps[path][-1].after]:
            folder = self._journal.file.path.parent / REJECTED / unique_name("edit")
            self._tracker.snapshots.export(changes.snapshot, folder, present)
            copies = listed([str(folder / path) for path in present])
            evidence = f"What was undone against the rules is kept as {copies}"
            self._journal.notice(Fault(catalog.COPY_KEPT, evidence))
        if stuck := self._tracker.restore(target, paths)[1]:
            raise Fault(catalog.UNDO_FAILED, f"Could not undo the change to {', '.join(stuck)}.")

    def _remember(self, **counts: int) -> None:
        if (changed := msgspec.structs.replace(self._counts, **counts)) != self._counts:
            self._counts = changed
            self._tracker.journal.emit(Remembered(self._key, msgspec.to_builtins(changed)))

    def _vet_the_count(self) -> None:
        limit = self._settings.max_commands_executed
        if limit is not None and self._counts.commands >= limit:
            evidence = f"Command limit reached ({limit}). Go on with the other tools."
            raise Fault(catalog.COMMANDS_LIMIT, evidence, count=self._counts.commands)

    def _proposed(self, action: ToolArguments, path: str) -> Edit | None:
        file = resolve(self._root, path)
        name = str(file.relative_to(self._root))
        with suppress(Fault, OSError):  # The tool itself will say why it cannot be done.
            before = file.read_bytes() if file.is_file() else None
            if (after := precheck.content_after(action, before or b"")) is not None:
                original = self._earlier[name].original if name in self._earlier else lambda: before
                tree = Tree(self._root, self._root)
                return Edit(name, original, lambda: before, lambda: after, lambda: tree.hides(file))
        return None


def _gravest_first(breaches: Iterable[Breach]) -> list[Breach]:
    return sorted(breaches, key=lambda breach: not breach.paths)


def _with_obstacles(paths: set[str], changed: Iterable[str]) -> set[str]:
    """Also a link or a file where a path's folder was, and files in a folder where it was."""
    folders = {str(folder) for path in paths for folder in Path(path).parents}
    return paths | {
        path
        for path in changed
        if path in folders or not paths.isdisjoint(map(str, Path(path).parents))
    }
