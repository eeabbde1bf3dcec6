"""The settings: whether they are trusted, and where each one came from."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from pawl.diagnosis.masking import masked, masker
from pawl.doctor.check import Check, Subject
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.load import Layer
from pawl.settings.schema import Settings
from pawl.settings.trust import require_trust
from pawl.settings.unused_keys import idle_settings
from pawl.workers.profiles import profiles
from pawl.workspace.sandbox.shells import is_sandboxed


def distrust_of(layers: list[Layer]) -> Fault | None:
    try:
        require_trust(layers, is_sandboxed)
    except Fault as fault:
        if fault.row is not catalog.CONFIG_UNTRUSTED:
            raise
        # The keys alone, since a value may hold a token.
        opening, *lines = fault.evidence.split("\n")
        keys = ", ".join(line.partition(":")[0].strip() for line in lines)
        return Fault(fault.row, f"{opening} {keys}")
    return None


def config(subject: Subject) -> Iterator[Check]:
    profiles(subject.settings)  # Raises for an agent that cannot be used.
    if subject.distrust:
        yield Check.failed("config", "Settings", subject.distrust)
    else:
        files = ", then ".join(layer.source for layer in subject.layers if layer.is_file)
        yield Check("config", "Settings", "pass", files or "no file; `pawl init` writes one")
    for notice in idle_settings(subject.settings):
        yield Check("config", "Settings", "warn", notice.evidence, "Remove it.")


def setting(subject: Subject) -> Iterator[Check]:
    """Each that is not a default."""
    defaults = dict(_leaves(msgspec.to_builtins(Settings())))
    chosen = {key: (value, each) for each in subject.layers for key, value in _leaves(each.values)}
    mask = masker(subject.settings)
    for key, (value, layer) in sorted(chosen.items()):
        if layer.origin != "default" and _json(value) != _json(defaults.get(key)):
            yield Check(
                "setting", key, "pass", f"from {layer.source}: {_json(masked(value, mask))}"
            )


def _leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()
