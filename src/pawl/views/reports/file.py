"""`--report-file`."""

import os
from pathlib import Path

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.events import Record, RunFinished, RunResumed, RunStarted
from pawl.journal.state import RunState
from pawl.journal.writer import Observer
from pawl.views.reports import rendered
from pawl.views.reports.report import Report


class Destination:
    """A report's file, which is seen to be writable before anything is spent."""

    def __init__(self, file: str, chosen: str | None, workspace: str) -> None:
        self._path = Path(os.path.abspath(file))
        self._format = chosen
        self._root = Path(os.path.abspath(workspace))
        is_new = not os.path.lexists(self._path)
        try:
            self._put(b"", os.O_APPEND)
            if is_new:
                self._path.unlink()
        except OSError as error:
            raise Fault(catalog.CONFIG_INVALID, f"Cannot write the report: {error}") from error

    def empty(self) -> None:
        if self._path.is_file():
            self._put(b"", os.O_TRUNC)

    def write(self, report: Report) -> None:
        self._put(rendered(report, self._format, self._path.name).encode(), os.O_TRUNC)

    def _put(self, data: bytes, mode: int) -> None:
        flags = os.O_WRONLY | os.O_CREAT | mode
        if self._path.is_relative_to(self._root):
            # The model may have left a link or a FIFO there, and pawl is outside the sandbox.
            direct = self._root.resolve() / self._path.relative_to(self._root)
            if Path(os.path.realpath(direct)) != direct:
                evidence = f"Cannot write the report: {self._path} goes through a symlink."
                raise Fault(catalog.CONFIG_INVALID, evidence)
            flags |= os.O_NONBLOCK
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(self._path, flags, 0o666), "wb") as file:
            file.write(data)


class ReportFile(Observer):
    def __init__(self, destination: Destination, state: RunState) -> None:
        self._destination = destination
        self._state = state

    def record(self, record: Record) -> None:
        if isinstance(record.event, RunStarted | RunResumed):
            self._destination.empty()  # After a kill, an earlier report must not pass for this one.
        elif isinstance(record.event, RunFinished):
            self._destination.write(Report.of(self._state))
