"""Run a program that talks to pawl over its standard streams, and kill it when pawl is gone.

However pawl ends, the pipe on our standard input hangs up, and every descendant is then killed.
"""

import select
import subprocess
import sys
from contextlib import suppress

from pawl.workspace.process.supervisor import adopt_orphans, kill_descendants

_GRACE_SECONDS = 1
_RECHECK_MILLISECONDS = 100


def _run(argv: list[str]) -> None:
    adopt_orphans()
    try:
        program = subprocess.Popen(argv)
    except OSError as error:
        sys.exit(f"cannot run {argv[0]}: {error.strerror}")
    hangup = select.poll()
    hangup.register(0, select.POLLHUP)
    while program.poll() is None and not hangup.poll(_RECHECK_MILLISECONDS):
        pass
    with suppress(subprocess.TimeoutExpired):
        program.wait(_GRACE_SECONDS)
    kill_descendants()


if __name__ == "__main__":
    _run(sys.argv[1:])
