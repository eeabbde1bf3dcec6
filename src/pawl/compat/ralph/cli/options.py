"""The options and the loading of settings that several of Ralph's commands share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import click

from pawl.compat.ralph.files.folder import find_workspace_root
from pawl.compat.ralph.settings.layers import read_all_layers
from pawl.compat.ralph.settings.validation import validate_hat_settings
from pawl.settings.load import merge_layers
from pawl.settings.schema import Settings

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


def load_settings_to_show(configs: Sequence[str], collection: str | None) -> Settings:
    """Load the settings for a command that runs nothing. Neither hats nor trust are checked."""
    return merge_layers(read_all_layers(configs, collection))


def load_settings_to_run(
    configs: Sequence[str],
    collection: str | None,
    overrides: Mapping[str, Any] = {},
    *,
    trust: bool = False,
) -> Settings:
    """Load the settings for a run, validate the hats and require trust.

    `overrides` has dotted keys of `Settings`, and `worker.args+` for more arguments.
    """
    from pawl import api
    from pawl.cli.options import trust_from

    layers = read_all_layers(configs, collection, overrides)
    validate_hat_settings(merge_layers(layers), layers)
    return api.trusted_settings(layers, trust_from({"trust": trust}))
