"""Requests to the model, its replies and their cost."""

from collections.abc import Iterator

import msgspec

from pawl.failures import catalog
from pawl.journal import events
from pawl.journal.messages import Usage
from pawl.journal.state import source_of
from pawl.views.log.entry import Entry, Memory, entry

# What a failure is logged as, besides the event that carries it. Its facts are the fields.
_EVENTS_OF_FAILURE = {
    catalog.MAX_STEPS.code: ["safety.max_steps"],
    catalog.BUDGET_EXCEEDED.code: ["safety.budget_exceeded", "agent.budget_exceeded"],
    catalog.RUN_TIMEOUT.code: ["safety.timeout"],
    catalog.CONTEXT_FULL.code: ["safety.context_full"],
    catalog.INTERRUPTED.code: ["safety.user_interrupt"],
    catalog.LOOP_DETECTED.code: ["safety.loop_detected"],
    catalog.NO_TERMINAL.code: ["tool.no_tty"],
    catalog.TOOL_NOT_FOUND.code: ["tool.not_found", "tool_not_found"],
    catalog.TOOL_CALL_INVALID.code: ["tool.validation_error"],
    catalog.CALL_DECLINED.code: ["tool.cancelled"],
    catalog.INTERNAL_ERROR.code: ["tool.execution_error"],
    catalog.COMMAND_BLOCKED.code: ["run_command.blocked"],
    catalog.MCP_UNREACHABLE.code: ["mcp.discovery.server_failed"],
    catalog.COMMAND_TIMEOUT.code: ["run_command.timeout"],
}


def of_failure(code: str | None, facts: events.Facts) -> Iterator[Entry]:
    for name in _EVENTS_OF_FAILURE.get(code or "", ()):
        yield entry(name, "warning", **facts)


def model_entries(event: events.Stored, memory: Memory) -> Iterator[Entry]:
    # architect counts a model's steps from 0, and a tool's from 1.
    family = "llm.completion_stream" if memory.streams else "llm.completion"
    match event:
        case events.ModelAsked():
            fields = {"step": event.step - 1, "messages_count": event.messages + 1}
            if event.purpose == "agent":
                yield entry("agent.step.start", step=event.step - 1)
                yield entry("agent.llm.call", "info", **fields)
            yield entry(f"{family}.start", model=event.model, source=event.purpose, **fields)
        case events.ModelReplied():
            done = f"{family}.complete" if memory.streams else f"{family}.success"
            yield from _of_a_reply(memory, event, done)
        case events.ModelFailed():
            memory.spent += event.usd
            why = {"error": event.evidence, "error_type": event.code}
            yield entry(f"{family}.error", "info", **why)
            yield entry("agent.llm_error", "warning", step=event.step - 1, **why)
            if event.wait is not None:
                yield entry("llm.retry", attempt=event.tries, wait_seconds=event.wait, **why)
        case events.SpendWarned():
            spend = {"warn_at_usd": event.warn_at_usd, "total_cost_usd": event.spent_usd}
            yield entry("cost_tracker.warn_threshold", "warning", **spend)


def _of_a_reply(memory: Memory, event: events.ModelReplied, done: str) -> Iterator[Entry]:
    reply, step = event.reply, event.step - 1
    usage, calls = msgspec.structs.asdict(reply.usage or Usage()), reply.calls
    memory.spent += event.usd
    yield entry(
        done,
        finish_reason=reply.finish,
        tool_calls_count=len(calls),
        usage=usage,
        seconds=round(event.seconds, 3),
    )
    yield entry(
        "cost_tracker.record",
        step=step,
        model=reply.model,
        cost_usd=event.usd,
        total_cost_usd=memory.spent,
        source=source_of(memory.scope, event.purpose),
        estimated=event.estimated,
        **usage,
    )
    if event.purpose == "agent":
        memory.totals.update(turns=1, steps=bool(calls), calls=len(calls))
        yield entry("agent.llm.response", step=step, tool_calls=len(calls), text=reply.text)
    if calls:
        names = [call.name for call in calls]
        yield entry("agent.tool_calls_received", step=step, count=len(calls), tools=names)


def context_entries(event: events.Stored, memory: Memory) -> Iterator[Entry]:
    match event:
        case events.Masked():
            yield entry("context.window_enforced", "info", removed_messages=event.messages)
        case events.Summarised():
            yield entry("context.compressing", "info", old_messages=event.messages)
            sizes = {"original_messages": event.messages, "compressed_messages": 2}
            yield entry("context.compressed", "info", **sizes)
        case events.Told(code=str(code)):
            yield entry("agent.feedback", "warning", code=code, message=event.text)
        case events.ModelAsked(purpose="summary"):
            yield entry("agent.summarising", step=event.step)


def tool_entries(event: events.Stored, memory: Memory) -> Iterator[Entry]:
    match event:
        case events.ToolStarted():
            memory.arguments[memory.scope] = event.arguments
            call = {"tool": event.tool, "args": event.arguments}
            origin = {"is_mcp": bool(event.mcp_server), "mcp_server": event.mcp_server}
            yield entry("agent.tool_call.execute", step=event.step, **origin, **call)
            yield entry("tool.call.start", **call)
            if event.tool == "run_command":
                shown = {key: event.arguments.get(key) for key in ("command", "cwd", "timeout")}
                yield entry("run_command.execute", "info", **shown)
        case events.ServersConnected():
            servers = {"servers_success": event.reached, "servers_failed": event.failed}
            yield entry("mcp.discovery.complete", "info", tools_registered=event.tools, **servers)
        case events.ToolFinished():
            yield from _of_a_result(event, memory.arguments.pop(memory.scope, {}))


