"""Deciding whether the work as it stands is proved."""

import re
from collections.abc import Sequence

from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.conversation import Conversation
from pawl.proof.file_kinds import is_code, is_harness
from pawl.proof.gates import GateRun
from pawl.proof.snapshot_diff import Work
from pawl.proof.stable_pass import Settled, lapsed, settle, unproved, unsettled
from pawl.proof.trials import Trials
from pawl.settings.sections.safety import Gate
from pawl.tools.context import AttemptContext
from pawl.workspace.globs import covers, first_covering

_BY_ROUNDS = (catalog.GATE_FAILED, catalog.GATE_TIMEOUT)


class Proof(Struct, frozen=True):
    objection: Fault | None = None
    verified: bool = False
    tests_changed: tuple[str, ...] = ()
    gates: tuple[str, ...] = ()
    """The commands of the required gates that passed."""


class Prover:
    """With no `conversation` there is no worker, and nothing is fed back.

    `contexts` are the same files, measured from each start that tests are cross-checked against.
    `allowed` adds to the globs of `guardrails.allow_test_edits`; `rounds` replaces
    `run.gate_rounds`.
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
            first_covering(globs, path) or any(covers(glob, path) for glob in allowed)
        )
        self._contexts = contexts
        self._trials = Trials(context)
        self._proved: Settled | None = None
        self._proved_at = 0

    def base(self) -> str:
        """Return the snapshot against which the work is measured."""
        return self._context.baseline.base()

    def prove(self) -> Proof:
        """Run the gates, and cross-check those that pass."""
        self._proved = None
        if not self._gates:
            return Proof()
        with self._context.baseline.tracker.window("gate"):
            return self._prove()

    def _prove(self) -> Proof:
        settled, baseline = self._settle(), self._context.baseline
        if settled.objection:
            return Proof(self._with_history(settled.objection, settled))
        for context in self._contexts:
            if (proof := self._cross_check(settled, Work(context, settled.snapshot))).objection:
                break
        if not proof.objection and self._trials.built_old_code:
            # What changed during the trials has not been cross-checked.
            moved = unproved(baseline.snapshots, settled.snapshot, baseline.now())
            if moved := [path for path in moved if not self._is_a_record(path)]:
                return Proof(unsettled(moved))
            settled = self._settle()
            proof = Proof(settled.objection) if settled.objection else proof
        self._proved = settled if proof.verified else None
        self._proved_at = baseline.tracker.position
        return proof

    def holds_for(self, end: str) -> str | Fault:
        """Return the snapshot that the proof holds for, or a fault if the work has moved on since.

        `end` was taken after the last process died. If only the user has changed it, the proof
        keeps its own snapshot, and whoever keeps the work proves it again.
        """
        if not self._proved or self._proved.snapshot == end:
            return end
        moved = lapsed(self._context, self._proved, end)
        moved = [path for path in moved if not self._was_a_product(path, end)]
        users = self._context.baseline.tracker.changes(self._proved_at).paths_of(["user"])
        if ours := [path for path in moved if path not in users]:
            return unsettled(ours)
        return self._proved.snapshot if users else end

    @property
    def passed_by_rewriting(self) -> bool:
        """Whether the gates failed, changed files, and then passed."""
        return bool(self._proved and self._proved.has_drifted)

    def rewritten_again(self, snapshot: str, paths: Sequence[str]) -> list[str]:
        """Run the gates with these paths as `snapshot` has them, and return those that change."""
        with self._context.baseline.tracker.window("gate"):
            return self._trials.rewritten(self._gates, snapshot, paths)

    def needs_ignored_files(self) -> Fault | None:
        """Object if the gates pass only with source files that git would leave out of a commit."""
        if not self._proved:
            return None
        from pawl.workspace.changes.ignored_files import written_and_ignored

        baseline = self._context.baseline
        written = written_and_ignored(baseline.tracker, baseline.started_at)
        old = baseline.tracker.versions.in_tree(baseline.base(), written) if written else {}
        paths = sorted(p for p, is_named in written.items() if is_named and not old[p])
        if not paths:
            return None
        with baseline.tracker.window("gate"):
            failure = self._trials.without(self._gates, paths)
        if not failure:
            return None
        files = ", ".join(paths)
        evidence = (
            f"Git ignores {files}, so a commit would not hold that, and the gates fail without it. "
            "Move the code to a path that git does not ignore, or correct .gitignore."
        )
        return Fault(catalog.SOURCE_IGNORED, f"{evidence}\n\n{failure.evidence}", files=files)

    def may_feed_back(self, fault: Fault) -> bool:
        if not self._conversation or fault.row is catalog.GATE_NOT_PORTABLE:
            return False
        if fault.row in _BY_ROUNDS:
            return sum(self._conversation.fed_back[row.code] for row in _BY_ROUNDS) < self._rounds
        return not self._conversation.fed_back[fault.row.code]

    def _was_a_product(self, path: str, end: str) -> bool:
        """Whether the gates made it and it is gone again, as when a guardrail takes it away."""
        if self._is_a_record(path):
            return True
        is_gone = path in self._trials.written_by_gates and not (self._context.root / path).exists()
        return is_gone and path not in Work(self._context, end).actions

    def _is_a_record(self, path: str) -> bool:
        """Return whether this is no code, and the gates rewrite it every time that they run."""
        return path in self._trials.written_by_gates and not (is_code(path) or is_harness(path))

    def _settle(self) -> Settled:
        rebuild, self._trials.built_old_code = self._trials.built_old_code, False
        settled = settle(self._gates, self._context, rebuild=rebuild)
        self._trials.written_by_gates.update(settled.written)
        return settled

    def _cross_check(self, settled: Settled, work: Work) -> Proof:
        from pawl.proof.changed_tests import Judges

        changed = set[str]()
        required = [gate for gate in self._gates if gate.required]
        for gate in required:
            judges = Judges(gate.command, work, self._is_allowed)
            if judges.changed or judges.meddlers:
                from pawl.proof.cross_check import CrossCheck

                check = CrossCheck(gate, settled.runs[gate], judges, work, self._trials)
                if fault := check.objection():
                    return Proof(fault)
            changed.update(judges.changed, judges.allowed)
        commands = tuple(gate.command for gate in required)
        return Proof(None, bool(required), tuple(sorted(changed)), commands)

    def _with_history(self, fault: Fault, settled: Settled) -> Fault:
        """A failure that will stand also says how the gate stood before the run."""
        if fault.row is not catalog.GATE_FAILED or self.may_feed_back(fault):
            return fault
        if not self._tries_the_start:
            return fault
        gate, run = next((g, r) for g, r in settled.runs.items() if g.required and not r.passed)
        work = Work(self._context, settled.snapshot)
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
