"""Load the settings for Ralph's commands, from its files together with pawl's own."""

from collections.abc import Mapping, Sequence
from typing import Any

from pawl.compat.ralph.settings.layers import read_all_layers
from pawl.compat.ralph.settings.validation import validate_hat_settings
from pawl.settings.load import merge_layers
from pawl.settings.schema import Settings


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
