"""A hat's turn as an attempt, and a wave as several at once."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec.structs import replace

from pawl.compat.ralph.files.events import EventsFile, Malformed
from pawl.compat.ralph.files.folder import AGENT, HOME
from pawl.compat.ralph.shim import shim_environment
from pawl.engine.job import Job
from pawl.engine.run import Run
from pawl.engine.stage import run_stage
from pawl.journal.events import Verdict
from pawl.settings.sections.hats import Hat, Hats
from pawl.workflows.hats.inbox import Inbox, tagged_in
from pawl.workflows.hats.prompts import wave_prompt
from pawl.workflows.hats.routing import ANY, Message, Turn, subscriber

_WAVE_SECONDS = 300
# Hats name tools as Claude Code does. pawl's own names work too.
_OUR_TOOLS = {
    "Bash": ("run_command",),
    "Edit": ("edit_file", "apply_patch", "delete_file"),
    "Write": ("write_file", "apply_patch", "delete_file"),
    "Read": ("read_file",),
    "Grep": ("grep", "search_code"),
    "Glob": ("find_files", "list_files"),
}


def job_for(
    run: Run, name: str, hat: str, prompt: str, events: EventsFile, env: Mapping[str, str] = {}
) -> Job:
    role = run.settings.hats.roles.get(hat, Hat())
    env = {**shim_environment(run.root, events.path), **env}
    return Job(name, prompt, worker=role.worker, env=env, withheld=_withheld(role))


def trespass(hat: str, role: Hat, verdict: Verdict) -> Message | None:
    """A hat without the editing tools may still keep notes and memories under `.ralph/agent/`."""
    paths = [change.path for change in verdict.changes if not change.path.startswith(f"{AGENT}/")]
    if not paths or not {"edit_file", "write_file"} <= set(_withheld(role)):
        return None
    news = f"{hat} may not change files, and changed: {', '.join(paths)}"
    return Message(f"{hat}.scope_violation", news)


def work_wave(run: Run, name: str, turn: Turn) -> list[Message | Malformed]:
    """What the workers published, in the order of their payloads."""
    with ThreadPoolExecutor(run.settings.hats.roles[turn.hat].concurrency) as pool:
        parts = pool.map(partial(_work_part, run, name, turn), range(len(turn.messages)))
        return [item for part in parts for item in part]


def _work_part(run: Run, wave: str, turn: Turn, index: int) -> list[Message | Malformed]:
    hats, name, message = run.settings.hats, f"{wave}-{index}", turn.messages[index]
    role = hats.roles[turn.hat]
    events = EventsFile(run.root, f"{HOME}/events.{run.id}.{name}.jsonl")
    env = {
        "RALPH_WAVE_WORKER": "1",
        "RALPH_WAVE_ID": message.wave or "",
        "RALPH_WAVE_INDEX": str(index),
    }
    prompt = wave_prompt(role, message, index, len(turn.messages))
    job = job_for(run, name, turn.hat, prompt, events, env)
    verdict = run_stage(run, replace(job, timeout=_seconds_for(role, hats))).verdict
    items = [*Inbox(run, events).take(name, turn.hat), *tagged_in(verdict.output or "", turn.hat)]
    events.remove()
    if violation := trespass(turn.hat, role, verdict):
        items.insert(0, violation)
    if failure := verdict.failure:
        news = f"Worker {index} of {role.name} failed: {failure.evidence}"
        # A failure is a result for whoever gathers them, but it never ends the run.
        ends = (hats.event_loop.completion_promise, hats.event_loop.cancellation_promise)
        topics = [topic for topic in role.publishes if ANY not in topic and topic not in ends]
        items += [Message(topic, news) for topic in ("wave.worker.failed", *topics)]
    return [replace(item, wave=None) if isinstance(item, Message) else item for item in items]


def _seconds_for(role: Hat, hats: Hats) -> float:
    """No longer than the hat that gathers the results is willing to wait."""
    found = filter(None, (subscriber(topic, hats.roles) for topic in role.publishes))
    gatherers = filter(None, (hats.roles[hat].aggregate for hat, _ in found))
    return min([role.timeout or _WAVE_SECONDS, *filter(None, (g.timeout for g in gatherers))])


def _withheld(role: Hat) -> list[str]:
    return [ours for tool in role.disallowed_tools for ours in _OUR_TOOLS.get(tool, (tool,))]
