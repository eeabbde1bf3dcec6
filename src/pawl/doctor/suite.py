"""Running the probes: the quick ones in turn, and then the slow ones all at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct
from msgspec.structs import replace

from pawl.diagnosis.masking import build_masker
from pawl.doctor import gates_and_hooks, machine, mcp_servers, models
from pawl.doctor.health_check import HealthCheck, Probe, ProbeContext
from pawl.doctor.orphans import probe_orphans
from pawl.doctor.settings import find_trust_fault, probe_config, probe_setting
from pawl.failures.fault import Fault
from pawl.settings.load import Layer, merge_layers
from pawl.settings.schema import Settings

ALL_PROBES: tuple[Probe, ...] = (
    probe_config,
    probe_setting,
    models.probe_keys,
    models.probe_model,
    machine.probe_backend,
    machine.probe_agents,
    machine.probe_tools,
    machine.probe_git,
    machine.probe_sandbox,
    gates_and_hooks.probe_hooks,
    gates_and_hooks.probe_gates,
    mcp_servers.probe_mcp,
    machine.probe_disk,
    machine.probe_ports,
    probe_orphans,
)
_SLOW_PROBES = (models.probe_model, machine.probe_git, mcp_servers.probe_mcp, probe_orphans)


class DoctorReport(Struct, frozen=True):
    """The results of all health checks and their totals, as `pawl doctor --json` prints them."""

    passed: bool
    warnings: int
    failures: int
    checks: list[HealthCheck]

    @classmethod
    def of(cls, checks: list[HealthCheck], *, strict: bool = False) -> "DoctorReport":
        """Total the results. They pass if none failed and, when `strict`, none warned."""
        statuses = [check.status for check in checks]
        warnings, failures = statuses.count("warn"), statuses.count("fail")
        return cls(not (failures or (strict and warnings)), warnings, failures, checks)


def run_probes(
    read_layers: Callable[[], list[Layer]],
    probes: Sequence[Probe] = ALL_PROBES,
    *,
    offline: bool = False,
) -> list[HealthCheck]:
    """Run `probes` on the settings that `read_layers` returns, and mask secrets in the results.

    If the settings cannot be read, that failure is the only result.
    """
    try:
        context = build_probe_context(read_layers(), offline=offline)
    except Fault as fault:
        return _mask_checks([HealthCheck.from_fault("config", "Settings", fault)], Settings())
    found = {probe: _run_probe(probe, context) for probe in probes if probe not in _SLOW_PROBES}
    slow = [probe for probe in probes if probe in _SLOW_PROBES]
    with ThreadPoolExecutor() as pool:
        found |= zip(slow, pool.map(lambda probe: _run_probe(probe, context), slow), strict=True)
    return _mask_checks([check for probe in probes for check in found[probe]], context.settings)


def build_probe_context(layers: list[Layer], *, offline: bool = False) -> ProbeContext:
    """Combine layers of settings into the context that the probes examine."""
    return ProbeContext(merge_layers(layers), layers, find_trust_fault(layers), offline)


def _run_probe(probe: Probe, context: ProbeContext) -> list[HealthCheck]:
    try:
        return list(probe(context))
    except Exception as error:  # noqa: BLE001 - one broken probe must not hide the others
        name = probe.__name__.removeprefix("probe_")
        return [HealthCheck.from_fault(name, name.capitalize(), Fault.of(error))]


def _mask_checks(checks: list[HealthCheck], settings: Settings) -> list[HealthCheck]:
    mask = build_masker(settings)
    return [
        replace(check, label=mask(check.label), message=mask(check.message), fix=mask(check.fix))
        for check in checks
    ]
