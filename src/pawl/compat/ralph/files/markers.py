"""The small files through which a loop and other processes speak: its id, its lock, requests."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from pawl.compat.ralph.files.folder import RalphFolder, now

Request = Literal["stop", "restart", "resume"]
SUSPENDED = "suspend-state.json"
FILES_KEY = "hats-files"
"""Under this the journal remembers a loop's id and its events file."""
_LOOP_ID = "current-loop-id"
_LOCK = "loop.lock"


def loop_id(root: Path) -> str | None:
    return RalphFolder(root).line(_LOOP_ID) or None


def start_loop(root: Path, name: str | None = None) -> str:
    """Record the loop's id, and return it. A new one is not the last, whose tasks it would get."""
    if not name:
        name = time.strftime("primary-%Y%m%d-%H%M%S", time.gmtime())
        if (last := loop_id(root) or "").startswith(name):
            name = f"{last}-2"
    RalphFolder(root).write(_LOOP_ID, name.encode())
    return name


def request(root: Path, what: Request) -> None:
    RalphFolder(root).append(f"{what}-requested", b"")


def take_request(root: Path, what: Request) -> bool:
    """Whether it was made. It counts once."""
    home, name = RalphFolder(root), f"{what}-requested"
    if was_made := home.has(name):
        home.remove(name)
    return was_made


@contextmanager
def loop_lock(root: Path) -> Iterator[bool]:
    """Gives False if another loop has the workspace. The kernel lets go when a holder dies."""
    home = RalphFolder(root)
    # The folder is locked, since the agent could delete or replace the file.
    with home.opened(create=True) as folder:
        held = os.dup(folder)
    try:
        if is_ours := _take(held):
            home.write(_LOCK, msgspec.json.encode({"pid": os.getpid(), "started": now()}))
        yield is_ours
    finally:
        os.close(held)


def is_held_by_us(root: Path) -> bool:
    return RalphFolder(root).read(_LOCK).startswith(b'{"pid":%d,' % os.getpid())


def is_locked(root: Path) -> bool:
    if not RalphFolder(root).has(_LOCK):
        return False
    with RalphFolder(root).opened() as folder:
        return not _take(folder)


def _take(folder: int) -> bool:
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
