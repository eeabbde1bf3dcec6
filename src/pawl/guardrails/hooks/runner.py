"""Run one hook and journal it, whatever format it is written for."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.halt import Halt
from pawl.guardrails.hooks.trusted_scripts import PinnedScripts
from pawl.journal.events import Facts, HookFinished
from pawl.journal.writer import Journal
from pawl.workspace.process.output import OutputCapture
from pawl.workspace.process.shell import Shell

_LONGEST_ANSWER = 64 << 20
_LONGEST_VARIABLE = 30_000  # Characters. Linux allows 128 KiB.
_SHOWN_BYTES, _SHOWN_LINES = 8192, 200


class HookCommand(Struct, frozen=True):
    """The process to start for a hook, and its input."""

    command: str | Sequence[str]
    """Shell text, or an argv."""
    cwd: Path
    timeout: float
    env: Mapping[str, str] = {}
    payload: Mapping[str, Any] | None = None
    """What is written to its standard input, as JSON."""


class HookResult(Struct, frozen=True):
    """How a hook's process ended, and what it printed."""

    status: int
    timed_out: bool
    seconds: float
    stdout: str
    stderr: str
    answer: dict[str, Any] | None
    """All of stdout, if it is a JSON object."""

    @property
    def failure_code(self) -> str | None:
        """The catalog code for a timeout or for any status but 0, and otherwise None."""
        if self.timed_out:
            return catalog.HOOK_TIMEOUT.code
        return catalog.HOOK_CRASHED.code if self.status else None


class HookMeaning(Struct, frozen=True):
    """What a hook's result means in the hook's own format."""

    code: str | None
    """The catalog code of its denial or failure, if any."""
    output: str
    facts: Facts


class HookCall(Struct, frozen=True):
    """One run of a hook: what to start, how to read its result, and how the journal names it."""

    event: str
    name: str
    command: HookCommand
    interpret: Callable[[HookResult], HookMeaning]
    step: int | None = None
    tool: str | None = None


class HookRunner(Struct, frozen=True):
    """Runs hooks, but refuses them all while a pinned script differs from its trusted version."""

    scripts: PinnedScripts
    open_shell: Callable[[], AbstractContextManager[Shell]]
    refusal_status: int
    """The exit status that a refused hook is given."""
    refusal_text: str
    """The standard error that a refused hook is given, with `{script}` for the changed path."""

    def run(self, call: HookCall, journal: Journal, halt: Halt) -> tuple[HookFinished, HookResult]:
        """Run or refuse a hook, and journal it. Return the journal's event and the raw result."""
        if script := self.scripts.find_changed():
            reason = self.refusal_text.format(script=script)
            result = HookResult(self.refusal_status, False, 0, "", reason, None)
        else:
            with self.open_shell() as shell:
                result = _execute(call.command, shell, halt)
        meaning = call.interpret(result)
        report = HookFinished(
            call.event,
            call.name,
            result.status,
            meaning.output,
            result.seconds,
            meaning.code,
            call.step,
            call.tool,
            meaning.facts,
        )
        journal.emit(report)
        return report, result


def _execute(hook: HookCommand, shell: Shell, halt: Halt) -> HookResult:
    stdout, stderr = (OutputCapture(_SHOWN_BYTES, _SHOWN_LINES) for _ in range(2))
    whole = bytearray()

    def keep(data: bytes) -> None:
        stdout.write(data)
        whole.extend(data[: _LONGEST_ANSWER - len(whole)])

    began = time.monotonic()
    ended = shell.run(
        hook.command,
        cwd=hook.cwd,
        halt=halt,
        timeout=hook.timeout,
        stdout=keep,
        stderr=stderr.write,
        env={name: text.replace("\0", "")[:_LONGEST_VARIABLE] for name, text in hook.env.items()},
        stdin=b"" if hook.payload is None else msgspec.json.encode(hook.payload) + b"\n",
    )
    texts = stdout.text().strip(), stderr.text().strip()
    seconds = time.monotonic() - began
    return HookResult(ended.status, ended.timed_out, seconds, *texts, _parse_answer(whole))


def _parse_answer(data: bytearray) -> dict[str, Any] | None:
    try:
        return msgspec.json.decode(data, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
