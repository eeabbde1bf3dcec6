"""Files that the model can write and pawl reads: no symlink is followed, and reads are bounded."""

import os
import stat
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.workspace.own_folder import OwnFolder
from pawl.workspace.own_paths import HATS_FOLDER, HATS_STATE_FILES

HOME = HATS_FOLDER
AGENT = ".ralph/agent"
MAX_BYTES = 16 * 1024 * 1024
_IGNORED = [f"/{name}" for name in (*HATS_STATE_FILES, "loop.lock", "diagnostics/", ".gitignore")]


class RalphFolder(OwnFolder):
    """Git ignores the run-time files below `.ralph/`, and sees specs and memories."""

    def __init__(self, root: Path, way: str = HOME) -> None:
        super().__init__(root, way, "\n".join([*_IGNORED, ".draft"]) if way == HOME else "")

    @contextmanager
    def opened(self, *, create: bool = False) -> Iterator[int]:
        if create and self.root / HOME in self.path.parents:
            with RalphFolder(self.root).opened(create=True):
                pass
        try:
            with super().opened(create=create) as folder:
                yield folder
        except OSError as error:
            if not create:
                raise
            raise self._unusable(error.filename or "", error.strerror) from error

    def append(self, name: str, data: bytes) -> None:
        try:
            super().append(name, data)
        except OSError as error:
            raise self._unusable(name, error.strerror) from error

    def read(self, name: str) -> bytes:
        """Whole, since it may be written back. Empty if there is no such file."""
        data = self.part(name, 0, MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise self._unusable(name, f"It is larger than {MAX_BYTES >> 20} MiB")
        return data

    def line(self, name: str) -> str:
        """Return the text of a one-line file, without the zeros that a power cut can leave."""
        return self.read(name).rstrip(b"\0").decode("utf-8-sig", errors="replace").strip()

    def part(self, name: str, start: int, size: int) -> bytes:
        """A negative `start` counts from the end."""
        with self._file(name) as file:
            if not file:
                return b""
            file.seek(start if start >= 0 else max(0, file.seek(0, os.SEEK_END) + start))
            return file.read(size)

    def size(self, name: str) -> int:
        with self._file(name) as file:
            return file.seek(0, os.SEEK_END) if file else 0

    def has(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    @contextmanager
    def _file(self, name: str) -> Iterator[BinaryIO | None]:
        try:
            with self.opened() as folder:
                found = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        except FileNotFoundError:
            yield None
            return
        except OSError as error:
            raise self._unusable(name, error.strerror) from error
        if not stat.S_ISREG(os.fstat(found).st_mode):
            os.close(found)
            raise self._unusable(name, "It is not a plain file")
        with open(found, "rb") as file:
            yield file

    def _unusable(self, name: str, why: str | None) -> Fault:
        file = self.path if name in self._parts else self.path / name
        return Fault(catalog.LOOP_FILE_UNUSABLE, f"Cannot use {file}: {why}.", file=str(file))


def locate(root: Path, path: str | Path) -> tuple[RalphFolder, str]:
    """The folder and the name of a file, which must lie in the workspace."""
    file = Path(os.path.normpath(root / path))
    if root not in file.parents:
        raise Fault(catalog.LOOP_FILE_UNUSABLE, f"{path} is outside {root}.", file=str(path))
    return RalphFolder(root, str(file.parent.relative_to(root))), file.name


def workspace_root(given: str | None = None) -> Path:
    if chosen := given or os.environ.get("RALPH_WORKSPACE_ROOT"):
        return Path(chosen).resolve()
    here = Path.cwd()
    marked = (f for f in (here, *here.parents) if (f / HOME).is_dir() or (f / ".git").exists())
    return next(marked, here)


def now() -> str:
    return datetime.now(UTC).isoformat()


def new_id(kind: str, taken: Container[str]) -> str:
    while (name := f"{kind}-{int(time.time())}-{os.urandom(2).hex()}") in taken:
        pass
    return name
