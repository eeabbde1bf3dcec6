"""Convert one of architect's session files into a journal, so that it can be resumed."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec

from pawl.compat.architect.sessions import SavedMessage, SavedSession, SessionFolder
from pawl.engine.find_run import find_run
from pawl.engine.run_secrets import redact_settings
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal import events, runs
from pawl.journal.messages import Call, Reply, Text
from pawl.settings.load import override_settings, read_env_settings
from pawl.settings.schema import Settings
from pawl.workflows.single import Single

_SCOPE = "main"
_NO_RESULT = "This call was interrupted, and may or may not have taken effect."
_RESUME_PROMPT = (
    "This work was stopped and is now resumed. The history above may have gaps, "
    "so check the state of the files, then finish the task."
)


def find_or_import_run(
    name: str | None,
    overrides: Mapping[str, Any],
    root: str | None,
    fresh: Callable[[], Settings],
) -> str:
    """Return the id of the run to resume. If it is only a session file, give it a journal first.

    Session files are looked for in `root`, if that is given.
    """
    workspace = (read_env_settings() | dict(overrides)).get("workspace.root")
    here = Path(workspace or Path.cwd())
    folder = SessionFolder(Path(root) if root else here)
    files = folder.without_journal(runs.last_written())
    run_id = find_run(name, here, files)
    runs.require_local(run_id)
    if run_id in files:
        _import_session(folder.path_of(run_id), overrides, redact_settings(fresh()))
    return run_id


def _import_session(path: Path, overrides: Mapping[str, Any], settings: Settings) -> None:
    """Write the journal for a session file.

    The model can write such a file, so it decides no setting but the model's name.
    """
    run_id, session = path.stem, SavedSession.read(path)
    if not (overrides.get("llm.model") or read_env_settings().get("llm.model")):
        settings = override_settings(settings, {"llm.model": session.model or None})
    workflow = Single(session.task, session.agent)
    try:
        workflow.validate(settings)
    except Fault as fault:
        raise Fault(fault.row, f"{path}: {fault.evidence}", **fault.facts) from fault
    arguments = msgspec.to_builtins(workflow)
    started = events.RunStarted(
        events.FORMAT, run_id, session.task, workflow.name, arguments, settings, read_env_settings()
    )
    now, attempt = time.time(), _attempt_events_of(session, settings.workspace.root)
    records = [events.Record(now, "", started), *(events.Record(now, _SCOPE, e) for e in attempt)]
    _write_journal(runs.journal_of(run_id), records)


def _attempt_events_of(session: SavedSession, root: str) -> Iterator[events.StoredEvent]:
    """Yield the events of one attempt that has the session's cost and conversation."""
    yield events.AttemptStarted(session.task, root)
    spent = Reply(session.model or "", ())
    yield events.ModelReplied(0, spent, "earlier", session.total_cost, False, 0)
    messages = [message for message in session.messages if message.role != "system"]
    if not (messages and messages[0].role == "user" and session.task in messages[0].text):
        yield events.PromptAdded(session.task)
    step = max(0, session.steps_completed - sum(bool(m.tool_calls) for m in messages))
    for index, message in enumerate(messages):
        if message.role == "user":
            yield events.PromptAdded(message.text)
        elif message.role == "assistant":
            step += 1
            results = takewhile(lambda m: m.role == "tool", messages[index + 1 :])
            yield from _step_events_of(step, message, {m.tool_call_id: m.text for m in results})
    if session.status != "success":  # Else a closing summary would pass for the final answer.
        yield events.PromptAdded(_RESUME_PROMPT)


def _step_events_of(
    step: int, message: SavedMessage, results: dict[str | None, str]
) -> Iterator[events.StoredEvent]:
    """Yield the events of one reply. Every call gets a result, so that none is run again."""
    calls = [Call(c.id, c.function.name, c.function.arguments) for c in message.tool_calls or ()]
    # With no model named, an adapter treats the reply as another model's and makes its ids valid.
    yield events.ModelReplied(step, Reply("", (Text(message.text), *calls)), "agent", 0, False, 0)
    for call in calls:
        code = None if call.id in results else catalog.CALL_INTERRUPTED.code
        yield events.ToolFinished(
            step, call.id, call.name, results.get(call.id, _NO_RESULT), 0, code
        )


def _write_journal(journal: Path, records: list[events.Record]) -> None:
    """Write the journal atomically, since half of one would hide the file that has the rest."""
    draft = journal.with_suffix(f".{os.getpid()}.draft")
    try:
        journal.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.touch(mode=0o600)
        draft.write_bytes(msgspec.json.Encoder().encode_lines(records))
        if journal.exists() and journal.stat().st_size:
            raise Fault(catalog.RUN_LOCKED, f"Run {journal.parent.name} is already being resumed.")
        draft.replace(journal)
    except OSError as error:
        raise Fault(catalog.STATE_UNWRITABLE, f"Cannot write the journal: {error}") from error
