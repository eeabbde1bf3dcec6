"""Append lines to a file, wholly or not at all."""

import os


def append_whole(fd: int, lines: bytes) -> None:
    """Write all of `lines`, or none if that fails, since half a line would spoil the next too."""
    written = 0
    try:
        while written < len(lines):
            written += os.write(fd, lines[written:])
    except OSError:
        if written:
            os.ftruncate(fd, os.fstat(fd).st_size - written)
        raise
