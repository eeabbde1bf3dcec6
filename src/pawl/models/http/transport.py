"""One POST at a time over kept-alive connections. Redirects are never followed."""

import socket
import ssl
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, IncompleteRead

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.models.http.proxy_and_tls import Route

MAX_REPLY_BYTES = 128 << 20
# Gateways forget idle connections without a word, and reusing one would cost a whole timeout.
MAX_IDLE_SECONDS = 60
# How long the end of a body may lag behind its last event before a new connection is cheaper.
LINGER_SECONDS = 0.1

_HUNG_UP = (ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError)


class Exchange:
    """A request and its response, with a clock on the silence."""

    response: HTTPResponse

    def __init__(self, connection: HTTPConnection, patience: float) -> None:
        self.connection = connection
        self._socket: socket.socket = connection.sock
        self._patience = patience
        self.progressed()

    def progressed(self) -> None:
        """Restart the clock. Only the reader can tell progress from a keep-alive."""
        self._deadline = time.monotonic() + self._patience

    def send(self, target: str, body: bytes, headers: dict[str, str]) -> None:
        self._wind()
        with suppress(*_HUNG_UP):  # A server may answer and hang up before it has read it all.
            self.connection.request("POST", target, body, headers)
        self.response = self.connection.getresponse()

    def chunks(self) -> Iterator[bytes]:
        size = 0
        while not self.response.isclosed() and self.response.length != 0:
            self._wind()
            chunk = self.response.read1(1 << 16)
            if not chunk and self.response.length:
                raise IncompleteRead(chunk, self.response.length)
            size += len(chunk)
            if size > MAX_REPLY_BYTES:
                raise Fault(catalog.PROVIDER_OUTAGE, f"The reply passed {MAX_REPLY_BYTES} bytes")
            yield chunk

    def drain(self) -> bool:
        """Read what is left of the body, and say whether the connection can serve again."""
        if self.response.will_close:
            return False
        self._deadline = time.monotonic() + LINGER_SECONDS
        try:
            deque(self.chunks(), maxlen=0)
        except (OSError, HTTPException):
            return False
        self.response.close()
        return True

    def abort(self) -> None:
        """Unblock the reading thread, going beneath TLS, whose state is that thread's alone."""
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        if hasattr(self, "response"):
            self.response.close()
        self.connection.close()

    def _wind(self) -> None:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        self._socket.settimeout(left)


class Transport:
    """Safe to share between threads: each request has a connection to itself."""

    def __init__(self, route: Route, headers: dict[str, str], patience: float) -> None:
        self._route = route
        self._headers = headers | route.headers
        self._patience = patience
        self._idle: deque[tuple[HTTPConnection, float]] = deque()

    def __del__(self) -> None:
        for connection, _ in self._idle:
            connection.close()

    @contextmanager
    def post(self, body: bytes, halt: Halt) -> Iterator[Exchange]:
        halt.check()
        try:
            exchange = self._send(body, halt)
            kept = False
            try:
                with halt.waking(exchange.abort):
                    yield exchange
                    kept = exchange.drain()
            finally:
                if kept:
                    self._idle.append((exchange.connection, time.monotonic()))
                else:
                    exchange.close()
        except (OSError, HTTPException) as error:
            halt.check()
            raise self._broken(error) from error
        except Fault:
            halt.check()  # Whatever the aborted stream looked like, the halt is the cause.
            raise

    def _send(self, body: bytes, halt: Halt) -> Exchange:
        if connection := self._take_idle():
            with suppress(*_HUNG_UP):  # The server had let it go in the meantime.
                return self._send_on(connection, body, halt)
        return self._send_on(self._route.open(halt), body, halt)

    def _send_on(self, connection: HTTPConnection, body: bytes, halt: Halt) -> Exchange:
        exchange = Exchange(connection, self._patience)
        try:
            with halt.waking(exchange.abort):
                exchange.send(self._route.target, body, self._headers)
        except BaseException:
            exchange.close()
            raise
        return exchange

    def _take_idle(self) -> HTTPConnection | None:
        while True:
            try:
                connection, since = self._idle.pop()
            except IndexError:
                return None
            if time.monotonic() - since < MAX_IDLE_SECONDS and _is_quiet(connection.sock):
                return connection
            connection.close()

    def _broken(self, error: Exception) -> Fault:
        if isinstance(error, TimeoutError):
            evidence = f"Request timeout: no progress for {self._patience:g} s"
            return Fault(catalog.PROVIDER_TIMEOUT, f"{evidence} from {self._route.name}")
        evidence = f"The reply from {self._route.name} broke off: {error!r:.200}"
        return Fault(catalog.PROVIDER_OUTAGE, evidence)


def _is_quiet(idle: socket.socket) -> bool:
    """Anything to read between requests is a goodbye: the end of the stream, or a 408."""
    idle.setblocking(False)
    try:
        idle.recv(1)
    except OSError as error:
        return isinstance(error, BlockingIOError | ssl.SSLWantReadError)
    return False
