"""Decide which hat gets an event and whose turn is next. These functions are pure."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from pawl.settings.sections.hats import Hat, HatsSettings

ANY = "*"
COORDINATOR = "ralph"
"""The id of the built-in hat that gets the events that no other hat subscribes to."""
LOOP = "loop"
"""The source of the events that no hat emitted."""
RESUME = "task.resume"
GUIDANCE = "human.guidance"
ACKNOWLEDGED = "human.guidance.ack"
BLOCKED = "build.blocked"
MALFORMED = "event.malformed"
REPEAT_LIMIT = 3
"""How often the same setback may occur before the loop acts on it."""


class Message(Struct, frozen=True):
    """An event that passes between hats."""

    topic: str
    payload: str = ""
    source: str = LOOP
    """The hat that emitted it, or `LOOP`."""
    wave: str | None = None
    """The id of the wave that it is part of. A wave's events are handled at the same time."""
    to: str | None = None
    """The hat that it answers, which gets it if no other subscribes to it by name."""

    @property
    def headline(self) -> str:
        """The first line of the payload."""
        return self.payload.partition("\n")[0]


class Delivery(Struct, frozen=True):
    """An event, the hat that it goes to, and why."""

    message: Message
    target: str | None
    """The hat's id, or None if the event was dropped."""
    reason: str


class RoutingState(Struct, frozen=True):
    """The queue of events, and the counts from which the loop tells that it is stuck."""

    pending: tuple[Delivery, ...] = ()
    seen: frozenset[str] = frozenset()
    """The topics that have been accepted."""
    activations: Mapping[str, int] = {}
    guidance: tuple[str, ...] = ()
    awaits_acknowledgement: bool = False
    streak: tuple[Message, ...] = ()
    """The hats' latest event, as often as it has come in a row."""
    blocked: tuple[str, ...] = ()
    """The headline of each blocked event since work was last accepted."""
    failures: int = 0
    """Failed turns in a row."""
    malformed: int = 0
    """Unreadable events in a row."""
    idle_turns: int = 0
    """Turns in a row that published nothing and changed nothing."""


class HatTurn(Struct, frozen=True):
    """One activation of a hat, with the events that it is to handle."""

    hat: str
    deliveries: tuple[Delivery, ...]
    """The one that decided the turn comes first."""
    is_wave: bool = False

    @property
    def messages(self) -> list[Message]:
        """The events of the deliveries."""
        return [delivery.message for delivery in self.deliveries]


def matches_topic(pattern: str, topic: str) -> bool:
    """Return whether a trigger matches a topic. `*` is one segment or, alone, any topic."""
    wanted, given = pattern.split("."), topic.split(".")
    return pattern == ANY or (
        len(wanted) == len(given)
        and all(part in (ANY, segment) for part, segment in zip(wanted, given, strict=True))
    )


def find_subscriber(topic: str, roles: Mapping[str, Hat]) -> tuple[str, str] | None:
    """Return the id of the hat with the most specific trigger for `topic`, and that trigger."""
    candidates = [
        (hat_id, pattern)
        for hat_id in sorted(roles)
        for pattern in roles[hat_id].triggers
        if matches_topic(pattern, topic)
    ]
    return min(candidates, key=lambda candidate: _vagueness(candidate[1]), default=None)


def _vagueness(pattern: str) -> tuple[bool, int, list[bool]]:
    """Return a sort key. Fewer stars win, and then the later star: `build.*` beats `*.done`."""
    stars = [part == ANY for part in pattern.split(".")]
    return pattern == ANY, sum(stars), stars


