"""Work out the verdict of a whole run. Every required gate must have passed on the final files."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import count

from msgspec.structs import replace

from pawl.engine.job import Job
from pawl.engine.policy import Policy
from pawl.engine.recheck import changed_since
from pawl.engine.run import Run
from pawl.engine.stage import run_stage
from pawl.failures import catalog
from pawl.failures.fault import Failure, Fault
from pawl.journal.events import Verdict
from pawl.settings.sections.safety import Gate

_MOST_ROUNDS = 3
_REPAIRABLE = (catalog.GATE_FAILED, catalog.GATE_TIMEOUT, catalog.GATE_BROKEN)
_REPAIR = """\
{task}

The work on this is done, but a check that passed at an earlier stage fails on the final files.

{evidence}

If later work broke it by mistake, fix that, and keep what the later work achieved. If the check \
is rightly out of date, change nothing, and explain why in your answer."""


def conclude(
    run: Run,
    job: Job,
    verdicts: Sequence[Verdict],
    policy: Policy = Policy(),  # noqa: B008
) -> Verdict:
    """Return the run's verdict, from those of the stages that worked in the user's checkout.

    Those of `job.gates` that have not passed on the final files run again. If one fails and the job
    has an agent, that gets one attempt under `policy` to fix the failure or to explain it.
    """
    if failed := next((verdict for verdict in verdicts if verdict.failure), None):
        return failed
    total, proofs, rounds = combine_verdicts(verdicts), list(verdicts), 0
    if run.settings.run.dry_run or not (job.gates or total.verified):
        return total
    for number in count(1):
        name = f"final-{number}"
        if name not in run.state.attempts:
            run.tracker().take_snapshot(quickly=True)
            if not (unproved := _unproved_gates(run, job.gates, proofs)):
                break
            if (rounds := rounds + 1) > _MOST_ROUNDS:
                files = ", ".join(changed_since(run, None, proofs[-1]))
                evidence = f"These kept changing while the gates ran: {files}."
                return Verdict.failed(Fault(catalog.GATE_UNSETTLED, evidence, files=files), run.id)
        else:
            unproved = _unproved_gates(run, job.gates, proofs) or job.gates
        # Gates that rewrite files can undo each other's proof, so a second round runs them all.
        unproved = _unproved_gates(run, job.gates, ()) if rounds > 1 else unproved
        verdict = _final_round(
            run, replace(job, name=name, tries_the_start=False), unproved, proofs, policy
        )
        if not verdict.failure:
            proofs.append(verdict)
        elif not run.was_resumed_since(f"{name}-failed"):
            return replace(verdict, output=verdict.output or total.output, changes=total.changes)
    holds = any(not changed_since(run, None, proof) for proof in proofs if proof.verified)
    tests = combine_verdicts(proofs).tests_changed
    return replace(total, verified=total.verified and holds, tests_changed=tests)


def combine_verdicts(verdicts: Sequence[Verdict]) -> Verdict:
    """Return one verdict for several that passed. It has the answer and the files of the last."""
    tests = tuple(sorted({path for verdict in verdicts for path in verdict.tests_changed}))
    verified = bool(verdicts) and all(verdict.verified for verdict in verdicts)
    return replace(verdicts[-1] if verdicts else Verdict(), verified=verified, tests_changed=tests)


def conclude_tasks(run: Run, verdicts: Mapping[int, Verdict], output: str) -> Verdict:
    """Return the run's verdict from those of a queue's tasks, each for its own branch."""
    failures = [
        f"Task {number} [{failure.code}] {failure.evidence}\n{_remedy(failure)}"
        for number, verdict in verdicts.items()
        if (failure := verdict.failure)
    ]
    total = combine_verdicts([verdict for verdict in verdicts.values() if not verdict.failure])
    if not failures:
        return Verdict(output, total.verified, tests_changed=total.tests_changed)
    row = catalog.SOME_TASKS_FAILED if len(failures) < len(verdicts) else catalog.ALL_TASKS_FAILED
    evidence = "\n\n".join([f"{len(failures)} of {len(verdicts)} tasks failed.", *failures])
    failed = Verdict.failed(Fault(row, evidence), run.id, output=output)
    return replace(failed, tests_changed=total.tests_changed)


def _unproved_gates(run: Run, gates: Iterable[Gate], proofs: Sequence[Verdict]) -> tuple[Gate, ...]:
    """Return the required gates that have not passed on the files as they are now."""
    by_command = {gate.command: gate for gate in gates if gate.required}
    for proof in reversed(proofs):
        if not by_command.keys().isdisjoint(proof.gates) and not changed_since(run, None, proof):
            by_command = {key: gate for key, gate in by_command.items() if key not in proof.gates}
    return tuple(by_command.values())


def _final_round(
    run: Run, job: Job, unproved: tuple[Gate, ...], proofs: Sequence[Verdict], policy: Policy
) -> Verdict:
    verdict = run_stage(
        run, replace(job, task="", agent=None, gates=unproved, decisive=False)
    ).verdict
    if not (failure := verdict.failure):
        return verdict
    should_repair = partial(_should_repair, run, job, failure, unproved, proofs)
    if run.once(f"{job.name}-repairs", bool, should_repair):
        task = _REPAIR.format(task=job.task, evidence=failure.evidence)
        repair = replace(job, name=f"{job.name}-repair", task=task, rounds=0, decisive=False)
        verdict = run_stage(run, replace(repair, since=None, also_since=job.since), policy).verdict
    if failure := verdict.failure:
        evidence = f"A gate passed earlier, and fails on the final files. {failure.evidence}"
        return replace(verdict, failure=replace(failure, evidence=evidence))
    return verdict


def _should_repair(
    run: Run, job: Job, failure: Failure, unproved: Sequence[Gate], proofs: Sequence[Verdict]
) -> bool:
    """Return whether the worker is asked to fix a final gate.

    What only the user has broken is shown to the user first. After a resume, the worker is asked.
    """
    if not job.agent or failure.row not in _REPAIRABLE:
        return False
    if any(key.startswith("final-") and key.endswith("-failed") for key in run.state.remembered):
        return True
    latest = {command: proof for proof in proofs for command in proof.gates}
    earlier = [latest.get(gate.command, Verdict()) for gate in unproved]
    authors = {author for proof in earlier for author in changed_since(run, None, proof).values()}
    return not authors <= {"user", "gate"} or "user" not in authors


def _remedy(failure: Failure) -> str:
    """Return a task's remedy. A task can only have spent its own budget, not the run's."""
    if failure.row is catalog.BUDGET_EXCEEDED:
        return failure.remedy.replace("--budget", "--budget-per-worker")
    return failure.remedy
