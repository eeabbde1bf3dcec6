"""Reads which slices a declaration such as `Slices 1-3 + S5 (the schema)` names."""

import re

from pawl.workflows.plans.parser.markdown import ID, ParseNotes, split_code_spans, strip_remarks
from pawl.workflows.plans.plan import id_key

_NAME = r"(?:slices?[ -]?#?|s)"
_RANGE = rf"({ID})(?: ?(?:[-\u2013—]|\.\.+|through|thru|to) ?{_NAME}?({ID}))?"
_JOIN = r" ?(?:,(?: ?and)?|\+|&|/|and) ?"
# A bare number is an id only where no noun follows: not in "Slice 1 + 40 tests green".
_BARE = rf"{_RANGE}(?= ?(?:$|[^\w .]|\.(?!\d)|and\b|all\b|complete|done|green))"
_LIST = re.compile(rf"(?:\b{_NAME}{_RANGE}|^{_BARE})(?:{_JOIN}{_BARE})*")
_NONE = re.compile(r"(?:none|nothing|no\b|n/a|[—\u2013-]|$)")
_NOT_THESE = re.compile(
    r"\b(?:independent|parallel|alongside|not|no|blocks|unblocks|before)\b[^;]*"
)
_OTHER_PLAN = re.compile(
    rf"\bphase[ -]\S+[^\s,;.+](?: {_LIST.pattern})?|\bphase[ -]\w(?: {_LIST.pattern})?"
)
_ALL_PRIOR = re.compile(
    r"\b(?:all|every)(?: the| of the)? (?:prior|previous|earlier|preceding|above)"
)
_PREVIOUS = re.compile(r"\b(?:previous|prior|preceding) slice\b")


def says_none(declaration: str) -> bool:
    """Return whether a declaration says that the slice depends on nothing."""
    return bool(_NONE.match(_plain(declaration)))


def read_dependencies(
    declaration: str, own: str, ids: dict[str, str], line: int, notes: ParseNotes
) -> list[str]:
    """Return the ids of the slices that the declaration of slice `own` names.

    `ids` has the plan's ids in document order, by their keys.
    """
    if says_none(declaration):
        return []
    words = _OTHER_PLAN.sub("elsewhere", _NOT_THESE.sub("", _plain(declaration)))
    order = list(ids.values())
    earlier = order[: order.index(own)]
    found = earlier if _ALL_PRIOR.search(words) else earlier[-1:] if _PREVIOUS.search(words) else []
    for listed in _LIST.finditer(words):
        for first, last in re.findall(_RANGE, listed[0]):
            if unknown := [end for end in (first, last) if end and id_key(end) not in ids]:
                notes.error(line, f"slice {own} depends on slice {unknown[0]}, which is not here")
                continue
            start, end = sorted(order.index(ids[id_key(end)]) for end in (first, last or first))
            found += order[start : end + 1]
    if not found and "elsewhere" not in words:
        notes.warn(line, f"what slice {own} depends on names no slice of this plan")
    return found


def _plain(markdown: str) -> str:
    words = " ".join(strip_remarks("".join(split_code_spans(markdown))).lower().split())
    return words.removeprefix("- ")
