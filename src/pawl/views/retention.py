"""Deleting idle runs, on request and whenever a run ends."""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from pawl.journal import runs
from pawl.journal.events import Record, RunFinished
from pawl.journal.state import RunState
from pawl.journal.writer import Observer, take_lock
from pawl.views.run_list import entry_of, remember
from pawl.workspace.snapshots import shared_objects

_SECONDS_A_DAY = 86_400


class SessionCopies(Protocol):
    """Files in a workspace that describe runs for other programs, and are deleted with them."""

    def without_journal(self) -> dict[str, float]:
        """Return when each file that belongs to no stored run was saved."""

    def remove(self, session_id: str) -> None:
        """Delete the file of one run."""


CopiesIn = Callable[[Path], SessionCopies]


class Housekeeping(Observer):
    def __init__(self, state: RunState, copies_in: CopiesIn) -> None:
        self._copies_in = copies_in
        self._state = state

    def record(self, record: Record) -> None:
        if not isinstance(record.event, RunFinished):
            return
        remember(self._state)
        settings = self._state.settings
        if not settings.run.dry_run:
            root, days = settings.workspace.root, settings.sessions.cleanup_after_days
            clean_up(Path(root), days, lambda workspace: workspace == root, self._copies_in)


def clean_up(
    here: Path, days: float, covers: Callable[[str | None], bool], copies_in: CopiesIn
) -> int:
    """Delete the idle runs of the workspaces covered, and the idle session files here."""
    limit = time.time() - days * _SECONDS_A_DAY
    known, folder = runs.last_written(), copies_in(here)
    files = [name for name, at in folder.without_journal().items() if at < limit]
    for name in files:
        folder.remove(name)
    idle = (entry_of(run_id, at) for run_id, at in known.items() if at < limit)
    deleted = sum(
        _delete(run.id, run.workspace, copies_in) for run in idle if covers(run.workspace)
    )
    if deleted:
        shared_objects.prune()
    return len(files) + deleted


def _delete(run_id: str, workspace: str | None, copies_in: CopiesIn) -> bool:
    """With the journal's lock in hand, so that the run is not live and cannot be resumed."""
    with suppress(FileNotFoundError), runs.journal_of(run_id).open("r+b") as journal:
        if take_lock(journal.fileno()):
            if workspace:
                copies_in(Path(workspace)).remove(run_id)
            shutil.rmtree(runs.folder_of(run_id))
            return True
    return False
