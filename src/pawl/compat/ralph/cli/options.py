"""The options that several of Ralph's commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from pawl.compat.ralph.files.folder import find_workspace_root

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_Item = TypeVar("_Item")

root_option = click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False),
    callback=lambda _ctx, _option, given: find_workspace_root(given),
    help="The workspace.",
)


def format_option(*forms: str) -> Decorator:
    """Return a `--format` option with these choices, of which the first is the default."""
    return click.option("--format", "form", type=click.Choice(forms), default=forms[0])


def list_option(*names: str, about: str) -> Decorator:
    """Return an option that takes a list with commas between its items."""
    return click.option(*names, default="", metavar="A,B", callback=_split, help=about)


def _split(_ctx: click.Context, _option: click.Parameter, text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def require_not_blank(_ctx: click.Context, _option: click.Parameter, text: str) -> str:
    """Return an argument without surrounding space, and refuse an empty one."""
    if not text.strip():
        raise click.BadParameter("It is empty.")
    return text.strip()


def take_last(items: list[_Item], count: int | None) -> list[_Item]:
    """Return the last `count` items, or all of them if it is None."""
    return items if count is None else items[max(0, len(items) - count) :]
