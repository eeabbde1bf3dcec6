"""Redact text that arrives in pieces, any of which may end inside a secret."""

from collections.abc import Iterator

from pawl.journal.events import HttpTraffic, TextStreamed, TransientEvent
from pawl.secrets.redaction import Redactor


class StreamRedactor:
    """Holds back the end of each stream for as long as it could be the start of a secret."""

    def __init__(self) -> None:
        self._held: dict[tuple[str, str | None], str] = {}
        """The text held back, by scope and heading. The model's own text has no heading."""

    def redact(self, scope: str, event: TransientEvent, redactor: Redactor) -> TransientEvent:
        """Return as much of an event as is safe to show now."""
        match event:
            case TextStreamed(text):
                heading = None
            case HttpTraffic(heading, body):
                text = body.decode(errors="surrogateescape")
            case _:
                return event
        text = redactor.hide(self._held.pop((scope, heading), "") + text)
        if size := redactor.partial_length(text):
            text, self._held[scope, heading] = text[:-size], text[-size:]
        return _event(heading, text)

    def flush(self, scope: str) -> Iterator[TransientEvent]:
        """Yield what was held back in a scope and did not turn out to be a secret."""
        for key in [key for key in self._held if key[0] == scope]:
            yield _event(key[1], self._held.pop(key))


def _event(heading: str | None, text: str) -> TransientEvent:
    if heading is None:
        return TextStreamed(text)
    return HttpTraffic(heading, text.encode(errors="surrogateescape"))
