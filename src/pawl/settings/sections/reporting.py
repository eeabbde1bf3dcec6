"""Reports, and architect's extras."""

from typing import Annotated, Literal

from msgspec import Meta

from pawl.settings.sections.base import Count, FilePath, Line, Section


class Report(Section, frozen=True):
    format: Literal["json", "markdown", "github", "html"] | None = None
    """Report on the run when it ends. Unset: chosen by the extension of `file`."""
    file: FilePath | None = None
    """Where the report goes. Unset: it is printed."""

    @property
    def is_wanted(self) -> bool:
        return bool(self.format or self.file)


class Indexer(Section, frozen=True):
    enabled: bool = False
    """List the 200 files and folders nearest the root in the system prompt."""
    max_file_size: Count = 1_000_000
    """Files of more bytes than this are not listed."""
    exclude_dirs: tuple[Line, ...] = ()
    """Folders to leave out, besides ignored ones."""
    exclude_patterns: tuple[Line, ...] = ()
    """Globs of files to leave out."""
    use_cache: bool = False
    """Does nothing: the listing is always fresh."""


class LlmCache(Section, frozen=True):
    enabled: bool = False
    """Does nothing: pawl stores no replies for reuse."""
    clear: bool = False
    """The same."""
    dir: str | None = None
    """The same."""
    ttl_hours: Annotated[int, Meta(ge=1, le=8760)] = 24
    """The same."""


class Telemetry(Section, frozen=True):
    enabled: bool = False
    """Export OpenTelemetry spans as the run works. It takes the extra `otel`."""
    exporter: Literal["otlp", "console", "json-file"] = "console"
    """Where they go: to a collector, to standard error or to a file."""
    endpoint: Line = "http://localhost:4317"
    """For `otlp`: gRPC, or HTTP if it ends in /v1/traces."""
    trace_file: FilePath | None = None
    """For `json-file`. Unset: traces.jsonl in the state folder."""


class Health(Section, frozen=True):
    enabled: bool = False
    """Does nothing: pawl measures no code metrics."""
    include_patterns: tuple[Line, ...] = ("**/*.py",)
    """The same."""
    exclude_dirs: tuple[Line, ...] = ()
    """The same."""
