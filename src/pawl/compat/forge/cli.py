"""The flags and exit statuses that scripts written for Plan Forge's `pforge` command rely on."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from pawl.failures import catalog
from pawl.failures.fault import Fault

PLAN_ERROR_STATUS = 2
"""The exit status of `pforge` for an invalid plan, and of `pforge check` for any fault."""

_Command = TypeVar("_Command", bound=Callable[..., Any])

# A run is always in the foreground, and no plan is imported or tempered.
_IGNORED_OPTIONS = (
    click.option("--foreground", "--manual-import", "--no-tempering", is_flag=True, hidden=True),
    click.option("--manual-import-source", "--manual-import-reason", hidden=True),
    click.option("--with-grok", "--with-grok-cli", is_flag=True, hidden=True),
)


def forge_options(command: _Command) -> _Command:
    """Add the hidden flags that old scripts pass to `run-plan`, and that have no effect."""
    for option in reversed(_IGNORED_OPTIONS):
        command = option(command)
    return command


def translate_forge_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Return `flags` with pawl's name for the worker, and warn that `--with-grok` is ignored."""
    if flags["with_grok"]:
        click.echo("pawl: --with-grok does nothing: add the model to quorum.models.", err=True)
    return flags | {"worker": "copilot"} if flags["worker"] == "gh-copilot" else flags


def pforge_status_for(fault: Fault) -> int:
    """Return the exit status that `pforge` gives for a fault."""
    return PLAN_ERROR_STATUS if fault.row is catalog.PLAN_PARSE else fault.row.exit
