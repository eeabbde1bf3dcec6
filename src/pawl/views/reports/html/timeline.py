"""What happened, in order: steps, gates and trouble, in chapters that fold."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from pawl.journal import events
from pawl.journal.state import attempt_of
from pawl.views.units import Unit, Units

_CHAPTER = 100
_CHARACTERS = 3_000_000  # Shared among all texts, so that a long run makes no huge page.
_SUBJECTS = ("command", "path", "pattern", "query", "task")


@dataclass
class Entry:
    anchor: str
    step: int | None
    title: str
    subject: str = ""
    seconds: float = 0
    trouble: str | None = None
    """A code of the catalog."""
    texts: list[tuple[str, str]] = field(default_factory=list)


@dataclass
class Chapter:
    unit: Unit | None
    entries: list[Entry]

    @property
    def troubles(self) -> int:
        return sum(bool(entry.trouble) for entry in self.entries)

    @property
    def steps(self) -> list[int]:
        return [entry.step for entry in self.entries if entry.step]


class Timeline:
    def __init__(self, records: Iterable[events.Record]) -> None:
        self.entries: list[Entry] = []
        self._of_unit: dict[Unit | None, list[Entry]] = {}
        self._steps: dict[tuple[str | None, int | None], Entry] = {}
        self._unit: Unit | None = None
        units = Units()
        for record in records:
            self._unit = units.place(record)
            self._take(record.scope, record.event)

    def chapters(self) -> Iterator[Chapter]:
        """A browser lays out nothing of a folded chapter, which keeps a long page quick."""
        for unit, entries in self._of_unit.items():
            for start in range(0, len(entries), _CHAPTER):
                yield Chapter(unit, entries[start : start + _CHAPTER])

    def room(self) -> int:
        """How many characters of each text are shown, unless it tells of trouble."""
        texts = sum(len(entry.texts) for entry in self.entries)
        return max(200, min(8000, _CHARACTERS // (texts or 1)))

    def find(self, scope: str | None, step: int | None) -> Entry | None:
        return self._steps.get((scope, step))

    def _take(self, scope: str, event: events.Stored) -> None:
        match event:
            case events.ModelReplied():
                self._reply(scope, event)
            case events.ToolStarted() if entry := self.find(scope, event.step):
                given = event.arguments
                subject = next((str(given[key]) for key in _SUBJECTS if key in given), "")
                entry.subject = entry.subject or subject
                entry.texts.append((event.tool, _listed(given)))
            case events.ToolFinished() if entry := self.find(scope, event.step):
                entry.seconds += event.seconds
                entry.trouble = entry.trouble or event.code
                entry.texts.append((event.code or "result", event.output))
            case _:
                self._between_steps(event)

    def _reply(self, scope: str, event: events.ModelReplied) -> None:
        reply, is_turn = event.reply, event.purpose == "agent"
        tools = ", ".join(dict.fromkeys(call.name for call in reply.calls))
        title = (tools or "answer") if is_turn else event.purpose
        if aside := scope.removeprefix(attempt_of(scope)).lstrip("/"):
            title = f"{aside}: {title}"
        entry = self._add(title, "" if tools else reply.text, reply.text, None, event.seconds)
        if is_turn:
            entry.step, self._steps[scope, event.step] = event.step, entry

    def _between_steps(self, event: events.Stored) -> None:
        match event:
            case events.GateFinished():
                name = f"{event.name} ({event.trial})" if event.trial else event.name
                text = f"$ {event.command}\n{event.output.rstrip()}\n[exit {event.exit_code}]"
                trouble = None if event.trial else event.code
                self._add("trial" if event.trial else "gate", name, text, trouble, event.seconds)
            case events.HookFinished() if event.code:
                self._add("hook", event.name, event.output, event.code, event.seconds)
            case events.ModelFailed():
                self._add(event.model, event.evidence, event.evidence, event.code, event.wait or 0)
            case events.Noticed():
                self._add("notice", event.evidence, event.evidence, event.code)
            case events.Told():
                self._add("feedback" if event.code else "prompt", event.text, event.text)
            case events.Summarised():
                self._add("summary", f"in place of {event.messages} messages", event.summary)
            case events.TopicPublished():
                self._add("event", event.topic, event.payload)
            case events.RolledBack():
                self._add("rollback", ", ".join(event.paths), "\n".join(event.paths))
            case events.RunResumed():
                self._add("resumed", "", "The run was taken up again here.")

    def _add(
        self, title: str, subject: str, text: str, trouble: str | None = None, seconds: float = 0
    ) -> Entry:
        texts = [("", text)] if text else []
        entry = Entry(f"e{len(self.entries)}", None, title, subject, seconds, trouble, texts)
        self.entries.append(entry)
        self._of_unit.setdefault(self._unit, []).append(entry)
        return entry


def _listed(arguments: events.Facts) -> str:
    """Texts keep their own line breaks, which JSON would escape."""
    return "\n".join(
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in arguments.items()
    )
