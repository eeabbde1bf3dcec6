"""The journal: an event is written before anyone acts on it or hears of it."""

import errno
import fcntl
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal import events
from pawl.journal.append import append_whole
from pawl.journal.events import Fleeting, Noticed, Record, Stored
from pawl.journal.stream_redaction import Streams
from pawl.secrets.known import Secrets
from pawl.secrets.redaction import with_texts

# The run's folder, `runs`, the state folder and its parent may each have a new entry.
_FOLDERS_ABOVE = 4
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)


class Syncer:
    """Syncs a file in a thread. All the requests that arrive during one sync share the next."""

    def __init__(self, fd: int, path: Path) -> None:
        self.error: OSError | None = None
        """Why a sync failed. What was written before it may not be on the disk."""
        self._fd, self._path = fd, path
        self._wanted = threading.Event()
        self._is_closing = False
        self._thread = threading.Thread(target=self._serve, name="journal sync", daemon=True)

    def request(self) -> None:
        """Have everything that is written so far synced soon. Call it from one thread at a time."""
        self._wanted.set()
        if not self._thread.ident:
            self._thread.start()

    def close(self) -> None:
        """Sync once more, and wait for that."""
        self._is_closing = True
        self.request()
        self._thread.join()

    def _serve(self) -> None:
        for folder in self._path.parents[:_FOLDERS_ABOVE]:
            _sync_folder(folder)
        is_last = False
        while not is_last:
            self._wanted.wait()
            self._wanted.clear()
            is_last = self._is_closing
            try:
                _sync(self._fd)
            except OSError as error:
                if error.errno not in _UNSUPPORTED:
                    self.error = error


def _sync(fd: int) -> None:
    if sys.platform == "darwin":
        with suppress(OSError):  # There, `fsync` leaves the data in the drive's cache.
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
    os.fsync(fd)


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # It may be unreadable, and some file systems sync no folders.
        fd = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)


# Each of these is followed by a wait or an effect, or records something that was paid for or done.
# A sync covers all earlier records too.
_SYNCED = (
    events.ModelAsked,
    events.ModelReplied,
    events.ModelFailed,
    events.SpentElsewhere,
    events.ToolStarted,
    events.ToolFinished,
    events.GateStarted,
    events.AttemptFinished,
    events.StageChanged,
    events.Remembered,
    events.RolledBack,
    events.RunFinished,
)
_NEAR_OUTPUT = (
    events.ToolFinished,
    events.GateStarted,
    events.GateFinished,
    events.HookFinished,
)


class Observer:
    """A fold or a view. Calls come one at a time, in the journal's order."""

    def recall(self, record: Record) -> None:
        """A record from before the run was resumed."""

    def record(self, record: Record) -> None:
        pass

    def glimpse(self, scope: str, event: Fleeting) -> None:
        pass

    def close(self) -> None:
        pass


class JournalFile:
    """The one writer of a run's journal. Secrets go no further: all else is a fold over it."""

    def __init__(self, path: Path, fold: Observer, secrets: Secrets | None = None) -> None:
        self.path = path
        self.secrets = secrets or Secrets(path.parent, {}, ())
        self._streams = Streams()
        self.appended = 0
        self.views: list[Observer] = []
        self._fold = fold
        self._lock = threading.RLock()
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._fd = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        except OSError as error:
            raise _unwritable(error) from error
        if not take_lock(self._fd):
            os.close(self._fd)
            raise Fault(catalog.RUN_LOCKED, f"Run {path.parent.name} is still running.")
        self._syncer = Syncer(self._fd, path)

    def append(self, scope: str, event: Stored) -> None:
        with self._lock:
            for rest in self._streams.ended(scope):
                self._glimpse(scope, rest)
            learn_secrets(self.secrets, event)
            record = Record(time.time(), scope, event)
            try:
                line = msgspec.json.encode(record)
            except UnicodeEncodeError:  # A file's name need not be UTF-8.
                record = _encodable(record)
                line = msgspec.json.encode(record)
            if self.secrets.redactor.may_change(line):
                record = with_texts(record, self.secrets.redactor.redact)
                line = msgspec.json.encode(record)
            self._write(line + b"\n")
            if isinstance(event, _SYNCED):
                self._syncer.request()
            self.appended += 1
            self.publish(record)

    def publish(self, record: Record) -> None:
        self._fold.record(record)
        self._tell_views(lambda view: view.record(record))

    def show(self, scope: str, event: Fleeting) -> None:
        with self._lock:
            self._glimpse(scope, self._streams.passed(scope, event, self.secrets.redactor))

    def close(self) -> None:
        try:
            self._tell_views(lambda view: view.close())
        finally:
            with self._lock:
                self._syncer.close()
            os.close(self._fd)

    def _glimpse(self, scope: str, event: Fleeting) -> None:
        self._tell_views(lambda view: view.glimpse(scope, event))

    def _write(self, line: bytes) -> None:
        if failed := self._syncer.error:
            self._syncer.error = None  # The end of the run may still be written.
            raise _unwritable(failed) from failed
        try:
            append_whole(self._fd, line)
        except OSError as error:
            raise _unwritable(error) from error

    def _tell_views(self, tell: Callable[[Observer], None]) -> None:
        """A broken view, such as a terminal that has gone, does not take the run with it."""
        broken = []
        for view in list(self.views):
            try:
                tell(view)
            except Exception as error:  # noqa: BLE001 - journalled below
                self.views.remove(view)
                broken.append((type(view).__name__, Fault.of(error)))
        for name, fault in broken:
            evidence = f"{name} failed: {fault.evidence}"
            if fault.row is catalog.DISK_FULL:
                raise Fault(catalog.DISK_FULL, evidence)
            self.append("", Noticed(catalog.VIEW_FAILED.code, evidence))


class Journal(msgspec.Struct, frozen=True):
    """The journal as one part of a run writes to it."""

    file: JournalFile
    scope: str = ""

    @property
    def secrets(self) -> Secrets:
        return self.file.secrets

    def within(self, name: str) -> "Journal":
        return Journal(self.file, f"{self.scope}/{name}" if self.scope else name)

    def emit(self, event: Stored) -> None:
        self.file.append(self.scope, event)

    def notice(self, fault: Fault) -> None:
        self.emit(Noticed(fault.row.code, fault.evidence, fault.facts))

    def show(self, event: Fleeting) -> None:
        self.file.show(self.scope, event)


def learn_secrets(secrets: Secrets, event: Stored) -> None:
    """Bring `secrets` up to date with whatever `event` could give away."""
    if isinstance(event, events.ToolStarted):
        secrets.note_tool_call(str(event.arguments))
    elif isinstance(event, _NEAR_OUTPUT):
        secrets.refresh()


def take_lock(fd: int, *, shared: bool = False) -> bool:
    """False if another process has it. The kernel lets go when the holder dies."""
    for _ in range(5):
        try:
            fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.02)  # It may only be someone looking whether the run is alive.
        except OSError:
            return True  # This file system has no locks.
        else:
            return True
    return False


def _encodable(record: Record) -> Record:
    """As plain data, so that no field is spared."""
    return msgspec.convert(with_texts(msgspec.to_builtins(record), _escaped), Record)


def _escaped(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _unwritable(error: OSError) -> Fault:
    row = (
        catalog.DISK_FULL if Fault.of(error).row is catalog.DISK_FULL else catalog.STATE_UNWRITABLE
    )
    return Fault(row, f"Cannot write the journal: {error}")
