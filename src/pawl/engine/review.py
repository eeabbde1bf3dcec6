"""The checks that ask a model: a review of the diff, and an evaluation of whether the task is done.

Each is made by a fresh agent that saw none of the work.
"""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from pawl.engine.build_worker import is_built_in
from pawl.engine.completion_tag import claims_tag
from pawl.engine.job import Job
from pawl.engine.run import Run
from pawl.engine.subagents import Subagent
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.sections.workers import WorkerSettings
from pawl.tools.built_in import READ_TOOLS
from pawl.tools.context import AttemptContext
from pawl.workers import prompts
from pawl.workers.profiles import Profile, find_profile

_LARGEST_PART = 120_000
_APPROVAL = "no issues found"
_REQUEST = """\
Another agent was given the task below. Review its change, which is already in the workspace. \
If you find no fault, answer only: No issues found

<task>
{task}
</task>

The diff, part {number} of {count}. Any other part has a reviewer of its own.

{diff}"""
_FIX_PASS = "If a finding is mistaken, say why instead. End with your whole final answer again."
_SIGN_OF_A_FINDING = re.compile(
    r"^\s*([-*+\u2022]|\d+[.)])\s|\w\.\w+:\d|\bline \d"
    r"|\b(but|however|except|otherwise|although|though|apart from|aside from|other than|besides)\b",
    re.MULTILINE,
)
_EVALUATOR = Profile(
    "evaluation", "Judges whether a task is done", prompts.EVALUATE, READ_TOOLS, 15
)


def _diff_in_parts(run: Run, job: Job, context: AttemptContext) -> list[str]:
    """Return the attempt's diff, less ignored and sensitive files, in parts that fit a prompt."""
    baseline = context.baseline
    if job.since:
        baseline = baseline.for_attempt(run.state.attempts[job.since])
    now, start = baseline.take_snapshot(), baseline.base_snapshot()
    changed = [change.path for change in baseline.snapshots.changes(start, now)]
    if not (shown := [path for path in changed if not context.guard.is_hidden(path)]):
        return []
    diff = baseline.snapshots.diff(start, now, shown if shown != changed else ())
    # A secret that is cut in two would no longer be recognised.
    return split_diff(context.journal.secrets.redactor.redact(diff), _part_size(run, job))


def split_diff(diff: str, size: int) -> list[str]:
    """Split a diff into parts of about `size`. Only a file that is larger is itself divided."""
    parts: list[str] = []
    for file in filter(None, re.split(r"(?m)^(?=diff --git )", diff)):
        for piece in _split_file(file, size):
            if parts and len(parts[-1]) + len(piece) <= size:
                parts[-1] += piece
            else:
                parts.append(piece)
    return parts


def _split_file(file: str, size: int) -> Iterator[str]:
    """Yield pieces of one file's diff, each of which begins with the line that names the file."""
    heading, _, rest = file.partition("\n")
    while rest:
        end = len(rest) if len(rest) <= size else rest.rfind("\n", 0, size) + 1 or size
        yield f"{heading}\n{rest[:end]}"
        rest = rest[end:]


def _part_size(run: Run, job: Job) -> int:
    """Return one character for each token of the window, leaving most for reading the code."""
    size = min(_LARGEST_PART, run.settings.context.max_context_tokens or _LARGEST_PART)
    if is_built_in(run, job):
        return min(size, run.gateway.prompt_capacity(job.model or run.settings.llm.model or ""))
    return size


def review_work(run: Run, job: Job, context: AttemptContext) -> Fault | None:
    """Review the diff, and return findings to fix. After the last fix pass, only report them."""
    settings, conversation = run.settings.auto_review, run.state.conversations[job.name]
    if settings.review_model:
        job = replace(job, model=settings.review_model, worker=WorkerSettings())
    parts, findings = _diff_in_parts(run, job, context), []
    for number, diff in enumerate(parts, 1):
        request = _REQUEST.format(task=job.task, number=number, count=len(parts), diff=diff)
        key = f"{conversation.steps}-{zlib.crc32(request.encode()):08x}"
        findings.append(_ask_reviewer(Subagent(run, job, context, "review", key), request))
    if not any(findings):
        return None
    evidence = "\n\n".join(["The review found:", *filter(None, findings)])
    fault = Fault(catalog.REVIEW_FINDINGS, evidence)
    if conversation.fed_back[fault.row.code] < settings.max_fix_passes:
        return Fault(fault.row, f"{evidence}\n\n{_FIX_PASS}")
    context.journal.notice(fault)
    return None


