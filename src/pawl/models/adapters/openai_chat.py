"""A Chat Completions reply, as its many dialects send it."""

import json
import re
from collections.abc import Callable
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any, Literal

import msgspec
from msgspec import Struct

from pawl.journal.messages import Call, Message, Prompt, Reasoning, Reply, Text, ToolResult, Usage
from pawl.models.adapters.base import ErrorEvent, Reader, Wire, arguments_text
from pawl.models.adapters.history import BREAKPOINT, Json, Piece, breakpoints, encoded
from pawl.models.protocol import Request

_THOUGHTS = ("reasoning_content", "reasoning")
_THOUGHT_BLOCKS = ("reasoning_details", "thinking_blocks")
MESSAGE_EXTRAS = (*_THOUGHTS, *_THOUGHT_BLOCKS, "extra_content")
"""The fields of a message that its model wants back."""

_CALL_EXTRAS = ("extra_content", "provider_specific_fields")
_BLOCK_TEXTS = ("text", "summary", "thinking")
_FAILURES = ("error", "network_error", "abort", "insufficient_system_resource")
_FINISHES: dict[str, Literal["length", "refusal"]] = {
    "length": "length",
    "model_length": "length",
    "max_tokens": "length",
    "content_filter": "refusal",
    "refusal": "refusal",
}


class _Draft(Struct):
    """A call that is still arriving."""

    index: int | None
    id: str = ""
    name: str = ""
    arguments: list[str] = []
    extras: Json = {}

    def call(self) -> Call:
        opaque = {"extras": self.extras} if self.extras else None
        return Call(self.id, self.name, "".join(self.arguments) or "{}", opaque)

    def echoes(self, before: "_Draft") -> bool:
        """Whether this only repeats the heading of a call that was already complete."""
        same = (self.index, self.name) == (before.index, before.name) and self.id in ("", before.id)
        return same and not "".join(self.arguments).strip()

    def is_whole(self) -> bool:
        text = "".join(self.arguments)
        try:
            return isinstance(json.loads(text, strict=False), dict)
        except ValueError:
            return False


class ChatReader(Reader):
    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__(say)
        self._text: list[str] = []
        self._drafts: list[_Draft] = []
        self._extras: Json = {}
        self._finish: Literal["stop", "length", "refusal"] = "stop"
        self._usage: Usage | None = None

    def event(self, event: Json) -> bool:
        choice = (event.get("choices") or [{}])[0]
        if usage := event.get("usage") or choice.get("usage"):
            self._usage = _usage(usage)
        reason = choice.get("finish_reason")
        if choice.get("error") or reason in _FAILURES:
            raise ErrorEvent(choice.get("error") or f"The reply ended with the reason {reason}")
        delta = choice.get("delta") or choice.get("message") or {}
        self._add(delta)
        if reason:
            self.finished = True
            self._finish = _FINISHES.get(reason.partition(":")[0], self._finish)
        return any(value for field, value in delta.items() if field != "role")

    def whole(self, body: Json) -> None:
        message = body["choices"][0].get("message") or {}
        for index, call in enumerate(message.get("tool_calls") or ()):
            call["index"] = index
        self.event(body)

    def reply(self, model: str) -> Reply:
        parts: list[Text | Reasoning | Call] = []
        if "reasoning_details" in self._extras:
            self._extras.pop("reasoning", None)  # The same words again.
        if self._extras:
            parts.append(Reasoning(self._extras))
        if self._text:
            parts.append(Text("".join(self._text)))
        pairs = pairwise([_Draft(None), *self._drafts])
        parts += (draft.call() for before, draft in pairs if not draft.echoes(before))
        return Reply(model, tuple(parts), self._finish, self._usage)

    def _add(self, delta: Json) -> None:
        if delta.get("refusal"):
            self._finish = "refusal"
        if text := _text_of(delta.get("content")) or delta.get("refusal"):
            self._text.append(text)
            self.say(text)
        for field in MESSAGE_EXTRAS:
            if value := delta.get(field):
                self._add_extra(field, value)
        for piece in delta.get("tool_calls") or ():
            self._add_call(piece)

    def _add_extra(self, field: str, value: Any) -> None:
        if field in _THOUGHTS:
            self._extras[field] = self._extras.get(field, "") + value
        elif field in _THOUGHT_BLOCKS:
            for block in value:
                _add_block(self._extras.setdefault(field, []), block)
        else:
            self._extras[field] = value

    def _add_call(self, piece: Json) -> None:
        function = piece.get("function") or {}
        call_id, name = piece.get("id") or "", function.get("name") or ""
        draft = self._continued(piece.get("index"), call_id, name)
        if draft is None:
            self._drafts.append(draft := _Draft(piece.get("index")))
        draft.id = draft.id or call_id
        draft.name = draft.name or name
        draft.arguments.append(arguments_text(function.get("arguments")))
        draft.extras |= {field: piece[field] for field in _CALL_EXTRAS if piece.get(field)}

    def _continued(self, index: int | None, call_id: str, name: str) -> _Draft | None:
        """The call that a piece belongs to, if it starts none. No one field can be trusted."""
        drafts = [draft for draft in self._drafts if index is None or draft.index == index]
        if not drafts:
            return None if name or call_id or not self._drafts else self._drafts[-1]
        same_id = [draft for draft in drafts if call_id and draft.id == call_id]
        draft = (same_id or drafts)[-1]
        if not (name and draft.name):
            return draft
        if name != draft.name or (call_id and draft.id and not same_id):
            return None
        # Some servers repeat the name on every piece, and others give each call the same id.
        return None if draft.is_whole() else draft