def route(
    state: RoutingState, message: Message, hats: HatsSettings
) -> tuple[RoutingState, list[Delivery]]:
    """Queue an event. Return the new state, its delivery, and those of the events it causes."""
    state = _update_state(state, message)
    target, reason = _choose_target(message, hats)
    consequences = list(_abandonment_events(state, message))
    if is_exhausted(state, target, hats):
        deliveries = [Delivery(message, None, f"{target} has used all its activations")]
        if (topic := f"{target}.exhausted") not in state.seen:
            count = state.activations.get(target, 0)
            text = f"{target} reached its limit of {count} activations. Dropped: {message.topic}"
            consequences.append(Message(topic, text))
    else:
        deliveries = [Delivery(message, target, reason)]
        state = replace(state, pending=(*state.pending, *deliveries))
    for consequence in consequences:
        state, more = route(state, consequence, hats)
        deliveries += more
    return state, deliveries


def next_turn(state: RoutingState, hats: HatsSettings) -> tuple[RoutingState, HatTurn]:
    """Take the next turn off the queue, which must not be empty, and return the new state too.

    The turn is a wave, or one hat with all the events that wait for it.
    """
    if first := next((each for each in state.pending if _starts_a_wave(each, hats)), None):
        chosen = [
            each
            for each in state.pending
            if (each.target, each.message.wave) == (first.target, first.message.wave)
        ]
    else:
        queue = sorted(state.pending, key=lambda each: _precedence(each, hats))
        chosen = [each for each in queue if each.target in (queue[0].target, COORDINATOR)]
    hat = chosen[0].target or COORDINATOR
    pending = tuple(each for each in state.pending if each not in chosen)
    activations = {**state.activations, hat: state.activations.get(hat, 0) + 1}
    turn = HatTurn(hat, tuple(chosen), is_wave=first is not None)
    return replace(state, pending=pending, activations=activations), turn


def is_exhausted(state: RoutingState, hat: str, hats: HatsSettings) -> bool:
    """Return whether a hat has used all its activations."""
    limit = hats.roles[hat].max_activations if hat in hats.roles else None
    return limit is not None and state.activations.get(hat, 0) >= limit


def _choose_target(message: Message, hats: HatsSettings) -> tuple[str, str]:
    hat, trigger = find_subscriber(message.topic, hats.roles) or (None, ANY)
    if message.to and (trigger == ANY or message.topic == RESUME):
        return message.to, f"{message.topic} answers its last turn"
    if hat:
        return hat, f"its trigger {trigger} is the closest match for {message.topic}"
    return COORDINATOR, f"no hat subscribes to {message.topic}"


def _starts_a_wave(delivery: Delivery, hats: HatsSettings) -> bool:
    role = hats.roles.get(delivery.target or "")
    return bool(delivery.message.wave and role and role.concurrency > 1)


def _precedence(delivery: Delivery, hats: HatsSettings) -> tuple[bool, bool]:
    """Return a sort key: hats before the coordinator, and start or resume events after others.

    The sort is stable, so the oldest event wins a tie.
    """
    topic = delivery.message.topic
    is_start = topic in (RESUME, hats.event_loop.starting_event) or topic.endswith(".start")
    return delivery.target == COORDINATOR, is_start


def _update_state(state: RoutingState, message: Message) -> RoutingState:
    state = replace(state, seen=state.seen | {message.topic})
    if message.topic == GUIDANCE:
        guidance = (*state.guidance, message.payload)
        return replace(state, guidance=guidance, awaits_acknowledgement=True)
    if message.topic == ACKNOWLEDGED:
        return replace(state, awaits_acknowledgement=False)
    if message.topic == MALFORMED:
        return replace(state, malformed=state.malformed + 1)
    if message.topic == BLOCKED:
        return replace(state, blocked=(*state.blocked, message.headline))
    return replace(state, blocked=()) if message.topic == "build.done" else state


def _abandonment_events(state: RoutingState, message: Message) -> list[Message]:
    if message.topic != BLOCKED or state.blocked.count(message.headline) != REPEAT_LIMIT:
        return []
    return [Message("build.task.abandoned", f"Blocked {REPEAT_LIMIT} times: {message.headline}")]
