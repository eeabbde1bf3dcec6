"""One slice: its tries, and then its commit or its rollback."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from pawl.engine.branches import Branch, delete_branch, has_commit, land
from pawl.engine.build_worker import is_built_in
from pawl.engine.job import Job
from pawl.engine.run import Run, RunEnded
from pawl.engine.stage import Commit, Policy, StageResult, run_stage, try_stage
from pawl.failures import catalog
from pawl.failures.fault import Failure, Fault
from pawl.journal.events import Facts, StageChanged, StageStatus, Verdict
from pawl.settings.sections.safety import Gate
from pawl.workflows.plans.lessons import Lessons
from pawl.workflows.plans.plan import Plan, Slice
from pawl.workflows.plans.prompt import prompt_for
from pawl.workflows.plans.quorum import agreed_approach
from pawl.workflows.plans.scope import Scope, anchored, tests_among
from pawl.workflows.single import gates_for
from pawl.workspace.checkouts.commits import replay

_TITLE_CHARACTERS = 72


class SliceRun:
    def __init__(self, run: Run, plan: Plan, part: Slice, plan_file: str, lessons: Lessons) -> None:
        self._run, self._plan, self._part = run, plan, part
        self._lessons, self._approach = lessons, ""
        self.name = f"slice-{part.id}"
        self._plan_file = plan_file
        limit = part.gate_timeout or run.settings.plans.gate_timeout
        own = (Gate(self.name, part.script, timeout=limit),) if part.script else ()
        self.gates = own + gates_for((), run.settings)
        self.can_fail = part.can_fail
        self.lasting = own if part.can_fail and not part.own_slice_only else ()
        """Its gate, if that must still pass when later slices are done."""

    def judge(self) -> Verdict:
        """The work is a person's, so only the gates run."""
        self.say("running")
        job = Job(f"{self.name}-try-1", "", None, self.gates, decisive=True)
        return self.end(run_stage(self._run, job))

    def was_committed(self) -> bool:
        """Return whether an earlier run of the plan has committed this slice."""
        return has_commit(self._run, self._commit)

    def in_place(self, tries: int = 0) -> Verdict:
        """A failure ends the run, and a resume tries afresh."""
        self.say("running")
        if refusal := self._consult():
            return self.end(StageResult(refusal, tries))
        while True:
            result = self._round(self._run.root, tries)
            tries = result.tries
            if not result.verdict.failure or not self._run.is_past(f"{self.name}-failed-{tries}"):
                return self.end(result)

    def apart(self) -> StageResult:
        """In a worktree, on a branch that starts where the workspace stands."""

        def on_its_branch() -> StageResult:
            if refusal := self._consult():
                return StageResult(refusal)
            branch, results = Branch(self._run, self.name, self.gates, from_latest=True), []

            def work(root: Path) -> Verdict:
                results.append(self._round(root, 0))
                return results[0].verdict

            verdict = branch.hold(self._commit, work, as_one=True)
            return replace(results[0], verdict=verdict, kept=branch.tree.branch or "")

        self.say("running")
        return self._run.once(f"{self.name}-apart", StageResult, on_its_branch)

    def join(self, result: StageResult, others: Sequence[Gate]) -> Verdict:
        """Land what was done `apart`, if its gates and `others` pass on the merged files."""
        if (branch := result.kept) and not result.verdict.failure:
            landing = partial(self._land, result, tuple(dict.fromkeys([*self.gates, *others])))
            result = self._run.once(f"{self.name}-landed", StageResult, landing)
            if not result.verdict.failure:
                self._run.once(
                    f"{self.name}-tidied", type(None), partial(delete_branch, self._run, branch)
                )
        failure = result.verdict.failure
        conflicts = failure and failure.row is catalog.MERGE_FAILED
        if conflicts or (failure and self._run.is_past(f"{self.name}-failed-apart")):
            return self.in_place(result.tries)
        return self.end(result)

    def say(self, status: StageStatus, detail: str = "", **facts: Any) -> None:
        self._run.stage(self.name, "slice", status, self._title, detail, id=self._part.id, **facts)

    def end(self, result: StageResult) -> Verdict:
        verified = result.verdict.verified and self._part.can_fail
        verdict = replace(result.verdict, verified=verified)
        facts: Facts = {"model": result.model, "tries": result.tries, "commit": result.commit}
        if not (failure := verdict.failure):
            self.say("passed", verdict.output or "", **facts, verified=verified)
            return verdict
        if result.kept:
            kept = f"{self._title} was rolled back. Its work is kept in {result.kept}"
            failure = replace(failure, evidence=f"{failure.evidence}\n\n{kept}")
        facts |= {"id": self._part.id, "verified": False, "kept": result.kept or None}
        # Said even if it was said before a resume, which `stage` would not do.
        why = failure.evidence, failure.code
        self._run.journal.emit(StageChanged(self.name, "slice", "failed", self._title, *why, facts))
        return replace(verdict, failure=failure)

    @property
    def _title(self) -> str:
        return f"Slice {self._part.id}: {self._part.title}".removesuffix(": ")

    def _consult(self) -> Verdict | None:
        """Get a panel's approach, if one is due. A verdict says why no work is to start."""
        try:
            task = prompt_for(self._plan, self._part)
            self._approach = agreed_approach(self._run, self._part, task)
        except Fault as fault:
            if fault.row.ends_run:
                raise
            return Verdict.failed(fault, self._run.id)
        return None

    def _round(self, root: Path, earlier: int) -> StageResult:
        """A try on each model of the chain, until one passes."""
        run, key = self._run, f"{self.name}-after-{earlier}"
        chain = [each for each in run.settings.plans.escalation if each != run.settings.llm.model]
        models = run.once(f"{key}-models", list[str], lambda: ["", *chain])
        tries: list[str] = []

        def next_try(setback: Failure | None) -> Job | None:
            if len(tries) == len(models):
                return None
            tries.append(f"{self.name}-try-{earlier + len(tries) + 1}")
            return self._job(tries, root, models[len(tries) - 1], setback)

        # In a worktree, the branch commits the work, good or bad.
        policy = (
            Policy(next_try, self._commit, has_failed) if root == run.root else Policy(next_try)
        )
        first = next_try(None)
        assert first
        result = try_stage(run, first, policy, key)
        self._lessons.record(self._part, tries)
        usual = run.settings.llm.model if is_built_in(run, first) else run.settings.worker.name
        result = replace(result, tries=earlier + result.tries, model=result.model or usual)
        if result.verdict.ends_run:
            raise RunEnded(self.end(result) if root == run.root else result.verdict)
        return result

    def _job(self, tries: list[str], root: Path, model: str, setback: Failure | None) -> Job:
        plans = self._run.settings.plans
        return Job(
            tries[-1],
            prompt_for(
                self._plan, self._part, setback, self._approach, self._lessons.about(self._part)
            ),
            gates=self.gates,
            root=root,
            model=model or None,
            rounds=plans.max_retries,
            timeout=self._part.worker_timeout or plans.slice_timeout,
            since=tries[0],
            also_since=cross_check_start(self._run, self._plan, root, but=self._part),
            allowed_test_edits=tests_among(self._part.scope),
            rules=[self._scope(root)],
            tools=[self._lessons.tool()],
        )

    def _scope(self, root: Path) -> Scope:
        allowed = anchored(self._part.scope, root)
        return Scope(allowed, self._plan.forbidden, self._plan_file, self._part.may_add_tests)

    def _land(self, result: StageResult, gates: tuple[Gate, ...]) -> StageResult:
        run = self._run
        try:
            verdict, made = land(run, f"{self.name}-merged", result.kept, gates, replay)
        except Fault as fault:
            if fault.row is not catalog.MERGE_FAILED:
                raise
            verdict = Verdict.failed(fault, run.id)
        if verdict.failure:
            return replace(result, verdict=verdict, commit=None)
        proved = replace(result.verdict, snapshot=verdict.snapshot, gates=verdict.gates)
        return replace(result, verdict=proved, commit=made, kept="")

    @property
    def _commit(self) -> Commit:
        part = self._part
        kind = "fix" if re.match(r"fix\b|bug\b|#\d", part.title, re.IGNORECASE) else "feat"
        subject = part.commit or f"{kind}({self.name}): {part.title[:_TITLE_CHARACTERS]}"
        return Commit(subject, (f"Pawl-Slice: {part.id}",), part.can_fail)


def has_failed(verdict: Verdict) -> bool:
    return verdict.failure is not None


def cross_check_start(run: Run, plan: Plan, root: Path, but: Slice | None = None) -> str | None:
    """Return the earliest attempt that may not have weakened the tests, as no scope named them."""
    earliest, attempts = None, run.state.attempts
    firsts = {f"slice-{part.id}-try-1": part for part in plan.slices if part != but}
    for name in [name for name in list(attempts) if name in firsts]:
        if tests_among(firsts[name].scope):
            earliest = None
        elif attempts[name].started.root == str(root):
            earliest = earliest or name
    return earliest
