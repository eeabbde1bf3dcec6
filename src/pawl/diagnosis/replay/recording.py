"""A run's recorded work: as segments to play again, and as a script of the model's replies."""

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
from pawl.journal.reader import JournalReader
from pawl.journal.state import RunState, attempt_of
from pawl.models.adapters.scripted import ScriptedCall, ScriptedTurn


class RecordedAction(Struct, frozen=True):
    """A tool call or a gate, and its result. A sub-agent's has the step that started the agent."""

    step: int
    result: ToolFinished | GateFinished
    call: ToolStarted | None = None


class Segment(Struct):
    """A part of one attempt that begins at a snapshot, and in which nobody else had the files."""

    attempt: str
    root: str
    start: SnapshotTaken | None = None
    actions: list[RecordedAction] = []


def split_into_segments(
    records: Iterable[events.Record], *, at_every_snapshot: bool = False
) -> list[Segment]:
    """Split a journal into segments, at each attempt and resume or else at every snapshot."""
    state = RunState()
    found: dict[str, list[Segment]] = {}
    for record in records:
        name = attempt_of(record.scope)
        step = max(state.conversations[name].steps, 1)
        match event := record.event:
            case events.AttemptStarted():
                found[name] = [Segment(name, event.root)]
            case SnapshotTaken(label="start"):  # Taken in the background, so reads may precede it.
                found[name][0].start = event
            case SnapshotTaken() if at_every_snapshot or event.label == "resumed":
                found[name].append(Segment(name, found[name][0].root, event))
            case ToolFinished() if call := state.conversations[record.scope].in_flight:
                found[name][-1].actions.append(RecordedAction(step, event, call))
            case GateFinished(trial=None) if name in found:
                found[name][-1].actions.append(RecordedAction(step, event))
        state.record(record)
    return [segment for attempt in found.values() for segment in attempt]


def require_built_in_agent(state: RunState) -> None:
    """Raise a fault if an external worker did any attempt, since pawl did not run its calls."""
    for name, conversation in state.conversations.items():
        if conversation.agent and not conversation.agent.tools:
            evidence = (
                f"An external worker did the attempt '{name}'. Its calls ran in its own program, "
                "so pawl cannot replay, export or fork them."
            )
            raise Fault(catalog.CANNOT_REPLAY, evidence)


def export_script(run_id: str) -> str:
    """Return a run's model replies as YAML, for `--model script:FILE`."""
    state = runs.load_state(run_id)
    require_built_in_agent(state)
    # Attempts in worktrees run side by side, so their turns have no order among them.
    starts = {name: attempt.started for name, attempt in state.attempts.items()}
    is_parallel = len({start.root for start in starts.values()}) > 1
    tasks = {name: start.task for name, start in starts.items() if is_parallel}
    turns = [
        _to_scripted_turn(record.event.reply, tasks.get(attempt_of(record.scope), ""))
        for record in JournalReader(runs.journal_of(run_id))
        if isinstance(record.event, ModelReplied) and record.event.purpose == "agent"
    ]
    return yaml.safe_dump(msgspec.to_builtins(turns), sort_keys=False, allow_unicode=True)


def _to_scripted_turn(reply: Reply, task: str) -> ScriptedTurn:
    calls = tuple(ScriptedCall(call.name, _scripted_arguments(call, reply)) for call in reply.calls)
    return ScriptedTurn(say=reply.text, calls=calls, when=task)


def _scripted_arguments(call: Call, reply: Reply) -> dict[str, Any]:
    """Return a call's arguments for the script.

    A call that was malformed or cut off did not run, so it gets arguments that cannot run either.
    """
    unparsed = {"unparsed": call.arguments}
    try:
        parsed = call.parse_arguments()
    except ValueError:
        return unparsed
    return unparsed if reply.finish == "length" else parsed
