"""Write `.architect/ralph-progress.md`, in which people can follow a loop."""

from pathlib import Path

from pawl.journal.events import Record, RunResumed, StageChanged
from pawl.journal.observer import Observer
from pawl.journal.state import RunState
from pawl.workflows.loop import format_progress_entry
from pawl.workspace.files import is_truncated
from pawl.workspace.safe_folder import SafeFolder

PROGRESS_FILE = "ralph-progress.md"


class ProgressFile(Observer):
    """An observer that appends an entry to the progress file after each iteration."""

    def __init__(self, root: Path, state: RunState) -> None:
        self._folder = SafeFolder(root, ".architect", ignored=f"/.gitignore\n/{PROGRESS_FILE}")
        self._state = state
        self._entries: list[bytes] = []

    def recall(self, record: Record) -> None:
        event = record.event
        if (
            isinstance(event, StageChanged)
            and event.kind == "iteration"
            and event.status != "running"
        ):
            entry = format_progress_entry(self._state, event.name)
            if event.facts["number"] == 1:
                entry = self._heading + entry
            self._entries.append(entry.encode())

    def record(self, record: Record) -> None:
        written = len(self._entries)
        self.recall(record)
        for entry in self._entries[written:]:
            self._folder.append(PROGRESS_FILE, entry)
        if isinstance(record.event, RunResumed):
            self._restore()

    @property
    def _heading(self) -> str:
        return f"# Loop {self._state.started.run_id}\n\n"

    def _restore(self) -> None:
        """Write this loop's entries again if they are cut short. Those of earlier loops stay."""
        found, whole = self._folder.read(PROGRESS_FILE), b"".join(self._entries)
        earlier, heading, rest = found.partition(self._heading.encode())
        if is_truncated(heading + rest, whole):
            self._folder.write(PROGRESS_FILE, earlier.rstrip(b"\0") + whole)
