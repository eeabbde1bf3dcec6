"""Keeping a conversation inside the window, and its bill down.

A provider's cache holds only while the history is append-only, so the history is cut seldom and
by a lot: first by hiding old results, and only if that is not enough by a summary.
"""

from collections.abc import Iterator, Sequence

import msgspec

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.conversation import Conversation, maskable_size, size_of
from pawl.journal.events import Masked, ReasoningDropped, Summarised, Told
from pawl.journal.messages import Message, Prompt, Reply
from pawl.models.gateway import Gateway, Question
from pawl.models.protocol import BYTES_PER_TOKEN, Request
from pawl.tools.context import AttemptContext

_INSTRUCTIONS = """\
You are given the record of a coding agent's work. Write the notes that let it carry on without \
the record: what it learnt, which files it changed and how, what it tried that failed, what has \
been checked, and what remains. Keep exact names, commands and error messages. Be brief."""
_BYTES_OF_A_CALL_OR_RESULT = 600


def summarise(
    messages: Sequence[Message],
    room: int,
    model: str,
    step: int,
    gateway: Gateway,
    context: AttemptContext,
) -> str:
    """`room` is the bytes that a request may hold. The summary takes a small part of that."""
    record = _ends("\n".join(_lines(messages)), room // 2)
    request = Request(_INSTRUCTIONS, (), [Prompt(record)])
    size = len(_INSTRUCTIONS) + len(record.encode())
    question = Question(model, request, size // BYTES_PER_TOKEN, size, step, "summary")
    try:
        reply = gateway.ask(question, context.journal, context.halt)
        notes = "" if reply.finish == "refusal" else reply.text.strip()
    except Fault as fault:
        if fault.row.ends_run:
            raise
        notes = ""  # The failure is in the journal, and the bare record will do.
    notes = notes or "\n".join(_lines(messages[1:]))
    return f"The work so far:\n{_ends(notes, min(room // 8, 16_000))}"


def _lines(messages: Sequence[Message]) -> Iterator[str]:
    for message in messages:
        if isinstance(message, Prompt):
            yield f"User: {message.text}"
        elif isinstance(message, Reply):
            if message.text:
                yield f"Agent: {message.text}"
            for call in message.calls:
                yield f"Call: {call.name} {_ends(call.arguments, _BYTES_OF_A_CALL_OR_RESULT)}"
        else:
            yield f"Result: {_ends(message.text, _BYTES_OF_A_CALL_OR_RESULT)}"


def _ends(text: str, limit: int) -> str:
    if len(data := text.encode()) <= limit:
        return text
    return (data[: limit // 3] + b"\n[...]\n" + data[-limit * 2 // 3 :]).decode(errors="ignore")


# Recent results stay whole up to the first size; older ones are hidden once they reach the second.
_KEPT_BYTES = 88_000
_BATCH_BYTES = 88_000
_FEWEST_BYTES_PER_TOKEN_OF_PROSE = 2
# Shares of the room.
_ENOUGH_OF_A_CUT = 0.6
_WORTH_A_SUMMARY = 0.2
_READ_AGAIN = "You saw only a part of this conversation. Read the task again, and carry on."


class Context:
    def __init__(
        self,
        request: Request,
        model: str,
        conversation: Conversation,
        gateway: Gateway,
        context: AttemptContext,
    ) -> None:
        self._request = request
        self._model = model
        self._conversation = conversation
        self._gateway = gateway
        self._context = context
        self._settings = context.settings.context
        self._preamble = len(request.system.encode()) + len(msgspec.json.encode(request.tools))
        self._size_at_last_look = 0

    def ask(self) -> Reply:
        """The next reply, after whatever cuts the bill, the window or the server call for."""
        self._mask_a_batch()
        if self._size > self._room:
            self._shrink(self._room)
        repairs = [self._drop_reasoning, self._start_afresh]
        while True:
            before = self._conversation.measured
            try:
                reply = self._gateway.ask(
                    self._question(), self._context.journal, self._context.halt
                )
            except Fault as fault:
                if fault.row is catalog.REASONING_REJECTED and repairs:
                    repairs.pop(0)()
                elif fault.row is not catalog.CONTEXT_OVERFLOW:
                    raise
                elif not self._shrink(min(self._room, self._size)):
                    evidence = f"Nothing more can be cut from the request. {fault.evidence}"
                    raise Fault(catalog.CONTEXT_FULL, evidence) from fault
            else:
                if self._gateway.channel(reply.model).may_cut_prompts and reply.usage:
                    self._check_that_all_was_read(before)
                return reply

    def summary(self, upto: int | None = None) -> str:
        """The model's own account of the conversation, or of its first messages."""
        messages, step = self._conversation.messages[:upto], self._conversation.steps
        return summarise(messages, self._room, self._model, step, self._gateway, self._context)

    # Sizes are in bytes, unless they say otherwise.

    @property
    def _size(self) -> int:
        return self._preamble + self._conversation.size

    @property
    def _bytes_per_token(self) -> float:
        size, tokens = self._conversation.measured or (0, 0)
        measured = (self._preamble + size) / max(tokens, 1)
        return min(max(measured, 1), BYTES_PER_TOKEN)

    @property
    def _room(self) -> int:
        tokens = self._gateway.room(self._model)
        return int(min(tokens, self._settings.max_context_tokens or tokens) * self._bytes_per_token)

    def _question(self) -> Question:
        conversation, likely = self._conversation, int(self._size / self._bytes_per_token)
        if conversation.measured:
            most = conversation.measured[1] + conversation.unmeasured
        else:
            most = self._preamble // _FEWEST_BYTES_PER_TOKEN_OF_PROSE + conversation.size
        return Question(
            self._model, self._request, likely, max(likely, most), conversation.steps + 1
        )

    def _recent_steps(self) -> list[int]:
        """Where those begin whose results should stay whole. A step without any does not count."""
        messages = self._conversation.messages
        starts = [i for i, each in enumerate(messages) if isinstance(each, Reply) and each.calls]
        return starts[-self._settings.keep_recent_steps :] or [len(messages)]

    def _mask_a_batch(self) -> None:
        conversation = self._conversation
        if abs(conversation.size - self._size_at_last_look) < _BATCH_BYTES // 16:
            return
        self._size_at_last_look = conversation.size
        upto = self._recent_steps()[0]
        kept = sum(map(maskable_size, conversation.messages[upto:]))
        while (
            upto and kept + (size := maskable_size(conversation.messages[upto - 1])) <= _KEPT_BYTES
        ):
            upto, kept = upto - 1, kept + size
        # What is kept has to be cached anew, so hiding less than that would not pay.
        if sum(map(maskable_size, conversation.messages[:upto])) >= max(_BATCH_BYTES, kept):
            self._cut(Masked(upto))

    def _shrink(self, room: int) -> bool:
        """Cut to well under `room`. False if nothing could be cut."""
        messages, before = self._conversation.messages, self._size
        upto = self._first_to_keep(room)
        self._mask(upto)
        is_much = sum(map(size_of, messages[1:upto])) > room * _WORTH_A_SUMMARY
        if self._size > room * _ENOUGH_OF_A_CUT and is_much and self._may_summarise(upto):
            self._cut(Summarised(upto, self.summary(upto)))
        # The newest results go last, since the model has not seen them yet.
        for end in (self._recent_steps()[-1], len(messages)):
            if self._size >= room:
                self._mask(end)
        if self._size >= room and self._may_summarise(len(messages)):
            self._start_afresh()
        return self._size < before

    def _first_to_keep(self, room: int) -> int:
        """All the recent steps if they fit. If not, few enough that the next cut is far off."""
        messages, recent = self._conversation.messages, self._recent_steps()

        def share(start: int) -> float:
            return (self._preamble + sum(map(size_of, [messages[0], *messages[start:]]))) / room

        if share(recent[0]) < 1 - _WORTH_A_SUMMARY:
            return recent[0]
        return next((start for start in recent if share(start) < _ENOUGH_OF_A_CUT), recent[-1])

    def _may_summarise(self, upto: int) -> bool:
        steps = sum(isinstance(message, Reply) for message in self._conversation.messages[:upto])
        return 0 < self._settings.summarize_after_steps <= steps

    def _mask(self, upto: int) -> None:
        if any(map(maskable_size, self._conversation.messages[:upto])):
            self._cut(Masked(upto))

    def _cut(self, cut: Masked | Summarised) -> None:
        self._context.hooks.before_compression()
        self._context.journal.emit(cut)

    def _drop_reasoning(self) -> None:
        self._context.journal.emit(ReasoningDropped())

    def _start_afresh(self) -> None:
        self._cut(Summarised(len(self._conversation.messages), self.summary()))

    def _check_that_all_was_read(self, before: tuple[int, int] | None) -> None:
        """Some local servers drop the front of a long prompt, which shows only in their count."""
        size, tokens = self._conversation.measured or (0, 0)
        sent = self._preamble + size
        has_levelled_off = before is not None and size > before[0] and tokens <= before[1]
        # No window is smaller than this, so a lower figure is from a server that does not count.
        if tokens >= 1024 and sent / tokens > (6 if has_levelled_off else 10):
            # Or a resume would take "done", from a model that never saw the task, as the answer.
            self._context.journal.emit(Told(_READ_AGAIN, catalog.PROMPT_TRUNCATED.code))
            raise Fault(
                catalog.PROMPT_TRUNCATED,
                f"The server cuts prompts: about {sent // BYTES_PER_TOKEN:,} tokens were sent, "
                f"and it read {tokens:,}.",
            )
