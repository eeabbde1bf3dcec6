"""What the hats have emitted: new lines of an events file, and `<event>` tags in an answer."""

import re

from msgspec import Struct

from pawl.compat.ralph.files.events import Event, EventsFile, Malformed, Position
from pawl.engine.run import Run
from pawl.workflows.hats.routing import Message

_TAG = re.compile(r'<event\s[^<>]*?\btopic="([^"]+)"[^<>]*>(.*?)</event>', re.DOTALL)


class _Reading(Struct, frozen=True):
    events: list[Event]
    malformed: list[tuple[int, Malformed]]
    """Each with its place among the lines."""
    end: Position


class Inbox:
    def __init__(self, run: Run, file: EventsFile) -> None:
        self._run, self._file = run, file
        self._position = Position()

    def take(self, key: str, source: str) -> list[Message | Malformed]:
        """The lines since the last time. The journal keeps them, as the file may change."""
        reading = self._run.once(f"{key}-events", _Reading, self._read)
        self._position = reading.end
        items: list[Message | Malformed] = [
            Message(event.topic, event.text, source, event.wave_id) for event in reading.events
        ]
        for index, line in reading.malformed:
            items.insert(index, line)
        return items

    def _read(self) -> _Reading:
        lines, end = self._file.read(self._position)
        theirs = [line for line in lines if isinstance(line, Malformed) or line.hat is None]
        events = [line for line in theirs if isinstance(line, Event)]
        bad = [(index, line) for index, line in enumerate(theirs) if isinstance(line, Malformed)]
        return _Reading(events, bad, end)


def tagged_in(answer: str, source: str) -> list[Message]:
    return [Message(topic, payload.strip(), source) for topic, payload in _TAG.findall(answer)]
