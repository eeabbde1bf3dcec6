"""Reading one line of each agent's JSON stream. What is not known is passed over, part by part."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from pawl.journal.messages import Usage
from pawl.workers.external.events import Called, Failed, News, Returned, Said, Used


def _claude(line: object) -> Iterator[News]:
    match line:
        case {"type": "assistant" | "user" as role, "message": {"content": [*blocks]} as message}:
            # A subagent's words are not the answer.
            speaks = role == "assistant" and not _at(line, "parent_tool_use_id")
            for block in blocks:
                match block:
                    case {"type": "text", "text": str(text)} if speaks:
                        yield Said(f"{text}\n")
                    case {"type": "tool_use", "id": str(call), "name": str(tool)}:
                        yield Called(call, tool, _arguments(block, "input"))
                    case {"type": "tool_result", "tool_use_id": str(call)}:
                        yield Returned(call, _text(block, "content"), not _at(block, "is_error"))
            if _at(message, "usage"):
                model, reply = _text(message, "model"), _text(message, "id")
                yield Used(_claude_usage(message), model=model, id=reply or None)
        case {"type": "result"}:
            yield Used(_claude_usage(line), _usd(line, "total_cost_usd"), is_total=True)
            if _at(line, "is_error"):
                yield Failed(_text(line, "result") or _text(line, "errors"))


def _claude_usage(holder: object) -> Usage:
    names = ("input", "output", "cache_read_input", "cache_creation_input")
    return _usage(*(_count(holder, f"usage.{name}_tokens") for name in names))


def _codex(line: object) -> Iterator[News]:
    match line:
        case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
            yield Said(f"{text}\n")
        case {"item": {"type": "agent_message" | "reasoning" | "todo_list" | "error"}}:
            pass
        case {"type": stage, "item": {"id": str(call), "type": str(tool)} as item}:
            given = ("command", "changes", "query", "server", "tool", "arguments")
            yield Called(call, tool, {name: item[name] for name in given if name in item})
            if stage == "item.completed":
                output = _text(item, "aggregated_output") or _text(item, "result.content")
                yield Returned(call, output, item.get("status") not in ("failed", "declined"))
        case {"type": "turn.completed", "usage": usage}:
            names = ("input_tokens", "output_tokens", "cached_input_tokens")
            yield Used(Usage(*(_count(usage, name) for name in names)))
        case {"type": "turn.failed"}:
            yield Failed(_text(line, "error.message"))


def _opencode(line: object) -> Iterator[News]:
    match line:
        case {"type": "text", "part": {"text": str(text)}}:
            yield Said(f"{text}\n")
        case {"type": "tool_use", "part": {"callID": str(call), "tool": str(tool), "state": state}}:
            yield Called(call, tool, _arguments(state, "input"))
            output = _text(state, "output") or _text(state, "error")
            yield Returned(call, output, _at(state, "status") == "completed")
        case {"type": "step_finish", "part": part}:
            names = ("input", "output", "reasoning", "cache.read", "cache.write")
            fresh, said, thought, read, written = (_count(part, f"tokens.{n}") for n in names)
            yield Used(_usage(fresh, said + thought, read, written), _usd(part, "cost"))
        case {"type": "error"}:
            yield Failed(_text(line, "error.data.message") or _text(line, "error.name"))


def _gemini(line: object) -> Iterator[News]:
    match line:
        case {"type": "init", "model": str(model)}:
            yield Used(Usage(), model=model)
        case {"type": "message", "role": "assistant", "content": str(text)}:
            yield Said(text)
        case {"type": "tool_use", "tool_id": str(call), "tool_name": str(tool)}:
            yield Called(call, tool, _arguments(line, "parameters"))
        case {"type": "tool_result", "tool_id": str(call)}:
            output = _text(line, "output") or _text(line, "error.message")
            yield Returned(call, output, _at(line, "status") == "success")
        case {"type": "result"}:
            names = ("input_tokens", "output_tokens", "cached")
            yield Used(Usage(*(_count(line, f"stats.{name}") for name in names)))
            if _at(line, "status") == "error":
                yield Failed(_text(line, "error.message"))


def _pi(line: object) -> Iterator[News]:
    match line:
        case {"assistantMessageEvent": {"type": "text_delta", "delta": str(text)}}:
            yield Said(text)
        case {"type": "tool_execution_start", "toolCallId": str(call), "toolName": str(tool)}:
            yield Called(call, tool, _arguments(line, "args"))
        case {"type": "tool_execution_end", "toolCallId": str(call)}:
            yield Returned(call, _text(line, "result.content"), not _at(line, "isError"))
        case {"type": "turn_end", "message": message}:
            names = ("input", "output", "cacheRead", "cacheWrite")
            usage = _usage(*(_count(message, f"usage.{name}") for name in names))
            yield Used(usage, _usd(message, "usage.cost.total"), _text(message, "model"))
            if _at(message, "stopReason") in ("error", "aborted"):
                yield Failed(_text(message, "errorMessage"))


def _acp(line: object) -> Iterator[News]:
    """Our own client prints the news as it is."""
    yield msgspec.convert(line, News)


DIALECTS: dict[str, Callable[[object], Iterator[News]]] = {
    "claude": _claude,
    "codex": _codex,
    "opencode": _opencode,
    "gemini": _gemini,
    "pi": _pi,
    "acp": _acp,
}


def _at(value: object, path: str) -> object:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _text(holder: object, path: str) -> str:
    """From a string, or from a list of strings and text blocks."""
    found = _at(holder, path)
    parts = found if isinstance(found, list) else [found]
    texts = (_at(part, "text") or part for part in parts)
    return "\n".join(text for text in texts if isinstance(text, str))


def _arguments(holder: object, path: str) -> dict[str, Any]:
    return found if isinstance(found := _at(holder, path), dict) else {}


def _count(holder: object, path: str) -> int:
    return found if isinstance(found := _at(holder, path), int) else 0


def _usd(holder: object, path: str) -> float | None:
    return found if isinstance(found := _at(holder, path), int | float) else None


def _usage(fresh: int, output: int, read: int, written: int) -> Usage:
    return Usage(fresh + read + written, output, read, written)
