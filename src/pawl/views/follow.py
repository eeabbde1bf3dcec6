"""Following a run from another process, by its journal."""

from pawl.journal import events, runs
from pawl.journal.reader import Reader
from pawl.journal.writer import Observer
from pawl.views.task_table import Progress


class Follower:
    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._reader = Reader(runs.journal_of(run_id))

    def feed(self, view: Observer) -> bool:
        """Pass on what is new. False once the run is over."""
        is_running = runs.is_running(self._run_id)  # Asked first, so that no last record is missed.
        for record in self._reader:
            view.record(record)
        return is_running


class Transcript(Progress):
    """Plain progress. A journal has no streamed text, so each reply is shown whole."""

    def record(self, record: events.Record) -> None:
        if isinstance(event := record.event, events.ModelReplied) and event.purpose == "agent":
            self.glimpse(record.scope, events.TextStreamed(event.reply.text))
        super().record(record)
