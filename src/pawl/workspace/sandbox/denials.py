"""Telling from a failed command's output which wall it ran into."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.paths import state_dir
from pawl.workspace.sandbox.access import HIDE, READ, access_to, is_within
from pawl.workspace.sandbox.policy import Policy

_DENIED = r"(?i)read-only file|permission denied|not permitted|resource busy"
_MISSING = "No such file"
_OFFLINE = r"(?i)network is unreachable|failure in name resolution|EAI_AGAIN"
_PATH = (
    r"['\"\u2018]([^'\"\u2019]+)['\"\u2019]|: (/[^:'\"]+):|([^\s:'\"(]*/[^\s:'\",)]+)"
    r"|([^\s:]+)(?=: Read-only)"
)


def refused_host(host: str) -> Fault:
    evidence = f"The sandbox refused a request to {host}: commands may only download packages."
    return _wall(evidence, "--allow-host", host)


def undone(paths: list[str]) -> Fault:
    evidence = f"The sandbox undid changes to {', '.join(paths)}, which would act outside it."
    return Fault(catalog.SANDBOX_UNDID, evidence, paths=paths)


def shown_in(output: str, cwd: Path, policy: Policy) -> Fault | None:
    for path, denied in _troubled_paths(output, cwd):
        access = access_to(path, policy.paths)
        if any(is_within(path, place) for place in ("/proc", str(state_dir().resolve()))):
            continue  # Nothing should open these.
        if access == HIDE and (denied or os.path.exists(path)):
            way = f"sandbox.readable: [{path}]"
            return Fault(catalog.SANDBOX_DENIED, f"The sandbox hides {path}.", flag=way)
        if access == READ and denied and os.access(folder := _nearest(path), os.W_OK):
            guarded = next((place for place in policy.guarded if is_within(path, place)), None)
            evidence = f"The sandbox does not let commands write to {path}."
            return _wall(evidence, "--writable", guarded or folder)
    if policy.network and re.search(_OFFLINE, output):
        return _wall("The sandbox gives commands no network but its HTTP proxy.", "--network")
    return None


def _troubled_paths(output: str, cwd: Path) -> Iterator[tuple[str, bool]]:
    """The last path on each line that complains of one, and whether it was denied or missing."""
    for line in output.replace("\0", "").splitlines():
        denied = bool(re.search(_DENIED, line))
        if (denied or _MISSING in line) and (named := re.findall(_PATH, line[:2000])):
            yield os.path.realpath(cwd / "".join(named[-1])), denied


def _nearest(path: str) -> str:
    """Only what exists can be made writable."""
    return path if os.path.exists(path) else _nearest(os.path.dirname(path))


def _wall(evidence: str, *flag: str) -> Fault:
    return Fault(catalog.SANDBOX_DENIED, evidence, flag=shlex.join(flag))
