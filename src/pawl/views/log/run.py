"""Iterations, steps and tasks: the `ralph.`, `pipeline.` and `parallel.` families."""

from collections.abc import Iterator

from pawl.failures import catalog
from pawl.journal import events
from pawl.journal.state import attempt_of
from pawl.views.log.attempt import of_failure
from pawl.views.log.entry import Entry, Memory, entry
from pawl.views.result import ending


def run_entries(event: events.Stored, memory: Memory) -> Iterator[Entry]:
    match event:
        case events.RunStarted():
            memory.run_id = event.run_id
            memory.streams = event.settings.llm.stream
            memory.opening = {"prompt": event.task, "timeout": event.settings.run.timeout}
            yield entry("config.loaded", "info", run_id=event.run_id, **_chosen(event))
        case events.RunResumed():
            yield entry("session.loaded", "info", session_id=memory.run_id)
        case events.AgentStarted():
            limits = {"max_steps": event.max_steps, "allowed_tools": event.tools}
            yield entry("agent.loop.start", "info", **memory.opening, **limits)
            yield entry("tools.registered", "info", tools=event.tools)
        case events.SnapshotTaken(step=int(step)):
            made = {"step": step, "hash": event.snapshot, "files": event.files}
            yield entry("checkpoint.created", "info", **made)
        case events.Confined():
            yield entry("sandbox.entered", "info", tier=event.tier, detail=event.detail)
        case events.SnapshotTaken():
            yield entry("snapshot.taken", label=event.label, snapshot=event.snapshot)
        case events.Noticed():
            yield entry("notice", "warning", code=event.code, message=event.evidence)
            yield from of_failure(event.code, event.facts)
        case events.AttemptFinished():
            yield from _of_the_ending(memory, event.verdict)


def _of_the_ending(memory: Memory, verdict: events.Verdict) -> Iterator[Entry]:
    status, reason, _ = ending(failure := verdict.failure)
    if failure:
        facts = {"step": failure.step, "error": failure.evidence, "total_cost": memory.spent}
        yield from of_failure(failure.code, facts | verdict.facts)
    else:
        preview = (verdict.output or "")[:200]
        fields = {"reason": reason, "output_preview": preview, "cost": memory.spent}
        yield entry("agent.complete", "info", step=memory.totals["turns"] - 1, **fields)
    yield entry(
        "agent.loop.complete",
        "info",
        status=status,
        stop_reason=reason,
        total_steps=memory.totals["steps"],
        total_tool_calls=memory.totals["calls"],
        verified=verdict.verified,
        failure=failure and failure.code,
    )


def _chosen(started: events.RunStarted) -> Entry:
    settings = started.settings
    return {
        "model": settings.llm.model,
        "workspace": settings.workspace.root,
        "gates": [gate.command for gate in settings.guardrails.quality_gates],
        "checks": started.arguments.get("checks"),
        "budget_usd": settings.costs.budget_usd,
    }


_STATUSES = {"passed": "success", "rolled_back": "failed"}
_GATES_FAILED = catalog.GATE_FAILED.code


def stage_entries(event: events.Stored, memory: Memory) -> Iterator[Entry]:
    stages = memory.stages
    match event:
        case events.RunStarted():
            stages.workflow, stages.task, stages.began = event.workflow, event.task, memory.at
            if event.workflow == "pipeline":
                yield _pipeline_start(event)
        case events.ModelReplied():
            stages.usd[attempt_of(memory.scope)] += event.usd
            stages.steps[attempt_of(memory.scope)] += event.purpose == "agent"
        case events.GateFinished(trial=None):
            stages.gates[attempt_of(memory.scope)][event.name] = not event.code
        case events.StageChanged() if event.kind in _OF_KIND:
            if event.status == "running":
                stages.begun.add(event.name)
            yield from _OF_KIND[event.kind](event, memory)
        case events.RunFinished():
            yield from _of_the_end(event.verdict, memory)


