"""Read and write `.ralph/agent/memories.md`, which holds lessons for later runs."""

import re
from collections.abc import Sequence
from pathlib import Path

from pawl.compat.ralph.files.folder import AGENT_FOLDER, RalphFolder
from pawl.memory.store import MemoryCodec, MemoryEntry, MemoryStore

SECTIONS = {"pattern": "Patterns", "decision": "Decisions", "fix": "Fixes", "context": "Context"}
TEMPLATE = "# Memories\n" + "".join(f"\n## {title}\n" for title in SECTIONS.values())
_BYTES_PER_TOKEN = 4
_KINDS = {title: kind for kind, title in SECTIONS.items()}
_PART = re.compile(
    rb"^## (?P<section>[^\r\n]*)"
    rb"|^### (?P<id>mem-\S+)\s*\n(?P<quote>(?:>.*\n?)+)"
    rb"(?:\s*<!-- tags:(?P<tags>.*)\| created: *(?P<created>\S*) *-->.*\n?)?(?:\r?\n)?",
    re.MULTILINE,
)


def memory_store_of(root: Path) -> MemoryStore:
    """Return the store of a workspace's memories."""
    return MemoryStore(RalphFolder(root, AGENT_FOLDER), "memories.md", RalphMemoryCodec())


def fit_to_budget(entries: Sequence[MemoryEntry], tokens: int) -> list[MemoryEntry]:
    """Return the newest entries that fit in `tokens`, where 0 is no limit.

    Both `entries` and the result are oldest first.
    """
    room = tokens * _BYTES_PER_TOKEN - len(TEMPLATE) if tokens else float("inf")
    kept = []
    for entry in reversed(entries):
        if (size := len(_format_entry(entry).encode()) + 1) <= room:
            kept.append(entry)
            room -= size
    return kept[::-1]


def format_memories(entries: Sequence[MemoryEntry], tokens: int = 0) -> str:
    """Return the entries that fit in `tokens` as Markdown, by kind and newest first."""
    kept = fit_to_budget(entries, tokens)[::-1]
    lines = ["# Memories\n"] if kept else []
    for kind, title in SECTIONS.items():
        if blocks := [_format_entry(entry) for entry in kept if entry.kind == kind]:
            lines += [f"## {title}\n", *blocks]
    return "\n".join(lines)


class RalphMemoryCodec(MemoryCodec):
    """The format of `memories.md`: a section for each kind, with quoted entries, newest first."""

    def entries(self, data: bytes) -> list[MemoryEntry]:
        found, kind = [], "pattern"
        for part in _PART.finditer(data):
            fields = {k: v.decode(errors="replace") for k, v in part.groupdict(b"").items()}
            if fields["id"]:
                found.append(_parse_entry(kind, fields))
            else:
                kind = _KINDS.get(fields["section"].strip(), "context")
        found.reverse()  # Within one second, only the file tells the order.
        return sorted(found, key=lambda entry: entry.id.rpartition("-")[0])

    def with_entry(self, data: bytes, entry: MemoryEntry) -> bytes:
        end = b"\r\n" if b"\r\n" in data else b"\n"
        heading = f"## {SECTIONS[entry.kind]}".encode()
        data = data or TEMPLATE.encode()
        block = end + _format_entry(entry).encode().replace(b"\n", end)
        if found := re.search(rb"(?m)^%b[ \t]*\r?\n" % heading, data):
            return data[: found.end()] + block + data[found.end() :]
        return data + end + heading + end + block

    def without(self, data: bytes, entry: MemoryEntry) -> bytes:
        return _PART.sub(lambda part: b"" if part["id"] == entry.id.encode() else part[0], data)


def _parse_entry(kind: str, fields: dict[str, str]) -> MemoryEntry:
    quoted = fields["quote"].replace("\r\n", "\n").removesuffix("\n").split("\n")
    text = "\n".join(line[1:].removeprefix(" ") for line in quoted)
    tags = tuple(filter(None, map(str.strip, fields["tags"].split(","))))
    return MemoryEntry(kind, text, fields["created"], id=fields["id"], tags=tags)


def _format_entry(entry: MemoryEntry) -> str:
    quote = "".join(f"> {line}\n" for line in entry.text.split("\n"))
    tags = " ".join(", ".join(entry.tags).split())
    return f"### {entry.id}\n{quote}<!-- tags: {tags} | created: {entry.created} -->\n"
