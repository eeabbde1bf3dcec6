"""Read what hats emit in Ralph's formats: lines of an events file, and `<event>` tags."""

import re
from collections.abc import Mapping

from msgspec import Struct

from pawl.compat.ralph.files.events import EventLine, EventsFile, MalformedLine, ReadPosition
from pawl.compat.ralph.shim import shim_environment
from pawl.engine.run import Run
from pawl.workflows.hats.routing import Message
from pawl.workflows.hats.services import Emitted, Inbox, UnreadableEvent
from pawl.workspace.pawl_paths import RALPH_FOLDER

_TAG = re.compile(r'<event\s[^<>]*?\btopic="([^"]+)"[^<>]*>(.*?)</event>', re.DOTALL)


class _NewLines(Struct, frozen=True):
    """One read of an events file. The journal keeps it, as the file may change before a resume."""

    events: list[EventLine]
    malformed: list[tuple[int, MalformedLine]]
    """The lines that are not events, each with its index among all the lines."""
    end: ReadPosition


class EventsFileInbox(Inbox):
    """An inbox that is an events file, to which `ralph emit` appends."""

    def __init__(self, run: Run, file: EventsFile, variables: Mapping[str, str] = {}) -> None:
        self._run, self._file, self._variables = run, file, variables
        self._position = ReadPosition()

    def environment(self) -> Mapping[str, str]:
        return {**shim_environment(self._run.root, self._file.path), **self._variables}

    def read_new(self, key: str, source: str) -> list[Emitted]:
        new = self._run.once(f"{key}-events", _NewLines, self._read_file)
        self._position = new.end
        items: list[Emitted] = [
            Message(event.topic, event.text, source, event.wave_id) for event in new.events
        ]
        for index, bad in new.malformed:
            why = f"Line {bad.line} of the events file is no event ({bad.error}): {bad.text[:100]}"
            items.insert(index, UnreadableEvent(why, bad.text))
        return items

    def events_in(self, answer: str, source: str) -> list[Message]:
        return [Message(topic, payload.strip(), source) for topic, payload in _TAG.findall(answer)]

    def claims_completion(self, answer: str) -> bool:
        return ends_with_promise(answer, self._run.settings.hats.event_loop.completion_promise)

    def for_wave_part(self, name: str, wave: str, index: int) -> Inbox:
        run = self._run
        file = EventsFile(run.root, f"{RALPH_FOLDER}/events.{run.id}.{name}.jsonl")
        env = {"RALPH_WAVE_WORKER": "1", "RALPH_WAVE_ID": wave, "RALPH_WAVE_INDEX": str(index)}
        return EventsFileInbox(run, file, env)

    def remove(self) -> None:
        self._file.remove()

    def _read_file(self) -> _NewLines:
        lines, end = self._file.read(self._position)
        # A line with a `hat` is one that the loop itself wrote.
        emitted = [line for line in lines if isinstance(line, MalformedLine) or line.hat is None]
        events = [line for line in emitted if isinstance(line, EventLine)]
        bad = [
            (index, line) for index, line in enumerate(emitted) if isinstance(line, MalformedLine)
        ]
        return _NewLines(events, bad, end)


def ends_with_promise(text: str, promise: str) -> bool:
    """Return whether the promise is alone on the last line, and not also in an `<event>` tag."""
    tagged = (part.partition("</event>")[0] for part in text.split("<event ")[1:])
    last_line = text.strip().rpartition("\n")[2].strip()
    return last_line == promise and not any(promise in inside for inside in tagged)
