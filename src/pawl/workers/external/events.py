"""What another agent reports of its work, in neutral terms."""

from typing import Any

from msgspec import Struct

from pawl.journal.messages import Usage


class Said(Struct, frozen=True, tag=True):
    text: str


class Called(Struct, frozen=True, tag=True):
    id: str
    tool: str
    arguments: dict[str, Any]


class Returned(Struct, frozen=True, tag=True):
    id: str
    output: str
    ok: bool


class Used(Struct, frozen=True, tag=True):
    usage: Usage
    usd: float | None = None
    model: str | None = None
    id: str | None = None
    """A later report with the same id replaces this one."""
    is_total: bool = False
    """It replaces all reports since the launch."""


class Failed(Struct, frozen=True, tag=True):
    """It stands unless the agent then goes on."""

    message: str


News = Said | Called | Returned | Used | Failed