def is_approval(answer: str) -> bool:
    """Return whether a reviewer's answer approves the work.

    In doubt it does not, since a needless fix pass costs less than a finding that is dropped.
    """
    answer = answer.lower()
    return claims_tag(answer, _APPROVAL) and not _SIGN_OF_A_FINDING.search(answer)


def _ask_reviewer(agent: Subagent, request: str) -> str:
    reviewer = replace(find_profile("review", agent.run.settings), tools=READ_TOOLS)

    def ask() -> str:
        try:
            answer = agent.ask(reviewer, request)
        except Fault as fault:
            if fault.row.ends_run or fault is agent.context.halt.fault:
                raise
            evidence = f"The review failed, so the work is not approved: {fault.evidence}"
            agent.context.journal.notice(Fault(catalog.REVIEW_FAILED, evidence))
            agent.record_end(approved=False, has_issues=None, error=fault.row.code)
            return ""
        approved = is_approval(answer)
        agent.record_end(approved=approved, has_issues=not approved)
        return "" if approved else answer

    return agent.run.once(agent.journal.scope, str, ask)


class EvaluationResult(Struct, frozen=True):
    """What the evaluating model answers."""

    completed: bool
    confidence: Annotated[float, Meta(ge=0, le=1)]
    issues: tuple[str, ...] = ()


def evaluate_work(run: Run, job: Job, context: AttemptContext, answer: str) -> Fault | None:
    """Return criticism if the task seems unfinished, or raise it if no retry is left."""
    settings, conversation = run.settings.evaluation, run.state.conversations[job.name]
    agent = Subagent(run, job, context, "eval", str(conversation.steps))
    judgement = run.once(
        agent.journal.scope, EvaluationResult, lambda: _ask_evaluator(agent, answer)
    )
    if judgement.completed and judgement.confidence >= settings.confidence_threshold:
        return None
    verdict = (
        f"Self-evaluation judged the task {'done' if judgement.completed else 'unfinished'}, with "
        f"confidence {judgement.confidence:g} (the threshold is {settings.confidence_threshold:g})."
    )
    evidence = "\n- ".join([verdict, *judgement.issues])
    fault = Fault(catalog.JUDGED_UNFINISHED, evidence, output=answer)
    if settings.mode == "full" and conversation.fed_back[fault.row.code] < settings.max_retries:
        return fault
    raise fault


def _ask_evaluator(agent: Subagent, answer: str) -> EvaluationResult:
    first, *more = _diff_in_parts(agent.run, agent.job, agent.context) or ["No file changed."]
    rest = "\n[The diff goes on. Read the files for the rest.]" if more else ""
    request = f"<task>\n{agent.job.task}\n</task>\n\n<answer>\n{answer}\n</answer>\n\n{first}{rest}"
    try:
        judgement = _parse_evaluation(agent.ask(_EVALUATOR, request))
    except Fault as fault:
        if fault.row.ends_run or fault is agent.context.halt.fault:
            raise
        judgement = EvaluationResult(False, 0, (f"The evaluation failed: {fault.evidence}",))
    agent.record_end(
        completed=judgement.completed,
        confidence=judgement.confidence,
        issues_count=len(judgement.issues),
    )
    return judgement


def _parse_evaluation(reply: str) -> EvaluationResult:
    """Read the JSON object in a reply, around which models put fences and prose."""
    for start in (index for index, character in enumerate(reply) if character == "{"):
        with suppress(msgspec.DecodeError):
            text = reply[start : reply.rfind("}") + 1]
            return msgspec.json.decode(text, type=EvaluationResult, strict=False)
    return EvaluationResult(
        False, 0, (f"The evaluating model's reply could not be read: {reply[:500]}",)
    )
