"""The local memory of plans, `.forge/memory/L2.jsonl`, with Plan Forge's field names."""

from codecs import BOM_UTF8
from pathlib import Path

import msgspec
from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.memory.store import MemoryCodec, MemoryEntry, MemoryStore
from pawl.workspace.safe_folder import SafeFolder

FOLDER = ".forge/memory"
QUEUE = "L3-queue.jsonl"
"""The file of lessons that have not yet been sent to the remote store."""


class Lesson(Struct, frozen=True):
    """A memory entry in the form that the file and the remote store use."""

    content: str = ""
    type: str = "lesson"
    captured_at: str = ""

    @classmethod
    def of(cls, entry: MemoryEntry) -> "Lesson":
        """Convert a memory entry to a lesson."""
        return cls(entry.text, entry.kind, entry.created)

    @property
    def entry(self) -> MemoryEntry:
        """The lesson as a memory entry."""
        return MemoryEntry(self.type.lower(), self.content, self.captured_at[:10])


def lesson_store_for(root: Path, name: str = "L2.jsonl") -> MemoryStore:
    """Return the store of a workspace's lessons, or of another file in the same folder."""
    return MemoryStore(SafeFolder(root, FOLDER), name, LessonCodec())


class LessonCodec(MemoryCodec):
    """The format of the lesson files, with one JSON object a line."""

    def entries(self, data: bytes) -> list[MemoryEntry]:
        return [entry for line in data.splitlines() if (entry := _parse_line(line)) and entry.text]

    def with_entry(self, data: bytes, entry: MemoryEntry) -> bytes:
        if data and not data.endswith(b"\n"):
            data += b"\n"
        return data + msgspec.json.encode(Lesson.of(entry)) + b"\n"

    def without(self, data: bytes, entry: MemoryEntry) -> bytes:
        return b"".join(
            line for line in data.splitlines(keepends=True) if _parse_line(line) != entry
        )


def repair_store(store: MemoryStore) -> Fault | None:
    """Move unreadable lines to a file beside the store, and return a notice if there were any."""
    if not find_damaged_lines(store.folder.read(store.name)):
        return None
    damaged_file = f"{store.name}.damaged"
    with store.locked() as data:
        damaged, lines = find_damaged_lines(data), enumerate(data.splitlines(keepends=True), 1)
        store.folder.append(damaged_file, b"".join(line + b"\n" for line in damaged.values()))
        store.folder.write(store.name, b"".join(line for n, line in lines if n not in damaged))
    numbers = ", ".join(map(str, damaged))
    evidence = f"Removed what cannot be read from {FOLDER}/{store.name}: line {numbers}."
    return Fault(catalog.MEMORY_REPAIRED, evidence, file=f"{FOLDER}/{damaged_file}")


def find_damaged_lines(data: bytes) -> dict[int, bytes]:
    """Return the lines that are neither blank nor a lesson, by line number."""
    lines = enumerate(data.splitlines(), 1)
    return {number: line for number, line in lines if line.strip() and not _parse_line(line)}


def _parse_line(line: bytes) -> MemoryEntry | None:
    try:
        return msgspec.json.decode(line.removeprefix(BOM_UTF8), type=Lesson).entry
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
