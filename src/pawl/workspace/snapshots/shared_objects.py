"""The pool: a folder of hard links through which the stores of all runs share equal files.

Every store keeps its own link to each file, so it stays complete without the pool. A file in the
pool is checked before each use, and failing to share one only costs space.
"""

import os
from contextlib import suppress
from pathlib import Path

from pawl.settings.paths import state_dir
from pawl.workspace.git.objects import CHUNK_BYTES


def pool_folder() -> Path:
    """Return the path of the pool."""
    return state_dir().resolve() / "pool"


def share(file: Path, pooled: Path) -> None:
    """Make the two paths hard links to one file. If their bytes differ, replace the pool's."""
    with suppress(OSError):
        pooled.parent.mkdir(mode=0o700, exist_ok=True)
        if not pooled.exists():
            os.link(file, pooled)
        elif not pooled.samefile(file):
            source, target = (pooled, file) if _are_equal(file, pooled) else (file, pooled)
            temporary = pooled.with_name(f"draft-{os.urandom(6).hex()}")
            try:
                os.link(source, temporary)
                temporary.replace(target)
            finally:
                temporary.unlink(missing_ok=True)


def prune() -> None:
    """Delete the pool's files that no store links to."""
    with suppress(FileNotFoundError), os.scandir(pool_folder()) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                if entry.stat().st_nlink == 1:
                    os.unlink(entry)


def _are_equal(one: Path, other: Path) -> bool:
    with one.open("rb") as first, other.open("rb") as second:
        while (chunk := first.read(CHUNK_BYTES)) == second.read(CHUNK_BYTES):
            if not chunk:
                return True
    return False
