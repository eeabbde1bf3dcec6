"""What a tool is. Built-in tools and added ones come in through the same door."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from pawl.models.protocol import ToolSpec
from pawl.tools.arguments import Effect, ToolArguments
from pawl.tools.context import AttemptContext


class Action(ToolArguments, frozen=True):
    """One call with its arguments checked. A subclass's docstring is what the model reads."""

    def run(self, context: AttemptContext) -> str:
        """Return the result, or raise a `Fault` whose evidence tells the model what to do."""
        raise NotImplementedError

    def vet(self, context: AttemptContext) -> None:
        """Raise a `Fault` if the settings forbid this call. Nobody is asked to approve one."""

    def is_sensitive(self, context: AttemptContext) -> bool:
        """Whether `confirm-sensitive` asks first."""
        return self.effect is not Effect.READS


class Tool(Struct, frozen=True):
    spec: ToolSpec
    effect: Effect
    bind: Callable[[dict[str, Any]], Action]
    """Checks the arguments; raises `msgspec.ValidationError` if they do not fit."""
    resumes: bool = False
    """A call that was interrupted carries on from the journal, so it is safe to run again."""
    server: str | None = None
    """The MCP server that provides it."""

    @classmethod
    def of(cls, action: type[Action]) -> "Tool":
        def bind(arguments: dict[str, Any]) -> Action:
            # Models write null for "not given" and "3" for 3.
            given = {key: value for key, value in arguments.items() if value is not None}
            return msgspec.convert(given, action, strict=False)

        description = " ".join((action.__doc__ or "").split())
        return cls(ToolSpec(action.name, description, _parameters(action)), action.effect, bind)


def _parameters(action: type[Action]) -> dict[str, Any]:
    """The schema in its fewest tokens, and in the subset that every provider takes."""
    schema = msgspec.json.schema(action)["$defs"][action.__name__]
    properties = {name: _plain(field) for name, field in schema["properties"].items()}
    return {"type": "object", "properties": properties, "required": schema["required"]}


def _plain(field: dict[str, Any]) -> dict[str, Any]:
    for option in field.get("anyOf", ()):
        if option.get("type") != "null":
            field = field | option
    if "enum" in field:
        field = {"type": "string"} | field
    kept = ("type", "description", "enum", "items", "default")
    return {key: field[key] for key in kept if field.get(key) is not None}
