"""What is worth knowing about a run besides its cause, even if it passed."""

import re
from collections import defaultdict
from collections.abc import Iterator

from pawl.diagnosis.root_cause import STUMBLES
from pawl.diagnosis.symptoms import History, Trouble
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.workers.prompts import INSTRUCTIONS_HEADING

_ROUTINE = (catalog.COMMAND_FAILED.code, catalog.WORKER_CALL_FAILED.code, catalog.GAVE_UP.code)
_SLOW_HOOK_SECONDS = 2
_WORTH_CACHING = 50_000
"""Input tokens, over at least `_SEVERAL` turns."""
_SEVERAL = 5
_FEW_WORDS = 8
_NAMES_SOMETHING = re.compile(r"\w[./_]\w|[`#(\d]|[a-z][A-Z]")


def notes(history: History) -> Iterator[Fault]:
    for find in (_other_trouble, _slow_hooks, _poor_cache, _weak_model, _long_context, _unproved):
        yield from find(history)


def _troubles(history: History) -> list[Trouble]:
    return [each for trail in history.trails.values() for each in trail.met]


def _other_trouble(history: History) -> Iterator[Fault]:
    by_code = defaultdict(list)
    for trouble in _troubles(history):
        if trouble.code not in _ROUTINE and trouble.code in catalog.ROWS:
            by_code[trouble.code].append(trouble)
    for code, (first, *later) in by_code.items():
        steps = {each.step for each in later} - {first.step}
        evidence = f"(and at {len(steps)} more) " * bool(steps) + first.evidence
        yield Fault(catalog.ROWS[code], evidence, **{**first.facts, "step": first.step or None})


def _slow_hooks(history: History) -> Iterator[Fault]:
    for hook, times in history.hook_seconds.items():
        total = sum(times)
        if total > max(_SLOW_HOOK_SECONDS, history.state.seconds / 4):
            evidence = f"`{hook}` took {total:.1f} of the run's {history.state.seconds:.1f} s."
            yield Fault(catalog.HOOK_SLOW, evidence, hook=hook)


def _poor_cache(history: History) -> Iterator[Fault]:
    state = history.state
    sent, cached = state.spend.tokens["input"], state.spend.tokens["cached"]
    is_long = state.turns.total() >= _SEVERAL * len(state.attempts) and sent >= _WORTH_CACHING
    if is_long and state.spend.usd and cached < sent / 2:
        evidence = f"{cached / sent:.0%} of {sent:,} input tokens came from the cache."
        yield Fault(catalog.CACHE_POOR, evidence)


def _weak_model(history: History) -> Iterator[Fault]:
    stumbles = sum(each.code in STUMBLES for each in _troubles(history))
    calls = len(history.state.tools_used)
    if stumbles >= max(_SEVERAL, calls / 4):
        evidence = f"{stumbles} of {calls} calls were malformed or did not fit the file."
        yield Fault(catalog.WEAK_MODEL, evidence)


def _long_context(history: History) -> Iterator[Fault]:
    if history.compactions > 1:
        evidence = f"The history gave way to a summary {history.compactions} times."
        yield Fault(catalog.CONTEXT_DILUTED, evidence)


def _unproved(history: History) -> Iterator[Fault]:
    """What may have made the work wrong, where no gate shows that it is right."""
    state = history.state
    if not state.verdict or state.verdict.failure or state.verdict.verified:
        return
    task = state.started.task
    yield Fault(catalog.NO_GATE, "No required gate judged the final files.")
    is_short = state.started.workflow == "run" and len(task.split()) < _FEW_WORDS
    if is_short and not _NAMES_SOMETHING.search(task):
        yield Fault(catalog.VAGUE_PROMPT, f"The task is short and names no file or symbol: {task}")
    agents = [
        conversation.agent for conversation in state.conversations.values() if conversation.agent
    ]
    if agents and all(agent.tools and "edit_file" not in agent.tools for agent in agents):
        yield Fault(catalog.READ_ONLY_AGENT, f"The {agents[0].agent} agent cannot edit files.")
    systems = "".join(agent.system for agent in agents)
    if state.verdict.changes and systems and INSTRUCTIONS_HEADING not in systems:
        yield Fault(catalog.NO_INSTRUCTIONS, "The model read no instructions from the project.")
