"""The `ralph completions` command, which prints a shell's completion script."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {each.name: each for each in (BashComplete, FishComplete, ZshComplete)}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completions(ctx: click.Context, shell: str) -> None:
    """Print the completion script for SHELL."""
    top = ctx.find_root()
    name = top.info_name or "pawl"
    click.echo(_SHELLS[shell](top.command, {}, name, f"_{name.upper()}_COMPLETE").source())
