"""Brings a workspace's history up to date after a kill or a power cut.

What changed before the kill belongs to the author of the window that was open, and what changed
afterwards is the user's.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from pawl.failures.fault import Fault
from pawl.journal.change_history import ChangeSpan
from pawl.journal.events import SnapshotsLost, WindowOpened
from pawl.journal.state import RunState
from pawl.workspace.changes import git_state
from pawl.workspace.changes.change_set import ChangeSet
from pawl.workspace.process.watchdog import Watchdog
from pawl.workspace.snapshots.versions import Versions

# If the whole machine stopped, the time of the kill is estimated from the journal's last record.
_GRACE_SECONDS = 2
_MAX_UNSYNCED_SPANS = 200


def close_interrupted_window(
    window: WindowOpened,
    *,
    root: Path,
    versions: Versions,
    state: RunState,
    watchdog: Watchdog,
    run_folder: Path,
) -> tuple[WindowOpened, Path, bool]:
    """Return `window`, the first of this process, with the files that changed after the kill.

    Also return the folder of the saved git traces, and whether the refs are as the kill left them.
    """
    history, snapshots = state.histories[window.place], versions.snapshots
    was_busy = not history.is_inferred or any(c.in_flight for c in state.conversations.values())
    last_record = (history.stopped_at or state.updated_at) + _GRACE_SECONDS * was_busy
    killed_at, saved = watchdog.find_kill_after(history.opened_at) or (
        last_record,
        Path(os.devnull),
    )
    paths = [change.path for change in snapshots.changes(history.snapshot, window.snapshot)]
    with snapshots.open_repository() as repo:
        was_copied, repository = changed_at(repo.folder / "HEAD") > killed_at, repo.user
    if was_copied:  # The run comes from a cache or another machine, so times say nothing.
        late = [path for path in paths if os.path.basename(path) not in history.words]
    else:
        late = [path for path in paths if changed_at(root / path) > killed_at]
    never_owned: tuple[str, ...] = ()
    if history.is_inferred:
        never_owned = _find_never_owned(run_folder, ChangeSet(versions, history), window.snapshot)
    refs = git_state.fingerprint(repository)[:-1] if repository else []
    return (
        replace(window, late=tuple(late), never_owned=never_owned),
        saved,
        all(time_ns / 1e9 <= killed_at for time_ns, _, _ in refs),
    )


def find_lost_snapshots(
    state: RunState, place: str, versions: Versions, now: str
) -> SnapshotsLost | None:
    """Return an event for the first snapshot in the history that a power cut destroyed, if any.

    `now` is a snapshot that is known to be readable.
    """
    history = state.histories[place]
    spans = {at: each for at, each in enumerate(history.entries) if isinstance(each, ChangeSpan)}

    def can_read(positions: Iterable[int]) -> bool:
        with suppress(Fault):
            versions.differences((spans[at].after, now) for at in positions)
            return True
        return False

    recent = list(spans)[-_MAX_UNSYNCED_SPANS:]
    if can_read(recent):
        return None
    first = next(at for at in recent if not can_read([at]))
    return SnapshotsLost(place, first, history.stopped_at or state.updated_at)


def changed_at(file: Path) -> float:
    """Return when a file last changed, or if it is gone, the nearest folder above it."""
    return next(os.lstat(each).st_ctime for each in (file, *file.parents) if os.path.lexists(each))


def _find_never_owned(run_folder: Path, changes: ChangeSet, now: str) -> tuple[str, ...]:
    """Return the changed files that no worker changed, for a journal that has no windows.

    Such a run may have `guard-*.json` files, which list the worker's changes.
    """
    files, snapshots = run_folder.glob("guard-*.json"), changes.versions.snapshots
    ledgers = [json.loads(text) for file in files if (text := file.read_text())]
    if not ledgers:
        return ()
    owned = {path for ledger in ledgers for path in ledger["spans"]}
    if any(ledger["is_awake"] for ledger in ledgers):
        for accepted in (ledger["accepted"] for ledger in ledgers if ledger["is_awake"]):
            owned.update(change.path for change in snapshots.changes(accepted, now))
    since_the_last = snapshots.changes(changes.snapshot, now)
    changed = {*changes.steps, *(change.path for change in since_the_last)}
    return tuple(sorted(changed - owned))
