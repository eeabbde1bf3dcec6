import pytest
from hypothesis import given
from hypothesis import strategies as st

from pawl.compat.ralph.event_reader import ends_with_promise
from pawl.settings.sections.hats import Hat, HatEventLoop, HatsSettings
from pawl.workflows.hats import rules
from pawl.workflows.hats.routing import Message, RoutingState, next_turn, route

topics = st.lists(st.sampled_from("ab"), min_size=1, max_size=2).map(".".join)
triggers = st.lists(st.sampled_from("ab*"), min_size=1, max_size=2).map(".".join)
messages = st.builds(Message, topics, st.uuids().map(str), wave=st.sampled_from([None, "w", "v"]))


@st.composite
def collections(draw):
    limits, widths = st.none() | st.integers(0, 2), st.integers(1, 2)
    roles = {
        f"h{n}": Hat(triggers=(each,), max_activations=draw(limits), concurrency=draw(widths))
        for n, each in enumerate(draw(st.lists(triggers, max_size=4, unique=True)))
    }
    return HatsSettings(roles)


def after(hats, *events):
    state = RoutingState()
    for event in events:
        state, _ = route(state, event if isinstance(event, Message) else Message(event), hats)
    return state


@given(collections(), st.lists(st.lists(messages, max_size=4), max_size=5))
def test_each_event_is_delivered_once_or_dropped_by_a_limit(hats, batches):
    state, routed, delivered = RoutingState(), [], []
    for batch in batches:
        for message in batch:
            state, deliveries = route(state, message, hats)
            assert deliveries[0].message == message
            routed += deliveries
        while state.pending:
            state, turn = next_turn(state, hats)
            assert {each.target for each in turn.deliveries} <= {turn.hat, "ralph"}
            delivered += turn.deliveries

    assert sorted(map(repr, delivered)) == sorted(repr(each) for each in routed if each.target)
    for name, role in hats.roles.items():
        assert sum(each.message.topic == f"{name}.exhausted" for each in routed) <= 1
        if role.max_activations is not None and role.concurrency == 1:
            assert state.activations.get(name, 0) <= role.max_activations


@given(st.lists(triggers, unique=True), topics)
def test_an_exact_trigger_beats_every_pattern(patterns, topic):
    roles = {f"a{n}": Hat(triggers=(each,)) for n, each in enumerate(patterns) if each != topic}
    hats = HatsSettings(roles | {"z": Hat(triggers=(topic,))})
    assert next_turn(after(hats, topic), hats)[1].hat == "z"


def test_news_goes_before_a_start_and_the_coordinator_comes_last():
    hats = HatsSettings({"a": Hat(triggers=("go.start",)), "b": Hat(triggers=("news",))})
    state, turn = next_turn(after(hats, "stray", "go.start", "news"), hats)
    assert (turn.hat, [each.topic for each in turn.messages]) == ("b", ["news", "stray"])
    assert next_turn(state, hats)[1].hat == "a"
    assert next_turn(after(hats, "stray"), hats)[1].hat == "ralph"


def test_completion_waits_for_required_events_guidance_and_tasks():
    hats = HatsSettings(event_loop=HatEventLoop(required_events=("seen",)))
    assert "seen" in rules.why_incomplete(RoutingState(), hats, [])
    assert "guidance" in rules.why_incomplete(after(hats, "seen", "human.guidance"), hats, [])
    state = after(hats, "human.guidance", "seen", "human.guidance.ack")
    assert "chore" in rules.why_incomplete(state, hats, ["chore"])
    assert rules.why_incomplete(state, hats, []) is None
    assert rules.why_incomplete(state, HatsSettings(event_loop=HatEventLoop(persistent=True)), [])


def test_silence_never_publishes_the_promise():
    hats = HatsSettings(
        {"a": Hat(default_publishes="LOOP_COMPLETE"), "b": Hat(default_publishes="next")}
    )
    assert rules.default_event_of("a", hats) is None
    assert rules.default_event_of("b", hats) == Message("next", source="b")


def test_a_done_event_is_one_of_ralphs_or_one_whose_blocked_event_is_awaited():
    hats = HatsSettings({"a": Hat(triggers=("work.blocked",))})
    blocked = [
        rules.blocked_topic_for(t, hats) for t in ("verify.passed", "work.done", "plan.done")
    ]
    assert blocked == ["verify.failed", "work.blocked", None]


@pytest.mark.parametrize(
    ("text", "claims"),
    [("Fixed.\r\n  DONE \r\n\r\n", True), ("DONE\nMore to do.", False), ("Not DONE", False),
     ('<event topic="a">DONE</event>\nDONE', False), ("", False)],
)  # fmt: skip
def test_the_promise_stands_alone_on_the_last_line(text, claims):
    assert ends_with_promise(text, "DONE") is claims
