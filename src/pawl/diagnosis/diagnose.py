"""Why a run failed and what to do, from its journal alone."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from pawl.diagnosis.notes import notes
from pawl.diagnosis.root_cause import cause_of, holding_up, onset
from pawl.diagnosis.symptoms import History, Trouble
from pawl.failures import catalog
from pawl.failures.fault import Failure, Fault

_OF_MANY_TASKS = (catalog.SOME_TASKS_FAILED, catalog.ALL_TASKS_FAILED)
_RESUME = re.compile(r"pawl (?:resume [\w-]+|ralph run --continue)(?: --[\w-]+ [\d.]+)?")
_LONGEST_NOTE = 300


class Diagnosis(Struct, frozen=True):
    run_id: str
    status: str
    """success, partial, failed, killed or running."""
    failure: Failure | None
    """The root cause. For a live run, what is holding it up."""
    attempt: str | None
    """Whose step `failure.step` is."""
    symptom: Failure | None
    """What ended the run."""
    tried: list[str]
    notes: list[Failure]
    cost_usd: float


class _Finding(Struct, frozen=True):
    failure: Failure | None
    attempt: str | None = None


def diagnose(run_id: str) -> Diagnosis:
    history = History(run_id)
    status, symptom, found = _outcome(history)
    said = {failure.code for failure in (found.failure, symptom) if failure}
    others = (note.failure(run_id) for note in notes(history) if note.row.code not in said)
    return Diagnosis(
        run_id,
        status,
        found.failure,
        found.attempt,
        symptom,
        [effort + f" ({count} times)" * (count > 1) for effort, count in history.tried.items()],
        [replace(note, evidence=note.evidence[:_LONGEST_NOTE]) for note in others],
        round(history.state.spend.usd, 8),
    )


def _outcome(history: History) -> tuple[str, Failure | None, _Finding]:
    if verdict := history.state.verdict:
        if symptom := verdict.failure:
            return symptom.row.status, symptom, _with_the_way_on(_root(history, symptom), symptom)
        return "success", None, _Finding(None)
    name = _last_at_work(history)
    trail = history.trails[name or ""]
    if history.is_live:
        trouble = holding_up(trail)
        failure = _failure(trouble, history.run_id) if trouble else None
        return "running", None, _Finding(failure, name)
    evidence = "The journal stops with no ending, and no process holds it."
    call = history.state.conversations[name or ""].in_flight
    evidence += f" A call of {call.tool} was under way." if call else ""
    killed = Fault(catalog.RUN_KILLED, evidence).failure(history.run_id, trail.step or None)
    return "killed", killed, _Finding(killed, name)


def _root(history: History, symptom: Failure) -> _Finding:
    failed = {
        name: attempt.verdict.failure
        for name, attempt in history.state.attempts.items()
        if attempt.verdict and attempt.verdict.failure
    }
    if symptom.row in _OF_MANY_TASKS and failed:
        findings = [_within(history, name, failure) for name, failure in failed.items()]
        counts = Counter(_code(each) for each in findings)
        return max(findings, key=lambda each: counts[_code(each)])
    own = (name for name in reversed(failed) if failed[name].code == symptom.code)
    if name := next(own, None):
        return _within(history, name, symptom)
    if symptom.row.stop_reason == "error" and symptom.row is not catalog.HATS_FAILING:
        return _Finding(symptom)
    return _across_attempts(history, symptom, failed)


def _across_attempts(history: History, symptom: Failure, failed: dict[str, Failure]) -> _Finding:
    """A workflow ran out of attempts. Blame what stopped the last, from when it first did."""
    found = _Finding(symptom)
    for name in reversed(_at_work(history)):
        earlier = _within(history, name, failed.get(name, symptom))
        is_plain = _code(earlier) in (symptom.code, catalog.GATE_FAILED.code)
        if is_plain or (found.attempt and _code(earlier) != _code(found)):
            break
        found = earlier
    return found


def _within(history: History, name: str, symptom: Failure) -> _Finding:
    trail = history.trails[name]
    if not (trouble := cause_of(symptom, trail)):
        return _Finding(replace(symptom, step=onset(symptom, trail)), name)
    return _Finding(_failure(trouble, history.run_id), name)


def _with_the_way_on(found: _Finding, symptom: Failure) -> _Finding:
    """Once the cause is mended, the limit that was reached must still be raised."""
    if not found.failure or not (resume := _RESUME.search(symptom.remedy)):
        return found
    if "--resume-from" in found.failure.remedy:  # A resumed run would not read the edited plan.
        return found
    remedy, count = _RESUME.subn(resume[0], found.failure.remedy)
    remedy = remedy if count else f"{remedy} Then: {resume[0]}"
    return replace(found, failure=replace(found.failure, remedy=remedy))


def _failure(trouble: Trouble, run_id: str) -> Failure:
    fault = Fault(catalog.ROWS[trouble.code], trouble.evidence, **trouble.facts)
    return fault.failure(run_id, trouble.step)


def _code(finding: _Finding) -> str | None:
    return finding.failure.code if finding.failure else None


def _at_work(history: History) -> list[str]:
    """The attempts that had a worker, and did not only run gates."""
    return [name for name in history.state.attempts if history.trails[name].step]


def _last_at_work(history: History) -> str | None:
    names = _at_work(history)
    unfinished = [name for name in names if not history.state.attempts[name].verdict]
    return next(reversed(unfinished or names), None)


class Cause(Struct, frozen=True):
    code: str
    runs: list[str]
    cost_usd: float
    """All that those runs spent."""


def rank(run_ids: Iterable[str]) -> list[Cause]:
    costs: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for run_id in run_ids:
        try:
            found = diagnose(run_id)
        except Fault as fault:  # A damaged journal is a cause too, and must not hide the others.
            costs[fault.row.code][run_id] = 0
            continue
        if found.failure:
            costs[found.failure.code][run_id] = found.cost_usd
    causes = [Cause(code, [*runs], round(sum(runs.values()), 8)) for code, runs in costs.items()]
    return sorted(causes, key=lambda cause: (-cause.cost_usd, -len(cause.runs)))
