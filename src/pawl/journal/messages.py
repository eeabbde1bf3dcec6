"""One neutral transcript. Vendors' field names stay inside their adapters."""

from collections.abc import ValuesView
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Struct

_DEEPEST_ARGUMENTS = 64


class Text(Struct, frozen=True, omit_defaults=True, tag="text"):
    text: str
    opaque: dict[str, Any] | None = None
    """What the provider attached and wants back, such as an id or a signature."""


class Reasoning(Struct, frozen=True, tag="reasoning"):
    opaque: dict[str, Any]
    """The provider's own block, which goes back to the same model exactly as it came."""


class Call(Struct, frozen=True, omit_defaults=True, tag="call"):
    id: str
    name: str
    arguments: str
    """As the model wrote them, valid JSON or not."""
    opaque: dict[str, Any] | None = None

    def parsed(self) -> dict[str, Any]:
        """The arguments, or a `ValueError`. What is returned is safe to walk by recursion."""
        with suppress(RecursionError):
            values = msgspec.json.decode(self.arguments.strip() or "{}", type=dict[str, Any])
            if _depth(values) <= _DEEPEST_ARGUMENTS:
                return values
        raise ValueError(f"nested more than {_DEEPEST_ARGUMENTS} levels deep")

    @property
    def sent_back(self) -> str:
        """The arguments in later requests. Servers refuse a history with malformed ones."""
        try:
            return self.arguments if self.parsed() else "{}"
        except ValueError:
            return "{}"


def _depth(value: object) -> int:
    inner = value.values() if isinstance(value, dict) else value
    return 1 + max(map(_depth, inner), default=0) if isinstance(inner, list | ValuesView) else 0


class Usage(Struct, frozen=True):
    input_tokens: int = 0
    """The whole prompt, including what was read from or written to the cache."""
    output_tokens: int = 0
    """The whole reply, including reasoning."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0


class Prompt(Struct, frozen=True):
    """Something said to the model."""

    text: str


class Reply(Struct, frozen=True):
    model: str
    """The name as the user gave it. Opaque data goes back to this model alone."""
    parts: tuple[Text | Reasoning | Call, ...]
    finish: Literal["stop", "length", "refusal"] = "stop"
    usage: Usage | None = None

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]


class ToolResult(Struct, frozen=True):
    call_id: str
    text: str
    ok: bool = True


Message = Prompt | Reply | ToolResult
