"""A report as a Markdown document, and as a comment that GitHub folds."""

from collections.abc import Iterator, Sequence

from pawl.markdown import format_table
from pawl.views.reports.markup import block, code
from pawl.views.reports.report import Report
from pawl.views.summary import dollars

_MARKS = {"success": "OK", "partial": "WARN", "failed": "FAIL", "killed": "FAIL", "running": "WARN"}
_FOLDED = ("Files Modified", "Errors", "Timeline", "Diff")
_ROWS = 100
_TEXT = 4000
_DIFF = 50_000
_COMMENT_BYTES = 65_000  # GitHub refuses a comment of more than 65,536 characters.


def as_document(report: Report) -> str:
    summary = {
        "Task": code(report.task),
        "Agent": code(report.agent),
        "Model": code(report.model or ""),
        "Status": f"{_MARKS[report.status]} {report.status}",
        "Verified": "yes" if report.verified else "no",
        "Duration": f"{report.duration_seconds:.1f}s",
        "Steps": report.steps,
        "Cost": dollars(report.costs),
        "Stop Reason": report.stop_reason or "",
        "Run": code(report.run_id or ""),
    }
    parts = ["# Execution Report", "## Summary", format_table(["Field", "Value"], summary.items())]
    parts += (f"## {title}\n\n{body}" for title, body in _sections(report))
    return "\n\n".join(parts) + "\n"


def as_comment(report: Report) -> str:
    mark = "OK" if report.status == "success" else "WARN"
    text = (
        f"## {mark} architect: {code(report.task, 100)}\n\n"
        f"{report.steps} steps | {report.duration_seconds:.1f}s | {dollars(report.costs)} | "
        f"{report.status}, {'verified' if report.verified else 'not verified'}\n"
    )
    for title, body in _sections(report):
        if len((text + body).encode()) > _COMMENT_BYTES:
            text += f"\n### {title}\n\nToo long for a comment.\n"
        elif title in _FOLDED:
            text += f"\n<details>\n<summary>{title}</summary>\n\n{body}\n\n</details>\n"
        else:
            text += f"\n### {title}\n\n{body}\n"
    return text


def _sections(report: Report) -> Iterator[tuple[str, str]]:
    stages = [
        (code(stage.title or stage.name), stage.status, stage.steps, f"${stage.cost:.4f}", note)
        for stage in report.stages
        for note in [code(stage.code or stage.facts.get("branch") or "")]
    ]
    files = [(code(change.path), change.action) for change in report.files_modified]
    moments = [(each.step, code(each.tool), f"{each.duration:.2f}s") for each in report.timeline]
    sections = {
        "Failure": _failure(report),
        "Answer": report.output and block(report.output, _TEXT),
        "Stages": _table(["Stage", "Status", "Steps", "Cost", "Note"], stages),
        "Files Modified": _table(["File", "Action"], files),
        "Tests Changed": _table(["File"], [(code(path),) for path in report.tests_changed]),
        "Notices": _table(
            ["Code", "Notice"], [(code(n.code), code(n.text, _TEXT)) for n in report.notices]
        ),
        "Quality Gates": "\n\n".join(_gates(report)),
        "Errors": _table(["Error"], [(code(error),) for error in report.errors]),
        "Timeline": _table(["Step", "Tool", "Duration"], moments),
        "Diff": report.git_diff and block(report.git_diff, _DIFF, "diff"),
    }
    return ((title, body) for title, body in sections.items() if body)


def _failure(report: Report) -> str:
    if not (failure := report.failure):
        return ""
    step = f" at step {failure.step}" if failure.step else ""
    evidence, remedy = block(failure.evidence, _TEXT), block(failure.remedy, _TEXT)
    return f"{code(failure.code)}{step}\n\n{evidence}\n\nRemedy:\n\n{remedy}"


def _gates(report: Report) -> Iterator[str]:
    for gate in report.quality_gates:
        verdict = "PASS" if gate.passed else "FAIL"
        yield f"**{verdict}** {code(gate.name)}" + " (not required)" * (not gate.required)
        if gate.output and not gate.passed:
            yield block(gate.output[-_TEXT:], _TEXT)


def _table(heads: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    more = f"\n\nAnd {len(rows) - _ROWS} more." * (len(rows) > _ROWS)
    return format_table(heads, rows[:_ROWS]) + more if rows else ""
