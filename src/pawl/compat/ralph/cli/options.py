"""Options that several of Ralph's commands share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import click

from pawl.compat.ralph.files.folder import workspace_root
from pawl.compat.ralph.settings.layers import every_layer
from pawl.compat.ralph.settings.validation import validate
from pawl.settings.load import combine
from pawl.settings.schema import Settings

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_Item = TypeVar("_Item")

root_option = click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False),
    callback=lambda _ctx, _option, given: workspace_root(given),
    help="The workspace.",
)


def format_option(*forms: str) -> Decorator:
    """The first is the default."""
    return click.option("--format", "form", type=click.Choice(forms), default=forms[0])


def list_option(*names: str, about: str) -> Decorator:
    return click.option(*names, default="", metavar="A,B", callback=_split, help=about)


def _split(_ctx: click.Context, _option: click.Parameter, text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def not_blank(_ctx: click.Context, _option: click.Parameter, text: str) -> str:
    if not text.strip():
        raise click.BadParameter("It is empty.")
    return text.strip()


def newest(items: list[_Item], count: int | None) -> list[_Item]:
    return items if count is None else items[max(0, len(items) - count) :]


def settings_to_show(configs: Sequence[str], collection: str | None) -> Settings:
    """Neither validated nor trusted: for commands that run nothing."""
    return combine(every_layer(configs, collection))


def settings_to_run(
    configs: Sequence[str],
    collection: str | None,
    overrides: Mapping[str, Any] = {},
    *,
    trust: bool = False,
) -> Settings:
    """`overrides` has dotted keys of `Settings`, and `worker.args+` for more arguments."""
    from pawl import api
    from pawl.cli.options import trust_from

    layers = every_layer(configs, collection, overrides)
    validate(combine(layers), layers)
    return api.trusted_settings(layers, trust_from({"trust": trust}))
