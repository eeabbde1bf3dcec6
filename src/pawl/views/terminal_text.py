"""Formatting a run's text for a terminal, with no control characters left in it."""

import os
import re
from typing import TYPE_CHECKING

import click

from pawl.failures.fault import Failure

if TYPE_CHECKING:
    from pawl.journal.events import StageChanged
    from pawl.views.result import Stage

_MARKS = {"passed": "PASS", "failed": "FAIL", "skipped": "SKIP", "rolled_back": "UNDONE"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def strip_control_chars(text: str) -> str:
    """Remove the control characters that could move the cursor or set the clipboard."""
    return _CONTROL.sub("", text)


def one_line(text: str, width: int = 100) -> str:
    """Collapse `text` into one line of at most `width` characters, with no control characters."""
    line = " ".join(strip_control_chars(text[: width * 4]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def format_failure(failure: Failure) -> str:
    """Return a failure's code, step and evidence, with its remedy on the next line."""
    step = f" at step {failure.step}:" if failure.step else ""
    return strip_control_chars(f"[{failure.code}]{step} {failure.evidence}\n{failure.remedy}")


def format_stage(stage: "Stage | StageChanged") -> str:
    """Return a stage's status and title, such as `[PASS] Add the parser`."""
    is_unverified = stage.status == "passed" and stage.facts.get("verified") is False
    mark = "UNVERIFIED" if is_unverified else _MARKS.get(stage.status, stage.status.upper())
    return f"[{mark}] {one_line(stage.title or stage.name)}"


def style(text: str, fg: str | None = None, *, bold: bool = False, dim: bool = False) -> str:
    """Add ANSI styles to `text`, unless NO_COLOR is set.

    click removes them again if the output is not a terminal.
    """
    if os.environ.get("NO_COLOR"):
        return text
    return click.style(text, fg, bold=bold or None, dim=dim or None)
