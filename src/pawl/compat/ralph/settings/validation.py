"""Check that the combined settings can run hats, for both `run` and `hats validate`."""

from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.documents import format_problems
from pawl.settings.load import Layer
from pawl.settings.schema import Settings
from pawl.settings.sections.hats import Hat, HatEventLoop, HookPoint, LifecycleHooks
from pawl.settings.sections.workers import KNOWN_WORKERS, WorkerSettings
from pawl.settings.validation import KeyPath, ValidationProblem

_COORDINATOR_TOPICS = ("task.start", "task.resume")
BACKENDS = ("builtin", *KNOWN_WORKERS, "custom")
# The key in pawl's settings for each section of a Ralph file that is not under `hats.SECTION`.
_SETTING_OF_SECTION = {"cli": "worker", "hats": "hats.roles"}


def validate_hat_settings(settings: Settings, layers: list[Layer]) -> None:
    """Raise a `Fault` that lists every problem of the hats' settings, with its file and line."""
    if report := [_format_with_location(problem, layers) for problem in _find_problems(settings)]:
        raise Fault(catalog.CONFIG_INVALID, "\n".join(report))


def find_hook_problems(hooks: LifecycleHooks) -> Iterator[ValidationProblem]:
    """Yield the problems of the lifecycle hooks' settings."""
    for point, listed in hooks.events.items():
        keys = ("hooks", "events", point)
        if point not in get_args(HookPoint):
            yield ValidationProblem(
                keys, f"no such point; the points are {', '.join(get_args(HookPoint))}"
            )
        for n, hook in enumerate(listed):
            if hook.suspend_mode and hook.on_error != "suspend":
                yield ValidationProblem((*keys, n, "suspend_mode"), "needs on_error: suspend")
            if hook.name in (earlier.name for earlier in listed[:n]):
                yield ValidationProblem(
                    (*keys, n, "name"), f"{hook.name} is used twice at this point"
                )


def _find_problems(settings: Settings) -> Iterator[ValidationProblem]:
    hats = settings.hats
    if hats.event_loop.prompt and hats.event_loop.prompt_file not in (
        "",
        HatEventLoop().prompt_file,
    ):
        yield ValidationProblem(
            ("event_loop", "prompt"), "give either this or prompt_file, not both"
        )
    yield from _find_worker_problems(settings.worker, ("cli", "backend"))
    for path in sorted(hats.scratchpads):
        if ".git" in Path(path.lower()).parts:
            yield ValidationProblem(("core", "scratchpad"), f"{path} is one of git's own files")
    owners: dict[str, str] = {}
    for hat_id, hat in hats.roles.items():
        yield from _find_hat_problems(hat, ("hats", hat_id))
        for n, trigger in enumerate(hat.triggers):
            keys = ("hats", hat_id, "triggers", n)
            if trigger in _COORDINATOR_TOPICS:
                yield ValidationProblem(
                    keys, f"{trigger} is the coordinator's; set a starting_event"
                )
            elif trigger in owners:
                yield ValidationProblem(
                    keys, f"ambiguous: {trigger} already triggers {owners[trigger]}"
                )
            owners.setdefault(trigger, hat_id)
    yield from find_hook_problems(hats.hooks)


def _find_hat_problems(hat: Hat, keys: KeyPath) -> Iterator[ValidationProblem]:
    for key, text in (("name", hat.name), ("description", hat.description)):
        if not text.strip():
            yield ValidationProblem((*keys, key), "missing; every hat needs one")
    if hat.aggregate and hat.concurrency > 1:
        yield ValidationProblem((*keys, "aggregate"), "not for a hat whose concurrency is above 1")
    if hat.worker:
        yield from _find_worker_problems(hat.worker, (*keys, "backend"))


def _find_worker_problems(worker: WorkerSettings, keys: KeyPath) -> Iterator[ValidationProblem]:
    if worker.name == "custom" and not worker.command:
        yield ValidationProblem(keys, "custom needs a command")
    elif worker.name == "builtin" and (worker.command or worker.args):
        yield ValidationProblem(keys, "builtin takes no command or arguments; name another backend")
    elif worker.name not in BACKENDS and not worker.name.startswith("acp:"):
        yield ValidationProblem(
            keys, f"unknown backend {worker.name}; choose from {', '.join(BACKENDS)}"
        )


def _format_with_location(problem: ValidationProblem, layers: list[Layer]) -> str:
    """Format a problem with the file and line of the last layer that sets its key."""
    section, name = map(str, problem.keys[:2])
    setting, key = (
        _SETTING_OF_SECTION.get(section, f"hats.{section}"),
        "name" if section == "cli" else name,
    )
    for layer in reversed(layers):
        if layer.origin != "default" and key in (layer.get(setting) or ()):
            is_local = layer.is_file and "://" not in layer.source
            return format_problems(Path(layer.source) if is_local else layer.source, [problem])[0]
    return str(problem)
