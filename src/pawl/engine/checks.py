"""The checks that judge an attempt's work, in the order in which they run.

A check returns an objection or None. What it only wants the user to know, it journals as a
notice whose row has the recovery `REPORT`, and every result and report then lists that.
"""

from collections.abc import Callable

from msgspec import Struct

from pawl.engine.job import Job
from pawl.engine.run import Run
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.proof.prover import Proof, Prover
from pawl.proof.secret_scan import leak
from pawl.tools.context import AttemptContext


class Candidate(Struct):
    """The work as the worker has left it, and what the checks have found out so far."""

    run: Run
    job: Job
    context: AttemptContext
    prover: Prover
    answer: str | None
    proof: Proof = Proof()


def users_work(run: Run, job: Job, context: AttemptContext) -> Fault | None:
    """Put back the user's uncommitted work if a git command has discarded it."""
    tracker, since = context.baseline.tracker, context.baseline.position
    if tracker.has_backup and (restored := tracker.backup.restore_cleaned()):
        context.journal.notice(restored)
    changes = tracker.changes(since)
    has_used_git = changes.git_changes or any(span.git_commands for span in changes.spans)
    if tracker.is_private or not has_used_git:
        return None
    from pawl.workspace.changes.restore_user_work import put_back_users_work, report_committed_work

    tracker.look()
    if not job.is_committed:  # Otherwise the worker's commits are taken apart again.
        report_committed_work(tracker, since)
    return put_back_users_work(tracker, since, run.folder / "discarded" / job.name)


def _discarded_work(work: Candidate) -> Fault | None:
    if fault := users_work(work.run, work.job, work.context):
        raise fault  # The worker has no copy from which to mend it.
    return None


def _own_branch(work: Candidate) -> Fault | None:
    """Another branch's files would be taken for the worker's changes, and be committed."""
    tracker = work.context.baseline.tracker
    changes = tracker.changes(work.context.baseline.position).git_changes
    if not (work.job.agent and work.job.is_committed and changes):
        return None
    from pawl.workspace.changes.git_attribution import has_checked_out_other_work

    if not has_checked_out_other_work(tracker, changes[0].before):
        return None
    home = (changes[0].before.branch or changes[0].before.commit or "").removeprefix("refs/heads/")
    evidence = f"You have checked out other work. Switch back to {home}, and do the task there."
    return Fault(catalog.BRANCH_LEFT, evidence)


def _guardrails(work: Candidate) -> Fault | None:
    """What was undone since the worker's last call goes back to it, but fails nothing."""
    work.context.guard.enforce()
    breach = work.context.guard.take_breaches()
    is_due = breach and breach.paths and work.prover.may_feed_back(breach.fault)
    return breach.fault if breach and is_due else None


def _gates(work: Candidate) -> Fault | None:
    guard = work.context.guard
    work.proof = work.prover.prove()
    guard.enforce(gates=work.prover)
    guard.take_breaches()
    return work.proof.objection or (None if work.proof.verified else guard.untested())


def _ignored_sources(work: Candidate) -> Fault | None:
    return work.prover.needs_ignored_files() if work.job.agent and work.job.is_committed else None


def _secrets(work: Candidate) -> Fault | None:
    return leak(work.context)


def _hook_veto(work: Candidate) -> Fault | None:
    if not work.job.agent:
        return None
    return work.context.hooks.before_commit(work.prover.base)


def _review(work: Candidate) -> Fault | None:
    if not (_wants_an_opinion(work) and work.run.settings.auto_review.enabled):
        return None
    from pawl.engine.review import review

    return review(work.run, work.job, work.context)


def _evaluation(work: Candidate) -> Fault | None:
    if not _wants_an_opinion(work) or work.run.settings.evaluation.mode == "off":
        return None
    from pawl.engine.review import evaluate

    return evaluate(work.run, work.job, work.context, work.answer or "")


def _wants_an_opinion(work: Candidate) -> bool:
    return not (work.answer is None or work.job.is_advice or work.run.settings.run.dry_run)


Check = Callable[[Candidate], Fault | None]

CHECKS: tuple[Check, ...] = (
    _discarded_work,
    _own_branch,
    _guardrails,
    _gates,
    _ignored_sources,
    _secrets,
    _hook_veto,
)
"""An objection from one of these goes back to the worker only so often, and then it stands."""
OPINIONS: tuple[Check, ...] = (_review, _evaluation)
"""These count their own rounds, so whatever they return goes back to the worker."""
