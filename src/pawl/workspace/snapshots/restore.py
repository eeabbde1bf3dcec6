"""Put single files back, never through a link and never half written."""

import os
import shutil
import stat
from pathlib import Path

from pawl.workspace.snapshots.repository import unique_name


def is_reachable(root: Path, path: str) -> bool:
    """Whether the path stays in the workspace, out of git's folder, with no link on the way."""
    file = root / path
    inside = root in file.parents and {"..", ".git"}.isdisjoint(Path(path).parts)
    return inside and os.path.realpath(file.parent) == str(file.parent)


def remove(root: Path, path: str) -> None:
    file = root / path
    if os.path.lexists(file):
        file.unlink()
    for folder in file.parents:
        if folder == root or not folder.is_dir() or any(folder.iterdir()):
            break
        folder.rmdir()


def put(source: Path, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(unique_name(".pawl"))
    try:
        shutil.copy(source, draft, follow_symlinks=False)
        if not file.is_symlink():
            if file.is_dir():
                for folder, _, _ in os.walk(file, topdown=False):
                    os.rmdir(folder)
            elif file.is_file() and not draft.is_symlink():
                draft.chmod(_mode(file, executable=bool(draft.stat().st_mode & stat.S_IXUSR)))
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _mode(file: Path, *, executable: bool) -> int:
    """Git records only the executable bit; a private file stays private."""
    mode = stat.S_IMODE(file.stat().st_mode) | stat.S_IRUSR
    if executable == bool(mode & stat.S_IXUSR):
        return mode
    return mode | (mode & 0o444) >> 2 if executable else mode & ~0o111
