"""Write lessons to the project's memory, and put them into later prompts.

Nobody corrects an unattended run, so what it learns from are the gates that it fixed.
"""

import re
import time
from collections.abc import Iterable, Iterator

from pawl.engine.run import Run
from pawl.failures.fault import Fault
from pawl.journal.events import GateFinished, Verdict
from pawl.journal.reader import JournalReader
from pawl.journal.writer import Journal
from pawl.memory.store import Memory, MemoryEntry, format_entries
from pawl.tools.context import AttemptContext
from pawl.tools.file_access import escape_path

_PROMPT_CHARACTERS = 8000
_MOST_FILES = 5
_SYMPTOM_CHARACTERS = 200


def memory_prompt(run: Run) -> str:
    """Return the project's notes as the end of a prompt. Worktrees share the workspace's."""
    notes = format_entries(run.formats.project_memory(run.root).search(), _PROMPT_CHARACTERS)
    return notes and f"\n\nNotes from earlier work here, which may be out of date:\n{notes}"


def record_lessons(run: Run, context: AttemptContext, verdict: Verdict) -> None:
    """Write a lesson for each gate that failed earlier and passes after this attempt."""
    if not (verdict.verified and verdict.changes):
        return
    files = name_changed_files(verdict)
    texts = (
        f"`{gate.command}` failed ({error_line(gate)}) and passed after work on {files}."
        for gate in _fixed_failures(run, context)
    )
    write_lessons(run.formats.project_memory(run.root), "correction", texts, context.journal)


def write_lessons(memory: Memory, kind: str, texts: Iterable[str], journal: Journal) -> None:
    """Store lessons, dated and without secrets. A fault stops that, and is only a notice."""
    try:
        for text in texts:
            redacted = journal.secrets.redactor.redact(text)
            memory.add(MemoryEntry(kind, redacted, time.strftime("%Y-%m-%d")))
    except Fault as fault:
        journal.notice(fault)


def _fixed_failures(run: Run, context: AttemptContext) -> Iterator[GateFinished]:
    """Yield the gate failures that this attempt ended. In a loop, an earlier one met them."""
    failing: dict[str, GateFinished] = {}
    for record in JournalReader(context.journal.file.path):
        gate, attempt = record.event, run.state.attempts.get(record.scope)
        is_here = attempt and attempt.started.root == str(context.root)
        if is_here and isinstance(gate, GateFinished) and not gate.trial:
            if gate.code:
                failing[gate.command] = gate
            elif (
                failure := failing.pop(gate.command, None)
            ) and record.scope == context.journal.scope:
                yield failure


def name_changed_files(verdict: Verdict) -> str:
    """Return the first few files that a verdict lists as changed, as text."""
    return ", ".join(escape_path(change.path) for change in verdict.changes[:_MOST_FILES])


def error_line(gate: GateFinished) -> str:
    """Return the line of a failed gate's output that best says what went wrong."""
    lines = gate.output.strip().splitlines() or [f"exit {gate.exit_code}"]
    errors = [line for line in lines if re.search("error|assert", line, re.IGNORECASE)]
    return (errors or lines)[-1].strip()[:_SYMPTOM_CHARACTERS]
