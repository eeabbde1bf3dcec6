"""Read a journal, and repair an end that a crash has left half written."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.events import FORMAT, Record, RunStarted

_UNREADABLE = (msgspec.DecodeError, UnicodeError)


class JournalReader:
    """Yields a journal's whole records. Iterating again yields those that were added since."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0
        self._count = 0

    def __iter__(self) -> Iterator[Record]:
        with self.path.open("rb") as lines:
            lines.seek(self.offset)
            for padded in lines:
                line = padded.rstrip(b"\0")  # A power cut leaves zeros where data was to go.
                try:
                    record = msgspec.json.decode(line, type=Record) if line != b"\n" else None
                except _UNREADABLE as error:
                    is_json = isinstance(error, msgspec.ValidationError) and line.endswith(b"}\n")
                    if is_json or (line.endswith(b"\n") and lines.read().strip(b"\0\n")):
                        raise self._unreadable(f"line {self._count + 1}: {error}") from error
                    return
                self.offset += len(line)
                if record:
                    self._check(record)
                    yield record

    def repair(self) -> Fault | None:
        """After reading, cut off a half-written last record, and return a notice if one was."""
        with self.path.open("r+b") as file:
            file.seek(self.offset - 1)
            last, torn = file.read(1), file.read()
            file.truncate(self.offset)
            file.seek(self.offset)
            file.write(b"" if last == b"\n" else b"\n")
        evidence = (
            f"Repaired the journal: dropped a torn last record of {len(torn)} bytes, "
            f"and kept {self._count} whole ones."
        )
        return Fault(catalog.JOURNAL_TORN, evidence) if torn else None

    def _check(self, record: Record) -> None:
        self._count += 1
        if self._count > 1:
            return
        if not isinstance(record.event, RunStarted):
            raise self._unreadable("it does not begin with the start of a run")
        if record.event.format > FORMAT:
            raise self._unreadable(f"it has format {record.event.format}, from a newer pawl")

    def _unreadable(self, why: str) -> Fault:
        return Fault(catalog.JOURNAL_UNREADABLE, f"Cannot read {self.path}: {why}")
