"""The base class of the server's tools, and the functions that keep their answers short."""

from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Struct

from pawl.failures.halt import Halt
from pawl.server.project import Project

RunName = Annotated[str, Meta(description="A run's id, or part of it. By default the latest.")]
Limit = Annotated[int, Meta(ge=1, le=200)]

_MAX_CHARACTERS = 40_000
# Limits on the characters of a text and the items of a list, tried in turn until the answer fits.
_TRUNCATION_LIMITS = ((4000, 500), (1000, 200), (300, 100), (200, 20), (100, 5))


class ServerTool(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename="camel"):
    """A call of one of the server's tools.

    The fields of a subclass are the tool's arguments, and its docstring is sent to the client.
    """

    name: ClassVar[str]
    only_reads: ClassVar[bool] = True

    path: Annotated[str, Meta(description="A project inside the server's folder.")] = ""

    def answer(self, project: Project, halt: Halt) -> object:
        """Perform the call, and return text or anything that has a JSON form.

        `halt` trips when the client stops waiting.
        """
        raise NotImplementedError


class ErrorAnswer(Struct, frozen=True):
    """An answer that the client receives marked as an error."""

    answer: object


def build_list_answer(
    name: str, found: Iterable[object], limit: int, if_empty: str
) -> dict[str, object]:
    """Return an answer with the first `limit` items under `name`, and the count of them all."""
    rest = iter(found)
    shown = list(islice(rest, limit))
    total = len(shown) + sum(1 for _ in rest)
    message = None if shown else if_empty
    return {name: shown, "total": total, "truncated": total > limit, "message": message}


def format_answer(answer: object) -> str:
    """Return an answer as text or JSON, shortened to fit the size limit where that is possible."""
    if isinstance(answer, str):
        return _truncate_text(answer, _MAX_CHARACTERS)
    for characters, items in _TRUNCATION_LIMITS:
        text = msgspec.json.encode(
            _truncate_value(msgspec.to_builtins(answer), characters, items)
        ).decode()
        if len(text) <= _MAX_CHARACTERS:
            break
    return text


def _truncate_value(value: Any, characters: int, items: int) -> Any:
    """Shorten every text and list in a JSON value, and drop its empty fields."""
    match value:
        case str():
            return _truncate_text(value, characters)
        case dict():
            filled = ((key, each) for key, each in value.items() if each not in (None, "", (), {}))
            return {key: _truncate_value(each, characters, items) for key, each in filled}
        case list() | tuple():
            more = [f"… {len(value) - items} more"] * (len(value) > items)
            return [_truncate_value(each, characters, items) for each in value[:items]] + more
    return value


def _truncate_text(text: str, limit: int) -> str:
    """Cut the middle out of a long text, since output says what went wrong at its two ends."""
    if len(text) > limit:
        text = f"{text[: limit // 2]} … {len(text) - limit} more characters … {text[-limit // 2 :]}"
    return text.encode(errors="replace").decode()
