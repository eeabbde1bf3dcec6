"""Reads and writes pawl's own folders in the workspace without following symlinks."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pawl.journal.append import append_whole
from pawl.workspace.files import is_truncated

_TEMPORARY_NAME = ".draft"


class SafeFolder:
    """A folder of pawl's in the workspace. It follows no symlink, since the model can plant them.

    `ignored` holds the rules for a `.gitignore` in the folder itself. If it is empty, none is
    written.
    """

    def __init__(self, root: Path, relative_path: str, ignored: str = "*") -> None:
        self.root = root
        self.path = root / relative_path
        self._parts = Path(relative_path).parts
        self._ignored = ignored

    def write(self, name: str, data: bytes) -> None:
        """Replace a file atomically, creating the folder if it is missing."""
        self.write_chunks(name, [data])

    def write_chunks(self, name: str, chunks: Iterable[bytes]) -> None:
        """Replace a file atomically with these chunks, creating the folder if it is missing."""
        with self.open(create=True) as folder:
            _replace(folder, name, chunks)

    def append(self, name: str, data: bytes) -> None:
        """Append to a file, creating it and the folder if they are missing."""
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
        with self.open(create=True) as folder:
            file = os.open(name, flags, 0o600, dir_fd=folder)
        try:
            append_whole(file, data)
        finally:
            os.close(file)

    def read(self, name: str) -> bytes:
        """Return a file's content, or nothing if it is missing or cannot be read."""
        with suppress(OSError), self.open() as folder:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with open(os.open(name, flags, dir_fd=folder), "rb") as file:
                return file.read() or b""
        return b""

    def remove(self, name: str) -> None:
        """Delete a file if it exists."""
        if os.path.lexists(self.path / name):
            with suppress(FileNotFoundError, NotADirectoryError), self.open() as folder:
                os.unlink(name, dir_fd=folder)

    @contextmanager
    def open(self, *, create: bool = False) -> Iterator[int]:
        """Yield a descriptor of the folder. With `create`, first make it and its `.gitignore`."""
        with ExitStack() as stack:
            folder = os.open(self.root, os.O_DIRECTORY)
            stack.callback(os.close, folder)
            for name in self._parts:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folder)
                folder = os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                stack.callback(os.close, folder)
            if create and self._ignored:
                _write_gitignore(folder, f"{self._ignored}\n".encode())
            yield folder


def _write_gitignore(folder: int, rules: bytes) -> None:
    """Write `.gitignore` if it is missing or cut short. One with whole lines may be the user's."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        with open(os.open(".gitignore", flags, dir_fd=folder), "rb", buffering=0) as file:
            found = file.read(len(rules) + 1) or b""
    except FileNotFoundError:
        found = b""
    except OSError:
        return
    if is_truncated(found, rules) and not found.endswith(b"\n"):
        _replace(folder, ".gitignore", [rules])


def _replace(folder: int, name: str, chunks: Iterable[bytes]) -> None:
    """Write a file atomically. Unlike `write_atomically`, replace a symlink, not its target."""
    with suppress(FileNotFoundError):
        os.unlink(_TEMPORARY_NAME, dir_fd=folder)
    temporary = os.open(_TEMPORARY_NAME, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    with open(temporary, "wb") as file:
        file.writelines(chunks)
    os.replace(_TEMPORARY_NAME, name, src_dir_fd=folder, dst_dir_fd=folder)
