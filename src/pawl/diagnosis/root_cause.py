"""From the symptom that ended a conversation to the trouble behind it.

Only trouble that still stood at the end is blamed. An obstacle, which is not the model's doing,
comes before a loop, and a loop before the stumbles that it is made of.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from pawl.diagnosis.symptoms import ASKING, Trail, Trouble
from pawl.failures import catalog
from pawl.failures.fault import Failure
from pawl.failures.rows import Row


def _codes(*rows: Row) -> frozenset[str]:
    return frozenset(row.code for row in rows)


_REFUSALS = _codes(
    catalog.HOOK_DENIED,
    catalog.FILE_PROTECTED,
    catalog.FILE_SENSITIVE,
    catalog.CODE_RULE_BROKEN,
    catalog.FILES_LIMIT,
    catalog.LINES_LIMIT,
    catalog.COMMANDS_LIMIT,
    catalog.COMMAND_FORBIDDEN,
    catalog.COMMAND_BLOCKED,
    catalog.DELETE_DISABLED,
    catalog.PATH_OUTSIDE,
    catalog.SCOPE_VIOLATION,
    catalog.FORBIDDEN_ACTION,
    catalog.SANDBOX_DENIED,
    catalog.SANDBOX_UNDID,
    catalog.SECRET_PLACEHOLDER,
)
_OBSTACLES = _REFUSALS | _codes(
    catalog.HOOK_CRASHED, catalog.HOOK_TIMEOUT, catalog.COMMAND_TIMEOUT, catalog.MCP_CALL_FAILED
)
STUMBLES = _codes(
    catalog.EDIT_MISMATCH,
    catalog.PATCH_MISMATCH,
    catalog.TOOL_CALL_INVALID,
    catalog.TOOL_NOT_FOUND,
    catalog.REPLY_TRUNCATED,
)
_WORK = _codes(catalog.COMMAND_FAILED, catalog.GATE_FAILED, catalog.WORKER_CALL_FAILED)
_LIMITS = (
    "max_steps",
    "budget_exceeded",
    "budget_exhausted",
    "timeout",
    "max_iterations",
    "no_progress",
    "user_interrupt",
)
_OFTEN = 3
_NEAR = 3
"""Trouble that stays away for more steps than this has stopped recurring."""
_LONGEST_CYCLE = 12


def cause_of(symptom: Failure, trail: Trail) -> Trouble | None:
    """None if the symptom is all there is to say."""
    row = symptom.row
    if row is catalog.LOOP_DETECTED:
        lap = max(_NEAR, (trail.step - (symptom.step or 1)) // _OFTEN)
        return _broken_gate(trail) or _recurring(trail, _OBSTACLES, near=lap)
    if row is catalog.GAVE_UP:
        return _broken_gate(trail) or _recurring(trail, _OBSTACLES) or _last_word(trail, _OBSTACLES)
    if row is catalog.GATE_FAILED:
        return _broken_gate(trail, catalog.SANDBOX_DENIED.code) or _kept_from_the_fix(trail)
    if row.stop_reason == "timeout" and (sink := _time_sink(trail)):
        return sink
    return holding_up(trail) if row.stop_reason in _LIMITS else None


def holding_up(trail: Trail) -> Trouble | None:
    """What keeps this conversation from getting on, if anything does."""
    return (
        _summed(trail.standing.get(ASKING, []))
        or _broken_gate(trail)
        or _recurring(trail, _OBSTACLES)
        or _loop(trail)
        or _recurring(trail, STUMBLES)
    )


def onset(symptom: Failure, trail: Trail) -> int | None:
    """A verdict has the step at which pawl stopped trying. This is the step at which it began."""
    by_gates = (each for each in _standing(trail) if each.by_gate)
    troubles = [*by_gates, *trail.standing.get(ASKING, [])]
    return min((each.step for each in troubles if each.code == symptom.code), default=symptom.step)


def _broken_gate(trail: Trail, code: str | None = None) -> Trouble | None:
    """Gates run seldom, so one that could not judge stands however long ago it ran."""
    unjudged = (t for t in _standing(trail) if t.by_gate and t.code != catalog.GATE_FAILED.code)
    groups = _by_source(each for each in unjudged if code in (None, each.code))
    return _summed(next(groups, []))


def _recurring(
    trail: Trail, codes: Collection[str], near: int = _NEAR, often: int = _OFTEN
) -> Trouble | None:
    groups = _by_source(each for each in _standing(trail) if each.code in codes)
    streaks = [_streak(group, trail.step, near) for group in groups]
    lasting = [streak for streak in streaks if len({each.step for each in streak}) >= often]
    return _summed(min(lasting, key=lambda streak: streak[0].step, default=[]))


def _last_word(trail: Trail, codes: Collection[str]) -> Trouble | None:
    """Trouble just before the end, with no edit after it to show a way round."""
    since = max(trail.last_edit, trail.step - _NEAR + 1)
    late = {each.code for each in _standing(trail) if each.code in codes and each.step >= since}
    return _recurring(trail, late, often=1)


def _kept_from_the_fix(trail: Trail) -> Trouble | None:
    """A gate fails because the model's last edits, or its commands time and again, were refused."""
    refused = (each for aim, all_ in trail.standing.items() if aim[0] == "edit" for each in all_)
    latest = [each for each in refused if each.code in _REFUSALS and each.step > trail.last_edit]
    rounds = sum(each.by_gate for each in _standing(trail))
    return _summed(next(_by_source(latest), [])) or _recurring(trail, _REFUSALS, _NEAR + rounds)


