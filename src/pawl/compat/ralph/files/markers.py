"""The small files that a loop shares with other processes: its id, its lock, and requests to it."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from pawl.compat.ralph.files.folder import RalphFolder, format_now

_RequestKind = Literal["stop", "restart", "resume"]
SUSPEND_STATE_FILE = "suspend-state.json"
FILES_KEY = "hats-files"
"""The key under which the journal keeps a loop's id and the path of its events file."""
_LOOP_ID = "current-loop-id"
_LOCK = "loop.lock"


def read_loop_id(root: Path) -> str | None:
    """Return the id of the workspace's current loop, or None if none has started."""
    return RalphFolder(root).read_line(_LOOP_ID) or None


def write_loop_id(root: Path, name: str | None = None) -> str:
    """Record `name`, or else a new id, as the current loop's id, and return it.

    A new id always differs from the last one, or the loop would inherit that loop's tasks.
    """
    if not name:
        name = time.strftime("primary-%Y%m%d-%H%M%S", time.gmtime())
        if (last := read_loop_id(root) or "").startswith(name):
            name = f"{last}-2"
    RalphFolder(root).write(_LOOP_ID, name.encode())
    return name


def send_request(root: Path, what: _RequestKind) -> None:
    """Ask the workspace's loop to stop, to restart or to resume."""
    RalphFolder(root).append(f"{what}-requested", b"")


def consume_request(root: Path, what: _RequestKind) -> bool:
    """Return whether a request is pending, and remove it."""
    home, name = RalphFolder(root), f"{what}-requested"
    if was_made := home.has(name):
        home.remove(name)
    return was_made


@contextmanager
def hold_loop_lock(root: Path) -> Iterator[bool]:
    """Hold the workspace's loop lock, and yield False if another loop has it.

    The kernel releases the lock when its holder dies.
    """
    home = RalphFolder(root)
    # The folder is locked, since the agent could delete or replace the file.
    with home.open(create=True) as folder:
        held = os.dup(folder)
    try:
        if has_lock := _try_lock(held):
            home.write(_LOCK, msgspec.json.encode({"pid": os.getpid(), "started": format_now()}))
        yield has_lock
    finally:
        os.close(held)


def is_lock_holder(root: Path) -> bool:
    """Return whether this process was the last to take the loop lock."""
    return RalphFolder(root).read(_LOCK).startswith(b'{"pid":%d,' % os.getpid())


def is_locked(root: Path) -> bool:
    """Return whether a loop holds the workspace's lock."""
    if not RalphFolder(root).has(_LOCK):
        return False
    with RalphFolder(root).open() as folder:
        return not _try_lock(folder)


def _try_lock(folder: int) -> bool:
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
