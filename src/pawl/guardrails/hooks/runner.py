"""Running one hook. What its status and its answer mean is for the caller's dialect to say."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from pawl.failures.halt import Halt
from pawl.workspace.process.output import Capture
from pawl.workspace.process.shell import Shell

_LONGEST_ANSWER = 64 << 20
_LONGEST_VARIABLE = 30_000  # Characters. Linux allows 128 KiB.
_SHOWN_BYTES, _SHOWN_LINES = 8192, 200


class Launch(Struct, frozen=True):
    command: str | Sequence[str]
    """Shell text, or an argv."""
    cwd: Path
    timeout: float
    env: Mapping[str, str] = {}
    payload: Mapping[str, Any] | None = None
    """Goes to stdin, as JSON."""


class Outcome(Struct, frozen=True):
    status: int
    timed_out: bool
    seconds: float
    stdout: str
    stderr: str
    answer: dict[str, Any] | None
    """All of stdout, if it is a JSON object."""


def run_hook(launch: Launch, shell: Shell, halt: Halt) -> Outcome:
    stdout, stderr = (Capture(_SHOWN_BYTES, _SHOWN_LINES) for _ in range(2))
    whole = bytearray()

    def keep(data: bytes) -> None:
        stdout.write(data)
        whole.extend(data[: _LONGEST_ANSWER - len(whole)])

    began = time.monotonic()
    ended = shell.run(
        launch.command,
        cwd=launch.cwd,
        halt=halt,
        timeout=launch.timeout,
        stdout=keep,
        stderr=stderr.write,
        env={name: text.replace("\0", "")[:_LONGEST_VARIABLE] for name, text in launch.env.items()},
        stdin=b"" if launch.payload is None else msgspec.json.encode(launch.payload) + b"\n",
    )
    texts = stdout.text().strip(), stderr.text().strip()
    return Outcome(ended.status, ended.timed_out, time.monotonic() - began, *texts, _answer(whole))


def _answer(data: bytearray) -> dict[str, Any] | None:
    try:
        return msgspec.json.decode(data, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
