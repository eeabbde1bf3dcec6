"""Who gets an event, and whose turn is next. Pure functions of the state, with no I/O."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from pawl.settings.sections.hats import Hat, Hats

ANY = "*"


def matches(pattern: str, topic: str) -> bool:
    """`*` stands for one whole segment or, alone, for any topic."""
    wanted, given = pattern.split("."), topic.split(".")
    return pattern == ANY or (
        len(wanted) == len(given)
        and all(part in (ANY, segment) for part, segment in zip(wanted, given, strict=True))
    )


def subscriber(topic: str, roles: Mapping[str, Hat]) -> tuple[str, str] | None:
    """The id of the hat with the most specific trigger for `topic`, and that trigger."""
    candidates = [
        (hat_id, pattern)
        for hat_id in sorted(roles)
        for pattern in roles[hat_id].triggers
        if matches(pattern, topic)
    ]
    return min(candidates, key=lambda candidate: _vagueness(candidate[1]), default=None)


def _vagueness(pattern: str) -> tuple[bool, int, list[bool]]:
    """Fewer stars win, and then the later star: `build.*` beats `*.done`."""
    stars = [part == ANY for part in pattern.split(".")]
    return pattern == ANY, sum(stars), stars


COORDINATOR = "ralph"
LOOP = "loop"
RESUME = "task.resume"
GUIDANCE = "human.guidance"
ACKNOWLEDGED = "human.guidance.ack"
BLOCKED = "build.blocked"
MALFORMED = "event.malformed"
TRIES = 3


class Message(Struct, frozen=True):
    topic: str
    payload: str = ""
    source: str = LOOP
    """The hat that emitted it, unless the loop made it up."""
    wave: str | None = None
    """The wave that it asks for."""
    to: str | None = None
    """The hat that it answers, which gets it if no other subscribes to it by name."""

    @property
    def headline(self) -> str:
        return self.payload.partition("\n")[0]


class Delivery(Struct, frozen=True):
    message: Message
    target: str | None
    """None if it was dropped."""
    reason: str


class State(Struct, frozen=True):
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
    malformed: int = 0
    silences: int = 0


class Turn(Struct, frozen=True):
    hat: str
    deliveries: tuple[Delivery, ...]
    """The one that decided the turn comes first."""
    is_wave: bool = False

    @property
    def messages(self) -> list[Message]:
        return [delivery.message for delivery in self.deliveries]


def route(state: State, message: Message, hats: Hats) -> tuple[State, list[Delivery]]:
    """Accept an event. Gives its delivery, then those of any events that it gives rise to."""
    state = _noted(state, message)
    target, reason = _addressee(message, hats)
    consequences = list(_abandonment(state, message))
    if is_spent(state, target, hats):
        deliveries = [Delivery(message, None, f"{target} has used all its activations")]
        if (topic := f"{target}.exhausted") not in state.seen:
            count = state.activations.get(target, 0)
            news = f"{target} reached its limit of {count} activations. Dropped: {message.topic}"
            consequences.append(Message(topic, news))
    else:
        deliveries = [Delivery(message, target, reason)]
        state = replace(state, pending=(*state.pending, *deliveries))
    for consequence in consequences:
        state, more = route(state, consequence, hats)
        deliveries += more
    return state, deliveries


def next_turn(state: State, hats: Hats) -> tuple[State, Turn]:
    """A wave, or one hat with all that waits for it. Something must be pending."""
    if first := next((each for each in state.pending if _starts_a_wave(each, hats)), None):
        mine = [
            each
            for each in state.pending
            if (each.target, each.message.wave) == (first.target, first.message.wave)
        ]
    else:
        queue = sorted(state.pending, key=lambda each: _precedence(each, hats))
        mine = [each for each in queue if each.target in (queue[0].target, COORDINATOR)]
    hat = mine[0].target or COORDINATOR
    pending = tuple(each for each in state.pending if each not in mine)
    activations = {**state.activations, hat: state.activations.get(hat, 0) + 1}
    turn = Turn(hat, tuple(mine), is_wave=first is not None)
    return replace(state, pending=pending, activations=activations), turn


def is_spent(state: State, hat: str, hats: Hats) -> bool:
    limit = hats.roles[hat].max_activations if hat in hats.roles else None
    return limit is not None and state.activations.get(hat, 0) >= limit


def _addressee(message: Message, hats: Hats) -> tuple[str, str]:
    hat, trigger = subscriber(message.topic, hats.roles) or (None, ANY)
    if message.to and (trigger == ANY or message.topic == RESUME):
        return message.to, f"{message.topic} answers its last turn"
    if hat:
        return hat, f"its trigger {trigger} is the closest match for {message.topic}"
    return COORDINATOR, f"no hat subscribes to {message.topic}"


def _starts_a_wave(delivery: Delivery, hats: Hats) -> bool:
    role = hats.roles.get(delivery.target or "")
    return bool(delivery.message.wave and role and role.concurrency > 1)


def _precedence(delivery: Delivery, hats: Hats) -> tuple[bool, bool]:
    """Hats go before the coordinator, and news before a call to start. Then the oldest."""
    topic = delivery.message.topic
    yields = topic in (RESUME, hats.event_loop.starting_event) or topic.endswith(".start")
    return delivery.target == COORDINATOR, yields


def _noted(state: State, message: Message) -> State:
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


def _abandonment(state: State, message: Message) -> list[Message]:
    if message.topic != BLOCKED or state.blocked.count(message.headline) != TRIES:
        return []
    return [Message("build.task.abandoned", f"Blocked {TRIES} times: {message.headline}")]
