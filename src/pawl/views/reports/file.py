"""Writing a report to the file that `--report-file` names."""

import os
from pathlib import Path

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.events import Record, RunFinished, RunResumed, RunStarted
from pawl.journal.observer import Observer
from pawl.journal.state import RunState
from pawl.views.reports import render_report
from pawl.views.reports.report import Report


class ReportDestination:
    """The file for a report. Construction tests that it is writable, before anything is spent."""

    def __init__(self, file: str, format_name: str | None, workspace: str) -> None:
        self._path = Path(os.path.abspath(file))
        self._format = format_name
        self._root = Path(os.path.abspath(workspace))
        is_new = not os.path.lexists(self._path)
        try:
            self._write_bytes(b"", os.O_APPEND)
            if is_new:
                self._path.unlink()
        except OSError as error:
            raise Fault(catalog.CONFIG_INVALID, f"Cannot write the report: {error}") from error

    def truncate(self) -> None:
        """Empty the file, if it exists."""
        if self._path.is_file():
            self._write_bytes(b"", os.O_TRUNC)

    def write(self, report: Report) -> None:
        """Replace the file's content with the rendered report."""
        self._write_bytes(render_report(report, self._format, self._path.name).encode(), os.O_TRUNC)

    def _write_bytes(self, data: bytes, mode: int) -> None:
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


class ReportWriter(Observer):
    """An observer that empties the report's file when a run starts, and writes it when it ends."""

    def __init__(self, destination: ReportDestination, state: RunState) -> None:
        self._destination = destination
        self._state = state

    def record(self, record: Record) -> None:
        if isinstance(record.event, RunStarted | RunResumed):
            # After a kill, an earlier report must not be mistaken for this run's.
            self._destination.truncate()
        elif isinstance(record.event, RunFinished):
            self._destination.write(Report.of(self._state))
