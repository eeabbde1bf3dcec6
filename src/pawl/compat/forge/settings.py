"""Plan Forge's `.forge.json`, translated into pawl's own terms."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.documents import read_json_object, refusal
from pawl.settings.schema import Settings
from pawl.settings.validation import Fitting, Problem

# Where two keys mean the same, the later one wins.
_SETTING_OF = {
    "modelRouting.default": "llm.model",
    "modelRouting.fallback": "llm.fallback",
    "provider.timeoutMs": "llm.timeout",
    "maxRetries": "plans.max_retries",
    "execution.maxRetries": "plans.max_retries",
    "execution.backoff": "llm.backoff_first",
    "execution.backoff.baseMs": "llm.backoff_first",
    "execution.backoff.initialMs": "llm.backoff_first",
    "execution.backoff.multiplier": "llm.backoff_factor",
    "execution.backoff.factor": "llm.backoff_factor",
    "execution.backoff.maxMs": "llm.backoff_max",
    "escalationChain": "plans.escalation",
    "maxParallelism": "plans.max_parallel",
    "gateTimeoutMs": "plans.gate_timeout",
    "execution.trajectoryRetentionDays": "plans.trajectory_retention_days",
    "maxRunHistory": "plans.max_run_history",
    "hooks.files": "plans.hook_files",
    "memory.l3Endpoint": "plans.memory_endpoint",
    "quorum.preset": "quorum.mode",
    "quorum.threshold": "quorum.threshold",
    "quorum.agreement": "quorum.agreement",
    "quorum.models": "quorum.models",
    "quorum.reviewerModel": "quorum.reviewer_model",
    "quorum.dryRunTimeout": "quorum.panelist_timeout",
    "quorum.panelistTimeoutMs": "quorum.panelist_timeout",
    "quorum.strictAvailability": "quorum.strict_availability",
}
_SWITCHES = ("quorum.enabled", "quorum.auto")
_GROUPS = {key.rpartition(".")[0] for key in _SETTING_OF if "." in key}


def settings_in(path: Path) -> dict[str, Any]:
    """By dotted key. Errors name the file's own keys and lines."""
    given = dict(_flattened(read_json_object(path)))
    found: dict[str, Any] = {}
    problems = list(_misshapen(given))
    for key, setting in _SETTING_OF.items():
        if (value := _translated(key, given.get(key))) is None:
            continue
        if setting == "quorum.threshold" and isinstance(value, float) and value < 1:
            setting = "quorum.agreement"  # The manual means a share, and the program a complexity.
        found[setting] = value
        problems += _misfits(key, setting, value)
    if problems:
        raise refusal(path, problems)
    idle = [key for key in given if key not in (*_SETTING_OF, *_SWITCHES, "$schema")]
    return found | {"quorum.mode": _quorum_mode(given), "plans.idle_keys": idle}


def _flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        key = prefix + name
        if key in _GROUPS and isinstance(value, dict):
            yield from _flattened(value, f"{key}.")
        elif (key, value) == ("execution.backoff", "exponential"):
            continue  # As it is already.
        elif value is not None:
            yield key, value


def _misshapen(given: dict[str, Any]) -> Iterator[Problem]:
    for key, value in given.items():
        if key in _GROUPS and key not in _SETTING_OF:
            yield Problem((key,), "must be an object")
        elif key in _SWITCHES and not isinstance(value, bool):
            yield Problem(tuple(key.split(".")), "must be true or false")


def _translated(key: str, value: Any) -> Any:
    """`auto` leaves a model open, and times are in milliseconds."""
    if isinstance(value, list):
        return [each for each in value if each != "auto"]
    if key.endswith(("Ms", "Timeout", "backoff")) and value is not None:
        return value / 1000 if type(value) in (int, float) else [value]
    return None if value == "auto" and key != "quorum.preset" else value


def _misfits(key: str, setting: str, value: Any) -> list[Problem]:
    section, name = setting.split(".")
    fitting = Fitting(Settings, None)
    fitting.fit({section: {name: value}}, Settings, ())
    return [Problem(tuple(key.split(".")), problem.complaint) for problem in fitting.problems]


def _quorum_mode(given: dict[str, Any]) -> Any:
    """A panel multiplies the bill, so a mere limit or threshold does not call one."""
    if given.get("quorum.enabled") is False:
        return "off"
    if not given.keys() & {*_SWITCHES, "quorum.preset", "quorum.models"}:
        return None
    return given.get("quorum.preset") or ("auto" if given.get("quorum.auto", True) else "always")


def plan_timeouts(
    slice_timeout: float | None = None, gate_timeout: float | None = None
) -> tuple[float | None, float | None]:
    """Return the timeouts for a slice and a gate: those given, or else Plan Forge's variables."""
    return (
        slice_timeout or _seconds("PFORGE_WORKER_TIMEOUT_MS"),
        gate_timeout or _seconds("PFORGE_GATE_TIMEOUT_MS"),
    )


def _seconds(variable: str) -> float | None:
    if (text := os.environ.get(variable, "").strip()) and not text.isdecimal():
        raise Fault(catalog.CONFIG_INVALID, f"{variable}: {text!r} is no number of milliseconds")
    return int(text) / 1000 if text else None
