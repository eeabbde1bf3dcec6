"""Closing a window that a kill left open: what changed before the kill is its author's."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pawl.failures.fault import Fault
from pawl.journal.change_history import Span
from pawl.journal.events import SnapshotsLost, WindowOpened
from pawl.journal.state import RunState
from pawl.workspace.changes import git_state
from pawl.workspace.process.watchdog import Watchdog

if TYPE_CHECKING:
    from pawl.workspace.changes.tracker import Tracker

# If the whole machine stopped, the last record is the last sign of life.
_GRACE_SECONDS = 2
_MOST_UNSYNCED_SPANS = 200


def closing(
    tracker: "Tracker", state: RunState, watchdog: Watchdog, window: WindowOpened
) -> tuple[WindowOpened, Path, bool]:
    """Add to `window`, the first of this process, the files that changed after the kill.

    Also returns the saved trace of git commands, and whether the refs are as the kill left them.
    """
    history, snapshots = tracker.history, tracker.snapshots
    was_busy = not history.is_inferred or any(c.in_flight for c in state.conversations.values())
    last_record = (history.stopped_at or state.updated_at) + _GRACE_SECONDS * was_busy
    killed_at, saved = watchdog.kill_after(history.opened_at) or (last_record, Path(os.devnull))
    paths = [change.path for change in snapshots.changes(history.snapshot, window.snapshot)]
    with snapshots.opened() as shadow:
        was_copied = changed_at(shadow.folder / "HEAD") > killed_at
    if was_copied:  # The run comes from a cache or another machine, so times say nothing.
        late = [path for path in paths if os.path.basename(path) not in history.words]
    else:
        late = [path for path in paths if changed_at(tracker.root / path) > killed_at]
    never_owned = _never_owned(tracker, window.snapshot) if history.is_inferred else ()
    refs = git_state.fingerprint(tracker.repository)[:-1] if tracker.repository else []
    return (
        replace(window, late=tuple(late), never_owned=never_owned),
        saved / tracker.trace_name,
        all(time_ns / 1e9 <= killed_at for time_ns, _, _ in refs),
    )


def lost_snapshots(tracker: "Tracker", now: str) -> SnapshotsLost | None:
    """Return from where on the history names snapshots that a power cut has destroyed."""
    history = tracker.history
    spans = {at: each for at, each in enumerate(history.entries) if isinstance(each, Span)}

    def can_read(positions: Iterable[int]) -> bool:
        with suppress(Fault):
            tracker.versions.differences((spans[at].after, now) for at in positions)
            return True
        return False

    recent = list(spans)[-_MOST_UNSYNCED_SPANS:]
    if can_read(recent):
        return None
    first = next(at for at in recent if not can_read([at]))
    return SnapshotsLost(tracker.place, first, history.stopped_at or tracker.state.updated_at)


def changed_at(file: Path) -> float:
    """Return when a file last changed, or if it is gone, the nearest folder above it."""
    return next(os.lstat(each).st_ctime for each in (file, *file.parents) if os.path.lexists(each))


def _never_owned(tracker: "Tracker", now: str) -> tuple[str, ...]:
    """A journal without windows may have `guard-*.json` files, which list the worker's changes."""
    files = tracker.journal.file.path.parent.glob("guard-*.json")
    ledgers = [json.loads(text) for file in files if (text := file.read_text())]
    if not ledgers:
        return ()
    owned = {path for ledger in ledgers for path in ledger["spans"]}
    if any(ledger["is_awake"] for ledger in ledgers):
        for accepted in (ledger["accepted"] for ledger in ledgers if ledger["is_awake"]):
            owned.update(change.path for change in tracker.snapshots.changes(accepted, now))
    since_the_last = tracker.snapshots.changes(tracker.history.snapshot, now)
    changed = {*tracker.changes().steps, *(change.path for change in since_the_last)}
    return tuple(sorted(changed - owned))
