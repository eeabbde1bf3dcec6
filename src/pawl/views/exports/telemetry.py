"""Live tracing for `telemetry.enabled`. Each span is exported as it ends."""

import sys
import threading
import time
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.append import append_whole
from pawl.journal.events import Record
from pawl.journal.observer import Observer
from pawl.settings.paths import state_dir
from pawl.settings.sections.reporting import TelemetrySettings
from pawl.views.exports import otel
from pawl.views.exports.spans import SpanBuilder

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

_MAX_SILENCE_SECONDS = 1.0
"""Once the run is over, pawl stops waiting for a collector that has been silent this long."""


def tracer_for(settings: TelemetrySettings) -> Observer:
    """Return the tracer for the exporter that `settings` name."""
    match settings.exporter:
        case "console":
            return ConsoleTracer()
        case "json-file":
            return FileTracer(Path(settings.trace_file or state_dir() / "traces.jsonl"))
        case "otlp":
            return OtlpTracer(settings.endpoint)


class Tracer(Observer):
    """The base of the observers that export spans. A subclass implements `_send`."""

    def __init__(self) -> None:
        self._spans = SpanBuilder()

    def recall(self, record: Record) -> None:
        self._spans.add_record(record)

    def record(self, record: Record) -> None:
        if ended := self._spans.add_record(record):
            self._send([otel.to_sdk_span(span, self._spans.run_id) for span in ended])

    def _send(self, spans: "list[ReadableSpan]") -> None:
        raise NotImplementedError


class ConsoleTracer(Tracer):
    """A tracer that prints spans on stderr, as JSON Lines."""

    def _send(self, spans: "list[ReadableSpan]") -> None:
        sys.stderr.write(otel.format_json_lines(spans))  # Standard output is for the result.


class FileTracer(Tracer):
    """A tracer that appends spans to a file, as JSON Lines."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("ab", buffering=0)
        except OSError as error:
            raise Fault(catalog.CONFIG_INVALID, f"Cannot write the trace file: {error}") from error

    def _send(self, spans: "list[ReadableSpan]") -> None:
        append_whole(self._file.fileno(), otel.format_json_lines(spans).encode())

    def close(self) -> None:
        self._file.close()


class OtlpTracer(Tracer):
    """A tracer that sends spans to a collector from its own thread, so that no step waits."""

    def __init__(self, endpoint: str) -> None:
        super().__init__()
        self._collector = otel.OtlpClient(endpoint)
        self._queue: SimpleQueue[ReadableSpan | None] = SimpleQueue()
        self._queued = self._delivered = 0
        self._silent_since: float | None = None
        self._thread = threading.Thread(target=self._deliver, daemon=True)
        self._thread.start()

    def _send(self, spans: "list[ReadableSpan]") -> None:
        self._queued += len(spans)
        for span in spans:
            self._queue.put(span)

    def close(self) -> None:
        """Wait for the queued spans to be sent, and raise a fault if any were lost."""
        self._queue.put(None)
        while self._thread.is_alive() and not self._has_timed_out():
            self._thread.join(0.02)
        if lost := self._queued - self._delivered:
            evidence = (
                f"The collector did not take {lost} of {self._queued} spans. Send them later "
                f"with `pawl export {self._spans.run_id} --format otel --endpoint URL`."
            )
            raise Fault(catalog.VIEW_FAILED, evidence)

    def _has_timed_out(self) -> bool:
        since = self._silent_since
        return since is not None and time.monotonic() - since > _MAX_SILENCE_SECONDS

    def _deliver(self) -> None:
        while True:
            taken = [self._queue.get()]
            taken += [self._queue.get() for _ in range(self._queue.qsize())]
            spans = [span for span in taken if span]
            self._silent_since = self._silent_since or time.monotonic()
            if self._collector.send(spans):
                self._delivered += len(spans)
                self._silent_since = None
            if taken[-1] is None:
                return
