"""Safe access to files that the model can write: no symlink is followed, and reads are bounded."""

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
from pawl.workspace.pawl_paths import HATS_STATE_FILES, RALPH_FOLDER
from pawl.workspace.safe_folder import SafeFolder

AGENT_FOLDER = ".ralph/agent"
MAX_BYTES = 16 * 1024 * 1024
_IGNORED = [f"/{name}" for name in (*HATS_STATE_FILES, "loop.lock", "diagnostics/", ".gitignore")]


class RalphFolder(SafeFolder):
    """A folder of Ralph's files, by default `.ralph/`. A file that is unusable raises a `Fault`.

    Git is told to ignore the run-time files under `.ralph/`, but not specs and memories.
    """

    def __init__(self, root: Path, path: str = RALPH_FOLDER) -> None:
        super().__init__(
            root, path, "\n".join([*_IGNORED, ".draft"]) if path == RALPH_FOLDER else ""
        )

    @contextmanager
    def open(self, *, create: bool = False) -> Iterator[int]:
        if create and self.root / RALPH_FOLDER in self.path.parents:
            with RalphFolder(self.root).open(create=True):
                pass
        try:
            with super().open(create=create) as folder:
                yield folder
        except OSError as error:
            if not create:
                raise
            raise self._unusable_fault(error.filename or "", error.strerror) from error

    def append(self, name: str, data: bytes) -> None:
        try:
            super().append(name, data)
        except OSError as error:
            raise self._unusable_fault(name, error.strerror) from error

    def read(self, name: str) -> bytes:
        """Return a whole file, or no bytes if it is missing.

        A file that is too large is refused rather than truncated, since it may be written back.
        """
        data = self.read_part(name, 0, MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise self._unusable_fault(name, f"It is larger than {MAX_BYTES >> 20} MiB")
        return data

    def read_line(self, name: str) -> str:
        """Return the text of a one-line file, without the zeros that a power cut can leave."""
        return self.read(name).rstrip(b"\0").decode("utf-8-sig", errors="replace").strip()

    def read_part(self, name: str, start: int, size: int) -> bytes:
        """Return up to `size` bytes of a file. A negative `start` counts from the end."""
        with self._open_file(name) as file:
            if not file:
                return b""
            file.seek(start if start >= 0 else max(0, file.seek(0, os.SEEK_END) + start))
            return file.read(size)

    def size(self, name: str) -> int:
        """Return a file's size in bytes, or 0 if it is missing."""
        with self._open_file(name) as file:
            return file.seek(0, os.SEEK_END) if file else 0

    def has(self, name: str) -> bool:
        """Return whether the folder has an entry of this name, even a broken symlink."""
        return os.path.lexists(self.path / name)

    @contextmanager
    def _open_file(self, name: str) -> Iterator[BinaryIO | None]:
        try:
            with self.open() as folder:
                found = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        except FileNotFoundError:
            yield None
            return
        except OSError as error:
            raise self._unusable_fault(name, error.strerror) from error
        if not stat.S_ISREG(os.fstat(found).st_mode):
            os.close(found)
            raise self._unusable_fault(name, "It is not a plain file")
        with open(found, "rb") as file:
            yield file

    def _unusable_fault(self, name: str, why: str | None) -> Fault:
        is_folder = name in self.path.relative_to(self.root).parts
        file = self.path if is_folder else self.path / name
        return Fault(catalog.LOOP_FILE_UNUSABLE, f"Cannot use {file}: {why}.", file=str(file))


def locate(root: Path, path: str | Path) -> tuple[RalphFolder, str]:
    """Return the folder and the name of a file, which must be in the workspace."""
    file = Path(os.path.normpath(root / path))
    if root not in file.parents:
        raise Fault(catalog.LOOP_FILE_UNUSABLE, f"{path} is outside {root}.", file=str(path))
    return RalphFolder(root, str(file.parent.relative_to(root))), file.name


def find_workspace_root(given: str | None = None) -> Path:
    """Return the workspace that Ralph's commands act on.

    It is `given`, or `RALPH_WORKSPACE_ROOT`, or the nearest folder at or above the current one that
    has `.ralph` or `.git`, or else the current folder.
    """
    if chosen := given or os.environ.get("RALPH_WORKSPACE_ROOT"):
        return Path(chosen).resolve()
    here = Path.cwd()
    marked = (
        f for f in (here, *here.parents) if (f / RALPH_FOLDER).is_dir() or (f / ".git").exists()
    )
    return next(marked, here)


def format_now() -> str:
    """Return the present time in UTC, in ISO 8601 form."""
    return datetime.now(UTC).isoformat()


def new_id(kind: str, taken: Container[str]) -> str:
    """Return an id such as `task-1700000000-a1b2` that is not in `taken`."""
    while (name := f"{kind}-{int(time.time())}-{os.urandom(2).hex()}") in taken:
        pass
    return name
