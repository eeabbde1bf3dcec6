"""Ralph's events files, with one JSON object a line, and the marker that names the current one."""

import os
import time
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from pawl.compat.ralph.files.folder import MAX_BYTES, RalphFolder, format_now, locate
from pawl.workspace.pawl_paths import RALPH_FOLDER

DEFAULT_EVENTS_FILE = f"{RALPH_FOLDER}/events.jsonl"
_MARKER = "current-events"
_LONGEST_STEP_BACK = 1 << 16
_LOOP_PAYLOAD_BYTES = 500


class EventLine(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """One line of an events file."""

    topic: str
    payload: Any = None
    ts: str
    iteration: int | None = None
    hat: str | None = None
    """The event's source. Only the lines that the loop itself writes have one."""
    triggered: str | None = None
    wave_id: str | None = None
    wave_index: int | None = None
    wave_total: int | None = None

    @property
    def text(self) -> str:
        """The payload as text. One that is not a string is encoded as JSON."""
        if self.payload is None or isinstance(self.payload, str):
            return self.payload or ""
        return msgspec.json.encode(self.payload).decode()

    def as_dict(self) -> dict[str, Any]:
        """Return the event as it is written: without unset fields, but always with a payload."""
        return {"topic": self.topic, "payload": None, **msgspec.to_builtins(self)}


class MalformedLine(Struct, frozen=True):
    """A line of an events file that is not an event."""

    line: int
    """The line's number, counted from 1."""
    text: str
    error: str


class ReadPosition(Struct, frozen=True):
    """How much of an events file has been read, in bytes and in lines."""

    offset: int = 0
    line: int = 0


class EventsFile:
    """An events file, to which several processes may append at once."""

    def __init__(self, root: Path, path: str | Path) -> None:
        self._folder, self._name = locate(root, path)
        self.path = self._folder.path / self._name

    @classmethod
    def create(cls, root: Path) -> "EventsFile":
        """Create an empty events file, and make it the current one."""
        home, stamp = RalphFolder(root), time.strftime("%Y%m%d-%H%M%S", time.gmtime())
        names = (f"events-{stamp}{f'-{n}' if n > 1 else ''}.jsonl" for n in count(1))
        name = next(name for name in names if not home.has(name))
        home.append(name, b"")
        file = cls(root, f"{RALPH_FOLDER}/{name}")
        file.make_current()
        return file

    def make_current(self) -> None:
        """Write the marker that tells Ralph's commands to use this file."""
        root = self._folder.root
        RalphFolder(root).write(_MARKER, bytes(self.path.relative_to(root)))

    @classmethod
    def find_current(cls, root: Path) -> "EventsFile | None":
        """Return the file that the marker names, or None if there is no marker."""
        named = RalphFolder(root).read_line(_MARKER)
        return cls(root, named) if named else None

    @classmethod
    def from_path(cls, root: Path, path: Path) -> "EventsFile":
        """Return the file at a path that the user chose, which may be outside the workspace."""
        file = Path(os.path.normpath(root / path))
        return cls(root if root in file.parents else file.parent, file)

    def append(self, *events: EventLine) -> None:
        """Append events in one write, so that other writers' lines cannot come between them."""
        lines = b"".join(msgspec.json.encode(event.as_dict()) + b"\n" for event in events)
        lacks_newline = self._folder.read_part(self._name, -1, 1) not in (b"", b"\n")
        self._folder.append(self._name, b"\n" * lacks_newline + lines)

    def append_own(
        self, topic: str, payload: str, *, iteration: int, hat: str, triggered: str | None = None
    ) -> None:
        """Append a line that the loop itself writes, and that is not read back as emitted.

        A long payload is truncated.
        """
        cut = payload.encode()[:_LOOP_PAYLOAD_BYTES].decode(errors="ignore")
        self.append(
            EventLine(
                topic=topic,
                payload=cut,
                ts=format_now(),
                iteration=iteration,
                hat=hat,
                triggered=triggered,
            )
        )

    def read(
        self, after: ReadPosition | None = None
    ) -> tuple[list[EventLine | MalformedLine], ReadPosition]:
        """Return the lines after a position, and the next position.

        A file that has shrunk is read from its start.
        """
        if after is None or after.offset > self._folder.size(self._name):
            after = ReadPosition()
        after = self._at_line_start(after)
        data = self._folder.read_part(self._name, after.offset, MAX_BYTES)
        if len(data) == MAX_BYTES:
            data = data[: data.rfind(b"\n") + 1] or data
        lines = enumerate(data.split(b"\n"), after.line + 1)
        found = [_parse_line(number, line) for number, line in lines if line.strip(b"\0").strip()]
        return found, ReadPosition(after.offset + len(data), after.line + data.count(b"\n"))

    def _at_line_start(self, position: ReadPosition) -> ReadPosition:
        """Move back a position that is inside a line: the file was cut short, and grew again."""
        start = max(0, position.offset - _LONGEST_STEP_BACK)
        before = self._folder.read_part(self._name, start, position.offset - start)
        if not before or before.endswith((b"\n", b"}")):
            return position
        if self._folder.read_part(self._name, position.offset, 1) in (b"", b"\n"):
            return position
        return ReadPosition(start + before.rfind(b"\n") + 1, position.line)

    def read_history(self) -> list[EventLine]:
        """Return all the events, each with its iteration.

        The lines that hats emit have none, so it is inferred from the summary that ends each turn.
        """
        events, running = [], 1
        for event in self.read()[0]:
            if isinstance(event, EventLine):
                iteration = running if event.iteration is None else event.iteration
                events.append(msgspec.structs.replace(event, iteration=iteration))
                running = iteration + 1 if event.topic == "iteration.summary" else running
        return events

    def remove(self) -> None:
        """Delete the file, if it exists."""
        self._folder.remove(self._name)


def _parse_line(number: int, line: bytes) -> EventLine | MalformedLine:
    try:
        return msgspec.json.decode(line.decode("utf-8-sig"), type=EventLine)
    except (ValueError, RecursionError) as error:
        return MalformedLine(number, line[:1000].decode(errors="replace").strip(), str(error))
