"""Python trusts a cache whose source has the same size and second, or that says to be trusted."""

import os
import posixpath
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pawl.workspace.snapshots.restore import is_reachable
from pawl.workspace.snapshots.store import Snapshots


def forget_bytecode_of(root: Path, paths: Iterable[str]) -> None:
    for folder in {posixpath.dirname(path) for path in paths if path.endswith(".py")}:
        _empty_cache(root, folder)


def forget_new_bytecode(root: Path, snapshots: Snapshots, now: str) -> None:
    """What the run compiled may be of an edit that it has since taken back."""
    began = snapshots.began_at()
    for folder in snapshots.folders(now):
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            if os.lstat(f"{root}/{folder}/__pycache__").st_ctime >= began:
                _empty_cache(root, folder)


def _empty_cache(root: Path, folder: str) -> None:
    if is_reachable(root, path := posixpath.join(folder, "__pycache__")):
        cache = root / path
        for file in [cache] if cache.is_symlink() else cache.glob("*.pyc"):
            with suppress(FileNotFoundError, PermissionError):  # Not the run's to write either.
                file.unlink()
