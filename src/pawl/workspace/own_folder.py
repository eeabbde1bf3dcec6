"""A folder of pawl's in the workspace. The model can plant symlinks, so none is followed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pawl.journal.append import append_whole
from pawl.workspace.files import is_cut_short

_DRAFT = ".draft"


class OwnFolder:
    """Git is told to ignore `ignored`, by a file in the folder itself."""

    def __init__(self, root: Path, way: str, ignored: str = "*") -> None:
        self.root = root
        self.path = root / way
        self._way = Path(way).parts
        self._ignored = ignored

    def write(self, name: str, data: bytes) -> None:
        self.write_pieces(name, [data])

    def write_pieces(self, name: str, pieces: Iterable[bytes]) -> None:
        with self.opened(create=True) as folder:
            _replace(folder, name, pieces)

    def append(self, name: str, data: bytes) -> None:
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
        with self.opened(create=True) as folder:
            file = os.open(name, flags, 0o600, dir_fd=folder)
        try:
            append_whole(file, data)
        finally:
            os.close(file)

    def read(self, name: str) -> bytes:
        """Empty if there is no such file."""
        with suppress(OSError), self.opened() as folder:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with open(os.open(name, flags, dir_fd=folder), "rb") as file:
                return file.read() or b""
        return b""

    def remove(self, name: str) -> None:
        if os.path.lexists(self.path / name):
            with suppress(FileNotFoundError, NotADirectoryError), self.opened() as folder:
                os.unlink(name, dir_fd=folder)

    @contextmanager
    def opened(self, *, create: bool = False) -> Iterator[int]:
        with ExitStack() as opened:
            folder = os.open(self.root, os.O_DIRECTORY)
            opened.callback(os.close, folder)
            for name in self._way:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folder)
                folder = os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                opened.callback(os.close, folder)
            if create and self._ignored:
                _ignore(folder, f"{self._ignored}\n".encode())
            yield folder


def _ignore(folder: int, rules: bytes) -> None:
    """Write `.gitignore` if it is missing or cut short. One with whole lines may be the user's."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        with open(os.open(".gitignore", flags, dir_fd=folder), "rb", buffering=0) as file:
            found = file.read(len(rules) + 1) or b""
    except FileNotFoundError:
        found = b""
    except OSError:
        return
    if is_cut_short(found, rules) and not found.endswith(b"\n"):
        _replace(folder, ".gitignore", [rules])


def _replace(folder: int, name: str, pieces: Iterable[bytes]) -> None:
    """Unlike `write_atomically`, this replaces a symlink and leaves its target alone."""
    with suppress(FileNotFoundError):
        os.unlink(_DRAFT, dir_fd=folder)
    draft = os.open(_DRAFT, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    with open(draft, "wb") as file:
        file.writelines(pieces)
    os.replace(_DRAFT, name, src_dir_fd=folder, dst_dir_fd=folder)
