"""Running the checks: the quick ones in turn, and then the slow ones all at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct
from msgspec.structs import replace

from pawl.diagnosis.masking import masker
from pawl.doctor import gates_and_hooks, machine, mcp_servers, models
from pawl.doctor import settings as configuration
from pawl.doctor.check import Check, Probe, Subject
from pawl.doctor.orphans import orphans
from pawl.failures.fault import Fault
from pawl.settings.load import Layer, combine
from pawl.settings.schema import Settings

EVERY_PROBE: tuple[Probe, ...] = (
    *(configuration.config, configuration.setting, models.keys, models.model),
    *(machine.backend, machine.agents, machine.tools, machine.git, machine.sandbox),
    *(
        gates_and_hooks.hooks,
        gates_and_hooks.gates,
        mcp_servers.mcp,
        machine.disk,
        machine.ports,
        orphans,
    ),
)
_SLOW = (models.model, machine.git, mcp_servers.mcp, orphans)


class Checkup(Struct, frozen=True):
    passed: bool
    warnings: int
    failures: int
    checks: list[Check]

    @classmethod
    def of(cls, checks: list[Check], *, strict: bool = False) -> "Checkup":
        statuses = [check.status for check in checks]
        warnings, failures = statuses.count("warn"), statuses.count("fail")
        return cls(not (failures or (strict and warnings)), warnings, failures, checks)


def examine(
    read: Callable[[], list[Layer]], probes: Sequence[Probe] = EVERY_PROBE, *, offline: bool = False
) -> list[Check]:
    """`read` gives the layers of the settings. If it cannot, that is the only result."""
    try:
        subject = subject_of(read(), offline=offline)
    except Fault as fault:
        return _masked([Check.failed("config", "Settings", fault)], Settings())
    found = {probe: _results(probe, subject) for probe in probes if probe not in _SLOW}
    slow = [probe for probe in probes if probe in _SLOW]
    with ThreadPoolExecutor() as pool:
        found |= zip(slow, pool.map(lambda probe: _results(probe, subject), slow), strict=True)
    return _masked([check for probe in probes for check in found[probe]], subject.settings)


def subject_of(layers: list[Layer], *, offline: bool = False) -> Subject:
    return Subject(combine(layers), layers, configuration.distrust_of(layers), offline)


def _results(probe: Probe, subject: Subject) -> list[Check]:
    try:
        return list(probe(subject))
    except Exception as error:  # noqa: BLE001 - one broken check must not hide the others
        return [Check.failed(probe.__name__, probe.__name__.capitalize(), Fault.of(error))]


def _masked(checks: list[Check], settings: Settings) -> list[Check]:
    mask = masker(settings)
    return [
        replace(check, label=mask(check.label), message=mask(check.message), fix=mask(check.fix))
        for check in checks
    ]
