"""`pawl mcp`."""

import os
import re
import secrets
from functools import partial
from pathlib import Path

import click

from pawl.cli.execute import halt_on_signals
from pawl.cli.options import config_option
from pawl.cli.program import program
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.server import transports
from pawl.server.project import Project

_TOKEN_VARIABLE = "PAWL_MCP_TOKEN"


@click.command()
@config_option
@click.option("--trust", is_flag=True, help="Trust the settings found in the project.")
@click.option("--port", type=click.IntRange(0, 65535), help="Serve HTTP here; 0 is any free port.")
def mcp(config: str | None, trust: bool, port: int | None) -> None:
    """Serve this project's plans, runs and memory to an MCP client, by default over stdio.

    Over HTTP, a client must send the token in PAWL_MCP_TOKEN, or else the one that is printed.
    """
    given = os.environ.pop(_TOKEN_VARIABLE, "")  # No command of a run may inherit it.
    halt = halt_on_signals()
    transport = transports.over_stdio if port is None else _http(port, given)
    transports.serve(Project(Path.cwd(), config, trust, program()), transport, halt)


def _http(port: int, given: str) -> transports.Transport:
    if given and not re.fullmatch(r"[!-~]{16,}", given):
        evidence = f"{_TOKEN_VARIABLE} must be 16 or more ASCII characters, with no spaces."
        raise Fault(catalog.CONFIG_INVALID, evidence)
    listener, token = transports.listen(port), given or secrets.token_urlsafe()
    if not given:
        click.echo(f"Token: {token}", err=True)
    click.echo(f"Serving http://{transports.HOST}:{listener.getsockname()[1]}/mcp", err=True)
    return partial(transports.over_http, listener, token)
