"""Which Ralph files a command reads, and their place among pawl's own layers."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from pawl.compat.ralph.settings.reader import (
    Document,
    checked_document,
    read,
    read_collection,
    read_file,
)
from pawl.compat.ralph.settings.translation import translated
from pawl.compat.settings import gather
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.load import Layer, Origin

PROJECT_FILE = "ralph.yml"


def every_layer(
    configs: Sequence[str], collection: str | None, overrides: Mapping[str, Any] = {}
) -> list[Layer]:
    """Ralph's layers go above pawl's files, and below its variables and `overrides`."""
    theirs = ralph_layers(configs, collection)
    *ours, flags = gather(None, {k: v for k, v in overrides.items() if k != "worker.args+"})
    variables = [layer for layer in ours if layer.origin == "variable"]
    below = [layer for layer in ours if layer.origin != "variable"]
    layers = _with_one_worker([*below, *theirs, *variables, flags])
    if more := overrides.get("worker.args+"):
        arguments = [*(_last(layers, "worker.args") or ()), *more]
        layers.insert(-1, Layer(flags.source, {"worker": {"args": arguments}}, "flag"))
    return _with_inherited_workers(layers)


def ralph_layers(configs: Sequence[str], collection: str | None) -> list[Layer]:
    """In rising precedence. `configs` comes from `-c`, and `collection` from `-H`."""
    assignments = [each for each in configs if each.startswith("core.") and "=" in each]
    sources = [each for each in configs if each not in assignments]
    layers = [*_user_layers(), *_project_layers(sources)]
    if collection:
        hats = _layer(read_collection(collection), "given-file")
        layers = [*(_without_roles(layer) for layer in layers), hats]
    if assignments:
        core = dict(each.removeprefix("core.").split("=", 1) for each in assignments)
        layers.append(_layer(checked_document({"core": core}, "the command line"), "flag"))
    return layers


def given_value(configs: Sequence[str], collection: str | None, key: str) -> Any:
    """What Ralph's files say of a setting now, if anything."""
    return _last(ralph_layers(configs, collection), key)


def found_layers() -> Iterator[Layer]:
    if os.path.lexists(PROJECT_FILE):
        yield _layer(read(PROJECT_FILE), "found-file")


def _user_layers() -> Iterator[Layer]:
    if os.path.lexists(path := Path.home() / ".ralph" / "config.yml"):
        yield _layer(read_file(path), "user-file")


def _project_layers(sources: list[str]) -> Iterator[Layer]:
    if builtin := next((each for each in sources if each.startswith("builtin:")), None):
        raise Fault(catalog.CONFIG_INVALID, f"{builtin} is a hat collection: use -H {builtin}")
    if sources:
        document = read(sources[0])
        if sources[1:]:
            document.notices["the second -c"] = f"Only the first -c is read: {document.source}."
        yield _layer(document, "given-file")
    elif chosen := os.environ.get("RALPH_CONFIG", "").strip():
        yield _layer(read_file(Path(chosen).expanduser().absolute()), "given-file")
    else:
        yield from found_layers()


def _layer(document: Document, origin: Origin) -> Layer:
    return Layer(str(document.source), translated(document), origin)


def _without_roles(layer: Layer) -> Layer:
    return replace(layer, values={**layer.values, "hats": layer.values["hats"] | {"roles": {}}})


def _with_one_worker(layers: list[Layer]) -> list[Layer]:
    """The command and arguments written for one backend are not handed to another."""
    chosen = _last(layers, "worker.name")
    return [
        layer
        if layer.get("worker.name") in (None, chosen)
        else replace(layer, values={**layer.values, "worker": {}})
        for layer in layers
    ]


def _with_inherited_workers(layers: list[Layer]) -> list[Layer]:
    """A hat that has arguments but no backend adds them to the run's."""
    shared = {k: v for layer in layers for k, v in (layer.get("worker") or {}).items()}
    roles = {
        hat_id: {"worker": shared | {"args": [*shared.get("args", ()), *worker["args"]]}}
        for layer in layers
        for hat_id, hat in (layer.get("hats.roles") or {}).items()
        if (worker := hat.get("worker")) and "name" not in worker and "args" in worker
    }
    inherited = Layer("the run's backend", {"hats": {"roles": roles}}, "default")
    return [*layers[:-1], inherited, layers[-1]]


def _last(layers: list[Layer], key: str) -> Any:
    return next((layer.get(key) for layer in reversed(layers) if layer.get(key) is not None), None)
