"""Replacing a piece of text, and showing the model what happened or why it could not."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from heapq import nlargest
from itertools import islice
from re import findall

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.tools.paging import clipped
from pawl.tools.text_file import Document, Splice, plain

_LISTED = 20
_CANDIDATES = 20
_WORDS = 10
_LEAST_LIKENESS = 0.4


def replacement(document: Document, old: str, new: str) -> Splice:
    """Put `new` in the one place that holds `old`."""
    text, old, new = document.text, plain(old), plain(new)
    if not old:
        raise Fault(catalog.EDIT_MISMATCH, "old_str is empty. To add to a file, use write_file.")
    places = list(islice(_occurrences(text, old), _LISTED + 1))
    if not places:
        hint = " new_str is there already." if new.strip() and text.count(new) == 1 else ""
        near = nearest(document.lines, old.strip("\n").split("\n"))
        raise Fault(catalog.EDIT_MISMATCH, f"old_str not found.{hint} {near}")
    if len(places) > 1:
        lines = line_list([text.count("\n", 0, place) for place in places])
        raise Fault(
            catalog.EDIT_MISMATCH,
            f"old_str matches multiple locations: old_str appears "
            f"{max(text.count(old), len(places))} times, at lines {lines}. "
            "Include more of the text around it.",
        )
    start = text.count("\n", 0, places[0])
    stop = start + old.count("\n") + 1
    changed = "\n".join(document.lines[start:stop]).replace(old, new, 1)
    return Splice(start, stop, changed.split("\n"))


def line_list(indexes: Sequence[int]) -> str:
    numbers = dict.fromkeys(str(index + 1) for index in indexes[:_LISTED])
    return ", ".join(numbers) + (" and more" if len(indexes) > _LISTED else "")


def diff(document: Document, splices: Iterable[Splice]) -> Iterator[str]:
    """The changes as hunks without context."""
    shift = 0
    for splice in splices:
        old = document.lines[splice.start : splice.stop]
        before, after = _span(splice.start, old), _span(splice.start + shift, splice.lines)
        yield f"@@ -{before} +{after} @@"
        yield from (f"-{clipped(line)}" for line in old)
        yield from (f"+{clipped(line)}" for line in splice.lines)
        shift += len(splice.lines) - len(old)


def nearest(lines: Sequence[str], wanted: Sequence[str]) -> str:
    """Show the part of `lines` that is most like `wanted`."""
    start = _by_equal_lines(lines, wanted)
    if start is None:
        start = _by_likeness(lines, wanted)
    if start is None:
        return "Nothing in the file is like it. Read the file again."
    start = max(start, 0)
    found = lines[start : start + len(wanted)]
    only_spaces = "".join(found).split() == "".join(wanted).split()
    heading = "The nearest match" + (" differs only in whitespace:" if only_spaces else ":")
    first = max(start - 1, 0)
    shown = enumerate(lines[first : start + len(wanted) + 1], first + 1)
    return "\n".join([heading, *(f"{number}:{clipped(line)}" for number, line in shown)])


def _span(start: int, lines: Sequence[str]) -> str:
    return f"{start + bool(lines)},{len(lines)}"


def _occurrences(text: str, piece: str) -> Iterator[int]:
    """Overlapping ones too: `aa` is in `aaa` twice."""
    place = -1
    while (place := text.find(piece, place + 1)) >= 0:
        yield place


def _by_equal_lines(lines: Sequence[str], wanted: Sequence[str]) -> int | None:
    """Each line that both have votes for a start; long and rare lines count for most."""
    offsets = {line.strip(): offset for offset, line in enumerate(wanted) if line.strip()}
    counts = Counter(map(str.strip, lines))
    votes: defaultdict[int, float] = defaultdict(float)
    for index, line in enumerate(map(str.strip, lines)):
        if line in offsets:
            votes[index - offsets[line]] += len(line) / counts[line]
    return max(votes, key=votes.__getitem__, default=None)


def _by_likeness(lines: Sequence[str], wanted: Sequence[str]) -> int | None:
    """Match the longest wanted line. Only lines that share its words get the slow comparison."""
    from difflib import SequenceMatcher

    longest = max(wanted, key=len)
    probe = clipped(longest.strip())
    words = nlargest(_WORDS, dict.fromkeys(findall(r"\w+", probe)), key=len)
    shared = [0] * len(lines)
    for word in words:
        for index in [index for index, line in enumerate(lines) if word in line]:
            shared[index] += len(word)
    likeness = {
        index: SequenceMatcher(None, probe, clipped(lines[index].strip()), False).ratio()
        for index in nlargest(_CANDIDATES, range(len(lines)), key=shared.__getitem__)
    }
    best = max(likeness, key=likeness.__getitem__, default=None)
    if best is None or likeness[best] < _LEAST_LIKENESS:
        return None
    return best - wanted.index(longest)
