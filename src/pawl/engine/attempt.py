"""Make one attempt: take a snapshot, let the worker work, run the checks, and record a verdict."""

from msgspec.structs import replace

from pawl.engine.attempt_setup import open_attempt
from pawl.engine.build_worker import build_worker
from pawl.engine.checks import CHECKS, MODEL_CHECKS, Candidate, restore_user_work
from pawl.engine.job import Job
from pawl.engine.run import Run
from pawl.failures.fault import Fault
from pawl.journal.events import AttemptFinished, PromptAdded, Verdict
from pawl.proof.gates import describe_required_gates
from pawl.proof.prover import Prover
from pawl.tools.context import AttemptContext
from pawl.workers import Worker
from pawl.workers.profiles import DISPATCH_TOOL, Profile, find_profile


def run_attempt(run: Run, job: Job) -> Verdict:
    """Carry out a job and return its verdict, or return the one that the journal already has."""
    earlier = run.state.attempts.get(job.name)
    if (verdict := earlier and earlier.verdict) and not _is_retried_on_resume(verdict, job):
        return verdict
    conversation = run.state.conversations[job.name]
    with open_attempt(run, job) as context:
        # A workflow may word the task differently after a resume.
        job = replace(job, task=run.state.attempts[job.name].started.task)
        prover = _build_prover(run, job, context)
        try:
            verdict = _work_until_proved(run, job, context, prover)
        except Fault as fault:
            verdict = Verdict.failed(fault, run.id, conversation.steps or 1)
        verdict = _finalize(run, job, context, prover, verdict)
        if job.agent:
            _record_lessons(run, context, verdict)
            context.hooks.on_attempt_end(verdict)
    context.journal.emit(AttemptFinished(verdict))
    return verdict


def _is_retried_on_resume(verdict: Verdict, job: Job) -> bool:
    return verdict.ends_run or (job.decisive and verdict.failure is not None)


def _build_prover(run: Run, job: Job, context: AttemptContext) -> Prover:
    def measured_from(name: str) -> AttemptContext:
        return replace(context, baseline=context.baseline.for_attempt(run.state.attempts[name]))

    contexts = [measured_from(job.since) if job.since and job.since != job.name else context]
    contexts += [measured_from(job.also_since)] if job.also_since else []
    gates = () if run.settings.run.dry_run else job.gates
    conversation = run.state.conversations[job.name] if job.agent else None
    return Prover(
        gates,
        contexts,
        conversation,
        allowed=job.allowed_test_edits,
        rounds=job.rounds,
        tries_the_start=job.tries_the_start,
    )


def _work_until_proved(run: Run, job: Job, context: AttemptContext, prover: Prover) -> Verdict:
    conversation, worker = run.state.conversations[job.name], None
    if job.agent:
        worker = _main_worker(run, job, find_profile(job.agent, run.settings), context)
        if not conversation.messages:
            context.journal.emit(PromptAdded(job.task + describe_required_gates(job.gates)))
        context.hooks.on_attempt_start(job.task, job.agent)
    while True:
        found = _run_checks(Candidate(run, job, context, prover, worker.work() if worker else None))
        if isinstance(found, Verdict):
            return found
        context.journal.emit(
            PromptAdded(f"{found.evidence}\n\nFix the cause, or give_up.", found.row.code)
        )


def _main_worker(run: Run, job: Job, profile: Profile, context: AttemptContext) -> Worker:
    """Return the attempt's own worker, which alone may start sub-agents."""
    if DISPATCH_TOOL not in profile.tools:
        return build_worker(run, job, profile, context)
    from pawl.engine.subagents import dispatch_tool

    return build_worker(run, job, profile, context, dispatch_tool(run, job, profile))


def _run_checks(candidate: Candidate) -> Verdict | Fault:
    """Return the attempt's verdict, or else a fault that goes back to the worker."""
    run = candidate.run
    candidate.context.baseline.wait()
    for check in (*CHECKS, *MODEL_CHECKS):
        if objection := check(candidate):
            if check in MODEL_CHECKS or candidate.prover.may_feed_back(objection):
                return objection
            steps = run.state.conversations[candidate.job.name].steps
            return Verdict.failed(objection, run.id, steps, candidate.answer)
    proof = candidate.proof
    return Verdict(
        candidate.answer, proof.verified, tests_changed=proof.tests_changed, gates=proof.gates
    )


def _finalize(
    run: Run, job: Job, context: AttemptContext, prover: Prover, verdict: Verdict
) -> Verdict:
    """Stop the worker's processes, and return the verdict that holds for the files as they end.

    Only once the last process is dead can nobody but the user change the files.
    """
    context.shells.kill_background_processes()
    context.baseline.wait()
    context.guard.enforce()
    if verdict.failure and (lost := restore_user_work(run, job, context)) and not verdict.ends_run:
        verdict = Verdict.failed(lost, run.id, output=verdict.output)
    end = context.baseline.record_snapshot("end", job.checkpoint)
    holds_for = end if verdict.failure else prover.confirm_snapshot(end)
    if isinstance(holds_for, Fault):
        verdict, holds_for = Verdict.failed(holds_for, run.id, output=verdict.output), end
    verdict = context.shells.add_denial_remedy(verdict)
    return replace(verdict, changes=context.baseline.changes(end), snapshot=holds_for)


def _record_lessons(run: Run, context: AttemptContext, verdict: Verdict) -> None:
    if run.settings.memory.enabled and run.settings.memory.auto_detect_corrections:
        from pawl.engine.lessons import record_lessons

        record_lessons(run, context, verdict)
