"""Text that can always be encoded."""

from typing import Any, TypeVar, cast

import msgspec

from pawl.journal.messages import Reply

T = TypeVar("T")


def mended(value: T) -> T:
    """Plain JSON data with split surrogate pairs joined and lone halves replaced."""
    return cast(T, _mend(value))


def storable(reply: Reply) -> Reply:
    """The round trip mends every string and checks every type that the journal will store."""
    return msgspec.convert(mended(msgspec.to_builtins(reply)), Reply)


def _mend(value: Any) -> Any:
    match value:
        case str() if not value.isascii():
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case dict():
            return {_mend(key): _mend(item) for key, item in value.items()}
        case list() | tuple():
            return [_mend(item) for item in value]
    return value
