"""The input and the result of a probe, which is a function that makes health checks."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.models.keys import Keys
from pawl.settings.load import Layer
from pawl.settings.schema import Settings

HealthStatus = Literal["pass", "warn", "fail"]

# The catalog's remedies for these speak of a run, and here there is none.
_FIXES = {
    catalog.DISK_FULL.code: "Free some space; `pawl cleanup` deletes old runs.",
    catalog.PROVIDER_AUTH.code: "Renew the key, and export it in the same variable.",
    catalog.PROVIDER_UNREACHABLE.code: "Start the server, or correct llm.api_base or the proxy.",
    catalog.WORKER_SPAWN_FAILED.code: "Install it, or put its path in worker.command.",
}


class HealthCheck(Struct, frozen=True):
    """The result of one health check of `pawl doctor`, with a fix if it did not pass."""

    name: str
    """The kind of health check. Several results may share it."""
    label: str
    status: HealthStatus
    message: str
    fix: str = ""

    @classmethod
    def from_fault(cls, name: str, label: str, fault: Fault) -> "HealthCheck":
        """Return a failed health check with a fault's evidence and remedy."""
        fix = _FIXES.get(fault.row.code) or fault.failure().remedy
        return cls(name, label, "fail", fault.evidence, fix)


class ProbeContext(Struct, frozen=True):
    """The settings that the probes examine, and whether they may contact anything."""

    settings: Settings
    layers: list[Layer]
    distrust: Fault | None
    """Why the project's settings file is not trusted, or None if it may be acted on."""
    offline: bool

    @property
    def root(self) -> Path:
        """The workspace's resolved path."""
        return Path(self.settings.workspace.root).resolve()

    @property
    def keys(self) -> Keys:
        """The API keys that a run with these settings would have."""
        return Keys().with_file(self.settings)

    @property
    def reason_not_to_connect(self) -> str | None:
        """Why no endpoint or server may be contacted, or None if they may."""
        if self.distrust:
            return "not contacted, since the settings are not trusted"
        return "not contacted, since this check is offline" if self.offline else None


Probe = Callable[[ProbeContext], Iterable[HealthCheck]]
"""A function that examines one topic. Its results are named as it is, without `probe_`."""
