"""What the engine needs of a model, whichever wire leads to it."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct

from pawl.failures.halt import Halt
from pawl.journal.events import Fleeting
from pawl.journal.messages import Message, Reply

BYTES_PER_TOKEN = 4


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema."""


class Request(Struct, frozen=True):
    system: str
    tools: Sequence[ToolSpec]
    messages: Sequence[Message]
    max_output_tokens: int | None = None


class Model(Protocol):
    @property
    def name(self) -> str:
        """As the user gave it."""

    def complete(self, request: Request, show: Callable[[Fleeting], None], halt: Halt) -> Reply:
        """Send one request, once. Any trouble is a `Fault`; recovery is the caller's job."""


class Endpoint(Struct, frozen=True):
    name: str
    """The model's name as the user gave it."""
    model: str
    """The name that is sent on the wire."""
    wire: Literal["chat", "responses", "messages"]
    base_url: str
    key: str | None
    """None sends no credentials."""
    provider: str
    """Whose quirks apply. An unknown server is `custom`."""
    official: bool
    """Whether this is the provider's own host, rather than an `api_base`."""

    def __repr__(self) -> str:
        return f"<Endpoint {self.name} over {self.wire}>"  # Never the key.