def _pipeline_start(started: events.RunStarted) -> Entry:
    steps, first = started.arguments["definition"]["steps"], started.arguments["first"]
    fields = {"total_steps": len(steps), "from_step": steps[first]["name"] if first else None}
    return entry("pipeline.start", "info", name=started.task, **fields)


def _iteration(stage: events.StageChanged, memory: Memory) -> Iterator[Entry]:
    number = stage.facts["number"]
    if stage.status == "running":
        yield entry("ralph.iteration_start", "info", iteration=number, max=stage.facts["of"])
        return
    for name, passed in stage.facts["checks"].items():
        yield entry("ralph.check", "info", iteration=number, name=name, passed=passed)
    if stage.code and stage.code != _GATES_FAILED:
        yield entry("ralph.iteration_error", "warning", iteration=number, error=stage.detail)
    elif stage.status == "failed" and not stage.code:
        yield entry("ralph.checks_passed_no_tag", "info", iteration=number)


def _step(stage: events.StageChanged, memory: Memory) -> Iterator[Entry]:
    step, facts = stage.title, stage.facts
    if stage.status == "running":
        place = {"index": facts["index"], "total": facts["total"]}
        yield entry("pipeline.step_start", "info", step=step, **place)
        return
    if stage.status == "skipped":
        yield entry("pipeline.step_skipped", "info", step=step, reason=stage.detail)
        return
    if stage.code == _GATES_FAILED:
        failed = [name for name, passed in memory.stages.gates[stage.name].items() if not passed]
        yield entry("pipeline.step_checks_failed", "warning", step=step, failed=failed)
    elif stage.code:
        yield entry("pipeline.step_error", "error", step=step, error=stage.detail)
    if facts.get("checkpoint"):
        yield entry("pipeline.checkpoint_created", "info", step=step)
    yield entry("pipeline.step_done", "info", step=step, **_outcome(stage, memory))


def _task(stage: events.StageChanged, memory: Memory) -> Iterator[Entry]:
    who = {"worker": stage.facts.get("worker"), "task": stage.name}
    if stage.status == "running":
        place = {name: stage.facts.get(name) for name in ("path", "branch", "model")}
        yield entry("parallel.worktree_created", "info", **who, **place)
    elif stage.status != "queued":
        if stage.code:
            yield entry("parallel.worker_error", "error", **who, error=stage.detail)
        yield entry("parallel.worker_done", "info", **who, **_outcome(stage, memory))


_OF_KIND = {"iteration": _iteration, "step": _step, "task": _task}


def _outcome(stage: events.StageChanged, memory: Memory) -> Entry:
    stages = memory.stages
    attempts = [name for name in stages.usd if f"{name}-".startswith(f"{stage.name}-")]
    status: str = _STATUSES.get(stage.status, stage.status)
    return {
        "status": catalog.ROWS[stage.code].status if stage.code else status,
        "cost": round(sum(stages.usd[name] for name in attempts), 8),
        "steps": sum(stages.steps[name] for name in attempts),
    }


def _of_the_end(verdict: events.Verdict, memory: Memory) -> Iterator[Entry]:
    stages, failure = memory.stages, verdict.failure
    count, elapsed = len(stages.begun), round(memory.at - stages.began, 2)
    if stages.workflow == "loop":
        if failure and failure.row is catalog.BUDGET_EXCEEDED:
            yield entry("ralph.budget_exhausted", "warning", cost=memory.spent)
        elif failure and failure.row is catalog.RUN_TIMEOUT:
            yield entry("ralph.timeout", "warning", elapsed=elapsed)
        totals = {"total_cost": memory.spent, "total_time": elapsed}
        yield entry("ralph.complete", "info", iterations=count, **totals)
    elif stages.workflow == "pipeline":
        yield entry("pipeline.complete", "info", name=stages.task, steps_executed=count)
    elif stages.workflow == "parallel" and failure:
        yield entry("parallel.run_error", "error", error=failure.evidence)
