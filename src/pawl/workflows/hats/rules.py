"""Decide what a hat may publish, and when a run may or must end. These functions are pure."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.sections.hats import HatsSettings
from pawl.workflows.hats.routing import (
    ACKNOWLEDGED,
    BLOCKED,
    REPEAT_LIMIT,
    RESUME,
    HatTurn,
    Message,
    RoutingState,
    is_exhausted,
    matches_topic,
)

_BLOCKED_TOPICS = {
    "build.done": BLOCKED,
    "review.done": "review.blocked",
    "verify.passed": "verify.failed",
}


def starting_topic(hats: HatsSettings) -> str:
    """Return the topic of a loop's first event."""
    return hats.event_loop.starting_event or "task.start"


def find_scope_violation(message: Message, hats: HatsSettings) -> Message | None:
    """Return the event that replaces one that its hat may not publish, or None if it may."""
    role = hats.roles.get(message.source)
    if not (hats.event_loop.enforce_hat_scope and role) or message.topic.startswith("human."):
        return None
    allowed = [*role.publishes, *filter(None, [role.default_publishes])]
    if any(matches_topic(pattern, message.topic) for pattern in allowed):
        return None
    text = f"{message.source} may not publish {message.topic}, only: {', '.join(allowed)}"
    return Message(f"{message.source}.scope_violation", text)


def blocked_topic_for(topic: str, hats: HatsSettings) -> str | None:
    """Return the topic that replaces a claim whose gates fail, or None if `topic` is no claim.

    Topics such as `plan.done` come before any gate can pass, so a `.done` that is not built in is
    a claim only if some hat waits for its `.blocked`.
    """
    if topic == hats.event_loop.completion_promise:
        return BLOCKED
    blocked = topic.removesuffix(".done") + ".blocked"
    if topic.endswith(".done") and any(blocked in role.triggers for role in hats.roles.values()):
        return blocked
    return _BLOCKED_TOPICS.get(topic)


def why_incomplete(
    state: RoutingState, hats: HatsSettings, open_tasks: Sequence[str]
) -> str | None:
    """Return why the run may not complete yet, apart from the gates, or None if it may."""
    if missing := [topic for topic in hats.event_loop.required_events if topic not in state.seen]:
        return f"These events are required first: {', '.join(missing)}."
    if state.awaits_acknowledgement:
        return f"Act on the human guidance first, then emit {ACKNOWLEDGED}."
    if hats.event_loop.persistent:
        return "This loop is persistent. Look for more work."
    if open_tasks:
        return f"These tasks are still open: {', '.join(open_tasks)}."
    return None


def count_repeat(state: RoutingState, message: Message) -> RoutingState:
    """Count how often in a row a hat's accepted event has come, to detect a stale loop."""
    streak = state.streak if message in state.streak and message.topic != "task.complete" else ()
    return replace(state, streak=(*streak, message))


def default_event_of(hat: str, hats: HatsSettings) -> Message | None:
    """Return the event to publish for a hat that emitted none. It never completes the run."""
    topic = hats.roles[hat].default_publishes if hat in hats.roles else None
    if not topic or topic == hats.event_loop.completion_promise:
        return None
    return Message(topic, source=hat)


def requeue_turn(
    state: RoutingState, turn: HatTurn, note: str, hats: HatsSettings
) -> tuple[RoutingState, Message]:
    """Queue the events of a fruitless turn again, and return the resume event to publish.

    The events of a wave, or of a hat that has no activations left, are not queued again.
    """
    if turn.is_wave or is_exhausted(state, turn.hat, hats):
        return state, Message(RESUME, note)
    again = (each for each in turn.deliveries if each.message.topic != RESUME)
    return replace(state, pending=(*state.pending, *again)), Message(RESUME, note, to=turn.hat)


def detect_stall(state: RoutingState, hats: HatsSettings) -> Fault | None:
    """Return the fault that ends a loop that is making no progress, or None."""
    if state.failures >= hats.event_loop.max_consecutive_failures:
        return Fault(catalog.HATS_FAILING, f"{state.failures} turns in a row failed.")
    for headline, count in Counter(state.blocked).items():
        if count >= 2 * REPEAT_LIMIT:
            return Fault(catalog.HATS_THRASHING, f"Blocked {count} times: {headline}")
    if state.malformed >= REPEAT_LIMIT:
        return Fault(catalog.HATS_GARBLED, f"{state.malformed} lines in a row were not events.")
    if len(state.streak) >= REPEAT_LIMIT:
        last, count = state.streak[-1], len(state.streak)
        evidence = f"{last.source} published the same {last.topic} {count} times in a row."
        return Fault(catalog.HATS_STALE, evidence)
    if state.idle_turns > REPEAT_LIMIT:
        evidence = f"{state.idle_turns} turns in a row published nothing and changed nothing."
        return Fault(catalog.HATS_STALE, evidence)
    return None


def reset_stall_counts(state: RoutingState) -> RoutingState:
    """Clear what `detect_stall` counts, so that a resumed run gets as many tries again."""
    return replace(state, streak=(), blocked=(), failures=0, malformed=0, idle_turns=0)
