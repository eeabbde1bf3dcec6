"""Ralph's `preflight` and `doctor`, on the checks of `pawl doctor`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import click
import msgspec

from pawl.cli.commands.doctor import show
from pawl.compat.ralph.cli import ralph_options
from pawl.compat.ralph.cli.config import hook_diagnostics
from pawl.compat.ralph.settings.layers import every_layer
from pawl.compat.ralph.settings.validation import validate
from pawl.doctor import gates_and_hooks, machine
from pawl.doctor import settings as configuration
from pawl.doctor.check import Check, Probe, Status, Subject
from pawl.doctor.output import checkup_text
from pawl.doctor.suite import EVERY_PROBE, Checkup, examine
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.load import Layer, combine
from pawl.settings.schema import Settings


def hats(subject: Subject) -> Iterator[Check]:
    names = ", ".join(subject.settings.hats.roles)
    yield Check("hats", "Hats", "pass", names or "none; the coordinator works alone")


def telegram(subject: Subject) -> Iterator[Check]:
    yield Check("telegram", "Telegram", "pass", "pawl does not use it")


def paths(subject: Subject) -> Iterator[Check]:
    """Makes the missing folders, if they lie in the workspace."""
    config, root = subject.settings.hats, subject.root
    for folder in ((root / config.scratchpad.path).parent, root / config.specs_dir):
        if folder.is_dir():
            continue
        if subject.distrust or not folder.resolve().is_relative_to(root):
            yield Check("paths", "Paths", "warn", f"{folder} is missing", "Create it.")
            continue
        try:
            folder.mkdir(parents=True)
        except OSError as error:
            message = f"cannot create {folder}: {error.strerror}"
            yield Check("paths", "Paths", "fail", message, "Clear the way, or name another folder.")
        else:
            yield Check("paths", "Paths", "warn", f"created {folder}")


def specs(subject: Subject) -> Iterator[Check]:
    for path in sorted((subject.root / subject.settings.hats.specs_dir).rglob("*.spec.md")):
        text = path.read_text(errors="replace")
        if not re.search(r"(?is)acceptance criteria|\bgiven\b.*\bthen\b", text):
            fix = "Add some, as Given, When and Then."
            yield Check("specs", "Specs", "warn", f"{path.name} has no acceptance criteria", fix)


_WORST_FIRST: tuple[Status, ...] = ("fail", "warn", "pass")


def hooks(subject: Subject) -> Iterator[Check]:
    """Those of the loop's lifecycle."""
    if (lifecycle := subject.settings.hats.hooks).enabled:
        for found in hook_diagnostics(lifecycle):
            yield Check(
                "hooks", "Hooks", "fail", found["message"], "Correct it under hooks.events."
            )


_PREFLIGHT: dict[str, tuple[Probe, ...]] = {
    "config": (configuration.config,),
    "hooks": (gates_and_hooks.hooks, hooks),
    "backend": (machine.backend,),
    "telegram": (telegram,),
    "git": (machine.git,),
    "paths": (paths,),
    "tools": (machine.tools,),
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
    chosen = _known(names) or list(_PREFLIGHT)
    checks = examine(partial(_valid_layers, configs, collection), _probes(chosen))
    checkup = Checkup.of(_one_each(checks, chosen), strict=strict)
    show(checkup, form == "json")
    return 0 if checkup.passed else 1


@click.command("doctor")
@ralph_options
def doctor(configs: Sequence[str], collection: str | None, **_: object) -> int:
    """Check all that `preflight` and `pawl doctor` do, and the hats."""
    every = dict.fromkeys((*EVERY_PROBE, hats, *_probes(_PREFLIGHT)))
    probes = [probe for probe in every if probe is not configuration.setting]
    checkup = Checkup.of(examine(partial(_valid_layers, configs, collection), probes))
    show(checkup, as_json=False)
    return 0 if checkup.passed else 1


def require_preflight(settings: Settings) -> None:
    """Honour `features.preflight` before a run, whose settings are trusted by now."""
    wanted = settings.hats.features.preflight
    if not wanted.enabled:
        return
    skipped = _known(wanted.skip)
    chosen = [name for name in _PREFLIGHT if name not in skipped]
    layers = [Layer("the run's settings", msgspec.to_builtins(settings), "default")]
    checks = _one_each(examine(lambda: layers, _probes(chosen)), chosen)
    if not (checkup := Checkup.of(checks, strict=wanted.strict)).passed:
        evidence = f"Preflight failed; --skip-preflight goes without.\n{checkup_text(checkup)}"
        raise Fault(catalog.CONFIG_INVALID, evidence)


def _valid_layers(configs: Sequence[str], collection: str | None) -> list[Layer]:
    layers = every_layer(configs, collection)
    validate(combine(layers), layers)
    return layers


def _known(names: Sequence[str]) -> list[str]:
    lowered = list(dict.fromkeys(name.lower() for name in names))
    if unknown := [name for name in lowered if name not in _PREFLIGHT]:
        evidence = f"Unknown check: {', '.join(unknown)}. The checks are {', '.join(_PREFLIGHT)}."
        raise Fault(catalog.CONFIG_INVALID, evidence)
    return lowered


def _probes(names: Iterable[str]) -> list[Probe]:
    return [probe for name in names for probe in _PREFLIGHT[name]]


def _one_each(checks: list[Check], names: list[str]) -> list[Check]:
    """Ralph's scripts look for one result under each name."""
    if len(checks) == 1 and checks[0].name == "config" and checks[0].status == "fail":
        return checks  # The others may never have run.
    return [_merged(name, [check for check in checks if check.name == name]) for name in names]


def _merged(name: str, checks: list[Check]) -> Check:
    status: Status = next(
        (s for s in _WORST_FIRST if any(check.status == s for check in checks)), "pass"
    )
    worst = [check for check in checks if check.status == status]
    label = name.capitalize()
    said = [c.message if c.label == label else f"{c.label}: {c.message}" for c in worst]
    fixes = dict.fromkeys(check.fix for check in worst)
    return Check(name, label, status, "; ".join(said) or "nothing is amiss", " ".join(fixes))
