"""A remote store, kept in step on threads of its own so that no work ever waits for it."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from urllib.request import HTTPRedirectHandler, Request, build_opener

import msgspec
from msgspec import Struct

from pawl.compat.forge.memory import Lesson
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.writer import Journal
from pawl.memory.store import Entry, Store
from pawl.secrets.redaction import with_texts

_PATIENCE_SECONDS = 10
_PARTING_SECONDS = 1
_MOST_REPLY_BYTES = 1 << 20


class _Answer(Struct, frozen=True):
    lessons: tuple[Lesson, ...] = ()


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would lose the lessons and hand the token to another host."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Remote:
    def __init__(self, url: str, topic: str, queue: Store, journal: Journal) -> None:
        self.entries: list[Entry] = []
        """Its latest answer."""
        self._url = url
        self._topic = topic
        self._queue = queue
        self._journal = journal
        self._one_at_a_time = threading.Lock()
        self._trouble = ""

    @contextmanager
    def in_step(self) -> Iterator[None]:
        """Sends what earlier runs left queued, and at the end reports a store that lags."""
        self._start_exchange()
        try:
            yield
        finally:
            self._latest.join(_PARTING_SECONDS)
            if trouble := "no answer" if self._latest.is_alive() else self._trouble:
                evidence = (
                    f"The remote memory cannot be used ({trouble}). "
                    f"Lessons queued for the next run: {len(self._queue.search())}."
                )
                self._journal.notice(Fault(catalog.MEMORY_UNREACHABLE, evidence))

    def send(self, entry: Entry) -> None:
        self._queue.add(entry)
        self._start_exchange()

    def _start_exchange(self) -> None:
        exchange = threading.Thread(target=self._exchange, daemon=True)
        exchange.start()
        self._latest = exchange

    def _exchange(self) -> None:
        with self._one_at_a_time:
            try:
                queued = self._queue.search()
                answer = self._post([Lesson.of(entry) for entry in queued])
                for entry in queued:
                    self._queue.delete(entry)
            except (OSError, HTTPException, ValueError, msgspec.DecodeError, Fault) as error:
                self._trouble = str(error) or type(error).__name__
            else:
                self.entries, self._trouble = [lesson.entry for lesson in answer.lessons], ""

    def _post(self, lessons: list[Lesson]) -> _Answer:
        headers = {"Content-Type": "application/json"}
        if token := os.environ.get("PAWL_MEMORY_TOKEN"):
            headers["Authorization"] = f"Bearer {token}"
        message = msgspec.to_builtins({"topic": self._topic, "lessons": lessons})
        body = msgspec.json.encode(with_texts(message, self._journal.secrets.redactor.redact))
        request = Request(self._url, body, headers)
        with build_opener(_NoRedirects).open(request, timeout=_PATIENCE_SECONDS) as response:
            return msgspec.json.decode(response.read(_MOST_REPLY_BYTES) or b"{}", type=_Answer)
