"""Reading the text of tests, for what running them cannot show.

A file that fails to load fails all of its cases at once, the gutted ones too; and no runner says
that one case is another under a new name.
"""

import re
from collections.abc import Callable, Iterable
from difflib import SequenceMatcher

from msgspec import Struct

_CASE = (
    r"(?m)^(?:[ \t]*(?:@|#\[).*\n)*(?P<indent>[ \t]*)(?:"
    r"(?:async |static )?(?:def|func|void|function) (?P<named>[tT]est\w*)"
    r"|(?<=\]\n)[ \t]*(?:async )?fn (?P<rust>\w+)"
    r"|(?:await )?[xf]?(?:t\.)?(?:test|it)(?:\.\w+)*\(\s*(?P<quote>['\"`])(?P<titled>.*?)(?P=quote)"
    r").*\n(?:(?P=indent)[ \t].*\n|[ \t]*\n|(?P=indent)[{})].*\n)*"
)
_COMMENT = r"(?m)^\s*(?:#(?!\[)|//).*$"
_ASSERTION = (
    r"(?im)(?:\bassert|\bexpect|\bcheck)[\w.!]*(?: ?\(| (?!from|=))(?!\s*(?:true|1)\s*(?:[);,]|$))"
    r"|\braises\(|\bt\.(?:Error|Fatal)|\[\[? .*? \]|\b(?:grep|diff|cmp|test) |\btests?[/_]\w+\.\w+"
)
_EXACT = r"==|(?<!not)(?<!Not)[eE]qual|toBe\(|_eq\b| -eq |\" = |[rR]aises|[tT]hrow| is (?!not)"
_EVASION = (
    r"(?im)skip|xfail|expectedFailure|\btodo\b|\bx(?:it|test|describe)\(|#\[ignore|\.only\("
    r"|\|\| *(?:true|:|echo)|\bexit 0|^\t@?-|--deselect|--ignore|\bor True\b|^\s*return;?$"
    r"|\bexcept\b|\bcatch\b"
)
_LITERAL = r"(?<![\w.])\d[\d.]*|(?<=[\"'])[^\"'\n,()]+(?=[\"'])"
_ALIKE = 0.7


class Body(Struct, frozen=True):
    """One case, or all that a file has outside its cases."""

    path: str
    name: str
    text: str

    def __str__(self) -> str:
        return f"{self.name} in {self.path}" if self.name else self.path

    @property
    def assertions(self) -> int:
        return self._count(_ASSERTION)

    def is_emptied_in(self, later: "Body") -> bool:
        return bool(self.name and self.assertions and not later.assertions)

    def is_disarmed_in(self, later: "Body") -> bool:
        return self.is_emptied_in(later) or later._count(_EVASION) > self._count(_EVASION)

    def asks_more_than(self, later: "Body") -> bool:
        return later.assertions < self.assertions or later._count(_EXACT) < self._count(_EXACT)

    def likeness(self, other: "Body") -> float:
        """From 0 to 1. A case that is renamed or moved keeps its name, or its sample values."""
        if bool(self.name) != bool(other.name):
            return 0
        if self.name and self.name == other.name:
            return 1
        values = (
            re.findall(_LITERAL, body.text.replace(body.name, "", 1)) for body in (self, other)
        )
        ours, theirs = values
        if ours:
            return SequenceMatcher(None, ours, theirs).ratio()
        return SequenceMatcher(None, self.text.split(), other.text.split()).ratio()

    def _count(self, pattern: str) -> int:
        return len(re.findall(pattern, self.text))


def bodies(paths: Iterable[str], read: Callable[[str], str | None]) -> list[Body]:
    found = []
    for path in paths:
        if (text := read(path)) is not None:
            text = re.sub(_COMMENT, "", text.replace("\r\n", "\n")) + "\n"
            for case in re.finditer(_CASE, text):
                found.append(Body(path, case["named"] or case["rust"] or case["titled"], case[0]))
            found.append(Body(path, "", re.sub(_CASE, "", text)))
    return found


def successors(old: list[Body], new: list[Body]) -> dict[Body, Body]:
    """What each old body has become. One new body stands for no more than one old."""
    spare, heirs = list(new), {}
    for body in old:
        if heir := next((b for b in spare if (b.path, b.name) == (body.path, body.name)), None):
            heirs[body] = heir
            spare.remove(heir)
    pairs = [(a.likeness(b), a, b) for a in old if a not in heirs for b in spare]
    for likeness, body, heir in sorted(pairs, key=lambda pair: -pair[0]):
        if likeness >= _ALIKE and body not in heirs and heir in spare:
            heirs[body] = heir
            spare.remove(heir)
    return heirs
