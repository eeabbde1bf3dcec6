"""Every request of a run goes through here, so each is budgeted, retried and journalled."""

import threading
import time

from msgspec import Struct
from msgspec.structs import replace

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.failures.rows import Recovery
from pawl.journal.conversation import size_of
from pawl.journal.events import ModelAsked, ModelFailed, ModelReplied, Waiting
from pawl.journal.messages import Reply, Usage
from pawl.journal.state import RunState
from pawl.journal.writer import Journal
from pawl.models import rate_limits
from pawl.models.budget import Budget
from pawl.models.calls_in_text import with_written_call
from pawl.models.keys import Keys
from pawl.models.model_state import Channel
from pawl.models.protocol import BYTES_PER_TOKEN, Request
from pawl.models.retries import Retries
from pawl.settings.schema import Settings

_MAY_BE_BILLED = (catalog.PROVIDER_OUTAGE, catalog.PROVIDER_TIMEOUT)


class Question(Struct, frozen=True):
    model: str
    request: Request
    likely_tokens: int
    most_tokens: int
    """The budget allows for this many in the prompt."""
    step: int
    purpose: str = "agent"


class Gateway:
    def __init__(self, settings: Settings, state: RunState, keys: Keys) -> None:
        self._settings = settings
        self._state = state
        self.keys = keys
        self.budget = Budget(settings.costs, state.spend)
        self._channels: dict[str, Channel] = {}
        self._lock = threading.Lock()

    def channel(self, name: str) -> Channel:
        with self._lock:
            if name not in self._channels:
                self._channels[name] = Channel(name, self._settings, self.keys, self._state)
            return self._channels[name]

    def chain(self, model: str) -> list[Channel]:
        """The model and its fallbacks. Raises if one cannot be used, and sends nothing."""
        return [self.channel(name) for name in dict.fromkeys((model, *self._settings.llm.fallback))]

    def room(self, model: str) -> int:
        """Tokens for the next prompt."""
        return _first_choice(self.chain(model)).room

    def ask(self, question: Question, journal: Journal, halt: Halt) -> Reply:
        usable = {channel: Retries(self._settings.llm) for channel in self.chain(question.model)}
        while True:
            channel = _first_choice(list(usable))
            _wait_for(channel, journal, halt)
            try:
                return self._ask_once(channel, question, journal, halt)
            except Fault as fault:
                if fault is halt.fault or fault.row is catalog.BUDGET_EXCEEDED:
                    raise
                if not self._recover(fault, channel, usable[channel], question, journal, halt):
                    del usable[channel]
                    if not usable or fault.row.recovery in (Recovery.COMPACT, Recovery.STOP):
                        fault.facts["step"] = question.step
                        raise

    def _recover(
        self,
        fault: Fault,
        channel: Channel,
        retries: Retries,
        question: Question,
        journal: Journal,
        halt: Halt,
    ) -> bool:
        """Journal a failure, and say whether the same model is to be asked the same again."""
        wait = retries.wait_after(fault, halt.seconds_left, channel.has_answered)
        if channel.learn_limits(fault, question.likely_tokens):
            wait = 0 if question.likely_tokens < channel.room else None
        elif fault.row.recovery is not Recovery.COMPACT:
            channel.failed(wait)
        broke_off = fault.row in _MAY_BE_BILLED and fault.facts.get("status", 200) == 200
        usd = channel.rates.cost(Usage(question.likely_tokens)) if broke_off else 0
        failed = question.step, channel.name, fault.row.code, fault.evidence
        journal.emit(ModelFailed(*failed, retries.count, wait, usd))
        return wait is not None

    def _ask_once(
        self, channel: Channel, question: Question, journal: Journal, halt: Halt
    ) -> Reply:
        step, purpose, request = question.step, question.purpose, question.request
        with self.budget.reserve(
            journal, channel.rates, question.most_tokens, channel.max_output
        ) as max_output:
            halt.check()
            journal.emit(ModelAsked(step, channel.name, len(request.messages), purpose))
            began = time.monotonic()
            request = replace(request, max_output_tokens=max_output)
            reply = channel.model.complete(request, journal.show, halt)
            reply = with_written_call(reply, request.tools)
            if not reply.calls and (limit := rate_limits.answered_with(reply.text)):
                raise limit
            channel.answered()
            usage = reply.usage or _cautious_usage(question, reply)
            estimated = not (reply.usage and channel.rates.known)
            usd, seconds = channel.rates.cost(usage), time.monotonic() - began
            journal.emit(ModelReplied(step, reply, purpose, usd, estimated, seconds))
        return reply


def _cautious_usage(question: Question, reply: Reply) -> Usage:
    """For a server that does not count."""
    prompt_tokens = min(question.likely_tokens * 2, question.most_tokens)
    return Usage(prompt_tokens, size_of(reply) // BYTES_PER_TOKEN)


def _first_choice(channels: list[Channel]) -> Channel:
    in_good_standing = (channel for channel in channels if not channel.is_benched)
    return next(in_good_standing, None) or min(channels, key=lambda channel: channel.wait)


def _wait_for(channel: Channel, journal: Journal, halt: Halt) -> None:
    while seconds := channel.wait:
        journal.show(Waiting(channel.name, seconds))
        halt.sleep(min(seconds, 1))
