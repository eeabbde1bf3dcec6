"""Appending to a file of lines."""

import os


def append_whole(fd: int, lines: bytes) -> None:
    """All or nothing, since half a line would spoil the next one too."""
    written = 0
    try:
        while written < len(lines):
            written += os.write(fd, lines[written:])
    except OSError:
        if written:
            os.ftruncate(fd, os.fstat(fd).st_size - written)
        raise
