"""The runs of the hats workflow in a project and in its worktrees."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from pawl.compat.ralph.files import markers
from pawl.compat.ralph.files.events import Event, EventsFile
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal import runs
from pawl.journal.events import Remembered, RunStarted
from pawl.journal.reader import Reader
from pawl.views.run_list import Entry, entries
from pawl.workspace.checkouts.worktrees import Worktree, Worktrees
from pawl.workspace.git.command import Git, head
from pawl.workspace.own_paths import WORKTREE_PREFIX


class Loop(Struct, frozen=True):
    run: Entry
    root: Path
    tree: Worktree | None

    @property
    def is_running(self) -> bool:
        return runs.is_running(self.run.id)

    def events(self) -> list[Event]:
        _, file = self.files()
        return EventsFile(self.root, file).history() if file else []

    def files(self) -> Sequence[str]:
        """Its own id and its events file. Both are empty until it has begun."""
        for record in Reader(runs.journal_of(self.run.id)):
            if isinstance(event := record.event, Remembered) and event.key == markers.FILES_KEY:
                return tuple(event.value)
        return "", ""


def loops_of(here: Path) -> list[Loop]:
    """Newest first."""
    trees = (
        Worktrees(here).listed()
        if any(here.glob(f"{WORKTREE_PREFIX}*/")) and head(Git(here))
        else []
    )
    places = {str(here): None} | {str(tree.root): tree for tree in trees}
    return [
        Loop(run, Path(run.workspace), places[run.workspace])
        for run in entries(here, everywhere=True)
        if run.workspace in places and _wears_hats(run)
    ]


def find_loop(name: str, here: Path) -> Loop:
    """By a part of its run's id, or by its own id."""
    known = loops_of(here)
    if marked := [loop for loop in known if loop.files()[0] == name]:
        return marked[0]
    matches = [loop for loop in known if name in loop.run.id]
    if len(matches) != 1:
        raise Fault(catalog.RUN_NOT_FOUND, f"'{name}' matches {len(matches)} loops in {here}.")
    return matches[0]


def _wears_hats(run: Entry) -> bool:
    if run.status == "damaged" or not runs.journal_of(run.id).exists():
        return False
    first = next(iter(Reader(runs.journal_of(run.id)))).event
    return isinstance(first, RunStarted) and first.workflow == "hats"