def _time_sink(trail: Trail) -> Trouble | None:
    """Trouble that took most of the time, even if each bout of it ended."""
    waits = (each for each in trail.met if each.code not in _WORK)
    for group in _by_source(waits):
        if len(group) > 1 and sum(each.seconds for each in group) > trail.seconds / 2:
            return _summed(group)
    return None


def _loop(trail: Trail) -> Trouble | None:
    """A cycle that ran up to the end, where a limit came before the agent's own lookout did."""
    steps, moves = list(trail.moves), list(trail.moves.values())
    if not steps or trail.step - steps[-1] > 1:
        return None
    for length in range(1, _LONGEST_CYCLE + 1):
        start = len(moves) - length
        while start > 0 and moves[start - 1] == moves[start - 1 + length]:
            start -= 1
        if start >= 0 and (laps := (len(moves) - start) // length) >= _OFTEN:
            cycle = " then ".join(call for move in moves[start:][:length] for call, _ in move)
            evidence = f"Repeated {laps} times with the same results: {cycle}"
            return Trouble(catalog.LOOP_DETECTED.code, steps[start], evidence)
    return None


def _standing(trail: Trail) -> list[Trouble]:
    troubles = (each for troubles in trail.standing.values() for each in troubles)
    return sorted(troubles, key=lambda each: each.step)


def _by_source(troubles: Iterable[Trouble]) -> Iterator[list[Trouble]]:
    groups = defaultdict(list)
    for trouble in troubles:
        groups[trouble.source].append(trouble)
    return iter(groups.values())


def _streak(troubles: list[Trouble], end: int, near: int) -> list[Trouble]:
    """Those that lead up to step `end` with no long pause."""
    start = len(troubles)
    while start and end - troubles[start - 1].step <= near:
        start -= 1
        end = troubles[start].step
    return troubles[start:]


def _summed(troubles: list[Trouble]) -> Trouble | None:
    """The latest of them, dated to the first."""
    if not troubles:
        return None
    first, last = troubles[0], troubles[-1]
    span = f"At {len({t.step for t in troubles})} steps from {first.step} to {last.step}: "
    return replace(last, step=first.step, evidence=span * (last.step > first.step) + last.evidence)
