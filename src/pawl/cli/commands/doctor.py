"""`pawl doctor`, also known as `smith`."""

import os
from functools import partial

import click

from pawl.cli.options import config_option
from pawl.cli.output import print_json
from pawl.cli.program import program
from pawl.compat.settings import gather
from pawl.doctor.orphans import CLEAN_UP, clean_up
from pawl.doctor.output import checkup_text
from pawl.doctor.suite import Checkup, examine, subject_of
from pawl.views.text import inert


@click.command("doctor")
@config_option
@click.option("--offline", is_flag=True, help="Contact no endpoint, and start no MCP server.")
@click.option("--fix", is_flag=True, help="Remove leftover processes and worktrees, unasked.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def doctor(config: str | None, offline: bool, fix: bool, as_json: bool) -> int:
    """Check the settings, keys, tools and machine, and say how to fix what is wrong."""
    read = partial(gather, config, program=program())

    def tidy() -> None:
        for deed in clean_up(subject_of(read())):
            click.echo(inert(deed), err=True)

    checkup = Checkup.of(examine(read, offline=offline))
    if fix and _has_orphans(checkup):
        tidy()
        checkup = Checkup.of(examine(read, offline=offline))
    show(checkup, as_json)
    can_ask = os.isatty(0) and not (fix or as_json)
    if can_ask and _has_orphans(checkup) and click.confirm("Remove the orphans?", err=True):
        tidy()
    return 0 if checkup.passed else 1


def show(checkup: Checkup, as_json: bool) -> None:
    if as_json:
        print_json(checkup)
    else:
        click.echo(checkup_text(checkup))


def _has_orphans(checkup: Checkup) -> bool:
    return any(check.fix == CLEAN_UP for check in checkup.checks)
