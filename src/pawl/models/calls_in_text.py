"""Small local models often write a tool call as their text. Take it as the call that it is."""

import os
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from pawl.journal.messages import Call, Reply, Text
from pawl.models.protocol import ToolSpec


class _Written(Struct):
    name: str
    arguments: dict[str, Any] | None = None
    parameters: dict[str, Any] | None = None
    args: dict[str, Any] | None = None


def with_written_call(reply: Reply, tools: Sequence[ToolSpec]) -> Reply:
    text = reply.text.strip()
    if reply.calls or not text.startswith("{"):
        return reply
    try:
        written = msgspec.json.decode(text, type=_Written)
    except (msgspec.DecodeError, RecursionError):
        return reply
    given = [a for a in (written.arguments, written.parameters, written.args) if a is not None]
    if not given or all(tool.name != written.name for tool in tools):
        return reply
    call = Call(f"call_{os.urandom(8).hex()}", written.name, msgspec.json.encode(given[0]).decode())
    kept = (part for part in reply.parts if not isinstance(part, Text))
    return msgspec.structs.replace(reply, parts=(*kept, call))
