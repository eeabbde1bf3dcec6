"""Editing a text file in the normalised form that the model sees, while keeping its own bytes.

The normalised text has no byte order mark, ends its lines with LF and shows U+FFFD for bytes that
are not UTF-8. Changes are made to that text in whole lines, and every other line keeps its bytes.
"""

import re
from codecs import BOM_UTF8
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault

_REPLACEMENT = "\ufffd"
_WORD = rb"[\w\x80-\xff]+"


class Splice(Struct, frozen=True):
    """A change that puts `lines` in place of the lines from index `start` up to `stop`."""

    start: int
    stop: int
    lines: list[str]


def normalize_text(text: str) -> str:
    """Remove a byte order mark from text, and turn each CRLF into LF."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


class TextFile:
    """The content of a text file, both as stored bytes and as normalised lines."""

    def __init__(self, data: bytes) -> None:
        self._bom = BOM_UTF8 if data.startswith(BOM_UTF8) else b""
        self._data = data.removeprefix(BOM_UTF8)
        self._rows = self._data.split(b"\n")
        """The lines as stored: a row ends in CR if its line ends in CRLF."""
        if len(self._rows) > 1 and self._rows[-2].endswith(b"\r"):
            self._rows[-1] += b"\r"  # In case a line is added after the last.
            self._added_cr = b"\r"
        else:
            self._added_cr = b""
        self.text = normalize_text(data.decode(errors="replace"))
        self.lines = self.text.split("\n")
        """The normalised lines. The last one is empty if the file ends in a newline."""
        self._is_utf8 = _REPLACEMENT not in self.text or _is_utf8(data)

    def trim_splice(self, splice: Splice) -> Splice:
        """Return the same change, without the lines at either end that it leaves as they are."""
        old, new = self.lines[splice.start : splice.stop], splice.lines
        head = _common_prefix_length(old, new)
        tail = _common_prefix_length(reversed(old[head:]), reversed(new[head:]))
        return Splice(splice.start + head, splice.stop - tail, new[head : len(new) - tail])

    def apply_splices(self, splices: Sequence[Splice]) -> bytes:
        """Return the file's bytes after these changes, which must be in order and not overlap."""
        rows: list[bytes] = []
        done = 0
        for splice in splices:
            rows += self._rows[done : splice.start]
            rows += self._encode_splice(splice)
            done = splice.stop
        rows += self._rows[done:]
        if rows and done < len(self._rows):
            rows[-1] = rows[-1].removesuffix(self._added_cr)
        elif rows:
            rows[-1] = rows[-1].removesuffix(b"\r")
        data = b"\n".join(rows)
        if not self._is_utf8 and _mixes_encodings(data) and not _mixes_encodings(self._data):
            raise _encoding_fault("the new text would mix UTF-8 into it")
        return self._bom + data

    def _encode_splice(self, splice: Splice) -> Iterator[bytes]:
        """Yield the bytes of a splice's lines.

        A line that was there before keeps its bytes. A new one ends like the line that it replaces.
        """
        old = self._rows[splice.start : splice.stop]
        known: defaultdict[str, deque[bytes]] = defaultdict(deque)
        for line, row in zip(self.lines[splice.start : splice.stop], old, strict=True):
            known[line].append(row)
        originals = self._original_words(old) if _REPLACEMENT in "".join(splice.lines) else None
        templates = old or [self._rows[max(splice.start - 1, 0)]]
        for index, line in enumerate(splice.lines):
            if rows := known.get(line):
                yield rows.popleft()
                continue
            is_last = index == len(splice.lines) - 1
            template = templates[-1 if is_last else min(index, len(templates) - 1)]
            row = line.encode() if originals is None else _encode_with_originals(line, originals)
            yield row + b"\r" if template.endswith(b"\r") else row

    def _original_words(self, replaced: list[bytes]) -> dict[bytes, set[bytes]] | None:
        """Map each word with U+FFFD to the bytes it may stand for, preferring replaced lines."""
        if self._is_utf8:
            return None
        return _find_undecodable_words(self._data) | _find_undecodable_words(b"\n".join(replaced))


def _common_prefix_length(first: Iterable[str], second: Iterable[str]) -> int:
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


def _find_undecodable_words(data: bytes) -> dict[bytes, set[bytes]]:
    words = defaultdict(set)
    for word in set(re.findall(_WORD, data)):
        shown = word.decode(errors="replace")
        if _REPLACEMENT in shown:
            words[shown.encode()].add(word)
    return words


def _encode_with_originals(line: str, originals: dict[bytes, set[bytes]]) -> bytes:
    """Encode a line, restoring the original bytes of each word that holds U+FFFD."""

    def original(match: re.Match[bytes]) -> bytes:
        word = match[0]
        if _REPLACEMENT.encode() not in word:
            return word
        if len(originals.get(word, ())) != 1:
            raise _encoding_fault(f"it is unclear which bytes {word.decode()[:80]!r} stands for")
        return next(iter(originals[word]))

    return re.sub(_WORD, original, line.encode())


def _encoding_fault(reason: str) -> Fault:
    return Fault(
        catalog.FILE_UNUSABLE,
        f"Nothing was changed: the file is not UTF-8, and {reason}. Leave words with "
        f"{_REPLACEMENT} as they are and add only ASCII, or use a command that knows the file's "
        "encoding.",
    )
