"""A store of memory entries in one file, whatever that file's format."""

import fcntl
import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.memory.relevance import search_terms
from pawl.workspace.safe_folder import SafeFolder


class MemoryEntry(Struct, frozen=True):
    """One note or lesson that a project remembers."""

    kind: str
    """What sort of entry it is, in lower case, such as correction or pattern."""
    text: str
    created: str = ""
    """The date as YYYY-MM-DD, if it is known."""
    id: str = ""
    tags: tuple[str, ...] = ()


class Memory(Protocol):
    """Where a run reads what earlier runs have learnt, and adds to it."""

    def search(self) -> list[MemoryEntry]:
        """Return every entry, oldest first."""

    def add(self, entry: MemoryEntry) -> None:
        """Keep an entry, unless it is known already."""


class MemoryCodec(Protocol):
    """A file format. People edit these files too, so a change leaves the other bytes alone."""

    def entries(self, data: bytes) -> list[MemoryEntry]:
        """Return the entries in a file's content, oldest first."""

    def with_entry(self, data: bytes, entry: MemoryEntry) -> bytes:
        """Return a file's content with an entry added."""

    def without(self, data: bytes, entry: MemoryEntry) -> bytes:
        """Return a file's content with an entry removed."""


class MemoryStore(Struct, frozen=True):
    """A memory file in a folder of the workspace, which several processes may change at once."""

    folder: SafeFolder
    name: str
    codec: MemoryCodec

    def search(self, query: str = "") -> list[MemoryEntry]:
        """Return the entries that hold every word of the query, oldest first."""
        words, entries = query.casefold().split(), self.codec.entries(self.folder.read(self.name))
        return [each for each in entries if all(word in each.text.casefold() for word in words)]

    def add(self, entry: MemoryEntry) -> None:
        """Add an entry, unless one with the same words is there already."""
        with self.locked() as data:
            if all(known.text.split() != entry.text.split() for known in self.codec.entries(data)):
                self.folder.write(self.name, self.codec.with_entry(data, entry))

    def delete(self, entry: MemoryEntry) -> None:
        """Remove an entry from the file."""
        with self.locked() as data:
            self.folder.write(self.name, self.codec.without(data, entry))

    @contextmanager
    def locked(self) -> Iterator[bytes]:
        """Lock the file's folder, since a write replaces the file, and yield its content."""
        file = self.folder.path / self.name
        try:
            with self.folder.open(create=True) as folder:
                fcntl.flock(folder, fcntl.LOCK_EX)
                data = self.folder.read(self.name)
                if not data and os.path.lexists(file) and file.lstat().st_size:
                    raise OSError("it is a symlink, or cannot be read")
                yield data
        except OSError as error:
            evidence = f"Cannot change {file}: {error}"
            raise Fault(catalog.MEMORY_UNWRITABLE, evidence, file=str(file)) from error


def rank_by_relevance(entries: Sequence[MemoryEntry], query: str) -> list[MemoryEntry]:
    """Return the entries that share a term with the query, best last. Rare terms count more."""
    wanted = search_terms(query)
    shared = {entry: found for entry in entries if (found := search_terms(entry.text) & wanted)}
    counts = Counter(term for found in shared.values() for term in found)
    return sorted(shared, key=lambda entry: math.fsum(1 / counts[term] for term in shared[entry]))


def format_entries(entries: Sequence[MemoryEntry], limit: int) -> str:
    """Return the last entries that fit in `limit` characters, as a list for a prompt."""
    lines = []
    for entry in reversed(entries):
        line = f"- {entry.kind.capitalize()}: {entry.text}\n"
        if len(line) <= limit:
            lines.append(line)
            limit -= len(line)
    return "".join(reversed(lines)).rstrip()
