"""The `pawl doctor` command, which checks the setup. Plan Forge's `smith` is an alias for it."""

import os
from functools import partial

import click

from pawl.cli.options import config_option
from pawl.cli.output import print_json
from pawl.cli.program import program_name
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
    load_layers = partial(gather, config, program=program_name())

    def remove_orphans() -> None:
        for action in clean_up(subject_of(load_layers())):
            click.echo(inert(action), err=True)

    checkup = Checkup.of(examine(load_layers, offline=offline))
    if fix and _has_orphans(checkup):
        remove_orphans()
        checkup = Checkup.of(examine(load_layers, offline=offline))
    print_checkup(checkup, as_json)
    can_ask = os.isatty(0) and not (fix or as_json)
    if can_ask and _has_orphans(checkup) and click.confirm("Remove the orphans?", err=True):
        remove_orphans()
    return 0 if checkup.passed else 1


def print_checkup(checkup: Checkup, as_json: bool) -> None:
    """Print the results of the checks, as text or as JSON."""
    if as_json:
        print_json(checkup)
    else:
        click.echo(checkup_text(checkup))


def _has_orphans(checkup: Checkup) -> bool:
    return any(check.fix == CLEAN_UP for check in checkup.checks)
