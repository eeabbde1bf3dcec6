"""Putting events through the routing, and journalling each once, however often a run is resumed."""

from functools import partial

from pawl.engine.run import Run
from pawl.failures.fault import Fault
from pawl.journal.events import TopicPublished, TopicRouted
from pawl.workflows.hats.routing import Message, State, route


class Switchboard:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._topics = self._notices = 0
        self.state = State()
        self.iteration = 0

    def publish(self, message: Message) -> None:
        self.state, deliveries = route(self.state, message, self._run.settings.hats)
        for delivery in deliveries:
            self.announce(delivery.message)
            if target := delivery.target:
                topic = delivery.message.topic
                self._record(TopicRouted(self.iteration, topic, target, delivery.reason))

    def announce(self, message: Message) -> None:
        """Journal an event without routing it."""
        self._record(TopicPublished(self.iteration, message.topic, message.payload, message.source))

    def notice(self, fault: Fault) -> None:
        self._notices += 1
        effect = partial(self._run.journal.notice, fault)
        self._run.once(f"hats-notice-{self._notices}", type(None), effect)

    def _record(self, event: TopicPublished | TopicRouted) -> None:
        self._topics += 1
        if self._topics > self._run.state.topics:
            self._run.journal.emit(event)
