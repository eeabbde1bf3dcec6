"""Build the prompt of one turn. A turn starts with no memory, so its prompt holds everything."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext

from pawl.engine.run import Run
from pawl.settings.sections.hats import Hat, HatsSettings, SkillOverride
from pawl.tools.skills.discovery import Skill, find_skills
from pawl.workflows.hats.routing import ACKNOWLEDGED, HatTurn, Message, find_subscriber
from pawl.workflows.hats.services import CommandHelp


def scratchpad_of(hat: str, hats: HatsSettings) -> str | None:
    """Return the path of the scratchpad that a hat uses, or None if it is turned off."""
    own = hats.roles[hat].scratchpad if hat in hats.roles else None
    chosen = own or hats.scratchpad
    return chosen.path if chosen.enabled or not hats.roles else None


def build_turn_prompt(
    turn: HatTurn,
    hats: HatsSettings,
    objective: str,
    guidance: Sequence[str],
    commands: CommandHelp,
) -> str:
    """Return the prompt for a turn of a hat, of the coordinator, or of a loop without hats."""
    role, promise = hats.roles.get(turn.hat), hats.event_loop.completion_promise
    reminder = f"Once you have acted on it, emit {ACKNOWLEDGED}."
    sections = {
        "How you work": _format_list(_working_rules(turn.hat, hats, commands)),
        "Objective": objective,
        "Guidance from a person": f"{_format_list(guidance)}\n{reminder}" if guidance else "",
        "Pending events": _format_events(turn.messages, objective),
    }
    if role:
        sections[f"Your hat: {role.name}"] = _describe_role(role, hats, commands)
    elif hats.roles:
        sections["You coordinate"] = (
            "Plan, and delegate by emitting a hat's trigger. Do not do the work yourself.\n"
            f"{_format_list(map(_summarize_role, hats.roles.values()))}\n"
            f"Once the whole objective is met, emit {promise}."
        )
    else:
        sections["This turn"] = (
            "Study the code, plan, do one task, check it, and stop. Only when the whole objective "
            f"is met, end your answer with a line that holds just {promise}"
        )
    return _format_sections(sections | {"Events": commands.emit})


def build_wave_prompt(
    role: Hat, message: Message, index: int, total: int, commands: CommandHelp
) -> str:
    """Return the prompt for one part of a wave. `index` counts from 0."""
    results = ", ".join(role.publishes) or "a topic of your choice"
    return _format_sections(
        {
            f"Your hat: {role.name}": role.instructions or role.description,
            f"Your part: {index + 1} of {total}": _format_events([message]),
            "Events": f"{commands.emit} Publish your result as: {results}. "
            "Others work in these files at the same time. Do not start a wave of your own.",
        }
    )


def format_skills(run: Run, hat: str) -> str:
    """Return a hat's skills for its prompt: `auto_inject` ones in full, others as a line each."""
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


def _working_rules(hat: str, hats: HatsSettings, commands: CommandHelp) -> Iterator[str]:
    yield f"You take one turn in a loop. Specifications, if any, are in {hats.specs_dir}"
    if path := scratchpad_of(hat, hats):
        yield f"Append what the next turn needs to know to {path}"
    if hats.tasks.enabled:
        yield commands.tasks
    if hats.memories.enabled:
        yield commands.memories
    for gate in hats.gates:
        yield f"Work is accepted as done only if `{gate.command}` passes. It is run for real."
    if required := hats.event_loop.required_events:
        yield f"The loop cannot complete before these events: {', '.join(required)}."
    if topic := hats.event_loop.cancellation_promise:
        yield f"If the objective cannot be met, emit {topic} with the reason."
    yield from hats.guardrails


def _describe_role(role: Hat, hats: HatsSettings, commands: CommandHelp) -> str:
    lines = [role.instructions.strip() or role.description]
    if role.publishes:
        choices = (
            f"{topic}: {_describe_effect(topic, hats, commands)}" for topic in role.publishes
        )
        lines.append(f"Emit one of these:\n{_format_list(choices)}")
    if role.disallowed_tools:
        lines.append(f"You may not use: {', '.join(role.disallowed_tools)}.")
    return "\n\n".join(lines)


def _describe_effect(topic: str, hats: HatsSettings, commands: CommandHelp) -> str:
    if topic == hats.event_loop.completion_promise:
        return "ends the loop, so emit it last, and only when the whole objective is met"
    if not (found := find_subscriber(topic, hats.roles)):
        return "goes to the coordinator"
    receiver = hats.roles[found[0]]
    wave = f"; for several at once, `{commands.emit_wave.format(topic=topic)}`"
    return f"goes to {receiver.name}{wave * (receiver.concurrency > 1)}"


def _summarize_role(role: Hat) -> str:
    triggers, publishes = ", ".join(role.triggers), ", ".join(role.publishes)
    return f"{role.name} (on {triggers}; publishes {publishes or 'nothing'}): {role.description}"


def _format_events(messages: Iterable[Message], objective: str | None = None) -> str:
    return "\n".join(
        f"Event: {each.topic} - {'the objective' if each.payload == objective else each.payload}"
        for each in messages
    )


def _format_list(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _format_sections(sections: dict[str, str]) -> str:
    return "\n\n".join(f"## {title}\n{text}" for title, text in sections.items() if text)


def _is_offered(skill: Skill, override: SkillOverride, hat: str, worker: str) -> bool:
    hats = override.hats or skill.hats or [hat]
    workers = override.backends or skill.backends or [worker]
    return hat in hats and worker in workers and override.enabled is not False
