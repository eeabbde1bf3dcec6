"""Export a run's model replies as a file for the `script:` model."""

from typing import Any

import msgspec
import yaml

from pawl.diagnosis.replay.recording import require_built_in_agent
from pawl.journal import runs
from pawl.journal.events import ModelReplied
from pawl.journal.messages import Call, Reply
from pawl.journal.reader import JournalReader
from pawl.journal.state import attempt_of
from pawl.models.adapters.scripted import ScriptedCall, ScriptedTurn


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
