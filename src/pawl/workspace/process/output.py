"""Keep the head and tail of a command's output, however long, as text that is safe to show."""

import os
import re
from pathlib import Path

SPILL_BYTES = 32 * 1024 * 1024

_ESCAPE = rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
_NOT_TEXT = "\x00-\x08\x0b-\x1f\x7f-\x9f\udc80-\udcff"
_BINARY_STRETCH = f"[{_NOT_TEXT}](?:[^{_NOT_TEXT}]{{0,16}}+[{_NOT_TEXT}])*+"
_WORD_BREAKS = b" \t\r\n\0\"'"
_MAX_SECRET_BYTES = 512


class OutputCapture:
    """Collects the head and tail of a stream, within a limit of bytes and one of lines.

    If the stream is cut, it is also saved to the file `spill`, up to `SPILL_BYTES`.
    """

    def __init__(self, limit_bytes: int, limit_lines: int, spill: Path | None = None) -> None:
        self._limit_bytes = limit_bytes
        self._limit_lines = limit_lines
        self._spill = spill
        self._head = bytearray()
        self._tail = bytearray()
        self._newlines = 0
        self._spilled = 0
        self._spill_error: str | None = None
        self.size = 0

    def write(self, data: bytes) -> None:
        """Add the next bytes of the stream."""
        was_cut, held = self.is_cut, len(self._head)
        self.size += len(data)
        self._newlines += data.count(b"\n")
        self._head += data[: self._limit_bytes - len(self._head)]
        self._tail += data[-self._limit_bytes :]
        del self._tail[: -self._limit_bytes]  # This copies nothing, however long the tail is.
        if self.is_cut:
            self._save(data if was_cut else bytes(self._head[:held]) + data)

    def leave_room_for(self, other: "OutputCapture", share: float) -> None:
        """Lower the limits by what `other` will show, but by at most `share` of them.

        Call it once everything is written.
        """
        was_cut = self.is_cut
        self._limit_bytes -= min(other.size, other._limit_bytes, int(self._limit_bytes * share))
        self._limit_lines -= min(other.lines, other._limit_lines, int(self._limit_lines * share))
        if self.is_cut and not was_cut:
            self._save(bytes(self._head))

    @property
    def lines(self) -> int:
        """The number of lines written, counting an unfinished last line."""
        return self._newlines + (bytes(self._tail[-1:]) not in (b"", b"\n"))

    @property
    def is_cut(self) -> bool:
        """Whether more was written than the limits allow."""
        return self.size > self._limit_bytes or self.lines > self._limit_lines

    def text(self) -> str:
        """Return the output as text, with a note in place of any part that was cut."""
        if not self.is_cut:
            return decode_output(bytes(self._head))
        room, lines = self._limit_bytes // 2, self._limit_lines // 2
        head = _head_of(bytes(self._head), room, lines)
        tail = _head_of(bytes(self._tail[::-1]), room, lines + self._tail.endswith(b"\n"))[::-1]
        tail = tail.removeprefix(b"\n")
        parts = (
            decode_output(head).removesuffix("\n"),
            self._omission_note(head, tail),
            decode_output(tail),
        )
        return "\n".join(filter(None, parts))

    def _omission_note(self, head: bytes, tail: bytes) -> str:
        lines = self._newlines - head.count(b"\n") - tail.count(b"\n")
        size = self.size - len(head) - len(tail)
        notes = [f"{lines:,} lines, {size:,} bytes" if lines > 1 else f"{size:,} bytes"]
        notes[0] += " left out"
        if self._spill and self._spilled:
            start = head.count(b"\n") + 1
            notes.append(f'read_output(id="{self._spill.name}", start_line={start}) reads the rest')
            if self._spilled < self.size:
                notes.append(f"only the first {self._spilled:,} bytes were saved")
        if self._spill_error:
            notes.append(f"saving failed: {self._spill_error}")
        return f"[... {'; '.join(notes)} ...]"

    def _save(self, data: bytes) -> None:
        if self._spill is None or self._spill_error or self._spilled >= SPILL_BYTES:
            return
        try:
            if not self._spilled:
                self._spill.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(self._spill, "ab" if self._spilled else "wb", opener=_open_private) as file:
                file.write(kept := data[: SPILL_BYTES - self._spilled])
        except OSError as error:  # A full disk must not cost us the head and tail as well.
            self._spill_error = error.strerror
        else:
            self._spilled += len(kept)


def decode_output(data: bytes) -> str:
    """Decode output without escapes or control characters, into no more bytes or lines."""
    data = re.sub(_ESCAPE, b"", data).replace(b"\r\n", b"\n").replace(b"\r", b" ")
    text = data.decode(errors="surrogateescape")
    if text.replace("\n", "").replace("\t", "").isprintable():
        return text
    return re.sub(_BINARY_STRETCH, _replace_binary, text)


def _replace_binary(stretch: re.Match[str]) -> str:
    """Return a "?" for each byte that is not text, or one notice if there are many."""
    text, replaced = re.subn(f"[{_NOT_TEXT}]", "?", stretch[0])
    if replaced > 32 and replaced > len(text) * 0.3:
        return f"[{len(stretch[0].encode(errors='surrogateescape')):,} bytes of binary data]"
    return text


def _head_of(data: bytes, room: int, lines: int) -> bytes:
    """Return the start of `data`, cut after a line or a word, so that no secret is split."""
    data = data[:room]
    *whole, rest = data.split(b"\n", lines)
    end = len(data) - len(rest)
    if len(whole) == lines or end > room // 2:
        return data[:end]
    for breaks in (_WORD_BREAKS, b",;&<>()[]{}"):
        end = max(map(data.rfind, breaks)) + 1
        if len(data) - end <= _MAX_SECRET_BYTES:
            return data[:end]
    return data


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
