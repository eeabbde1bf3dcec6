"""The prompt of one turn. Each turn starts with no memory, so it holds all that the hat knows."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from pawl.compat.ralph.files.memories import as_markdown, memories
from pawl.compat.ralph.files.scratchpad import Scratchpad
from pawl.compat.ralph.files.tasks import Tasks
from pawl.engine.run import Run
from pawl.settings.sections.hats import Hat, Hats, SkillOverride
from pawl.tools.skills.discovery import Skill, find_skills
from pawl.workflows.hats.routing import ACKNOWLEDGED, Message, Turn, subscriber

_EMITTING = (
    'Hand over by running `ralph emit TOPIC "short payload"` in the shell, and then end your turn. '
    "Put long reports in files."
)
_TASKS = (
    "Tasks: `ralph tools task add TITLE [-p 1-5] [--blocked-by ID]`, `ensure TITLE --key KEY`, "
    "`ready`, `list`, `start ID`, `close ID`, `fail ID`. Open tasks hold up completion."
)
_MEMORIES = (
    "Lessons for later runs: `ralph tools memory add TEXT [-t pattern|decision|fix|context]`, "
    "`ralph tools memory search WORDS`."
)


def scratchpad_of(hat: str, hats: Hats) -> str | None:
    own = hats.roles[hat].scratchpad if hat in hats.roles else None
    chosen = own or hats.scratchpad
    return chosen.path if chosen.enabled or not hats.roles else None


def notes_for(hat: str, hats: Hats, root: Path, loop_id: str) -> str:
    """What earlier turns have left: tasks, the scratchpad and memories."""
    notes = []
    if hats.tasks.enabled and (tasks := _task_list(Tasks(root), loop_id)):
        notes.append(f"<ready-tasks>\n{tasks}\n</ready-tasks>")
    if (path := scratchpad_of(hat, hats)) and (text := Scratchpad(root, path).tail().strip()):
        notes.append(f'<scratchpad path="{path}">\n{text}\n</scratchpad>')
    if hats.memories.enabled and hats.memories.inject == "auto":
        notes.append(as_markdown(memories(root).search(), hats.memories.budget))
    return "\n\n".join(filter(None, notes))


def turn_prompt(turn: Turn, hats: Hats, objective: str, guidance: Sequence[str]) -> str:
    role, promise = hats.roles.get(turn.hat), hats.event_loop.completion_promise
    heeded = f"Once you have acted on it, emit {ACKNOWLEDGED}."
    sections = {
        "How you work": _listed(_orientation(turn.hat, hats)),
        "Objective": objective,
        "Guidance from a person": f"{_listed(guidance)}\n{heeded}" if guidance else "",
        "Pending events": _events(turn.messages, objective),
    }
    if role:
        sections[f"Your hat: {role.name}"] = _hat(role, hats)
    elif hats.roles:
        sections["You coordinate"] = (
            "Plan, and delegate by emitting a hat's trigger. Do not do the work yourself.\n"
            f"{_listed(map(_summary, hats.roles.values()))}\n"
            f"Once the whole objective is met, emit {promise}."
        )
    else:
        sections["This turn"] = (
            "Study the code, plan, do one task, check it, and stop. Only when the whole objective "
            f"is met, end your answer with a line that holds just {promise}"
        )
    return _joined(sections | {"Events": _EMITTING})


def wave_prompt(role: Hat, message: Message, index: int, total: int) -> str:
    results = ", ".join(role.publishes) or "a topic of your choice"
    return _joined(
        {
            f"Your hat: {role.name}": role.instructions or role.description,
            f"Your part: {index + 1} of {total}": _events([message]),
            "Events": f"{_EMITTING} Publish your result as: {results}. "
            "Others work in these files at the same time. Do not start a wave of your own.",
        }
    )


def _orientation(hat: str, hats: Hats) -> Iterator[str]:
    yield f"You take one turn in a loop. Specifications, if any, are in {hats.specs_dir}"
    if path := scratchpad_of(hat, hats):
        yield f"Append what the next turn needs to know to {path}"
    if hats.tasks.enabled:
        yield _TASKS
    if hats.memories.enabled:
        yield _MEMORIES
    for gate in hats.gates:
        yield f"Work is accepted as done only if `{gate.command}` passes. It is run for real."
    if required := hats.event_loop.required_events:
        yield f"The loop cannot complete before these events: {', '.join(required)}."
    if topic := hats.event_loop.cancellation_promise:
        yield f"If the objective cannot be met, emit {topic} with the reason."
    yield from hats.guardrails


def _hat(role: Hat, hats: Hats) -> str:
    lines = [role.instructions.strip() or role.description]
    if role.publishes:
        outlets = (f"{topic}: {_effect(topic, hats)}" for topic in role.publishes)
        lines.append(f"Emit one of these:\n{_listed(outlets)}")
    if role.disallowed_tools:
        lines.append(f"You may not use: {', '.join(role.disallowed_tools)}.")
    return "\n\n".join(lines)


def _effect(topic: str, hats: Hats) -> str:
    if topic == hats.event_loop.completion_promise:
        return "ends the loop, so emit it last, and only when the whole objective is met"
    if not (found := subscriber(topic, hats.roles)):
        return "goes to the coordinator"
    receiver = hats.roles[found[0]]
    wave = f"; for several at once, `ralph wave emit {topic} --payloads A B ...`"
    return f"goes to {receiver.name}{wave * (receiver.concurrency > 1)}"


def _summary(role: Hat) -> str:
    triggers, publishes = ", ".join(role.triggers), ", ".join(role.publishes)
    return f"{role.name} (on {triggers}; publishes {publishes or 'nothing'}): {role.description}"


def _task_list(tasks: Tasks, loop_id: str) -> str:
    ready = tasks.ready(loop_id)
    lines = [f"[P{task.priority}] {task.title} ({task.id})" for task in ready]
    for task in tasks.unfinished(loop_id):
        if task not in ready:
            blockers = f", after {', '.join(task.blocked_by)}" if task.blocked_by else ""
            lines.append(f"[{task.status}{blockers}] {task.title} ({task.id})")
    return _listed(lines)


def _events(messages: Iterable[Message], objective: str | None = None) -> str:
    return "\n".join(
        f"Event: {each.topic} - {'the objective' if each.payload == objective else each.payload}"
        for each in messages
    )


def _listed(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _joined(sections: dict[str, str]) -> str:
    return "\n\n".join(f"## {title}\n{text}" for title, text in sections.items() if text)


def skills_for(run: Run, hat: str) -> str:
    """Those marked `auto_inject` in full, and the others as a line each."""
    given = run.settings.hats.skills
    if not (given.enabled and given.dirs):
        return ""
    worker = run.settings.hats.roles.get(hat, Hat()).worker or run.settings.worker
    skills = run.shared(
        "hat-skills", lambda: nullcontext(find_skills(run.root, run.journal.notice, given.dirs))
    )
    parts = []
    for name, skill in skills.items():
        override = given.overrides.get(name, SkillOverride())
        if not _is_offered(skill, override, hat, worker.name):
            continue
        if override.auto_inject:
            parts.append(f"<{name}-skill>\n{skill.body}\n</{name}-skill>")
        else:
            parts.append(f"Skill {name}, in {skill.file}: {skill.description}")
    return "\n".join(parts)


def _is_offered(skill: Skill, override: SkillOverride, hat: str, worker: str) -> bool:
    hats = override.hats or skill.hats or [hat]
    workers = override.backends or skill.backends or [worker]
    return hat in hats and worker in workers and override.enabled is not False
