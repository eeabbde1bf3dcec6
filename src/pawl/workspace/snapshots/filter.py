"""Which untracked files belong in a snapshot."""

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from pawl.workspace import globs
from pawl.workspace.own_paths import RUN_FOLDERS

MAX_IGNORED_BYTES = 1 << 20
MAX_UNTRACKED_BYTES = 100 << 20

LITTER_FOLDERS = (
    "__pycache__",
    ".eggs",
    ".gradle",
    ".hypothesis",
    ".import_linter_cache",
    ".mypy_cache",
    ".nox",
    ".nyc_output",
    ".parcel-cache",
    ".pytest_cache",
    ".ruff_cache",
    ".tox",
    ".turbo",
    ".venv",
    "node_modules",
    *RUN_FOLDERS,
)
_LITTER_FILES = ("/.coverage", "/.DS_Store", "/.eslintcache", ".pyc")
_LITTER_PARTS = tuple(f"/{name}/" for name in LITTER_FOLDERS)


class Coverage:
    """Paths are relative to `top`, and a folder's ends in a slash, as git prints them."""

    def __init__(
        self, top: Path, prefix: str, always: Sequence[str], never: Sequence[Path]
    ) -> None:
        self._top = top
        self._prefix = prefix
        inside = [str(path.relative_to(top)) for path in never if top in path.parents]
        self._never = {*inside, *(f"{path}/" for path in inside)}
        self._never_globs = [f"/{path}" for path in inside if "*" in os.path.basename(path)]
        self._globs = always

    def without_litter(self, paths: list[str]) -> list[str]:
        environments = tuple(
            folder + "/"
            for folder, _, name in (path.rpartition("/") for path in paths)
            if name == "pyvenv.cfg" and len(folder) > len(self._prefix)
        )
        return [path for path in paths if not (path.startswith(environments) or self._litter(path))]

    def fits(self, path: str, limit: float) -> bool:
        """Whether this is a link, or a readable file that is small enough."""
        file = f"{self._top}/{path}"
        try:
            status = os.lstat(file)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return False
        if not stat.S_ISREG(status.st_mode):
            return stat.S_ISLNK(status.st_mode)
        return os.access(file, os.R_OK) and (status.st_size <= limit or self.demanded(path))

    def demanded(self, path: str) -> bool:
        return bool(globs.first_covering(self._globs, path.removeprefix(self._prefix)))

    def demanded_within(self, folder: str) -> Iterator[str]:
        """Only a glob that spells the way into an ignored folder opens it; `*.pem` does not."""
        if any(globs.leads_into(glob, folder.removeprefix(self._prefix)) for glob in self._globs):
            for parent, _, names in os.walk(self._top / folder):
                paths = (os.path.relpath(f"{parent}/{name}", self._top) for name in names)
                yield from (path for path in paths if self.demanded(path) and "/.git/" not in path)

    def _litter(self, path: str) -> bool:
        if self._never and lies_in(path, self._never):
            return True
        if any(globs.matches(glob, path) for glob in self._never_globs):
            return True
        path = "/" + path.removeprefix(self._prefix)
        return path.endswith(_LITTER_FILES) or any(part in path for part in _LITTER_PARTS)


def lies_in(path: str, places: set[str]) -> bool:
    """Whether `places` names this path or a folder above it."""
    while path and path not in places:
        path = path[: path.rfind("/", 0, -1) + 1]
    return bool(path)
