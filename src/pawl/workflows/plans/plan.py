"""A plan, as the journal stores it."""

import re

from msgspec import Struct


class Note(Struct, frozen=True, order=True):
    line: int
    text: str


class Slice(Struct, frozen=True):
    id: str
    title: str
    line: int
    text: str
    """Its whole Markdown, heading included."""
    depends: tuple[str, ...] = ()
    """The ids that it declares. `order.waits_for` adds the implied ones."""
    independent: bool = False
    """It says that it depends on no slice, which is more than saying nothing."""
    scope: tuple[str, ...] = ()
    """The paths and globs that it may edit. Empty sets no limit."""
    may_add_tests: bool = False
    """Its scope is a list of files, and such lists tend to leave the tests out."""
    gate: tuple[str, ...] = ()
    script: str = ""
    """The gate as one bash script."""
    can_fail: bool = False
    """Whether it has a gate whose passing proves something."""
    own_slice_only: bool = False
    """Its gate need not pass at the end, since a later slice outdates it."""
    parallel: bool = False
    group: str | None = None
    done: bool = False
    commit: str | None = None
    worker_timeout: float | None = None
    gate_timeout: float | None = None
    competitive: int = 0
    """How many rival attempts it asks for."""


class Plan(Struct, frozen=True):
    title: str
    slices: tuple[Slice, ...]
    model: str | None = None
    context: str = ""
    """What every worker needs: the scope contract, forbidden actions and stop conditions."""
    forbidden: tuple[str, ...] = ()
    """The paths and globs that it plainly and unconditionally forbids changing."""
    warnings: tuple[Note, ...] = ()


def id_key(slice_id: str) -> str:
    """The same for all spellings of one id: `03.1B` and `3.1b`."""
    return re.sub(r"\b0+(?=\d)", "", slice_id.lower())
