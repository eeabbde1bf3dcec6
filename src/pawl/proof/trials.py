"""Runs a gate on a mixture of old and new files.

Trials happen in the workspace itself: an editable install imports that and no copy, and
dependencies live in folders that no snapshot holds.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.proof.file_kinds import is_code, is_output, is_test, is_test_related
from pawl.proof.gates import GateRun, fault_of, run_gate
from pawl.proof.snapshot_diff import SnapshotDiff
from pawl.settings.paths import state_dir
from pawl.settings.sections.safety import Gate
from pawl.tools.context import AttemptContext
from pawl.workspace.changes.change_set import tokens_of
from pawl.workspace.files import unique_name
from pawl.workspace.snapshots.swap import swap_files


class Trials:
    """Runs gates with some files swapped for other versions, and puts the files back afterwards."""

    def __init__(self, context: AttemptContext) -> None:
        self._context = context
        self._at_start: dict[tuple[Gate, str], GateRun] = {}
        self.written_by_gates: set[str] = set()
        self.built_old_code = False
        """Whether ignored folders may hold what a gate built from files that are gone again."""

    def at_start(self, gate: Gate, work: SnapshotDiff) -> GateRun:
        """Run a gate on the files as they were at the start. The result is cached."""
        if (key := (gate, work.start)) not in self._at_start:
            self._at_start[key] = self.run(gate, work, "as it was at the start", [*work.actions])
            self.built_old_code = True
        return self._at_start[key]

    def run(
        self,
        gate: Gate,
        work: SnapshotDiff,
        label: str,
        old: Sequence[str],
        texts: Mapping[str, str] = {},
        *,
        whoever_changed_them: bool = False,
    ) -> GateRun:
        """Run a gate without the worker's changes to the paths in `old`, and with `texts` written.

        With `whoever_changed_them`, changes that were made while a gate ran are taken out too.
        """
        baseline, snapshots = self._context.baseline, self._context.baseline.snapshots
        seen = baseline.take_snapshot(quickly=True)
        start = work.start if whoever_changed_them else baseline.snapshot_without_work()
        actions = {each.path: each.action for each in snapshots.changes(start, seen)}
        old = [path for path in old if path in actions]

        def fill(folder: Path) -> None:
            snapshots.export(start, folder, [path for path in old if actions[path] != "created"])
            # A file that someone has saved this very moment is used as it is now.
            for saved in snapshots.changes(seen, snapshots.take_quickly()):
                if saved.path in old and saved.action == "modified" and not whoever_changed_them:
                    snapshots.export(snapshots.take_quickly(), folder, [saved.path])
            for path, text in texts.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).unlink(missing_ok=True)
                (folder / path).write_bytes(text.encode(errors="surrogateescape"))

        with self._swapped([*old, *texts], fill):
            return run_gate(gate, self._context, trial=label, rebuild=True)

    def run_without(self, gates: Sequence[Gate], paths: Sequence[str]) -> Fault | None:
        """Return why the required gates fail when these files are missing, if they do."""
        context, label = self._context, "without the files that git ignores"
        with self._swapped(paths, lambda _: None):
            runs = [run_gate(g, context, trial=label, rebuild=True) for g in gates if g.required]
        return fault_of([run.result for run in runs])

    def find_rewritten(
        self, gates: Sequence[Gate], snapshot: str, paths: Sequence[str]
    ) -> list[str]:
        """Run the gates with these paths as `snapshot` has them, and return those that change."""
        baseline = self._context.baseline
        versions = baseline.tracker.versions.in_tree(snapshot, paths)
        existing = [path for path in paths if versions[path]]
        fill = partial(baseline.snapshots.export, snapshot, paths=existing)
        with self._swapped(paths, fill):
            for gate in gates:
                run_gate(gate, self._context, trial="guarded files as they were")
            changes = baseline.snapshots.changes(snapshot, baseline.snapshots.take())
        return [change.path for change in changes if change.path in versions]

    @contextmanager
    def _swapped(self, paths: Sequence[str], fill: Callable[[Path], None]) -> Iterator[None]:
        context, before = self._context, self._context.baseline.take_snapshot(quickly=True)
        aside = state_dir() / "set-aside" / unique_name(context.root.name)
        try:
            with swap_files(context.root, paths, fill, aside, self._is_users_edit):
                yield
        finally:
            self._restore_gate_output(before)
            if aside.exists():
                evidence = f"Old files were edited while a gate ran on them. See also {aside}."
                context.journal.notice(Fault(catalog.EDIT_SET_ASIDE, evidence, folder=str(aside)))

    def _is_users_edit(self, path: str, old: bytes | None, new: bytes) -> bool:
        """Return False for what a gate is likely to have written: reports, snapshots or layout."""
        is_expected_output = is_test_related(path) and not is_test(path) and not is_code(path)
        if self._context.baseline.tracker.is_private or is_output(path) or is_expected_output:
            return False
        return old is None or tokens_of(old) != tokens_of(new)

    def _restore_gate_output(self, before: str) -> None:
        """Undo the trial's changes to the gates' own output files.

        Any other change may be the user's. It stays, and voids the proof if it matters.
        """
        baseline = self._context.baseline
        changes = baseline.snapshots.changes(before, baseline.take_snapshot())
        paths = (change.path for change in changes if change.path in self.written_by_gates)
        if outputs := [path for path in paths if is_output(path)]:
            baseline.tracker.restore(before, outputs)
