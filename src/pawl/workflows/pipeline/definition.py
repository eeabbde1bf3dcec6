"""Reads a pipeline file, and finds what is wrong with it before anything is spent."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import field
from msgspec.structs import replace

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.documents import fault_for_problems, read_document, validate_as
from pawl.settings.schema import Settings
from pawl.settings.sections.base import NonBlank, Seconds, SettingsSection
from pawl.settings.validation import ValidationProblem
from pawl.workers.profiles import find_profile
from pawl.workflows.pipeline.templates import names_in, names_in_condition


class PipelineStep(SettingsSection, frozen=True):
    """One step of a pipeline, as its file gives it."""

    prompt: NonBlank
    name: str = ""
    agent: str = "build"
    model: NonBlank | None = None
    condition: str | None = None
    output_var: NonBlank | None = None
    checks: tuple[NonBlank, ...] = ()
    checkpoint: bool = False
    timeout: Seconds | None = None
    own_step_only: bool = False
    """Whether its checks need not pass at the end, since a later step outdates them."""


class PipelineDefinition(SettingsSection, frozen=True):
    """The contents of a pipeline file."""

    steps: tuple[PipelineStep, ...]
    name: str = ""
    description: str = ""
    variables: dict[str, str] = field(default_factory=dict)


def read_pipeline(
    path: Path, variables: Mapping[str, str], from_step: str | None, settings: Settings
) -> tuple[PipelineDefinition, int]:
    """Return the pipeline with every name filled in, and the index of the first step to run."""
    given = validate_as(_wrap_single_checks(read_document(path)), PipelineDefinition, path)
    steps = tuple(
        replace(step, name=step.name or f"step-{n}") for n, step in enumerate(given.steps, 1)
    )
    pipeline = PipelineDefinition(
        steps, given.name or path.stem, "", given.variables | dict(variables)
    )
    names = [step.name for step in steps]
    if from_step is not None and from_step not in names:
        evidence = f"{path} has no step '{from_step}'. Its steps are: {', '.join(names)}."
        raise Fault(catalog.CONFIG_INVALID, evidence)
    first = 0 if from_step is None else names.index(from_step)
    if problems := list(_find_problems(pipeline, first, settings)):
        raise fault_for_problems(path, problems)
    return pipeline, first


def _wrap_single_checks(document: object) -> object:
    """Put each `checks` that is a single command into a list."""
    steps = document.get("steps") if isinstance(document, dict) else None
    for step in steps if isinstance(steps, list) else ():
        if isinstance(step, dict) and isinstance(step.get("checks"), str):
            step["checks"] = [step["checks"]]
    return document


def _find_problems(
    pipeline: PipelineDefinition, first: int, settings: Settings
) -> Iterator[ValidationProblem]:
    if not pipeline.steps:
        yield ValidationProblem(("steps",), "a pipeline needs at least one step")
    defined = set(pipeline.variables)
    for index, step in enumerate(pipeline.steps):
        if any(step.name == other.name for other in pipeline.steps[:index]):
            yield ValidationProblem(
                ("steps", index, "name"), f"another step is called '{step.name}'"
            )
        if index >= first:
            for key, message in _find_step_problems(step, defined, settings):
                yield ValidationProblem(("steps", index, key), message)
            defined.add(step.output_var or "")


def _find_step_problems(
    step: PipelineStep, defined: set[str], settings: Settings
) -> Iterator[tuple[str, str]]:
    try:
        find_profile(step.agent, settings)
    except Fault as fault:
        yield "agent", fault.evidence
    condition = names_in_condition(step.condition or "")
    if condition is None:
        yield "condition", "expected a value, `a == 'b'` or `a != 'b'`; a command goes in checks"
    used = {
        "prompt": names_in(step.prompt),
        "checks": names_in(" ".join(step.checks)),
        "condition": condition or [],
    }
    for key, names in used.items():
        for name in dict.fromkeys(name for name in names if name not in defined):
            advice = f"pass --var {name}=VALUE, or write \\{{{{{name}}}}} for the text itself"
            yield key, f"the variable '{name}' is not defined; {advice}"
