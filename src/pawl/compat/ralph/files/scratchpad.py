"""The scratchpad: a Markdown file in which a hat leaves notes for the next turn."""

import os
import time
from pathlib import Path

from pawl.compat.ralph.files.folder import AGENT_FOLDER, MAX_BYTES, locate
from pawl.workspace.pawl_paths import RALPH_FOLDER
from pawl.workspace.safe_folder import SafeFolder

DEFAULT_SCRATCHPAD = f"{AGENT_FOLDER}/scratchpad.md"
_SHOWN_BYTES = 16_000
_HEADINGS_NAMED = 20


class ScratchpadFile:
    """A scratchpad at a path in the workspace."""

    def __init__(self, root: Path, path: str = DEFAULT_SCRATCHPAD) -> None:
        self._folder, self._name = locate(root, path)

    def exists(self) -> bool:
        """Return whether the file exists."""
        return self._folder.has(self._name)

    def read_tail(self) -> str:
        """Return as much of the end of the file as a prompt shows, from the start of a line.

        If that is not all of it, a comment at the top names the headings that are left out.
        """
        data = self._folder.read_part(self._name, -MAX_BYTES, MAX_BYTES)
        if len(data) <= _SHOWN_BYTES:
            return _decode(data)
        cut = data.find(b"\n", -_SHOWN_BYTES - 1, -1) + 1 or len(data) - _SHOWN_BYTES
        headings = [line[:100] for line in _decode(data[:cut]).splitlines() if line.startswith("#")]
        named = "".join(f" | {heading}" for heading in headings[-_HEADINGS_NAMED:])
        return f"<!-- {cut} earlier bytes are left out{named} -->\n{_decode(data[cut:])}"

    def add_guidance(self, text: str) -> None:
        """Append a person's guidance under a dated heading."""
        at = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime())
        self._folder.append(self._name, f"\n### HUMAN GUIDANCE ({at})\n\n{text}\n".encode())

    def clear(self, run_id: str) -> None:
        """Delete the default scratchpad. Move any other aside, since it may be the user's file."""
        root = self._folder.root
        path = (self._folder.path / self._name).relative_to(root)
        if path == Path(DEFAULT_SCRATCHPAD):
            self._folder.remove(self._name)
        elif self._folder.size(self._name):
            aside = SafeFolder(root, f"{RALPH_FOLDER}/earlier-notes/{run_id}/{path.parent}")
            with self._folder.open() as old, aside.open(create=True) as new:
                os.rename(self._name, self._name, src_dir_fd=old, dst_dir_fd=new)


def _decode(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
