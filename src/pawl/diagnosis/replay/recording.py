"""What a run did, as stretches of work that each begin at a snapshot."""

from collections.abc import Iterable
from typing import Any

import msgspec
import yaml
from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal import events, runs
from pawl.journal.events import GateFinished, ModelReplied, SnapshotTaken, ToolFinished, ToolStarted
from pawl.journal.messages import Call, Reply
from pawl.journal.reader import Reader
from pawl.journal.state import RunState, attempt_of
from pawl.models.adapters.scripted import ScriptedCall, Turn


class Deed(Struct, frozen=True):
    """A call or a gate, and what came of it. A sub-agent's has the step that sent it."""

    step: int
    result: ToolFinished | GateFinished
    call: ToolStarted | None = None


class Stretch(Struct):
    """Work in one attempt, during which nobody else had the files."""

    attempt: str
    root: str
    start: SnapshotTaken | None = None
    deeds: list[Deed] = []


def stretches(records: Iterable[events.Record], *, shortest: bool = False) -> list[Stretch]:
    """One begins with each attempt and each resume; for the `shortest`, at every snapshot."""
    state = RunState()
    found: dict[str, list[Stretch]] = {}
    for record in records:
        name = attempt_of(record.scope)
        step = max(state.conversations[name].steps, 1)
        match event := record.event:
            case events.AttemptStarted():
                found[name] = [Stretch(name, event.root)]
            case SnapshotTaken(label="start"):  # Taken in the background, so reads may precede it.
                found[name][0].start = event
            case SnapshotTaken() if shortest or event.label == "resumed":
                found[name].append(Stretch(name, found[name][0].root, event))
            case ToolFinished() if call := state.conversations[record.scope].in_flight:
                found[name][-1].deeds.append(Deed(step, event, call))
            case GateFinished(trial=None) if name in found:
                found[name][-1].deeds.append(Deed(step, event))
        state.record(record)
    return [stretch for attempt in found.values() for stretch in attempt]


def require_own_agent(state: RunState) -> None:
    for name, conversation in state.conversations.items():
        if conversation.agent and not conversation.agent.tools:
            evidence = (
                f"An outside worker did the attempt '{name}'. Its calls ran in its own program, "
                "so pawl cannot replay, export or fork them."
            )
            raise Fault(catalog.CANNOT_REPLAY, evidence)


def script_of(run_id: str) -> str:
    state = runs.load(run_id)
    require_own_agent(state)
    # Attempts in worktrees run side by side, so their turns have no order among them.
    starts = {name: attempt.started for name, attempt in state.attempts.items()}
    side_by_side = len({start.root for start in starts.values()}) > 1
    cues = {name: start.task for name, start in starts.items() if side_by_side}
    turns = [
        _turn(record.event.reply, cues.get(attempt_of(record.scope), ""))
        for record in Reader(runs.journal_of(run_id))
        if isinstance(record.event, ModelReplied) and record.event.purpose == "agent"
    ]
    return yaml.safe_dump(msgspec.to_builtins(turns), sort_keys=False, allow_unicode=True)


def _turn(reply: Reply, cue: str) -> Turn:
    calls = tuple(ScriptedCall(call.name, _arguments(call, reply)) for call in reply.calls)
    return Turn(say=reply.text, calls=calls, when=cue)


def _arguments(call: Call, reply: Reply) -> dict[str, Any]:
    """A call that was malformed or cut off did not run, and must not from the script either."""
    unparsed = {"unparsed": call.arguments}
    try:
        parsed = call.parsed()
    except ValueError:
        return unparsed
    return unparsed if reply.finish == "length" else parsed
