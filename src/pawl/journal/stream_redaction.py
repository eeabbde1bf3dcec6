"""Redact text that arrives in pieces, any of which may end inside a secret."""

from collections.abc import Iterator

from pawl.journal.events import Fleeting, HttpTraffic, TextStreamed
from pawl.secrets.redaction import Redactor


class Streams:
    """Holds back the end of each stream for as long as it could be the start of a secret."""

    def __init__(self) -> None:
        self._held: dict[tuple[str, str | None], str] = {}
        """The text held back, by scope and heading. The model's own text has no heading."""

    def passed(self, scope: str, event: Fleeting, redactor: Redactor) -> Fleeting:
        """Return as much of an event as is safe to show now."""
        match event:
            case TextStreamed(text):
                heading = None
            case HttpTraffic(heading, body):
                text = body.decode(errors="surrogateescape")
            case _:
                return event
        text = redactor.hide(self._held.pop((scope, heading), "") + text)
        if size := redactor.unfinished(text):
            text, self._held[scope, heading] = text[:-size], text[-size:]
        return _event(heading, text)

    def ended(self, scope: str) -> Iterator[Fleeting]:
        """Yield what was held back in a scope and did not turn out to be a secret."""
        for key in [key for key in self._held if key[0] == scope]:
            yield _event(key[1], self._held.pop(key))


def _event(heading: str | None, text: str) -> Fleeting:
    if heading is None:
        return TextStreamed(text)
    return HttpTraffic(heading, text.encode(errors="surrogateescape"))
