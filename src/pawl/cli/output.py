"""How commands print."""

import os
from contextlib import suppress

import click
import msgspec

from pawl.cli.program import program
from pawl.failures.fault import Fault
from pawl.views.text import described, one_line


def print_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value), indent=2))


def has_a_screen() -> bool:
    """The live view reads keys from stdin, and draws on stderr."""
    return os.isatty(0) and os.isatty(2) and os.environ.get("TERM") != "dumb"


def complain(error: Exception) -> int:
    """Name the cause on stderr, and return the exit status."""
    fault = Fault.of(error)
    with suppress(OSError):
        click.echo(f"pawl: {described(fault.failure())}", err=True)
    if program() == "pforge":
        from pawl.compat.forge.cli import pforge_status_for

        return pforge_status_for(fault)
    return fault.row.exit


def print_table(heads: list[str], rows: list[list[str]], if_empty: str) -> None:
    if not rows:
        click.echo(if_empty)
        return
    table = [heads, *([one_line(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table))
