"""What a tool is, and how its answer is kept short."""

from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Struct

from pawl.failures.halt import Halt
from pawl.server.project import Project

RunName = Annotated[str, Meta(description="A run's id, or part of it. By default the latest.")]
Limit = Annotated[int, Meta(ge=1, le=200)]

_MOST_CHARACTERS = 40_000
# The characters of a text and the items of a list, tried in turn until the answer fits.
_CUTS = ((4000, 500), (1000, 200), (300, 100), (200, 20), (100, 5))


class Tool(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename="camel"):
    """A call. The fields of a subclass are its arguments, and its docstring is for the client."""

    name: ClassVar[str]
    only_reads: ClassVar[bool] = True

    path: Annotated[str, Meta(description="A project inside the server's folder.")] = ""

    def answer(self, project: Project, halt: Halt) -> object:
        """Text, or anything that has a JSON form. `halt` trips when the client stops waiting."""
        raise NotImplementedError


class Failed(Struct, frozen=True):
    """An answer that is marked as an error."""

    answer: object


def listing(name: str, found: Iterable[object], limit: int, if_empty: str) -> dict[str, object]:
    rest = iter(found)
    shown = list(islice(rest, limit))
    total = len(shown) + sum(1 for _ in rest)
    message = None if shown else if_empty
    return {name: shown, "total": total, "truncated": total > limit, "message": message}


def as_text(answer: object) -> str:
    if isinstance(answer, str):
        return _clipped(answer, _MOST_CHARACTERS)
    for characters, items in _CUTS:
        text = msgspec.json.encode(_cut(msgspec.to_builtins(answer), characters, items)).decode()
        if len(text) <= _MOST_CHARACTERS:
            break
    return text


def _cut(value: Any, characters: int, items: int) -> Any:
    match value:
        case str():
            return _clipped(value, characters)
        case dict():
            said = ((key, each) for key, each in value.items() if each not in (None, "", (), {}))
            return {key: _cut(each, characters, items) for key, each in said}
        case list() | tuple():
            more = [f"… {len(value) - items} more"] * (len(value) > items)
            return [_cut(each, characters, items) for each in value[:items]] + more
    return value


def _clipped(text: str, most: int) -> str:
    """Keeps both ends, since that is where output says what went wrong."""
    if len(text) > most:
        text = f"{text[: most // 2]} … {len(text) - most} more characters … {text[-most // 2 :]}"
    return text.encode(errors="replace").decode()
