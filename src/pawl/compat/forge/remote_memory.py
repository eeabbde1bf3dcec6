"""Synchronise lessons with a remote store, on background threads so that no work waits."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from urllib.request import HTTPRedirectHandler, Request, build_opener

import msgspec
from msgspec import Struct

from pawl.compat.forge.local_memory import Lesson
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.writer import Journal
from pawl.memory.store import MemoryEntry, MemoryStore
from pawl.secrets.redaction import map_strings

_REQUEST_TIMEOUT_SECONDS = 10
_FINAL_WAIT_SECONDS = 1
_MAX_REPLY_BYTES = 1 << 20


class _ServerReply(Struct, frozen=True):
    lessons: tuple[Lesson, ...] = ()


class _NoRedirects(HTTPRedirectHandler):
    """A handler that refuses redirects, which would lose the lessons and leak the token."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class RemoteMemory:
    """A client that posts queued lessons to a server, and receives its lessons on a topic."""

    def __init__(self, url: str, topic: str, queue: MemoryStore, journal: Journal) -> None:
        self.entries: list[MemoryEntry] = []
        """The lessons in the server's latest reply."""
        self._url = url
        self._topic = topic
        self._queue = queue
        self._journal = journal
        self._lock = threading.Lock()
        self._last_error = ""

    @contextmanager
    def synchronize(self) -> Iterator[None]:
        """Send what earlier runs left queued, and on exit report a failed or unfinished request."""
        self._start_exchange()
        try:
            yield
        finally:
            self._latest_thread.join(_FINAL_WAIT_SECONDS)
            if problem := "no answer" if self._latest_thread.is_alive() else self._last_error:
                evidence = (
                    f"The remote memory cannot be used ({problem}). "
                    f"Lessons queued for the next run: {len(self._queue.search())}."
                )
                self._journal.notice(Fault(catalog.MEMORY_UNREACHABLE, evidence))

    def send(self, entry: MemoryEntry) -> None:
        """Queue an entry, and start sending the queue in the background."""
        self._queue.add(entry)
        self._start_exchange()

    def _start_exchange(self) -> None:
        exchange = threading.Thread(target=self._exchange, daemon=True)
        exchange.start()
        self._latest_thread = exchange

    def _exchange(self) -> None:
        """Post the queued lessons, and remove them from the queue once the server has replied."""
        with self._lock:
            try:
                queued = self._queue.search()
                answer = self._post([Lesson.of(entry) for entry in queued])
                for entry in queued:
                    self._queue.delete(entry)
            except (OSError, HTTPException, ValueError, msgspec.DecodeError, Fault) as error:
                self._last_error = str(error) or type(error).__name__
            else:
                self.entries, self._last_error = [lesson.entry for lesson in answer.lessons], ""

    def _post(self, lessons: list[Lesson]) -> _ServerReply:
        headers = {"Content-Type": "application/json"}
        if token := os.environ.get("PAWL_MEMORY_TOKEN"):
            headers["Authorization"] = f"Bearer {token}"
        message = msgspec.to_builtins({"topic": self._topic, "lessons": lessons})
        body = msgspec.json.encode(map_strings(message, self._journal.secrets.redactor.redact))
        request = Request(self._url, body, headers)
        with build_opener(_NoRedirects).open(request, timeout=_REQUEST_TIMEOUT_SECONDS) as response:
            return msgspec.json.decode(response.read(_MAX_REPLY_BYTES) or b"{}", type=_ServerReply)
