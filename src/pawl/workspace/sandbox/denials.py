"""Build the faults that report what the sandbox denied, and find denials in a command's output."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.paths import state_dir
from pawl.workspace.sandbox.access import HIDE, READ, access_to, is_within
from pawl.workspace.sandbox.policy import SandboxPolicy

_DENIED = r"(?i)read-only file|permission denied|not permitted|resource busy"
_MISSING = "No such file"
_OFFLINE = r"(?i)network is unreachable|failure in name resolution|EAI_AGAIN"
_PATH = (
    r"['\"\u2018]([^'\"\u2019]+)['\"\u2019]|: (/[^:'\"]+):|([^\s:'\"(]*/[^\s:'\",)]+)"
    r"|([^\s:]+)(?=: Read-only)"
)


def refused_host_fault(host: str) -> Fault:
    """Return the fault for a request that the proxy refused."""
    evidence = f"The sandbox refused a request to {host}: commands may only download packages."
    return _denial(evidence, "--allow-host", host)


def undone_changes_fault(paths: list[str]) -> Fault:
    """Return the fault for changes to protected files that the sandbox has undone."""
    evidence = f"The sandbox undid changes to {', '.join(paths)}, which would act outside it."
    return Fault(catalog.SANDBOX_UNDID, evidence, paths=paths)


def find_denial(output: str, cwd: Path, policy: SandboxPolicy) -> Fault | None:
    """Return the first denial by the sandbox that a failed command's output shows, if any."""
    for path, denied in _paths_in_errors(output, cwd):
        access = access_to(path, policy.paths)
        if any(is_within(path, place) for place in ("/proc", str(state_dir().resolve()))):
            continue  # Nothing should open these.
        if access == HIDE and (denied or os.path.exists(path)):
            setting = f"sandbox.readable: [{path}]"
            return Fault(catalog.SANDBOX_DENIED, f"The sandbox hides {path}.", flag=setting)
        if access == READ and denied and os.access(folder := _nearest_existing(path), os.W_OK):
            protected = next((place for place in policy.protected if is_within(path, place)), None)
            evidence = f"The sandbox does not let commands write to {path}."
            return _denial(evidence, "--writable", protected or folder)
    if policy.network and re.search(_OFFLINE, output):
        return _denial("The sandbox gives commands no network but its HTTP proxy.", "--network")
    return None


def _paths_in_errors(output: str, cwd: Path) -> Iterator[tuple[str, bool]]:
    """Yield the last path on each error line, and whether it was denied rather than missing."""
    for line in output.replace("\0", "").splitlines():
        denied = bool(re.search(_DENIED, line))
        if (denied or _MISSING in line) and (named := re.findall(_PATH, line[:2000])):
            yield os.path.realpath(cwd / "".join(named[-1])), denied


def _nearest_existing(path: str) -> str:
    """Return the path or its nearest existing parent, as only what exists can be made writable."""
    return path if os.path.exists(path) else _nearest_existing(os.path.dirname(path))


def _denial(evidence: str, *flag: str) -> Fault:
    return Fault(catalog.SANDBOX_DENIED, evidence, flag=shlex.join(flag))
