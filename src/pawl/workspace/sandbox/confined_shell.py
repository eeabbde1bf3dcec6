"""A shell inside the sandbox."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pawl.failures.fault import Fault
from pawl.workspace.process.shell import Exit, Link, Shell, Sink
from pawl.workspace.sandbox.known_paths import PAWL

if TYPE_CHECKING:  # Loaded with the first command, so as not to delay the first request.
    from pawl.workspace.sandbox.confinement import Confinement
    from pawl.workspace.sandbox.policy import Policy

_ENTRY = (
    "import sys; sys.path.append(sys.argv[1]); import pawl.workspace.sandbox.entry as e; e.main()"
)
_TAIL_BYTES = 16_000


class ConfinedShell(Shell):
    """Its supervisor boots at once, but the policy is only worked out for the first command."""

    def __init__(
        self,
        env: Mapping[str, str],
        tier: str,
        policy: Callable[[], "Policy"],
        on_wall: Callable[[Fault], object],
    ) -> None:
        self._tier, self._policy, self._on_wall, self._outer_env = tier, policy, on_wall, env
        self._confinement: Confinement | None = None
        self._confined_link: Link | None = None
        super().__init__(env)

    def close(self) -> None:
        super().close()
        if self._confinement:
            self._confinement.close()

    def prepare(self) -> None:
        self._prepared()
        with self._lock, suppress(ConnectionError):  # The command will find a lost supervisor too.
            self._ready_link()

    def run(
        self,
        command: str | Sequence[str],
        *,
        cwd: Path,
        stdout: Sink,
        stderr: Sink | None = None,
        env: Mapping[str, str] = {},
        **options: Any,
    ) -> Exit:
        """Each wall that the command ran into is reported, and explained on its stderr."""
        confinement, tail = self._prepared(), bytearray()
        ended = super().run(
            command,
            cwd=cwd,
            stdout=_tee(stdout, tail),
            stderr=stderr and _tee(stderr, tail),
            env={**confinement.env, **env},
            **options,
        )
        with self._lock:
            faults = confinement.review(os.fsdecode(bytes(tail)), cwd, failed=ended.status != 0)
        for fault in faults:
            self._on_wall(fault)
            (stderr or stdout)(os.fsencode(f"\npawl: {fault.evidence}\n"))
        return ended

    def _prepared(self) -> "Confinement":
        from pawl.workspace.sandbox.confinement import Confinement

        with self._lock:
            if not self._confinement:
                self._confinement = Confinement(self._tier, self._policy(), self._outer_env)
            elif self._confinement.has_lost_a_mount():
                self._replace(self._link)
            return self._confinement

    def _start_supervisor(self) -> Link:
        if self._tier == "sandbox-exec":
            return super()._start_supervisor()
        return Link("-c", _ENTRY, str(PAWL.parent))

    def _ready_link(self) -> Link:
        if self._confinement and self._link is not self._confined_link and not self._closed:
            self._confinement.apply(self._link)
            self._confined_link = self._link
        return self._link

    def _invocation(
        self, command: str | Sequence[str], stdin: bytes
    ) -> tuple[list[bytes], dict[int, bytes]]:
        argv, inputs = super()._invocation(command, stdin)
        wrapper = self._confinement.wrapper if self._confinement else []
        return [*map(os.fsencode, wrapper), *argv], inputs


def _tee(sink: Sink, tail: bytearray) -> Sink:
    def write(data: bytes) -> None:
        sink(data)
        tail[:] = (tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]

    return write