def _text_of(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


def _add_block(blocks: list[Json], piece: Json) -> None:
    """Reasoning arrives in pieces and must go back as whole blocks. A signature ends one."""
    last = blocks[-1] if blocks else {}
    same = all(last.get(field) == piece.get(field) for field in ("type", "index"))
    if not (last and same) or last.get("signature") or "data" in piece:
        blocks.append(piece)
        return
    for field, value in piece.items():
        if value:
            last[field] = (last.get(field) or "") + value if field in _BLOCK_TEXTS else value


def _usage(usage: Json) -> Usage:
    details = usage.get("prompt_tokens_details") or {}
    prompt = usage.get("prompt_tokens") or 0
    # Gemini and xAI count reasoning in the total alone.
    output = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt)
    cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    written = details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")
    return Usage(prompt, output, cached or 0, written or 0)


# Gemini wants a signature on each turn's first call, and documents this for calls it did not make.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class Chat(Wire):
    path = "/chat/completions"
    reader = ChatReader

    def render(self, message: Message) -> list[Json]:
        match message:
            case Prompt():
                return [{"role": "user", "content": message.text}]
            case ToolResult():
                return [{"role": "tool", "tool_call_id": message.call_id, "content": message.text}]
            case Reply():
                return [self._assistant(message)]

    def body(self, request: Request, pieces: list[Piece]) -> Json:
        provider, effort = self.endpoint.provider, self.llm.reasoning_effort
        tools = [{"type": "function", "function": tool} for tool in request.tools]
        body: Json = {
            "messages": self._messages(request.system, pieces),
            "tools": tools or None,
            self._limit_field(): request.max_output_tokens,
            "prompt_cache_key": self.cache_key(request),
        }
        if self.llm.stream and provider != "mistral":  # It reports usage unasked.
            body["stream_options"] = {"include_usage": True}
        if effort and provider == "openrouter":
            body["reasoning"] = {"effort": effort}
        elif effort:
            body["reasoning_effort"] = effort
        return body

    def _limit_field(self) -> str:
        """OpenAI's reasoning models refuse the old name, and many servers know no other."""
        reasons = re.match(r"o\d|gpt-[5-9]", self.endpoint.model)
        return "max_completion_tokens" if self.at_openai or reasons else "max_tokens"

    def _messages(self, system: str, pieces: list[Piece]) -> list[msgspec.Raw]:
        head = [encoded({"role": "system", "content": system})] if system else []
        pieces = _with_prompts_joined(pieces)
        messages = [item for _, item in pieces]
        if self.llm.prompt_caching and "claude" in self.endpoint.model:
            head = [_marked(item) for item in head]
            for index in breakpoints(pieces):
                messages[index] = _marked(messages[index])
        return head + messages

    def _assistant(self, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": reply.text or None}
        for part in reply.parts:
            if isinstance(part, Reasoning):
                message |= {key: part.opaque[key] for key in MESSAGE_EXTRAS if key in part.opaque}
        calls: list[Json] = []
        for call in reply.calls:
            function = {"name": call.name, "arguments": call.arguments}
            extras = (call.opaque or {}).get("extras", {})
            calls.append({"id": call.id, "type": "function", "function": function} | extras)
        if calls:
            message["tool_calls"] = calls
            if self.endpoint.provider == "gemini":
                calls[0].setdefault("extra_content", _UNSIGNED)
            if self.endpoint.provider == "deepseek":  # It wants the field on every calling turn.
                message.setdefault("reasoning_content", "")
        return message


def _with_prompts_joined(pieces: list[Piece]) -> list[Piece]:
    """Many local models' templates refuse two user messages in a row."""
    joined: list[Piece] = []
    for role, group in groupby(pieces, itemgetter(0)):
        run = list(group)
        if role == "user" and len(run) > 1:
            text = "\n\n".join(msgspec.json.decode(item)["content"] for _, item in run)
            run = [(role, encoded({"role": role, "content": text}))]
        joined += run
    return joined


def _marked(item: msgspec.Raw) -> msgspec.Raw:
    message = msgspec.json.decode(item)
    return encoded(
        message | {"content": [{"type": "text", "text": message["content"]} | BREAKPOINT]}
    )
