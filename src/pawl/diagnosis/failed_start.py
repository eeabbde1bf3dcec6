"""A record of the last command that failed before it had a journal.

It keeps `pawl diagnose` from mistaking an older run for that command.
"""

import os
import zlib
from contextlib import suppress
from pathlib import Path

from pawl.journal import runs
from pawl.settings.paths import state_dir


def save_failure_code(code: str, workspace: Path) -> None:
    """Record that a command in `workspace` failed to start.

    Only the code is kept: the evidence may quote a secret that nothing has masked yet.
    """
    with suppress(OSError):  # The state folder may be the cause, which the caller reports.
        file = _record_path(workspace)
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.write_text(code)


def failure_code_since(run_id: str | None, workspace: Path) -> str | None:
    """Return the code of a failed start that is newer than the run's journal, if there is one."""
    file = _record_path(workspace)
    with suppress(FileNotFoundError, NotADirectoryError):
        if not run_id or file.stat().st_mtime > runs.journal_of(run_id).stat().st_mtime:
            return file.read_text().strip("\0") or None
    return None


def _record_path(workspace: Path) -> Path:
    return state_dir() / "refused" / f"{zlib.crc32(os.fsencode(workspace.resolve())):08x}"
