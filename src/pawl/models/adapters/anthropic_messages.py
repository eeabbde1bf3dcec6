"""Messages: Anthropic's protocol."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Literal

import msgspec

from pawl.journal.messages import Call, Message, Prompt, Reasoning, Reply, Text, ToolResult, Usage
from pawl.models.adapters.base import Reader, Wire, arguments_text
from pawl.models.adapters.history import BREAKPOINT, Json, Piece, breakpoints, encoded, stand_in_id
from pawl.models.protocol import Request

DEFAULT_MAX_TOKENS = 8192

_THINKING = ("thinking", "redacted_thinking")
# Models up to 4.5 think within a budget of tokens. Later ones take an effort instead.
_BUDGETED = r"claude-(3|[a-z]+-4(?![-.][6-9](?!\d)))"
_BUDGETS = {"low": 2048, "medium": 8192, "high": 24576}
_SMALLEST_BUDGET = 1024
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_FINISHES: dict[str, Literal["length", "refusal"]] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}


class MessagesReader(Reader):
    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__(say)
        self._blocks: list[tuple[Json, dict[str, list[str]]]] = []
        self._deltas: dict[int, dict[str, list[str]]] = {}
        self._reason = ""
        self._usage: Json = {}

    def event(self, event: Json) -> bool:
        match event.get("type"):
            case "message_start":
                self._count(event["message"])
            case "content_block_start":
                self._open(event["index"], event["content_block"])
            case "content_block_delta":
                self._extend(event["index"], event["delta"])
            case "message_delta":
                self._count(event)
                self._reason = event["delta"].get("stop_reason") or self._reason
                self.finished = bool(self._reason)
            case "message_stop":
                self.closed = True
            case _:
                return False
        return True

    def whole(self, body: Json) -> None:
        for index, block in enumerate(body["content"]):
            self._open(index, block)
        self._count(body)
        self._reason = body.get("stop_reason") or ""

    def reply(self, model: str) -> Reply:
        parts = tuple(part for block, deltas in self._blocks if (part := _part(block, deltas)))
        return Reply(model, parts, _FINISHES.get(self._reason, "stop"), _usage(self._usage))

    def _open(self, index: int, block: Json) -> None:
        self._deltas[index] = defaultdict(list)
        self._blocks.append((block, self._deltas[index]))
        if block["type"] == "text" and block.get("text"):
            self.say(block["text"])

    def _extend(self, index: int, delta: Json) -> None:
        if field := _DELTA_FIELDS.get(delta["type"]):
            self._deltas[index][field].append(delta[field])
            if field == "text":
                self.say(delta[field])

    def _count(self, holder: Json) -> None:
        """Counts are running totals, and a later event may leave some out."""
        self._usage |= {name: count for name, count in (holder.get("usage") or {}).items() if count}


class Messages(Wire):
    path = "/v1/messages"
    reader = MessagesReader

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def render(self, message: Message) -> list[Json]:
        match message:
            case Prompt():
                return [{"type": "text", "text": message.text}]
            case ToolResult():
                result: Json = {"tool_use_id": _id(message.call_id), "content": message.text}
                return [{"type": "tool_result", "is_error": not message.ok} | result]
            case Reply():
                return [block for part in message.parts if (block := _block(part))]

    def body(self, request: Request, pieces: list[Piece]) -> Json:
        system: Json = {"type": "text", "text": request.system}
        if self.llm.prompt_caching:
            system |= BREAKPOINT  # Tools and instructions stay cached when the history is cut.
            for index in breakpoints(pieces):
                role, block = pieces[index]
                pieces[index] = role, encoded(msgspec.json.decode(block) | BREAKPOINT)
        tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
        limit = request.max_output_tokens or DEFAULT_MAX_TOKENS
        return {
            "system": [encoded(system)] if request.system.strip() else None,
            "messages": _turns(pieces),
            "tools": tools or None,
            "max_tokens": limit,
            **self._thinking(limit),
        }

    def _thinking(self, limit: int) -> Json:
        effort = self.llm.reasoning_effort
        if effort is None:
            return {}
        if not re.search(_BUDGETED, self.endpoint.model):
            return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}
        budget = min(_BUDGETS[effort], limit * 3 // 4)  # The answer must fit in the limit too.
        if budget < _SMALLEST_BUDGET:
            return {}
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _turns(pieces: list[Piece]) -> list[Json]:
    """Roles must alternate, so results and the prompts after them share one turn."""
    turns: list[Json] = []
    blocks: list[msgspec.Raw] = []
    last = None
    for speaker, block in pieces:
        role = "assistant" if speaker == "assistant" else "user"
        if role != last:
            blocks, last = [], role
            turns.append({"role": role, "content": blocks})
        blocks.append(block)
    return turns


def _block(part: Text | Reasoning | Call) -> Json | None:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Call():
            arguments = msgspec.Raw(part.arguments)
            return {"type": "tool_use", "id": _id(part.id), "name": part.name, "input": arguments}
        case Reasoning():
            return part.opaque if part.opaque.get("type") in _THINKING else None


def _id(call_id: str) -> str:
    return call_id if re.fullmatch(r"[A-Za-z0-9_-]+", call_id) else stand_in_id(call_id)


def _part(block: Json, deltas: dict[str, list[str]]) -> Text | Reasoning | Call | None:
    block = block | {field: (block.get(field) or "") + "".join(deltas[field]) for field in deltas}
    if block["type"] == "text":
        return Text(block.get("text") or "")
    if block["type"] == "tool_use":
        arguments = block.get("partial_json") or arguments_text(block.get("input")) or "{}"
        return Call(block.get("id") or "", block["name"], arguments)
    return Reasoning(block) if block["type"] in _THINKING else None


def _usage(usage: Json) -> Usage | None:
    if not usage:
        return None
    cached = usage.get("cache_read_input_tokens", 0)
    written = usage.get("cache_creation_input_tokens", 0)
    fresh = usage.get("input_tokens", 0)
    return Usage(fresh + cached + written, usage.get("output_tokens", 0), cached, written)
