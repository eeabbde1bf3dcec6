"""Forking a run: a new run that shares an old one's history, and its files, up to a step."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pawl.diagnosis.replay.player import open_player
from pawl.diagnosis.replay.recording import require_built_in_agent, split_into_segments
from pawl.diagnosis.replay.scratch_copy import open_scratch_copy
from pawl.engine.find_run import workspace_of
from pawl.engine.rollback import RunCheckpoints, roll_back
from pawl.engine.run import open_snapshots
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.journal import events, runs
from pawl.journal.events import Record, SnapshotTaken
from pawl.journal.reader import JournalReader
from pawl.journal.state import RunState
from pawl.tools.built_in import READ_TOOLS
from pawl.workspace.files import write_atomically

_ATTEMPT = "main"
_FILE_EVENTS = (
    events.WindowOpened,
    events.SnapshotsLost,
    events.GitChanged,
    events.RolledBack,
    SnapshotTaken,
)


def fork_run(old: str, step: int, here: Path, sandbox: str | None, halt: Halt) -> tuple[str, str]:
    """Create a fork of the run `old`, and return its id and a message for the user.

    The workspace is rolled back to before `step`, and resuming the fork asks the model for that
    step.
    """
    runs.require_local(old)
    state, new = runs.load_state(old), runs.new_id()
    _require_forkable(old, state, here)
    head, tail = _split_at_step(list(JournalReader(runs.journal_of(old))), step)
    head[0] = replace(head[0], event=replace(state.started, run_id=new))
    runs.folder_of(new).mkdir(mode=0o700)
    try:
        for name in ("snapshots", "outputs"):
            if (runs.folder_of(old) / name).is_dir():
                shutil.copytree(runs.folder_of(old) / name, runs.folder_of(new) / name)
        target, origin = _snapshot_after(head, new, state, sandbox, halt)
        target = replace(target, label=f"step-{step - 1}", step=step - 1)
        # Only the whole history tells the run's changes from the user's.
        _write_journal(new, [*head, Record(head[-1].at, _ATTEMPT, target), *tail])
        timeline = RunCheckpoints(new)
        position = next(each.position for each in timeline.checkpoints if each.taken == target)
        undone = roll_back(timeline, position, force=False).undone
    except Exception:
        shutil.rmtree(runs.folder_of(new), ignore_errors=True)
        raise
    message = f"Forked from run {old} before step {step}. The files come from {origin}."
    added: list[events.StoredEvent] = [replace(target, label="end")]
    if kept := ", ".join([*undone.overlapping, *undone.failed]):
        warning = f"These have changed since the last step, and were left as they are: {kept}"
        added.append(events.PromptAdded(warning))
        message += f" {warning}"
    added.append(events.Noticed(catalog.RUN_FORKED.code, message, {"run": old, "step": step}))
    # The rollback stays in the journal, so it can be undone if the new run fails to start.
    later = list(JournalReader(runs.journal_of(new)))[len(head) :]
    changes = [record for record in later if isinstance(record.event, _FILE_EVENTS)]
    _write_journal(
        new, [*head, *changes, *(Record(time.time(), _ATTEMPT, event) for event in added)]
    )
    return new, message


def _require_forkable(run_id: str, state: RunState, here: Path) -> None:
    if (workflow := state.started.workflow) != "run":
        evidence = f"Only `pawl run` can be forked at a step, and this was `pawl {workflow}`."
        raise Fault(catalog.CANNOT_REPLAY, evidence)
    require_built_in_agent(state)
    if runs.is_running(run_id):
        raise Fault(catalog.RUN_LOCKED, f"Run {run_id} is still running.")
    if workspace_of(state, here).resolve() != (root := _workspace_root(state)):
        raise Fault(catalog.CANNOT_REPLAY, f"A run can be forked only where it worked: {root}")


def _split_at_step(records: list[Record], step: int) -> tuple[list[Record], list[Record]]:
    """Return the records before the first request for `step`, and the rest."""
    asked: dict[int, int] = {}
    for index, record in enumerate(records):
        match record:
            case Record(scope=scope, event=events.ModelAsked(step=number, purpose="agent")):
                if scope == _ATTEMPT:
                    asked.setdefault(number, index)
    if step not in asked:
        evidence = f"The run has no step {step}: it asked for {len(asked)}."
        raise Fault(catalog.CANNOT_REPLAY, evidence)
    head, tail = records[: asked[step]], records[asked[step] :]
    # The first snapshot is taken in the background, so it may have been journalled late.
    if any(map(_is_start_snapshot, head)) or not any(map(_is_start_snapshot, tail)):
        return head, tail
    end = next(index for index, record in enumerate(tail) if _is_start_snapshot(record)) + 1
    late = [record for record in tail[:end] if isinstance(record.event, _FILE_EVENTS)]
    return head + late, [record for record in tail if record not in late]


def _is_start_snapshot(record: Record) -> bool:
    return isinstance(record.event, SnapshotTaken) and record.event.label == "start"


def _snapshot_after(
    head: Sequence[Record], new: str, state: RunState, sandbox: str | None, halt: Halt
) -> tuple[SnapshotTaken, str]:
    """Return a snapshot of the files after `head`, in the new run's store, and its origin.

    If none was taken then, the calls since the last checkpoint are played again.
    """
    segment = split_into_segments(head, at_every_snapshot=True)[-1]
    if not (start := segment.start):
        raise Fault(catalog.CANNOT_REPLAY, "The run has no snapshot of its starting files.")
    if windows := [each.event for each in head if isinstance(each.event, events.WindowOpened)]:
        return replace(start, snapshot=windows[-1].snapshot), "the snapshot after its last call"
    origin = f"the checkpoint '{start.label}'"
    actions = [
        action for action in segment.actions if not (action.call and action.call.tool in READ_TOOLS)
    ]
    if not actions:
        return start, origin
    with open_scratch_copy(new, state.settings, _workspace_root(state), start) as scratch:
        snapshots = open_snapshots(new, state.settings, scratch.root)
        snapshots.take()  # From here on the store borrows nothing that only the copy holds.
        with open_player(segment, scratch, state.settings, sandbox, halt) as player:
            divergences = [player.play(action) for action in actions if player.can_play(action)]
        rebuilt = replace(start, snapshot=snapshots.take())
    origin += ", and from playing the calls since then again"
    if first := next(filter(None, divergences), None):
        origin += f" (step {first.step} gave another result this time)"
    return rebuilt, origin


def _workspace_root(state: RunState) -> Path:
    return Path(state.settings.workspace.root).resolve()


def _write_journal(run_id: str, records: Sequence[Record]) -> None:
    write_atomically(runs.journal_of(run_id), msgspec.json.Encoder().encode_lines(records))
