"""Following a run from another process, by reading its journal."""

from pawl.journal import events, runs
from pawl.journal.observer import Observer
from pawl.journal.reader import JournalReader
from pawl.views.task_table import ProgressView


class JournalFollower:
    """A reader of a run's journal that passes on records as they are appended."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._reader = JournalReader(runs.journal_of(run_id))

    def feed(self, view: Observer) -> bool:
        """Pass the new records to `view`, and return whether the run is still running."""
        is_running = runs.is_running(self._run_id)  # Asked first, so that no last record is missed.
        for record in self._reader:
            view.record(record)
        return is_running


class TranscriptView(ProgressView):
    """A progress view that prints each reply whole, since a journal has no streamed text."""

    def record(self, record: events.Record) -> None:
        if isinstance(event := record.event, events.ModelReplied) and event.purpose == "agent":
            self.glimpse(record.scope, events.TextStreamed(event.reply.text))
        super().record(record)
