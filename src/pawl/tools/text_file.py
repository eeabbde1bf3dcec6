"""A text file as the model sees it, and the way back from that view to the file's own bytes.

The view has no byte order mark, ends its lines with LF and shows U+FFFD for bytes that are not
UTF-8. Changes are made to the view, in whole lines; every other line keeps its bytes.
"""

import re
from codecs import BOM_UTF8
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault

_UNSEEN = "\ufffd"
_WORD = rb"[\w\x80-\xff]+"


class Splice(Struct, frozen=True):
    """Put `lines` in place of those from index `start` up to `stop`."""

    start: int
    stop: int
    lines: list[str]


def plain(text: str) -> str:
    """Bring text into the form of the view."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


class Document:
    def __init__(self, data: bytes) -> None:
        self._mark = BOM_UTF8 if data.startswith(BOM_UTF8) else b""
        self._data = data.removeprefix(BOM_UTF8)
        self._rows = self._data.split(b"\n")
        """The lines as stored: a row ends in CR if its line ends in CRLF."""
        if len(self._rows) > 1 and self._rows[-2].endswith(b"\r"):
            self._rows[-1] += b"\r"  # In case a line is added after the last.
            self._spare = b"\r"
        else:
            self._spare = b""
        self.text = plain(data.decode(errors="replace"))
        self.lines = self.text.split("\n")
        """The last one is empty if the file ends in a newline."""
        self._is_utf8 = _UNSEEN not in self.text or _is_utf8(data)

    def narrowed(self, splice: Splice) -> Splice:
        """The same change, without the lines at either end that it leaves as they are."""
        old, new = self.lines[splice.start : splice.stop], splice.lines
        head = _shared(old, new)
        tail = _shared(reversed(old[head:]), reversed(new[head:]))
        return Splice(splice.start + head, splice.stop - tail, new[head : len(new) - tail])

    def spliced(self, splices: Sequence[Splice]) -> bytes:
        """The file's bytes after these changes, which are in order and do not overlap."""
        rows: list[bytes] = []
        done = 0
        for splice in splices:
            rows += self._rows[done : splice.start]
            rows += self._stored(splice)
            done = splice.stop
        rows += self._rows[done:]
        if rows and done < len(self._rows):
            rows[-1] = rows[-1].removesuffix(self._spare)
        elif rows:
            rows[-1] = rows[-1].removesuffix(b"\r")
        data = b"\n".join(rows)
        if not self._is_utf8 and _mixes_encodings(data) and not _mixes_encodings(self._data):
            raise _refusal("the new text would mix UTF-8 into it")
        return self._mark + data

    def _stored(self, splice: Splice) -> Iterator[bytes]:
        """A line that was there before keeps its bytes; a new one ends like the one it replaces."""
        old = self._rows[splice.start : splice.stop]
        known: defaultdict[str, deque[bytes]] = defaultdict(deque)
        for line, row in zip(self.lines[splice.start : splice.stop], old, strict=True):
            known[line].append(row)
        spellings = self._spellings(old) if _UNSEEN in "".join(splice.lines) else None
        models = old or [self._rows[max(splice.start - 1, 0)]]
        for index, line in enumerate(splice.lines):
            if rows := known.get(line):
                yield rows.popleft()
                continue
            is_last = index == len(splice.lines) - 1
            model = models[-1 if is_last else min(index, len(models) - 1)]
            row = line.encode() if spellings is None else _respelt(line, spellings)
            yield row + b"\r" if model.endswith(b"\r") else row

    def _spellings(self, replaced: list[bytes]) -> dict[bytes, set[bytes]] | None:
        """What each word with U+FFFD may stand for. The replaced lines know best."""
        if self._is_utf8:
            return None
        return _unseen_words(self._data) | _unseen_words(b"\n".join(replaced))


def _shared(first: Iterable[str], second: Iterable[str]) -> int:
    count = 0
    for one, other in zip(first, second, strict=False):
        if one != other:
            break
        count += 1
    return count


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="replace").encode() == data


def _mixes_encodings(data: bytes) -> bool:
    return not _is_utf8(data) and not data.decode(errors="ignore").isascii()


def _unseen_words(data: bytes) -> dict[bytes, set[bytes]]:
    words = defaultdict(set)
    for word in set(re.findall(_WORD, data)):
        shown = word.decode(errors="replace")
        if _UNSEEN in shown:
            words[shown.encode()].add(word)
    return words


def _respelt(line: str, spellings: dict[bytes, set[bytes]]) -> bytes:
    def original(match: re.Match[bytes]) -> bytes:
        word = match[0]
        if _UNSEEN.encode() not in word:
            return word
        if len(spellings.get(word, ())) != 1:
            raise _refusal(f"there is no telling which bytes {word.decode()[:80]!r} stands for")
        return next(iter(spellings[word]))

    return re.sub(_WORD, original, line.encode())


def _refusal(reason: str) -> Fault:
    return Fault(
        catalog.FILE_UNUSABLE,
        f"Nothing was changed: the file is not UTF-8, and {reason}. Leave words with {_UNSEEN} as "
        "they are and add only ASCII, or use a command that knows the file's encoding.",
    )
