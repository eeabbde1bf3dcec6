"""Deciding on what a turn published: each event is accepted, replaced or refused."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from pawl.compat.ralph.files.events import Malformed
from pawl.compat.ralph.files.scratchpad import Scratchpad
from pawl.compat.ralph.files.tasks import Tasks
from pawl.compat.ralph.lifecycle_hooks import Lifecycle, Moment
from pawl.engine.run import Run
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.events import Verdict
from pawl.workflows.hats import rules
from pawl.workflows.hats.event_bus import Switchboard
from pawl.workflows.hats.gates import Backpressure
from pawl.workflows.hats.routing import GUIDANCE, LOOP, MALFORMED, RESUME, Message


class Intake:
    def __init__(self, run: Run, board: Switchboard, lifecycle: Lifecycle, loop_id: str) -> None:
        self._run, self._board, self._lifecycle, self._loop_id = run, board, lifecycle, loop_id
        self._hats = run.settings.hats
        self._gates = Backpressure(run)

    def take(
        self, name: str, items: Sequence[Message | Malformed], *, from_a_wave: bool = False
    ) -> Verdict | None:
        """The run's verdict, if these complete it. `name` is unique to them."""
        verdict = None
        for number, item in enumerate(items, 1):
            if isinstance(item, Malformed):
                self._malformed(item)
                continue
            self._board.state = replace(self._board.state, malformed=0)
            if violation := rules.scope_violation(item, self._hats):
                self._board.announce(item)
                self.refuse(violation)
            elif item.topic == self._hats.event_loop.cancellation_promise:
                self._board.announce(item)
                raise self._cancellation(f"{name}-{number}", item)
            elif item.topic == self._hats.event_loop.completion_promise:
                verdict = self._complete(f"{name}-{number}", item, is_last=number == len(items))
            elif self._is_proved(f"{name}-{number}", item):
                self._accept(f"{name}-{number}", item, counts=not from_a_wave)
        return verdict

    def refuse(self, reply: Message) -> None:
        self._invalid(reply.payload)
        self._board.publish(reply)

    def _cancellation(self, name: str, promise: Message) -> Fault:
        evidence = f"{promise.source} cancelled: {promise.payload}"
        if failure := self._gates.judge(f"{name}-gates").failure:
            return Fault(catalog.HATS_CANCELLED_FAILING, f"{evidence}\n\n{failure.evidence}")
        return Fault(catalog.HATS_CANCELLED, evidence)

    def _accept(self, name: str, message: Message, *, counts: bool) -> None:
        board = self._board
        if message.topic == GUIDANCE:
            pad = Scratchpad(self._run.root, self._hats.scratchpad.path)
            self._run.once(f"{name}-noted", type(None), partial(pad.add_guidance, message.payload))
        if counts and not message.wave:
            board.state = rules.heard(board.state, message)
        with self._hooks_around(name, message):
            board.publish(message)

    @contextmanager
    def _hooks_around(self, name: str, message: Message) -> Iterator[None]:
        event, moment = None, Moment(message.source)
        if message.topic.startswith("plan."):
            event = "plan.created"
        elif message.topic == "human.interact":
            event = message.topic
            moment = Moment(message.source, human_interact={"question": message.payload})
        self._lifecycle.reach(f"pre.{event}", name, self._board.iteration, moment)
        yield
        self._lifecycle.reach(f"post.{event}", name, self._board.iteration, moment)

    def _complete(self, name: str, promise: Message, *, is_last: bool) -> Verdict | None:
        self._board.announce(promise)
        if not is_last:
            self._invalid(f"{promise.topic} was dropped, since other events came after it.")
            return None
        unfinished = self._run.once(f"{name}-tasks", list[str], self._unfinished)
        if why := rules.refusal(self._board.state, self._hats, unfinished):
            self.refuse(Message(RESUME, f"{promise.topic} was refused. {why}"))
            return None
        verdict = self._gates.judge(f"{name}-gates")
        if verdict.failure:
            self._push_back(f"{name}-gates", promise, verdict.failure.evidence)
            return None
        return verdict

    def _is_proved(self, name: str, message: Message) -> bool:
        if not rules.blocked_topic(message.topic, self._hats):
            return True
        if failure := self._gates.judge(f"{name}-gates").failure:
            self._board.announce(message)
            self._push_back(f"{name}-gates", message, failure.evidence)
        return not failure

    def _push_back(self, attempt: str, claim: Message, evidence: str) -> None:
        board, complaint = self._board, self._gates.complaint(attempt, claim.topic, evidence)
        facts = {"topic": claim.topic, "iteration": board.iteration}
        board.notice(Fault(catalog.BACKPRESSURE, complaint, **facts))
        topic = rules.blocked_topic(claim.topic, self._hats) or ""
        board.publish(Message(topic, complaint, to=None if claim.source == LOOP else claim.source))

    def _malformed(self, line: Malformed) -> None:
        news = f"Line {line.line} of the events file is no event ({line.error}): {line.text[:100]}"
        self._board.notice(Fault(catalog.EVENT_MALFORMED, news, raw=line.text))
        self._board.publish(Message(MALFORMED, news))

    def _invalid(self, why: str) -> None:
        self._board.notice(Fault(catalog.EVENT_INVALID, why, iteration=self._board.iteration))

    def _unfinished(self) -> list[str]:
        tasks = Tasks(self._run.root).unfinished(self._loop_id) if self._hats.tasks.enabled else []
        return [f"{task.title} ({task.id})" for task in tasks]
