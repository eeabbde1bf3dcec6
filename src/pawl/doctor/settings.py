"""Health checks of the settings: whether they are trusted, and where each one came from."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from pawl.diagnosis.masking import build_masker, mask_json
from pawl.doctor.health_check import HealthCheck, ProbeContext
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.load import Layer
from pawl.settings.schema import Settings
from pawl.settings.trust import require_trust
from pawl.settings.unused_keys import find_unused_settings
from pawl.workers.profiles import load_profiles
from pawl.workspace.sandbox.shells import is_sandboxed


def find_trust_fault(layers: list[Layer]) -> Fault | None:
    """Return the fault that says why `layers` are not trusted, or None if they are."""
    try:
        require_trust(layers, is_sandboxed)
    except Fault as fault:
        if fault.row is not catalog.CONFIG_UNTRUSTED:
            raise
        # Name only the keys, since a value may hold a token.
        opening, *lines = fault.evidence.split("\n")
        keys = ", ".join(line.partition(":")[0].strip() for line in lines)
        return Fault(fault.row, f"{opening} {keys}")
    return None


def probe_config(context: ProbeContext) -> Iterator[HealthCheck]:
    """Check that the settings are usable and trusted, and warn of keys that do nothing."""
    load_profiles(context.settings)  # Raises for an agent that cannot be used.
    if context.distrust:
        yield HealthCheck.from_fault("config", "Settings", context.distrust)
    else:
        files = ", then ".join(layer.source for layer in context.layers if layer.is_file)
        yield HealthCheck("config", "Settings", "pass", files or "no file; `pawl init` writes one")
    for notice in find_unused_settings(context.settings):
        yield HealthCheck("config", "Settings", "warn", notice.evidence, "Remove it.")


def probe_setting(context: ProbeContext) -> Iterator[HealthCheck]:
    """List each setting that is not a default, with its source and with secrets masked."""
    defaults = dict(_flatten(msgspec.to_builtins(Settings())))
    chosen = {key: (value, each) for each in context.layers for key, value in _flatten(each.values)}
    mask = build_masker(context.settings)
    for key, (value, layer) in sorted(chosen.items()):
        if layer.origin != "default" and _to_json(value) != _to_json(defaults.get(key)):
            yield HealthCheck(
                "setting", key, "pass", f"from {layer.source}: {_to_json(mask_json(value, mask))}"
            )


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _to_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()
