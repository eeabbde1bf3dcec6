"""A command that was refused before it had a journal, so that an older run is not taken for it."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

from pawl.journal import runs
from pawl.settings.paths import state_dir


def remember(code: str, workspace: Path) -> None:
    """Only the code is kept: the evidence may quote a secret that nothing has masked yet."""
    with suppress(OSError):  # The state folder may be the very cause, which is named next.
        file = _file_of(workspace)
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.write_text(code)


def since(run_id: str | None, workspace: Path) -> str | None:
    """The code of a refusal that came after all that this run wrote."""
    file = _file_of(workspace)
    with suppress(FileNotFoundError, NotADirectoryError):
        if not run_id or file.stat().st_mtime > runs.journal_of(run_id).stat().st_mtime:
            return file.read_text().strip("\0") or None
    return None


def _file_of(workspace: Path) -> Path:
    return state_dir() / "refused" / f"{zlib.crc32(os.fsencode(workspace.resolve())):08x}"
