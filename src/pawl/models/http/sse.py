"""Parses server-sent events from chunks that may be cut at any byte."""

from collections.abc import Iterable, Iterator

from pawl.failures import catalog
from pawl.failures.fault import Fault

MAX_LINE_BYTES = 16 << 20


def parse_events(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the data of each event. Names are dropped: every wire protocol repeats them there."""
    data: list[bytes] = []
    for line in _lines(chunks):
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append(value.removeprefix(b" "))
        elif field == b"error":  # How llama.cpp has reported a failure in mid-stream.
            data.append(b'{"error":%b}' % value)
        elif not line:
            if any(data):
                yield b"\n".join(data)
            data = []
    if any(data):
        yield b"\n".join(data)


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    line = bytearray()
    after_cr = False
    for chunk in filter(None, chunks):
        for piece in (chunk.removeprefix(b"\n") if after_cr else chunk).splitlines(keepends=True):
            line += piece
            if len(line) > MAX_LINE_BYTES:
                evidence = f"A line of the reply passed {MAX_LINE_BYTES} bytes"
                raise Fault(catalog.PROVIDER_OUTAGE, evidence)
            if piece.endswith((b"\r", b"\n")):
                yield bytes(line.rstrip(b"\r\n"))
                line.clear()
        after_cr = chunk.endswith(b"\r")
    yield bytes(line)