def _of_a_result(event: events.ToolFinished, arguments: events.Facts) -> Iterator[Entry]:
    error = event.output.removeprefix("Error: ") if event.code else None
    outcome = {"tool": event.tool, "success": not event.code}
    command = {"command": arguments.get("command")} if event.tool == "run_command" else {}
    yield from of_failure(event.code, {"tool": event.tool, "error": error} | command | event.facts)
    if command and event.code in (None, catalog.COMMAND_FAILED.code):
        status = event.facts.get("exit_code", 0)
        yield entry("run_command.complete", exit_code=status, success=not status, **command)
    yield entry(
        "tool.call.complete", output_length=len(event.output), has_error=bool(error), **outcome
    )
    yield entry(
        "agent.tool_call.complete",
        "info",
        step=event.step,
        args=arguments,
        error=error,
        code=event.code,
        seconds=round(event.seconds, 3),
        **outcome,
    )


_EVENT_OF_BREACH = {
    catalog.FILE_PROTECTED.code: "file_blocked",
    catalog.FILE_SENSITIVE.code: "sensitive_file_blocked",
    catalog.CODE_RULE_BROKEN.code: "code_rule_violation",
    catalog.CODE_RULE_WARNING.code: "code_rule_violation",
    catalog.FILES_LIMIT.code: "files_limit",
    catalog.LINES_LIMIT.code: "lines_limit",
    catalog.COMMANDS_LIMIT.code: "commands_limit",
    catalog.COMMAND_FORBIDDEN.code: "command_blocked",
}


def guardrail_entries(event: events.Stored, memory: Memory) -> Iterator[Entry]:
    match event:
        case events.Noticed(code=catalog.CODE_RULE_WARNING.code):
            yield _breach(event.code, event.facts, "warned")
            yield entry("agent.code_rule.warning", "warning", msg=event.evidence)
        case events.Noticed() if event.code in _EVENT_OF_BREACH:
            yield _breach(event.code, event.facts, "undone")
        case events.ToolFinished(code=str(code)) if code in _EVENT_OF_BREACH:
            outcome = "undone" if "undone" in event.facts else "refused"
            if outcome == "refused":  # What is undone has had a notice of its own.
                yield _breach(code, event.facts, outcome)
            by = "code_rule" if code == catalog.CODE_RULE_BROKEN.code else "guardrail"
            call = {"step": event.step, "tool": event.tool, "outcome": outcome}
            yield entry(f"agent.tool_call.blocked_by_{by}", "warning", **call)


def _breach(code: str, facts: events.Facts, outcome: str) -> Entry:
    name = f"command_{facts['use']}_blocked" if "use" in facts else _EVENT_OF_BREACH[code]
    return entry(f"guardrail.{name}", "warning", **facts, outcome=outcome)


_EVENT_OF_FAILURE = {
    catalog.HOOK_DENIED.code: "hook.denied",
    catalog.HOOK_CRASHED.code: "hook.error",
    catalog.HOOK_TIMEOUT.code: "hook.timeout",
}


def hook_entries(event: events.Stored, memory: Memory) -> Iterator[Entry]:
    match event:
        case events.HookFinished():
            hook = {"hook": event.name, "hook_event": event.event, "exit_code": event.exit_code}
            if name := _EVENT_OF_FAILURE.get(event.code or ""):
                yield entry(name, "warning", **hook | event.facts)
            yield entry(
                "agent.hook.complete",
                "info",
                step=event.step,
                tool=event.tool,
                success=not event.code,
                detail=event.output,
                code=event.code,
                seconds=round(event.seconds, 3),
                **hook,
            )
        case events.ToolFinished(code=catalog.HOOK_DENIED.code):
            call = {"step": event.step, "tool": event.tool}
            yield entry("agent.tool_call.blocked_by_hook", "warning", **call | event.facts)


def gate_entries(event: events.Stored, memory: Memory) -> Iterator[Entry]:
    if isinstance(event, events.GateFinished) and not event.trial:
        fields = {"name": event.name, "passed": not event.code, "required": event.required}
        yield entry("guardrail.quality_gate", "info", output=event.output, **fields)
        if event.code == catalog.GATE_TIMEOUT.code:
            yield entry("guardrail.quality_gate_timeout", "warning", name=event.name)
        if event.code and event.required:
            yield entry("guardrail.quality_gates_failed", "warning", failed=[event.name])


_NAMES = {
    "review": "auto_review.complete",
    "eval": "eval.basic.complete",
    "subagent": "dispatch.complete",
}


def subagent_entries(event: events.Stored, memory: Memory) -> Iterator[Entry]:
    if isinstance(event, events.AsideFinished):
        yield entry(_NAMES[event.purpose], "info", steps=event.steps, cost=event.usd, **event.facts)
