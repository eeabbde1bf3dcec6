"""The project memory `.architect/memory.md`, with lines like `- [2025-01-31] Correction: text`."""

import re
from pathlib import Path

from pawl.memory.store import MemoryCodec, MemoryEntry, MemoryStore
from pawl.workspace.safe_folder import SafeFolder

_DATED = re.compile(r"[-*] \[(?P<created>[\d-]+)\] (?P<kind>\w+): *(?P<text>.+)")


def note_store_for(root: Path) -> MemoryStore:
    """Return the store of the notes that all runs in a workspace share."""
    return MemoryStore(SafeFolder(root, ".architect", ignored=""), "memory.md", DatedLinesCodec())


class DatedLinesCodec(MemoryCodec):
    """The format of `memory.md`, with one dated list item for each entry."""

    def entries(self, data: bytes) -> list[MemoryEntry]:
        return [entry for line in data.splitlines() if (entry := _parse_line(line))]

    def with_entry(self, data: bytes, entry: MemoryEntry) -> bytes:
        end = b"\r\n" if b"\r\n" in data else b"\n"
        if data and not data.endswith(b"\n"):
            data += end
        line = f"- [{entry.created}] {entry.kind.capitalize()}: {' '.join(entry.text.split())}"
        return data + line.encode() + end

    def without(self, data: bytes, entry: MemoryEntry) -> bytes:
        return b"".join(
            line for line in data.splitlines(keepends=True) if _parse_line(line) != entry
        )


def _parse_line(line: bytes) -> MemoryEntry | None:
    """Parse a line into an entry. An undated line is a note, unless it is blank or a heading."""
    text = line.decode("utf-8-sig", errors="replace").strip()
    if dated := _DATED.fullmatch(text):
        return MemoryEntry(dated["kind"].lower(), dated["text"], dated["created"])
    return (
        MemoryEntry("note", text.removeprefix("- ")) if text and not text.startswith("#") else None
    )
