"""The `ralph preflight` and `ralph doctor` commands, built on the checks of `pawl doctor`.

If a probe raises, its function's name becomes the name of the failed check.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import click
import msgspec

from pawl.cli.commands.doctor import print_doctor_report
from pawl.compat.ralph.cli import ralph_options
from pawl.compat.ralph.cli.config import diagnose_hooks
from pawl.compat.ralph.settings.layers import read_all_layers
from pawl.compat.ralph.settings.validation import validate_hat_settings
from pawl.doctor import gates_and_hooks, machine
from pawl.doctor import settings as settings_probes
from pawl.doctor.health_check import HealthCheck, HealthStatus, Probe, ProbeContext
from pawl.doctor.output import format_doctor_report
from pawl.doctor.suite import ALL_PROBES, DoctorReport, run_probes
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.load import Layer, merge_layers
from pawl.settings.schema import Settings

_WORST_FIRST: tuple[HealthStatus, ...] = ("fail", "warn", "pass")


def hats(subject: ProbeContext) -> Iterator[HealthCheck]:
    """List the hats, in a check that always passes."""
    names = ", ".join(subject.settings.hats.roles)
    yield HealthCheck("hats", "Hats", "pass", names or "none; the coordinator works alone")


def telegram(subject: ProbeContext) -> Iterator[HealthCheck]:
    """Pass Ralph's Telegram check, which does not apply to pawl."""
    yield HealthCheck("telegram", "Telegram", "pass", "pawl does not use it")


def paths(subject: ProbeContext) -> Iterator[HealthCheck]:
    """Check the folders of the scratchpad and the specs.

    A missing one is created if it lies in the workspace and the settings are trusted.
    """
    config, root = subject.settings.hats, subject.root
    for folder in ((root / config.scratchpad.path).parent, root / config.specs_dir):
        if folder.is_dir():
            continue
        if subject.distrust or not folder.resolve().is_relative_to(root):
            yield HealthCheck("paths", "Paths", "warn", f"{folder} is missing", "Create it.")
            continue
        try:
            folder.mkdir(parents=True)
        except OSError as error:
            message = f"cannot create {folder}: {error.strerror}"
            yield HealthCheck(
                "paths", "Paths", "fail", message, "Fix the path, or name another folder."
            )
        else:
            yield HealthCheck("paths", "Paths", "warn", f"created {folder}")


def specs(subject: ProbeContext) -> Iterator[HealthCheck]:
    """Warn of each spec that has no acceptance criteria."""
    for path in sorted((subject.root / subject.settings.hats.specs_dir).rglob("*.spec.md")):
        text = path.read_text(errors="replace")
        if not re.search(r"(?is)acceptance criteria|\bgiven\b.*\bthen\b", text):
            fix = "Add some, as Given, When and Then."
            yield HealthCheck(
                "specs", "Specs", "warn", f"{path.name} has no acceptance criteria", fix
            )


def hooks(subject: ProbeContext) -> Iterator[HealthCheck]:
    """Check the lifecycle hooks, if they are enabled."""
    if (lifecycle := subject.settings.hats.hooks).enabled:
        for found in diagnose_hooks(lifecycle):
            yield HealthCheck(
                "hooks", "Hooks", "fail", found["message"], "Correct it under hooks.events."
            )


_PREFLIGHT: dict[str, tuple[Probe, ...]] = {
    "config": (settings_probes.probe_config,),
    "hooks": (gates_and_hooks.probe_hooks, hooks),
    "backend": (machine.probe_backend,),
    "telegram": (telegram,),
    "git": (machine.probe_git,),
    "paths": (paths,),
    "tools": (machine.probe_tools,),
    "specs": (specs,),
}


@click.command("preflight")
@click.option("--format", "form", type=click.Choice(["human", "json"]), default="human")
@click.option("--strict", is_flag=True, help="Fail on a warning too.")
@click.option("--check", "names", multiple=True, metavar="NAME", help="Run only this check.")
@ralph_options
def preflight(
    form: str,
    strict: bool,
    names: Sequence[str],
    configs: Sequence[str],
    collection: str | None,
    **_: object,
) -> int:
    """Check that a run can start."""
    chosen = _parse_check_names(names) or list(_PREFLIGHT)
    checks = run_probes(partial(_read_valid_layers, configs, collection), _probes_for(chosen))
    report = DoctorReport.of(_merge_by_name(checks, chosen), strict=strict)
    print_doctor_report(report, form == "json")
    return 0 if report.passed else 1


@click.command("doctor")
@ralph_options
def doctor(configs: Sequence[str], collection: str | None, **_: object) -> int:
    """Check all that `preflight` and `pawl doctor` do, and the hats."""
    all_probes = dict.fromkeys((*ALL_PROBES, hats, *_probes_for(_PREFLIGHT)))
    probes = [probe for probe in all_probes if probe is not settings_probes.probe_setting]
    report = DoctorReport.of(run_probes(partial(_read_valid_layers, configs, collection), probes))
    print_doctor_report(report, as_json=False)
    return 0 if report.passed else 1


def require_preflight(settings: Settings) -> None:
    """Run the checks that `features.preflight` asks for, and raise a `Fault` if they fail.

    This is called before a run, whose settings are trusted by then.
    """
    wanted = settings.hats.features.preflight
    if not wanted.enabled:
        return
    skipped = _parse_check_names(wanted.skip)
    chosen = [name for name in _PREFLIGHT if name not in skipped]
    layers = [Layer("the run's settings", msgspec.to_builtins(settings), "default")]
    checks = _merge_by_name(run_probes(lambda: layers, _probes_for(chosen)), chosen)
    if not (report := DoctorReport.of(checks, strict=wanted.strict)).passed:
        evidence = (
            f"Preflight failed; --skip-preflight goes without.\n{format_doctor_report(report)}"
        )
        raise Fault(catalog.CONFIG_INVALID, evidence)


def _read_valid_layers(configs: Sequence[str], collection: str | None) -> list[Layer]:
    layers = read_all_layers(configs, collection)
    validate_hat_settings(merge_layers(layers), layers)
    return layers


def _parse_check_names(names: Sequence[str]) -> list[str]:
    lowered = list(dict.fromkeys(name.lower() for name in names))
    if unknown := [name for name in lowered if name not in _PREFLIGHT]:
        evidence = f"Unknown check: {', '.join(unknown)}. The checks are {', '.join(_PREFLIGHT)}."
        raise Fault(catalog.CONFIG_INVALID, evidence)
    return lowered


def _probes_for(names: Iterable[str]) -> list[Probe]:
    return [probe for name in names for probe in _PREFLIGHT[name]]


def _merge_by_name(checks: list[HealthCheck], names: list[str]) -> list[HealthCheck]:
    """Merge the checks into one for each name, which is what Ralph's scripts look for."""
    if len(checks) == 1 and checks[0].name == "config" and checks[0].status == "fail":
        return checks  # The others may never have run.
    return [
        _merge_checks(name, [check for check in checks if check.name == name]) for name in names
    ]


def _merge_checks(name: str, checks: list[HealthCheck]) -> HealthCheck:
    """Return one check with the worst status, and the messages and fixes that have it."""
    status: HealthStatus = next(
        (s for s in _WORST_FIRST if any(check.status == s for check in checks)), "pass"
    )
    worst = [check for check in checks if check.status == status]
    label = name.capitalize()
    messages = [c.message if c.label == label else f"{c.label}: {c.message}" for c in worst]
    fixes = dict.fromkeys(check.fix for check in worst)
    return HealthCheck(
        name, label, status, "; ".join(messages) or "no problems found", " ".join(fixes)
    )
