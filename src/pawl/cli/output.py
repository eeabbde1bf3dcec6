"""Print JSON, tables and errors for the commands."""

import os
from contextlib import suppress

import click
import msgspec

from pawl.cli.program_name import program_name
from pawl.failures.fault import Fault
from pawl.views.terminal_text import format_failure, one_line


def print_json(value: object) -> None:
    """Print a value as indented JSON."""
    click.echo(msgspec.json.format(msgspec.json.encode(value), indent=2))


def can_show_live_view() -> bool:
    """Return whether stdin and stderr are a terminal on which the live view can run.

    The view reads keys from stdin, and draws on stderr.
    """
    return os.isatty(0) and os.isatty(2) and os.environ.get("TERM") != "dumb"


def print_error(error: Exception) -> int:
    """Print the cause of an error on stderr, and return the exit status for it."""
    fault = Fault.of(error)
    with suppress(OSError):
        click.echo(f"pawl: {format_failure(fault.failure())}", err=True)
    if program_name() == "pforge":
        from pawl.compat.forge.cli import pforge_status_for

        return pforge_status_for(fault)
    return fault.row.exit


def print_table(headings: list[str], rows: list[list[str]], if_empty: str) -> None:
    """Print rows in aligned columns, or `if_empty` if there are no rows."""
    if not rows:
        click.echo(if_empty)
        return
    table = [headings, *([one_line(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table))
