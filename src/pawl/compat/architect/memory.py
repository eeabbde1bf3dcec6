"""The project memory `.architect/memory.md`, with lines like `- [2025-01-31] Correction: text`."""

import re
from pathlib import Path

from pawl.memory.store import Codec, Entry, Store
from pawl.workspace.own_folder import OwnFolder

_DATED = re.compile(r"[-*] \[(?P<created>[\d-]+)\] (?P<kind>\w+): *(?P<text>.+)")


def project_memory(root: Path) -> Store:
    """Return the store of the notes that all runs in a workspace share."""
    return Store(OwnFolder(root, ".architect", ignored=""), "memory.md", DatedLines())


class DatedLines(Codec):
    """The format of `memory.md`, with one dated list item for each entry."""

    def entries(self, data: bytes) -> list[Entry]:
        return [entry for line in data.splitlines() if (entry := _parse_line(line))]

    def with_entry(self, data: bytes, entry: Entry) -> bytes:
        end = b"\r\n" if b"\r\n" in data else b"\n"
        if data and not data.endswith(b"\n"):
            data += end
        line = f"- [{entry.created}] {entry.kind.capitalize()}: {' '.join(entry.text.split())}"
        return data + line.encode() + end

    def without(self, data: bytes, entry: Entry) -> bytes:
        return b"".join(
            line for line in data.splitlines(keepends=True) if _parse_line(line) != entry
        )


def _parse_line(line: bytes) -> Entry | None:
    """Parse a line into an entry. An undated line is a note, unless it is blank or a heading."""
    text = line.decode("utf-8-sig", errors="replace").strip()
    if dated := _DATED.fullmatch(text):
        return Entry(dated["kind"].lower(), dated["text"], dated["created"])
    return Entry("note", text.removeprefix("- ")) if text and not text.startswith("#") else None
