"""The `pawl abort` command, which stops a live run."""

from pathlib import Path

import click

from pawl.workflows import aborting


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
def abort(run_id: str | None) -> None:
    """Stop RUN, by default the one working in this project, as Ctrl+C would, and wait for it."""
    click.echo(aborting.abort(run_id, Path.cwd()))
