"""What the adapters share: send a request, read the answer, and name what went wrong."""

import json
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, ClassVar
from zlib import crc32

import msgspec

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.journal.events import Fleeting, HttpTraffic, TextStreamed
from pawl.journal.messages import Message, Reply
from pawl.models.adapters.history import History, Json, Piece, with_unique_ids
from pawl.models.adapters.text import mended, storable
from pawl.models.http import sse
from pawl.models.http.proxy_and_tls import Route
from pawl.models.http.transport import Exchange, Transport
from pawl.models.protocol import Endpoint, Request
from pawl.settings.sections.core import Llm

# What reading JSON of an unforeseen shape raises.
_MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class ErrorEvent(Exception):
    """The provider reported a failure inside a response that began well."""

    def __init__(self, error: Any) -> None:
        self.body = json.dumps({"error": error}, ensure_ascii=False)


class Reader(ABC):
    """Puts one reply together."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self.say = say
        self.finished = False
        """The provider has said why the reply ends."""
        self.closed = False
        """No event can follow."""

    @abstractmethod
    def event(self, event: Json) -> bool:
        """Take one event of a stream, and say whether it was progress."""

    @abstractmethod
    def whole(self, body: Json) -> None:
        """Take a reply that was not streamed."""

    @abstractmethod
    def reply(self, model: str) -> Reply: ...


class Wire(ABC):
    path: ClassVar[str]
    reader: ClassVar[type[Reader]]

    def __init__(self, endpoint: Endpoint, llm: Llm) -> None:
        self.name = endpoint.name
        self.endpoint = endpoint
        self.llm = llm
        self._key = _clean_key(endpoint.key)
        self._history = History(endpoint)
        self._route = Route(_join(endpoint.base_url, self.path), llm.ca_bundle)
        headers = {"Content-Type": "application/json", "User-Agent": "pawl"}
        self._transport = Transport(self._route, headers | self.headers(self._key), llm.timeout)

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def render(self, message: Message) -> list[Json]:
        """The items that stand for one message on this wire."""

    @abstractmethod
    def body(self, request: Request, pieces: list[Piece]) -> Json:
        """The request, around its rendered messages. Fields that are None are left out."""

    def encode(self, request: Request) -> bytes:
        body = self.body(request, self._history.encode(request.messages, self.render))
        body |= {"model": self.endpoint.model, "stream": self.llm.stream}
        return msgspec.json.encode({key: value for key, value in body.items() if value is not None})

    def cache_key(self, request: Request) -> str | None:
        """Routes a conversation to the OpenAI machine that has cached it. Others may refuse it."""
        if not (self.llm.prompt_caching and self.at_openai):
            return None
        opening = ascii((request.system, *request.messages[:1]))
        return f"pawl-{crc32(opening.encode()):08x}"

    @property
    def at_openai(self) -> bool:
        return self.endpoint.official and self.endpoint.provider == "openai"

    def complete(self, request: Request, show: Callable[[Fleeting], None], halt: Halt) -> Reply:
        body = self.encode(request)
        show(HttpTraffic(f"POST {self._route.name}", body))
        with self._transport.post(body, halt) as exchange:
            reply = self._receive(exchange, show)
        return with_unique_ids(reply, request.messages)

    def _receive(self, exchange: Exchange, show: Callable[[Fleeting], None]) -> Reply:
        status = exchange.response.status
        chunks = self._shown(exchange, show)
        if not 200 <= status < 300:
            raise self._refusal(exchange, status, b"".join(chunks).decode(errors="replace"))
        reader = self.reader(lambda text: show(TextStreamed(mended(text))))
        try:
            self._read(reader, chunks, exchange.progressed)
            return storable(reader.reply(self.name))
        except ErrorEvent as error:
            raise self._refusal(exchange, 200, error.body) from None
        except _MISSHAPEN as error:
            evidence = f"Cannot read the reply from {self._route.name} (HTTP {status})"
            raise Fault(catalog.PROVIDER_OUTAGE, f"{evidence}: {error!a:.200}") from error

    def _read(
        self, reader: Reader, chunks: Iterator[bytes], progressed: Callable[[], None]
    ) -> None:
        # Servers mislabel their replies, so the first byte decides between JSON and a stream.
        start = b""
        for chunk in chunks:
            start = (start + chunk).removeprefix(BOM_UTF8).lstrip()
            if not BOM_UTF8.startswith(start):
                break
        if start.startswith((b"{", b"[")):
            reader.whole(_parse(_gather(chain([start], chunks), progressed)))
            return
        if start.startswith(b"<"):
            raise ValueError("it is a web page, so the base URL (api_base) may be wrong")
        for data in sse.events(chain([start], chunks)):
            if data.strip() == b"[DONE]":
                break
            if reader.event(_parse(data)):
                progressed()
            if reader.closed:
                break
        if not reader.finished:
            evidence = f"The stream from {self._route.name} ended before the reply was finished"
            raise Fault(catalog.PROVIDER_OUTAGE, evidence)

    def _shown(self, exchange: Exchange, show: Callable[[Fleeting], None]) -> Iterator[bytes]:
        heading = f"HTTP {exchange.response.status}"
        for chunk in filter(None, exchange.chunks()):
            show(HttpTraffic(heading, chunk))
            yield chunk

    def _refusal(self, exchange: Exchange, status: int, body: str) -> Fault:
        from pawl.models.adapters.errors import classify

        if len(self._key) >= 8:  # Shorter ones are placeholders for local servers, and real words.
            body = body.replace(self._key, "[key]")
        headers = {name.lower(): value.strip() for name, value in exchange.response.getheaders()}
        return classify(status, body, headers, self._route.name)


def arguments_text(arguments: Any) -> str:
    """Some servers send a call's arguments as an object, not as JSON text."""
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return json.dumps(arguments, ensure_ascii=False)


def _gather(chunks: Iterator[bytes], progressed: Callable[[], None]) -> bytes:
    body = []
    for chunk in chunks:
        body.append(chunk)
        if not chunk.isspace():  # Blanks are how a gateway keeps a plain reply alive.
            progressed()
    return b"".join(body)


def _parse(data: bytes) -> Json:
    # Not msgspec, which refuses half a surrogate pair: a stream may split one between events.
    value = json.loads(data.decode(errors="replace"), strict=False)
    event: Json = value[0] if isinstance(value, list) else value
    if event.get("error") or "error" in (event.get("type"), event.get("object")):
        raise ErrorEvent(event.get("error") or event)
    return event


def _clean_key(key: str | None) -> str:
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):
        evidence = "Authentication failed: the key holds a line break or a non-ASCII character"
        raise Fault(catalog.PROVIDER_AUTH, evidence)
    return key


def _join(base_url: str, path: str) -> str:
    """Add as much of the path as the base lacks."""
    base, mark, query = base_url.strip().partition("?")
    base = base.rstrip("/")
    present = next(part for part in (path, path.rpartition("/")[0], "") if base.endswith(part))
    return base + path.removeprefix(present) + mark + query
