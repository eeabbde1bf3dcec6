"""The summary that is printed when a run ends."""

from msgspec.structs import replace

from pawl.views.result import Costs, Result, Stage
from pawl.views.terminal_text import format_failure, format_stage, one_line, style

_MARKS = {"created": "+", "modified": "~", "deleted": "-"}
_FILES_SHOWN = 20


def format_summary(result: Result) -> str:
    """Return a run's stages, changed files, notices, verdict and totals as lines of text."""
    lines = ["", *map(_format_stage_row, result.stages)]
    for change in result.files_modified[:_FILES_SHOWN]:
        lines.append(f"  {_MARKS[change.action]} {one_line(change.path)}")
    if (more := len(result.files_modified) - _FILES_SHOWN) > 0:
        lines.append(f"  and {more} more files")
    if result.tests_changed:
        lines.append(f"  Tests changed: {one_line(', '.join(result.tests_changed), 400)}")
    lines += (f"  [{notice.code}] {one_line(notice.text, 400)}" for notice in result.notices)
    lines.append(_format_verdict(result))
    lines.append(
        f"Status: {result.status} ({result.stop_reason.upper()}) | Steps: {result.steps} | "
        f"Tool calls: {len(result.tools_used)} | {format_cost(result.costs)} | Run: {result.run_id}"
    )
    return "\n".join(lines)


def format_cost(costs: Costs) -> str:
    """Return the total cost in dollars, marked if it is an estimate."""
    return f"${costs.total_cost_usd:.4f}" + " (estimated)" * costs.estimated


def _format_verdict(result: Result) -> str:
    if result.failure:
        return f"{style('⚡ Stopped', fg='red', bold=True)} {format_failure(result.failure)}"
    if result.verified:
        return style("✅ Done and verified: pawl ran the gates, and they pass.", fg="green")
    return style("✅ Done, but not verified: no required gate (--check) was run.", "yellow")


def format_tokens_and_cost(costs: Costs) -> str:
    """Return a line with the cost and the counts of input, cached and output tokens."""
    return (
        f"Cost: {format_cost(costs)} for {costs.total_input_tokens:,} tokens in "
        f"({costs.total_cached_tokens:,} cached) and {costs.total_output_tokens:,} out"
    )


def _format_stage_row(stage: Stage) -> str:
    if stage.status == "running":  # The run ended in the middle of this stage.
        stage = replace(stage, status="stopped")
    why = stage.detail if stage.status == "failed" else ""
    note = stage.facts.get("branch") or stage.code or why
    return f"  {format_stage(stage)} {style(one_line(note), dim=True)}".rstrip()
