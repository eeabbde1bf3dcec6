"""Reports on a run. A format is a function from a `Report` to text."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from pawl.views.reports.markdown import as_comment, as_document
from pawl.views.reports.report import Report

__all__ = ["Report", "rendered"]


def _as_json(report: Report) -> str:
    return msgspec.json.format(msgspec.json.encode(report), indent=2).decode() + "\n"


def _as_page(report: Report) -> str:
    from pawl.views.reports.html import page_of

    return page_of(report)


_FORMATS: dict[str, Callable[[Report], str]] = {
    "json": _as_json,
    "markdown": as_document,
    "github": as_comment,
    "html": _as_page,
}
_OF_EXTENSION = {".json": "json", ".html": "html"}


def rendered(report: Report, chosen: str | None, file: str | None = None) -> str:
    name = chosen or _OF_EXTENSION.get(Path(file or "").suffix.lower(), "markdown")
    return _FORMATS[name](report)
