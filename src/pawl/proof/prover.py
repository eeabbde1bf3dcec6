"""Decides whether the work as it stands is proved, by running the gates and the cross-check."""

import re
from collections.abc import Sequence

from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.conversation import Conversation
from pawl.proof.file_kinds import is_code, is_harness
from pawl.proof.gates import GateRun
from pawl.proof.snapshot_diff import SnapshotDiff
from pawl.proof.stable_pass import (
    StablePass,
    find_unproved_at_end,
    find_unproved_paths,
    run_until_stable,
    unstable_files_fault,
)
from pawl.proof.trials import Trials
from pawl.settings.sections.safety import Gate
from pawl.tools.context import AttemptContext
from pawl.workspace.globs import covers, find_covering_glob

_COUNTED_IN_ROUNDS = (catalog.GATE_FAILED, catalog.GATE_TIMEOUT)


class Proof(Struct, frozen=True):
    """The result of the gates and the cross-check."""

    objection: Fault | None = None
    verified: bool = False
    tests_changed: tuple[str, ...] = ()
    gates: tuple[str, ...] = ()
    """The commands of the required gates that passed."""


class Prover:
    """Runs an attempt's gates and cross-checks, and remembers which snapshot they proved.

    With no `conversation` there is no worker, and nothing is fed back. `contexts` are the same
    files, measured from each start that tests are cross-checked against. `allowed` adds to the
    globs of `guardrails.allow_test_edits`; `rounds` replaces `run.gate_rounds`.
    """

    def __init__(
        self,
        gates: Sequence[Gate],
        contexts: Sequence[AttemptContext],
        conversation: Conversation | None = None,
        *,
        allowed: Sequence[str] = (),
        rounds: int | None = None,
        tries_the_start: bool = True,
    ) -> None:
        self._gates = gates
        self._context = context = contexts[0]
        self._conversation, self._tries_the_start = conversation, tries_the_start
        self._rounds = context.settings.run.gate_rounds if rounds is None else rounds
        globs = context.settings.guardrails.allow_test_edits
        self._is_allowed = lambda path: bool(
            find_covering_glob(globs, path) or any(covers(glob, path) for glob in allowed)
        )
        self._contexts = contexts
        self._trials = Trials(context)
        self._proved: StablePass | None = None
        self._proved_at = 0

    def base_snapshot(self) -> str:
        """Return the snapshot against which the work is measured."""
        return self._context.baseline.base_snapshot()

    def prove(self) -> Proof:
        """Run the gates, and cross-check those that pass."""
        self._proved = None
        if not self._gates:
            return Proof()
        with self._context.baseline.tracker.open_window("gate"):
            return self._prove()

    def _prove(self) -> Proof:
        stable, baseline = self._run_gates(), self._context.baseline
        if stable.objection:
            return Proof(self._add_result_at_start(stable.objection, stable))
        for context in self._contexts:
            if (
                proof := self._cross_check(stable, SnapshotDiff(context, stable.snapshot))
            ).objection:
                break
        if not proof.objection and self._trials.built_old_code:
            # What changed during the trials has not been cross-checked.
            changed_since = find_unproved_paths(
                baseline.snapshots, stable.snapshot, baseline.take_snapshot()
            )
            if changed_since := [path for path in changed_since if not self._is_gate_report(path)]:
                return Proof(unstable_files_fault(changed_since))
            stable = self._run_gates()
            proof = Proof(stable.objection) if stable.objection else proof
        self._proved = stable if proof.verified else None
        self._proved_at = baseline.tracker.position
        return proof

    def confirm_snapshot(self, end: str) -> str | Fault:
        """Return the snapshot that the proof holds for, or a fault if the work has changed since.

        `end` was taken after the last process died. If only the user has changed it, the proof
        keeps its own snapshot, and whoever keeps the work proves it again.
        """
        if not self._proved or self._proved.snapshot == end:
            return end
        changed_since = find_unproved_at_end(self._context, self._proved, end)
        changed_since = [
            path for path in changed_since if not self._is_removed_gate_output(path, end)
        ]
        users = self._context.baseline.tracker.changes(self._proved_at).paths_of(["user"])
        if not_users := [path for path in changed_since if path not in users]:
            return unstable_files_fault(not_users)
        return self._proved.snapshot if users else end

    @property
    def passed_by_rewriting(self) -> bool:
        """Whether the gates failed, changed files, and then passed."""
        return bool(self._proved and self._proved.has_drifted)

    def find_rewritten(self, snapshot: str, paths: Sequence[str]) -> list[str]:
        """Run the gates with these paths as `snapshot` has them, and return those that change."""
        with self._context.baseline.tracker.open_window("gate"):
            return self._trials.find_rewritten(self._gates, snapshot, paths)

    def check_ignored_files(self) -> Fault | None:
        """Return a fault if the gates need source files that git would leave out of a commit."""
        if not self._proved:
            return None
        from pawl.workspace.changes.ignored_files import find_written_ignored_files

        baseline = self._context.baseline
        written = find_written_ignored_files(baseline.tracker, baseline.started_at)
        old = (
            baseline.tracker.versions.in_tree(baseline.base_snapshot(), written) if written else {}
        )
        paths = sorted(p for p, is_named in written.items() if is_named and not old[p])
        if not paths:
            return None
        with baseline.tracker.open_window("gate"):
            failure = self._trials.run_without(self._gates, paths)
        if not failure:
            return None
        files = ", ".join(paths)
        evidence = (
            f"Git ignores {files}, so a commit would not hold that, and the gates fail without it. "
            "Move the code to a path that git does not ignore, or correct .gitignore."
        )
        return Fault(catalog.SOURCE_IGNORED, f"{evidence}\n\n{failure.evidence}", files=files)

    def may_feed_back(self, fault: Fault) -> bool:
        """Return whether the worker gets another round in which to fix this fault."""
        if not self._conversation or fault.row is catalog.GATE_NOT_PORTABLE:
            return False
        if fault.row in _COUNTED_IN_ROUNDS:
            return (
                sum(self._conversation.fed_back[row.code] for row in _COUNTED_IN_ROUNDS)
                < self._rounds
            )
        return not self._conversation.fed_back[fault.row.code]

    def _is_removed_gate_output(self, path: str, end: str) -> bool:
        """Return whether the gates wrote this file, and it is a report or is gone again.

        A guardrail may have removed it, for example.
        """
        if self._is_gate_report(path):
            return True
        is_gone = path in self._trials.written_by_gates and not (self._context.root / path).exists()
        return is_gone and path not in SnapshotDiff(self._context, end).actions

    def _is_gate_report(self, path: str) -> bool:
        """Return whether this is no code, and the gates rewrite it every time that they run."""
        return path in self._trials.written_by_gates and not (is_code(path) or is_harness(path))

    def _run_gates(self) -> StablePass:
        rebuild, self._trials.built_old_code = self._trials.built_old_code, False
        stable = run_until_stable(self._gates, self._context, rebuild=rebuild)
        self._trials.written_by_gates.update(stable.written)
        return stable

    def _cross_check(self, stable: StablePass, work: SnapshotDiff) -> Proof:
        from pawl.proof.changed_tests import TestFiles

        changed = set[str]()
        required = [gate for gate in self._gates if gate.required]
        for gate in required:
            tests = TestFiles(gate.command, work, self._is_allowed)
            if tests.changed or tests.interfering:
                from pawl.proof.cross_check import CrossCheck

                check = CrossCheck(gate, stable.runs[gate], tests, work, self._trials)
                if fault := check.find_fault():
                    return Proof(fault)
            changed.update(tests.changed, tests.allowed)
        commands = tuple(gate.command for gate in required)
        return Proof(None, bool(required), tuple(sorted(changed)), commands)

    def _add_result_at_start(self, fault: Fault, stable: StablePass) -> Fault:
        """Add how the gate did before the run to a failure that will not be fed back."""
        if fault.row is not catalog.GATE_FAILED or self.may_feed_back(fault):
            return fault
        if not self._tries_the_start:
            return fault
        gate, run = next((g, r) for g, r in stable.runs.items() if g.required and not r.passed)
        work = SnapshotDiff(self._context, stable.snapshot)
        if not (self._conversation or work.actions):
            return fault  # These may be merged files, which say nothing of the time before.
        start = self._trials.at_start(gate, work) if work.actions else run
        same = _fail_alike(start, run)
        history = "passed" if start.passed else f"failed in {'the same' if same else 'another'} way"
        evidence = f"{fault.evidence}\n\nBefore the run, `{gate.command}` {history}."
        return Fault(fault.row, evidence, **fault.facts, failed_before=same)


def _fail_alike(one: GateRun, other: GateRun) -> bool:
    if one.cases.failed or other.cases.failed:
        return one.cases.failed == other.cases.failed
    first, second = (re.sub(r"\d+\.\d+|line \d+", "", run.result.output) for run in (one, other))
    return first == second and one.result.exit_code == other.result.exit_code
