"""What every format of report says. As JSON it has architect's keys, and then ours."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from pawl.diagnosis.diagnose import diagnose
from pawl.failures.fault import Failure
from pawl.failures.rows import Status, StopReason
from pawl.journal import runs
from pawl.journal.events import Change, DiffTaken
from pawl.journal.state import RunState
from pawl.views.result import Costs, GateResult, Notice, Result, Stage


class Moment(Struct, frozen=True):
    step: int
    tool: str
    duration: float


class Report(Struct, frozen=True, kw_only=True):
    task: str
    agent: str
    model: str | None
    status: Status | Literal["killed", "running"]
    duration_seconds: float
    steps: int
    total_cost: float
    files_modified: tuple[Change, ...]
    quality_gates: tuple[GateResult, ...]
    errors: tuple[str, ...]
    git_diff: str | None
    timeline: tuple[Moment, ...]
    stop_reason: StopReason | None
    run_id: str | None
    verified: bool
    failure: Failure | None
    output: str | None
    stages: tuple[Stage, ...]
    tests_changed: tuple[str, ...]
    notices: tuple[Notice, ...]
    costs: Costs

    @classmethod
    def of(cls, state: RunState) -> "Report":
        started, result = state.started, Result.of(state)
        agent = started.arguments.get("agent", started.workflow)
        work = state.work or DiffTaken("", result.files_modified)
        result = replace(result, files_modified=work.changes)
        return cls.around(result, started.task, agent, work.diff, _timeline(state, result))

    @classmethod
    def around(
        cls,
        result: Result,
        task: str = "",
        agent: str = "",
        diff: str = "",
        timeline: tuple[Moment, ...] = (),
    ) -> "Report":
        """A run that could not start has a result, and nothing else."""
        errors = [f"{use.name}: {use.error}" for use in result.tools_used if use.error]
        if result.failure:
            errors.append(f"[{result.failure.code}] {result.failure.evidence}")
        shared = set(cls.__struct_fields__) & set(result.__struct_fields__)
        return cls(
            task=task,
            agent=agent,
            total_cost=result.cost,
            errors=tuple(errors),
            git_diff=diff or None,
            timeline=timeline,
            **{name: getattr(result, name) for name in shared},
        )


def _timeline(state: RunState, result: Result) -> tuple[Moment, ...]:
    """The stages of a workflow that has them, and otherwise the calls."""
    if not result.stages:
        return tuple(Moment(step, tool, round(took, 2)) for step, tool, took in state.call_times)
    return tuple(
        Moment(number, stage.title or stage.name, round(state.stage_seconds[stage.name], 2))
        for number, stage in enumerate(result.stages, 1)
    )


def report_on(state: RunState) -> Report:
    report, run_id = Report.of(state), state.started.run_id
    if state.verdict:
        return report
    if runs.is_running(run_id):
        return replace(report, status="running", stop_reason=None)
    return replace(report, status="killed", stop_reason=None, failure=diagnose(run_id).symptom)
