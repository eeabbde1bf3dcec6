"""What a hat may publish, and when a run may or must end. Pure, as the routing is."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.sections.hats import Hats
from pawl.workflows.hats.routing import (
    ACKNOWLEDGED,
    BLOCKED,
    RESUME,
    TRIES,
    Message,
    State,
    Turn,
    is_spent,
    matches,
)

_BLOCKED_AS = {
    "build.done": BLOCKED,
    "review.done": "review.blocked",
    "verify.passed": "verify.failed",
}


def scope_violation(message: Message, hats: Hats) -> Message | None:
    role = hats.roles.get(message.source)
    if not (hats.event_loop.enforce_hat_scope and role) or message.topic.startswith("human."):
        return None
    allowed = [*role.publishes, *filter(None, [role.default_publishes])]
    if any(matches(pattern, message.topic) for pattern in allowed):
        return None
    news = f"{message.source} may not publish {message.topic}, only: {', '.join(allowed)}"
    return Message(f"{message.source}.scope_violation", news)


def blocked_topic(topic: str, hats: Hats) -> str | None:
    """What takes the place of a done event whose gates fail. None if it is no done event.

    The likes of `plan.done` come before any gate can pass, so a `.done` that is not one of Ralph's
    own counts only if some hat waits for its `.blocked`.
    """
    if topic == hats.event_loop.completion_promise:
        return BLOCKED
    blocked = topic.removesuffix(".done") + ".blocked"
    if topic.endswith(".done") and any(blocked in role.triggers for role in hats.roles.values()):
        return blocked
    return _BLOCKED_AS.get(topic)


def ends_with_promise(text: str, promise: str) -> bool:
    """Alone on the last line, and not also inside an `<event>` tag."""
    tagged = (part.partition("</event>")[0] for part in text.split("<event ")[1:])
    last_line = text.strip().rpartition("\n")[2].strip()
    return last_line == promise and not any(promise in inside for inside in tagged)


def refusal(state: State, hats: Hats, unfinished: Sequence[str]) -> str | None:
    """Why the run may not complete yet, gates aside."""
    if missing := [topic for topic in hats.event_loop.required_events if topic not in state.seen]:
        return f"These events are required first: {', '.join(missing)}."
    if state.awaits_acknowledgement:
        return f"Act on the human guidance first, then emit {ACKNOWLEDGED}."
    if hats.event_loop.persistent:
        return "This loop is persistent. Look for more work."
    if unfinished:
        return f"These tasks are still open: {', '.join(unfinished)}."
    return None


def heard(state: State, message: Message) -> State:
    """Count an accepted event of a hat towards a stale loop."""
    streak = state.streak if message in state.streak and message.topic != "task.complete" else ()
    return replace(state, streak=(*streak, message))


def default_of(hat: str, hats: Hats) -> Message | None:
    """What a silent hat publishes. Silence never completes a run."""
    topic = hats.roles[hat].default_publishes if hat in hats.roles else None
    if not topic or topic == hats.event_loop.completion_promise:
        return None
    return Message(topic, source=hat)


def recovery(state: State, turn: Turn, note: str, hats: Hats) -> tuple[State, Message]:
    """A turn led nowhere, so its hat gets the same events again, unless it may not run any more."""
    if turn.is_wave or is_spent(state, turn.hat, hats):
        return state, Message(RESUME, note)
    again = (each for each in turn.deliveries if each.message.topic != RESUME)
    return replace(state, pending=(*state.pending, *again)), Message(RESUME, note, to=turn.hat)


def impasse(state: State, hats: Hats) -> Fault | None:
    """Why more turns would be wasted, if they would."""
    if state.failures >= hats.event_loop.max_consecutive_failures:
        return Fault(catalog.HATS_FAILING, f"{state.failures} turns in a row failed.")
    for headline, count in Counter(state.blocked).items():
        if count >= 2 * TRIES:
            return Fault(catalog.HATS_THRASHING, f"Blocked {count} times: {headline}")
    if state.malformed >= TRIES:
        return Fault(catalog.HATS_GARBLED, f"{state.malformed} lines in a row were not events.")
    if len(state.streak) >= TRIES:
        last, count = state.streak[-1], len(state.streak)
        evidence = f"{last.source} published the same {last.topic} {count} times in a row."
        return Fault(catalog.HATS_STALE, evidence)
    if state.silences > TRIES:
        evidence = f"{state.silences} turns in a row published nothing and changed nothing."
        return Fault(catalog.HATS_STALE, evidence)
    return None


def forgiven(state: State) -> State:
    """A run that is resumed after an impasse gets as many tries again."""
    return replace(state, streak=(), blocked=(), failures=0, malformed=0, silences=0)
