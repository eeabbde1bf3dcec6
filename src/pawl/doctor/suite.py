"""Running the probes: the quick ones in turn, and then the slow ones all at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct
from msgspec.structs import replace

from pawl.diagnosis.masking import masker
from pawl.doctor import gates_and_hooks, machine, mcp_servers, models
from pawl.doctor.check import Check, Probe, Subject
from pawl.doctor.orphans import probe_orphans
from pawl.doctor.settings import config, find_trust_fault, setting
from pawl.failures.fault import Fault
from pawl.settings.load import Layer, combine
from pawl.settings.schema import Settings

EVERY_PROBE: tuple[Probe, ...] = (
    config,
    setting,
    models.probe_keys,
    models.probe_model,
    machine.backend,
    machine.probe_agents,
    machine.tools,
    machine.git,
    machine.probe_sandbox,
    gates_and_hooks.hooks,
    gates_and_hooks.probe_gates,
    mcp_servers.probe_mcp,
    machine.probe_disk,
    machine.probe_ports,
    probe_orphans,
)
_SLOW_PROBES = (models.probe_model, machine.git, mcp_servers.probe_mcp, probe_orphans)


class Checkup(Struct, frozen=True):
    """The results of all health checks and their totals, as `pawl doctor --json` prints them."""

    passed: bool
    warnings: int
    failures: int
    checks: list[Check]

    @classmethod
    def of(cls, checks: list[Check], *, strict: bool = False) -> "Checkup":
        """Total the results. They pass if none failed and, when `strict`, none warned."""
        statuses = [check.status for check in checks]
        warnings, failures = statuses.count("warn"), statuses.count("fail")
        return cls(not (failures or (strict and warnings)), warnings, failures, checks)


def examine(
    read_layers: Callable[[], list[Layer]],
    probes: Sequence[Probe] = EVERY_PROBE,
    *,
    offline: bool = False,
) -> list[Check]:
    """Run `probes` on the settings that `read_layers` returns, and mask secrets in the results.

    If the settings cannot be read, that failure is the only result.
    """
    try:
        context = subject_of(read_layers(), offline=offline)
    except Fault as fault:
        return _mask_checks([Check.failed("config", "Settings", fault)], Settings())
    found = {probe: _run_probe(probe, context) for probe in probes if probe not in _SLOW_PROBES}
    slow = [probe for probe in probes if probe in _SLOW_PROBES]
    with ThreadPoolExecutor() as pool:
        found |= zip(slow, pool.map(lambda probe: _run_probe(probe, context), slow), strict=True)
    return _mask_checks([check for probe in probes for check in found[probe]], context.settings)


def subject_of(layers: list[Layer], *, offline: bool = False) -> Subject:
    """Combine layers of settings into the context that the probes examine."""
    return Subject(combine(layers), layers, find_trust_fault(layers), offline)


def _run_probe(probe: Probe, context: Subject) -> list[Check]:
    try:
        return list(probe(context))
    except Exception as error:  # noqa: BLE001 - one broken probe must not hide the others
        name = probe.__name__.removeprefix("probe_")
        return [Check.failed(name, name.capitalize(), Fault.of(error))]


def _mask_checks(checks: list[Check], settings: Settings) -> list[Check]:
    mask = masker(settings)
    return [
        replace(check, label=mask(check.label), message=mask(check.message), fix=mask(check.fix))
        for check in checks
    ]
