"""The log file that `--log-file` names."""

from pathlib import Path

import msgspec

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.append import append_whole
from pawl.journal.events import Record
from pawl.journal.observer import Observer
from pawl.views.log import LogConverter


class LogFile(Observer):
    """An observer that appends every log entry to a file, as JSON Lines."""

    def __init__(self, path: str) -> None:
        self._log = LogConverter()
        self._encoder = msgspec.json.Encoder()
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            self._file = open(path, "ab", buffering=0)  # noqa: SIM115 - open until `close`
        except OSError as error:
            raise Fault(catalog.CONFIG_INVALID, f"Cannot write the log file: {error}") from error

    def recall(self, record: Record) -> None:
        self._log.recall(record)

    def record(self, record: Record) -> None:
        try:
            append_whole(self._file.fileno(), self._encoder.encode_lines(self._log.convert(record)))
        except OSError as error:
            raise OSError(error.errno, error.strerror, self._file.name) from error

    def close(self) -> None:
        self._file.close()
