"""Writing one launch of another agent into the journal, as an ordinary conversation.

Each call is a step of its own. Calls that overlap are written one after the other, since nothing
may come between a call and its result.
"""

import time

import msgspec
from msgspec.structs import astuple, replace

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal import events
from pawl.journal.conversation import Conversation
from pawl.journal.events import ModelReplied
from pawl.journal.messages import Call, Reply, Text, Usage
from pawl.models.budget import Budget
from pawl.models.prices import Rates, rates
from pawl.tools.context import AttemptContext
from pawl.workers.external.events import Called, Failed, News, Returned, Said, Used
from pawl.workers.profiles import Profile
from pawl.workspace.process.output import Capture


class Meter:
    def __init__(self, model: str, context: AttemptContext, budget: Budget) -> None:
        self.model = model
        """The one that the agent named last."""
        self._context, self._budget = context, budget
        self._counted: list[tuple[str | None, Usage, float]] = []
        self._is_priced = False

    def count(self, step: int, used: Used) -> None:
        """Journal what this report adds to those that it replaces."""
        self.model = used.model or self.model
        self._is_priced |= bool(used.usd)
        prices = self._rates()
        usage, usd = used.usage, prices.cost(used.usage) if used.usd is None else used.usd
        for report, earlier, paid in self._counted:
            if used.is_total or (used.id and report == used.id):
                usage, usd = _less(usage, earlier), usd - paid
        if usd or usage != Usage():
            self._counted.append((used.id, usage, usd))
            reply, estimated = Reply(self.model, (), usage=usage), not prices.known
            self._context.journal.emit(ModelReplied(step, reply, "worker", usd, estimated, 0))
            self.check()

    def check(self) -> None:
        """Nothing can be set aside for another agent, so ask only whether anything is left."""
        with self._budget.reserve(self._context.journal, self._rates(), 0, 1):
            pass

    def _rates(self) -> Rates:
        listed = rates(self.model, self._context.settings.costs.prices_file)
        return replace(listed, known=listed.known or self._is_priced)


def _less(usage: Usage, earlier: Usage) -> Usage:
    pairs = zip(astuple(usage), astuple(earlier), strict=True)
    return Usage(*(max(now - before, 0) for now, before in pairs))


_LONGEST_TEXT = 1_000_000
_SECONDS_A_REPORT_MAY_LAG = 1
_CUT_SHORT = "The agent stopped during this call, which may have had some or all of its effects."


class Scribe:
    def __init__(
        self,
        profile: Profile,
        context: AttemptContext,
        conversation: Conversation,
        meter: Meter,
        *,
        announces_calls: bool,
    ) -> None:
        self._profile, self._context, self._conversation, self._meter = (
            profile,
            context,
            conversation,
            meter,
        )
        self._journal = context.journal
        self._words = Capture(_LONGEST_TEXT, _LONGEST_TEXT)
        self._seen: set[str] = set()
        self._open: list[Called] = []
        self._results: dict[str, Returned] = {}
        self._since = time.monotonic()
        self._announces_calls, self._thinking_since = announces_calls, time.time()
        self.complaint: str | None = None
        """The error that the agent reported last, unless it went on afterwards."""

    @property
    def words(self) -> str:
        """What it has said since its last call."""
        return self._words.text().strip()

    def begin(self) -> None:
        for call in self._conversation.unanswered:  # Left by a kill.
            self._finish_call(call.id, call.name, None)
        self._check_steps()
        self._meter.check()
        self._ask()

    def take(self, news: News) -> None:
        match news:
            case Said(text):
                self.complaint = None
                self._words.write(text.encode())
                self._journal.show(events.TextStreamed(text))
            case Called() if news.id not in self._seen:
                self.complaint = None
                self._end_thinking()
                self._seen.add(news.id)
                self._open.append(news)
            case Returned():
                self._results[news.id] = news
            case Used():
                self._meter.count(self._conversation.steps + (not self._open), news)
            case Failed(message):
                self.complaint = message or "It gave no reason."
        self._advance()

    def close(self) -> None:
        """Give every call a result, now that the agent has gone."""
        self._end_thinking()
        for call in self._open:
            if not self._conversation.unanswered:
                self._start_call(call)
            self._finish_call(call.id, call.tool, self._results.get(call.id))

    def answer(self, text: str) -> None:
        self._reply(Text(text))

    def _end_thinking(self) -> None:
        """What changed while no call was under way may be the user's."""
        until = time.time() - _SECONDS_A_REPORT_MAY_LAG
        if self._announces_calls and not self._open and self._thinking_since < until:
            self._context.baseline.tracker.look_back(self._thinking_since, until)

    def _advance(self) -> None:
        while self._open:
            call = self._open[0]
            if not self._conversation.unanswered:
                self._check_steps()
                self._start_call(call)
            if call.id not in self._results:
                return
            self._finish_call(self._open.pop(0).id, call.tool, self._results.pop(call.id))
            self._context.baseline.now(quickly=True)
            self._thinking_since = time.time()
            self._context.baseline.checkpoint_if_due(self._conversation.steps)
            self._ask()

    def _ask(self) -> None:
        step, messages = self._conversation.steps + 1, len(self._conversation.messages)
        self._journal.emit(events.ModelAsked(step, self._meter.model, messages, "agent"))

    def _reply(self, *parts: Text | Call) -> None:
        reply, step = Reply(self._meter.model, parts), self._conversation.steps + 1
        self._journal.emit(events.ModelReplied(step, reply, "agent", 0, False, self._lap()))
        self._words = Capture(_LONGEST_TEXT, _LONGEST_TEXT)

    def _start_call(self, call: Called) -> None:
        arguments = msgspec.json.encode(call.arguments).decode()
        self._reply(Text(self.words), Call(call.id, call.tool, arguments))
        self._journal.emit(
            events.ToolStarted(self._conversation.steps, call.id, call.tool, call.arguments)
        )

    def _finish_call(self, call_id: str, tool: str, result: Returned | None) -> None:
        output = Capture(self._context.result_bytes, _LONGEST_TEXT)
        output.write((result.output if result else _CUT_SHORT).encode())
        row = catalog.WORKER_CALL_FAILED if result else catalog.CALL_INTERRUPTED
        code = None if result and result.ok else row.code
        self._journal.emit(
            events.ToolFinished(
                self._conversation.steps, call_id, tool, output.text(), self._lap(), code
            )
        )

    def _check_steps(self) -> None:
        if self._conversation.steps >= (limit := self._profile.max_steps):
            evidence = f"The worker used all {limit} of its steps."
            raise Fault(catalog.MAX_STEPS, evidence, max_steps=limit, more=limit * 2)

    def _lap(self) -> float:
        before, self._since = self._since, time.monotonic()
        return self._since - before
