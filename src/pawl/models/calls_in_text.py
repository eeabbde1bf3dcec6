"""Recovers a tool call that a model wrote as its reply's text, as small local models often do."""

import os
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from pawl.journal.messages import Call, Reply, Text
from pawl.models.interface import ToolSpec


class _WrittenCall(Struct):
    """A tool call written as JSON, with its arguments under any of three names."""

    name: str
    arguments: dict[str, Any] | None = None
    parameters: dict[str, Any] | None = None
    args: dict[str, Any] | None = None


def recover_call_from_text(reply: Reply, tools: Sequence[ToolSpec]) -> Reply:
    """Return the reply with its text turned into a call, if that is a JSON call of a known tool."""
    text = reply.text.strip()
    if reply.calls or not text.startswith("{"):
        return reply
    try:
        written = msgspec.json.decode(text, type=_WrittenCall)
    except (msgspec.DecodeError, RecursionError):
        return reply
    given = [a for a in (written.arguments, written.parameters, written.args) if a is not None]
    if not given or all(tool.name != written.name for tool in tools):
        return reply
    call = Call(f"call_{os.urandom(8).hex()}", written.name, msgspec.json.encode(given[0]).decode())
    kept = (part for part in reply.parts if not isinstance(part, Text))
    return msgspec.structs.replace(reply, parts=(*kept, call))
