"""From the checked keys of a Ralph file to those of `Settings`."""

from typing import Any

from pawl.compat.ralph.settings.reader import Document
from pawl.compat.ralph.settings.schema import FLAT_KEYS

Values = dict[str, Any]

_SAME_IN_BOTH = ("memories", "tasks", "skills", "features", "hooks")


def translated(document: Document) -> Values:
    given = document.values
    core, adapters = given.get("core", {}), given.get("adapters") or {}
    flat = _set({nested: given.get(key) for key, nested in FLAT_KEYS.items()})
    hats = {
        **core,
        **{key: given.get(key) for key in _SAME_IN_BOTH},
        "roles": {key: _hat(hat, adapters) for key, hat in (given.get("hats") or {}).items()},
        "event_loop": given.get("event_loop", {}) | flat,
        "gates": given.get("backpressure", {}).get("gates"),
        "scratchpad": _scratchpad(core.get("scratchpad")),
        "idle_keys": document.notices,
    }
    values = {"hats": _set(hats), "worker": _run_worker(given, adapters)}
    return values | ({"logging": {"verbose": 1}} if given.get("verbose") else {})


def _run_worker(given: Values, adapters: Values) -> Values:
    worker = _set(given.get("cli", {}))
    nested_name = worker.pop("backend", None)
    name = given.get("agent") or nested_name
    if name != "custom":  # Real files set these for every backend, and mean nothing by it.
        worker |= {"prompt_mode": None, "prompt_flag": None}
    return _worker(worker | {"name": name}, adapters)


def _hat(given: Values, adapters: Values) -> Values:
    hat = dict(given)
    backend = hat.pop("backend", None)
    arguments = [*hat.pop("backend_args", ()), *hat.pop("args", ())]
    parts = [hat.get("instructions", ""), *hat.pop("extra_instructions", ())]
    hat["instructions"] = "\n".join(filter(None, parts)) or None
    hat["scratchpad"] = _scratchpad(hat.get("scratchpad"))
    if backend or arguments:
        hat["worker"] = _worker(_backend(backend or {}, arguments), adapters)
    return _set(hat)


def _backend(given: str | Values, more_arguments: list[str]) -> Values:
    backend = {"type": given} if isinstance(given, str) else given
    agent = ["--agent", backend["agent"]] if backend.get("agent") else []
    return {
        "name": backend.get("type") or ("custom" if backend.get("command") else None),
        "command": backend.get("command"),
        "args": [*agent, *backend.get("args", ()), *more_arguments],
    }


def _worker(given: Values, adapters: Values) -> Values:
    worker, name = _set(given), given["name"]
    if name == "custom":
        worker.setdefault("prompt_mode", "arg")
    if worker.get("prompt_mode") == "stdin":
        worker.pop("prompt_flag", None)
    if name not in (None, "builtin"):
        worker |= _set(adapters.get(name, adapters.get("claude")) or {})
    return worker


def _scratchpad(given: str | Values | None) -> Values | None:
    return {"path": given} if isinstance(given, str) else given


def _set(values: Values) -> Values:
    return {key: value for key, value in values.items() if value is not None}
