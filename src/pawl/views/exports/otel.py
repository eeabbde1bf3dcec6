"""Converting and sending spans with OpenTelemetry's SDK. This needs the `otel` extra."""

import hashlib
import logging
from functools import cache

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.version import __version__
from pawl.views.exports.spans import TraceSpan

try:
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
    from opentelemetry.sdk.util.instrumentation import InstrumentationScope
    from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags
except ImportError as error:
    evidence = f"Traces need OpenTelemetry ({error}). Install pawl with its extra: pawl[otel]."
    raise Fault(catalog.CONFIG_INVALID, evidence) from error

_TIMEOUT = 5
_BATCH = 512

# The SDK would print every retry. What did not arrive is reported once, by whoever sent it.
logging.getLogger("opentelemetry").addHandler(logging.NullHandler())


class OtlpClient:
    """A client of an OTLP endpoint. It uses HTTP if the URL ends in /v1/traces, or else gRPC."""

    def __init__(self, endpoint: str) -> None:
        self._exporter: SpanExporter
        if endpoint.endswith("/v1/traces"):
            from opentelemetry.exporter.otlp.proto.http import trace_exporter as http

            self._exporter = http.OTLPSpanExporter(endpoint, timeout=_TIMEOUT)
        else:
            from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc

            self._exporter = grpc.OTLPSpanExporter(endpoint, timeout=_TIMEOUT)

    def send(self, spans: list[ReadableSpan]) -> bool:
        """Send spans in batches, and return whether the collector accepted them all."""
        batches = (spans[at : at + _BATCH] for at in range(0, len(spans), _BATCH))
        return all(self._exporter.export(batch) is SpanExportResult.SUCCESS for batch in batches)


def to_sdk_span(span: TraceSpan, run_id: str) -> ReadableSpan:
    """Convert a span to the SDK's type, with ids derived from the run's id and its number."""
    attributes = {name: value for name, value in span.attributes.items() if value is not None}
    is_request = attributes.get("gen_ai.operation.name") == "chat"
    return ReadableSpan(
        span.name,
        _span_context(run_id, span.number),
        _span_context(run_id, span.parent) if span.parent else None,
        _resource(run_id),
        attributes,
        kind=SpanKind.CLIENT if is_request else SpanKind.INTERNAL,
        status=Status(StatusCode.ERROR if "error.type" in attributes else StatusCode.UNSET),
        start_time=round(span.start * 1e9),
        end_time=round(span.end * 1e9),
        instrumentation_scope=InstrumentationScope("pawl", __version__),
    )


def format_json_lines(spans: list[ReadableSpan]) -> str:
    """Return spans as JSON Lines."""
    return "".join(f"{span.to_json(indent=None)}\n" for span in spans)


def _span_context(run_id: str, number: int) -> SpanContext:
    trace, span = _hash_id(run_id, size=16), _hash_id(f"{run_id}/{number}", size=8)
    return SpanContext(trace, span, is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))


def _hash_id(name: str, size: int) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:size])


@cache
def _resource(run_id: str) -> Resource:
    """Describe the service, honouring OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES."""
    found = Resource.create({"service.version": __version__, "service.instance.id": run_id})
    if str(found.attributes["service.name"]).startswith("unknown_service"):
        return found.merge(Resource({"service.name": "pawl"}))
    return found
