"""What a job asks of its workers, and which of the submitter's settings go with it."""

from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Struct

from pawl.engine.run import Run, Workflow
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.events import Verdict
from pawl.settings.load import amend
from pawl.settings.schema import Settings
from pawl.workers.profiles import BUILT_IN
from pawl.workflows.plans.run_slice import SliceRun
from pawl.workflows.plans.workflow import RunPlan
from pawl.workflows.single import Single

_TRAVELLING = (
    *("agents.", "auto_review.", "checkpoints.", "context.", "evaluation.", "guardrails."),
    *("language", "quorum.", "run.gate_rounds", "run.max_steps", "workspace.allow_delete"),
    *("llm.model", "llm.fallback", "llm.max_output_tokens", "llm.reasoning_effort"),
    *("commands.enabled", "commands.allowed_only", "commands.blocked_patterns"),
    *("commands.default_timeout", "commands.max_output_lines", "costs.attempt_budget_usd"),
    *("parallel.budget_per_worker", "parallel.timeout_per_worker"),
    *("plans.escalation", "plans.gate_timeout", "plans.max_retries", "plans.slice_timeout"),
    *("worktrees.setup", "worktrees.timeout"),
)
_ADDING = ("guardrails.", "commands.blocked_patterns")
_STRICTER: dict[str, Callable[..., Any]] = {
    "commands.allowed_only": max,
    "commands.enabled": min,
    "costs.attempt_budget_usd": lambda *caps: min(filter(None, caps), default=0),
    "guardrails.enabled": max,
    "guardrails.max_commands_executed": min,
    "guardrails.max_files_modified": min,
    "guardrails.max_lines_changed": min,
    "guardrails.require_test_after_edit": max,
    "workspace.allow_delete": min,
}
_FOR_THE_SUBMITTER = (
    *("costs.budget_usd", "logging.", "parallel.", "report.", "sessions.", "workspace.root"),
)


class Task(Struct, frozen=True, forbid_unknown_fields=True):
    task: str
    remote: str = ""
    """Empty for the job's own."""
    commit: str = ""
    """Or a branch or a tag. Empty for the submitter's commit, or another remote's HEAD."""


class _OneSlice(RunPlan, frozen=True):
    """A plan of which one slice runs. The job's last task also answers for the earlier gates."""

    passed: tuple[str, ...] | None = None
    """For the last task, the slices that the job's other tasks have done."""

    def conclude_slices(
        self, run: Run, slices: dict[str, SliceRun], done: dict[str, Verdict]
    ) -> Verdict:
        if self.passed is None:
            return super().conclude_slices(run, {name: slices[name] for name in done}, done)
        # These name no snapshot, so their gates run again. A slice need not have left a commit.
        earlier = dict.fromkeys(self.passed, Verdict(verified=True))
        return super().conclude_slices(run, slices, earlier | done)


class Spec(Struct, frozen=True):
    tasks: tuple[Task, ...]
    agent: str = "build"
    checks: tuple[str, ...] = ()
    plan: RunPlan | None = None
    """If there is one, each task is the id of a slice."""
    folder: str = ""
    """The workspace's place in the job's own repository."""
    settings: dict[str, Any] = {}

    def workflow(self, task: Task) -> Workflow:
        if not self.plan:
            return Single(task.task, self.agent, self.checks)
        others = (part.id for part in self.plan.plan.slices if part.id != task.task)
        skipped = dict.fromkeys(others, "It is another task of the job.")
        passed = tuple(each.task for each in self.tasks[:-1]) if task == self.tasks[-1] else None
        plan = msgspec.structs.replace(self.plan, skipped=skipped)
        return _OneSlice(**msgspec.structs.asdict(plan), passed=passed)

    def title(self, task: Task) -> str:
        titles = {part.id: part.title for part in self.plan.plan.slices} if self.plan else {}
        return f"Slice {task.task}: {titles[task.task]}" if titles else task.task

    def over(self, own: Settings) -> Settings:
        """A worker's settings for this job. Its own guardrails can only grow stricter."""
        given = {
            key + "+" * (key.startswith(_ADDING) and isinstance(value, list)): value
            for key, value in self.settings.items()
            if _travels(key) and not isinstance(value, dict)  # A table could hold any key.
        }
        for key, stricter in _STRICTER.items():
            if given.get(key) is not None and (mine := attrgetter(key)(own)) is not None:
                given[key] = stricter(given[key], mine)
        return amend(own, given | dict(_narrowed_tools(given, own)))


def _narrowed_tools(given: dict[str, Any], own: Settings) -> Iterator[tuple[str, list[str]]]:
    """An agent that the worker does not know is held to the tools of its `build`."""
    for name in {key.split(".")[1] for key in given if key.startswith("agents.")}:
        mine = own.agents.get(name if name in {*own.agents, *BUILT_IN} else "build")
        if mine and (allowed := mine.allowed_tools):
            key = f"agents.{name}.allowed_tools"
            if not (tools := [tool for tool in given.get(key) or allowed if tool in allowed]):
                raise Fault(catalog.CONFIG_INVALID, f"{key}: this worker allows none of them.")
            yield key, tools


def travelling(settings: Settings) -> dict[str, Any]:
    return {key: value for key, value in _chosen(settings) if _travels(key)}


def staying(settings: Settings) -> list[str]:
    """The keys that were set, and that only a worker may set for itself."""
    keys = (key for key, _ in _chosen(settings))
    return [key for key in keys if not _travels(key) and not key.startswith(_FOR_THE_SUBMITTER)]


def _travels(key: str) -> bool:
    return key.startswith(_TRAVELLING) and not key.endswith(".confirm_mode")


def _chosen(settings: Settings) -> Iterator[tuple[str, Any]]:
    usual = amend(Settings(), {})
    return _differences(*(msgspec.json.decode(msgspec.json.encode(s)) for s in (settings, usual)))


def _differences(
    values: dict[str, Any], usual: dict[str, Any], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _differences(value, usual.get(name) or {}, f"{prefix}{name}.")
        elif value != usual.get(name):
            yield prefix + name, value
