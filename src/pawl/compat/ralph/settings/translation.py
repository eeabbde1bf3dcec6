"""Translate the validated keys of a Ralph file into those of `Settings`."""

from typing import Any

from pawl.compat.ralph.settings.reader import RalphDocument
from pawl.compat.ralph.settings.schema import FLAT_KEYS

Values = dict[str, Any]

_SAME_IN_BOTH = ("memories", "tasks", "skills", "features", "hooks")


def translate_document(document: RalphDocument) -> Values:
    """Return a Ralph file's values under the keys of `Settings`."""
    given = document.values
    core, adapters = given.get("core", {}), given.get("adapters") or {}
    flat = _drop_none({nested: given.get(key) for key, nested in FLAT_KEYS.items()})
    hats = {
        **core,
        **{key: given.get(key) for key in _SAME_IN_BOTH},
        "roles": {
            key: _translate_hat(hat, adapters) for key, hat in (given.get("hats") or {}).items()
        },
        "event_loop": given.get("event_loop", {}) | flat,
        "gates": given.get("backpressure", {}).get("gates"),
        "scratchpad": _translate_scratchpad(core.get("scratchpad")),
        "idle_keys": document.notices,
    }
    values = {"hats": _drop_none(hats), "worker": _translate_run_worker(given, adapters)}
    return values | ({"logging": {"verbose": 1}} if given.get("verbose") else {})


def _translate_run_worker(given: Values, adapters: Values) -> Values:
    worker = _drop_none(given.get("cli", {}))
    nested_name = worker.pop("backend", None)
    name = given.get("agent") or nested_name
    if name != "custom":  # Real files set these for every backend, but only `custom` uses them.
        worker |= {"prompt_mode": None, "prompt_flag": None}
    return _complete_worker(worker | {"name": name}, adapters)


def _translate_hat(given: Values, adapters: Values) -> Values:
    hat = dict(given)
    backend = hat.pop("backend", None)
    arguments = [*hat.pop("backend_args", ()), *hat.pop("args", ())]
    parts = [hat.get("instructions", ""), *hat.pop("extra_instructions", ())]
    hat["instructions"] = "\n".join(filter(None, parts)) or None
    hat["scratchpad"] = _translate_scratchpad(hat.get("scratchpad"))
    if backend or arguments:
        hat["worker"] = _complete_worker(_translate_backend(backend or {}, arguments), adapters)
    return _drop_none(hat)


def _translate_backend(given: str | Values, more_arguments: list[str]) -> Values:
    backend = {"type": given} if isinstance(given, str) else given
    agent = ["--agent", backend["agent"]] if backend.get("agent") else []
    return {
        "name": backend.get("type") or ("custom" if backend.get("command") else None),
        "command": backend.get("command"),
        "args": [*agent, *backend.get("args", ()), *more_arguments],
    }


def _complete_worker(given: Values, adapters: Values) -> Values:
    """Fill in a worker's prompt mode, and its timeout from `adapters`."""
    worker, name = _drop_none(given), given["name"]
    if name == "custom":
        worker.setdefault("prompt_mode", "arg")
    if worker.get("prompt_mode") == "stdin":
        worker.pop("prompt_flag", None)
    if name not in (None, "builtin"):
        worker |= _drop_none(adapters.get(name, adapters.get("claude")) or {})
    return worker


def _translate_scratchpad(given: str | Values | None) -> Values | None:
    return {"path": given} if isinstance(given, str) else given


def _drop_none(values: Values) -> Values:
    return {key: value for key, value in values.items() if value is not None}
