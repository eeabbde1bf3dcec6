"""`.forge/memory/L2.jsonl`: one JSON object a line, in Plan Forge's field names."""

from codecs import BOM_UTF8
from pathlib import Path

import msgspec
from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.memory.store import Entry, Store
from pawl.workspace.own_folder import OwnFolder

FOLDER = ".forge/memory"
QUEUE = "L3-queue.jsonl"


class Lesson(Struct, frozen=True):
    """An entry as the file and the remote store spell it."""

    content: str = ""
    type: str = "lesson"
    captured_at: str = ""

    @classmethod
    def of(cls, entry: Entry) -> "Lesson":
        return cls(entry.text, entry.kind, entry.created)

    @property
    def entry(self) -> Entry:
        return Entry(self.type.lower(), self.content, self.captured_at[:10])


def plan_memory(root: Path, name: str = "L2.jsonl") -> Store:
    return Store(OwnFolder(root, FOLDER), name, JsonLines())


class JsonLines:
    def entries(self, data: bytes) -> list[Entry]:
        return [entry for line in data.splitlines() if (entry := _entry(line)) and entry.text]

    def with_entry(self, data: bytes, entry: Entry) -> bytes:
        if data and not data.endswith(b"\n"):
            data += b"\n"
        return data + msgspec.json.encode(Lesson.of(entry)) + b"\n"

    def without(self, data: bytes, entry: Entry) -> bytes:
        return b"".join(line for line in data.splitlines(keepends=True) if _entry(line) != entry)


def repair(store: Store) -> Fault | None:
    """Move unreadable lines to a file beside the store, and say which they were."""
    if not damaged_lines(store.folder.read(store.name)):
        return None
    aside = f"{store.name}.damaged"
    with store.locked() as data:
        damaged, lines = damaged_lines(data), enumerate(data.splitlines(keepends=True), 1)
        store.folder.append(aside, b"".join(line + b"\n" for line in damaged.values()))
        store.folder.write(store.name, b"".join(line for n, line in lines if n not in damaged))
    numbers = ", ".join(map(str, damaged))
    evidence = f"Removed what cannot be read from {FOLDER}/{store.name}: line {numbers}."
    return Fault(catalog.MEMORY_REPAIRED, evidence, file=f"{FOLDER}/{aside}")


def damaged_lines(data: bytes) -> dict[int, bytes]:
    lines = enumerate(data.splitlines(), 1)
    return {number: line for number, line in lines if line.strip() and not _entry(line)}


def _entry(line: bytes) -> Entry | None:
    try:
        return msgspec.json.decode(line.removeprefix(BOM_UTF8), type=Lesson).entry
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
