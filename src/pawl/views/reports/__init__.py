"""Reports on a run. A format is a function from a `Report` to text."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from pawl.views.reports.markdown import render_github_comment, render_markdown
from pawl.views.reports.report import Report


def _render_json(report: Report) -> str:
    return msgspec.json.format(msgspec.json.encode(report), indent=2).decode() + "\n"


def _render_html(report: Report) -> str:
    from pawl.views.reports.html import render_page

    return render_page(report)


_FORMATS: dict[str, Callable[[Report], str]] = {
    "json": _render_json,
    "markdown": render_markdown,
    "github": render_github_comment,
    "html": _render_html,
}
_FORMAT_OF_EXTENSION = {".json": "json", ".html": "html"}


def render_report(report: Report, format_name: str | None, file: str | None = None) -> str:
    """Render a report in the named format, or else by `file`'s extension, or else as Markdown."""
    name = format_name or _FORMAT_OF_EXTENSION.get(Path(file or "").suffix.lower(), "markdown")
    return _FORMATS[name](report)
