"""Verdicts, amounts and long texts, as the page puts them."""

import time
from typing import NamedTuple

from pawl.views.reports.report import Report


class Headline(NamedTuple):
    tone: str
    title: str
    meaning: str


def verdict(report: Report) -> Headline:
    if report.status == "running":
        return Headline("warn", "Still running", "This page shows the run so far.")
    if report.status == "killed":
        return Headline("bad", "Killed", "It ended with no verdict. Its work so far is kept.")
    if report.failure:
        tone, title = ("warn", "Stopped early") if report.status == "partial" else ("bad", "Failed")
        return Headline(tone, title, report.failure.row.meaning)
    if report.verified:
        return Headline("good", "Done and verified", "pawl ran the gates, and they pass.")
    return Headline("warn", "Done, but not verified", "No required gate proves all of this work.")


def clipped(text: str, most: int = 8000) -> str:
    """The end is kept as well as the start, since that is where a command says what failed."""
    if len(text) <= most:
        return text.rstrip()
    gap = f"\n[… {len(text) - most:,} characters left out …]\n"
    return text[: most // 2] + gap + text[-most // 2 :].rstrip()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def date(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(at))


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def money(usd: float) -> str:
    return f"${usd:.4f}" if 0 < usd < 0.1 else f"${usd:,.2f}"
