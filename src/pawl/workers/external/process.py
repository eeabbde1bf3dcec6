"""One launch of another agent: its prompt, its shell, its output and its silence."""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from string import Template

import msgspec
from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.models.keys import KEY_VARIABLES
from pawl.tools.context import AttemptContext
from pawl.workers.external.clis import USUAL_PLACES, Cli
from pawl.workers.external.events import News, Said
from pawl.workers.external.stream_formats import DIALECTS
from pawl.workspace.process.output import Capture, readable

_LONGEST_ARGUMENT = 7000
_LONGEST_LINE = 64 << 20
_ACP_CLIENT = (sys.executable, "-P", "-m", "pawl.workers.external.acp_client")


class Ending(Struct, frozen=True):
    status: int
    stderr: str
    stray: str
    """What stood in a JSON stream and was no JSON."""


def launch(
    cli: Cli,
    prompt: str,
    keys: Mapping[str, str],
    silence: float,
    context: AttemptContext,
    take: Callable[[News], None],
) -> Ending:
    """Returns once the agent and all that it started are dead. A `Fault` from `take` stops it."""
    own_keys = {
        name: key
        for name, key in keys.items()
        if name in KEY_VARIABLES and name.startswith(cli.keys)
    }
    silent = Fault(catalog.WORKER_SILENT, f"The worker printed nothing for {silence:g}s.")
    with (
        context.halt.within(None, silent) as halt,
        _prompt_arguments(cli, prompt) as last,
        context.shells.for_another_agent(_own_places(cli)) as shell,
        _Listener(cli, halt, take).minding(silence, silent) as listener,
    ):
        ended = shell.run(
            [*_ACP_CLIENT * (cli.output == "acp"), cli.program, *cli.arguments, *last],
            cwd=context.root,
            halt=halt,
            timeout=None,
            stdout=listener.hear,
            stderr=listener.hear_stderr,
            env={**own_keys, "PWD": str(context.root)},
            stdin=b"" if last else prompt.encode(),
        )
        listener.hear(b"\n")  # The last line may lack its own.
        halt.check()
    return Ending(ended.status, listener.stderr.text().strip(), listener.stray.text().strip())


class _Listener:
    def __init__(self, cli: Cli, halt: Halt, take: Callable[[News], None]) -> None:
        self._dialect, self._halt, self._take = DIALECTS.get(cli.output), halt, take
        self._unfinished = bytearray()
        self._heard_at = time.monotonic()
        self.stderr, self.stray = Capture(4000, 40), Capture(100_000, 2000)

    def hear(self, data: bytes) -> None:
        self._heard_at = time.monotonic()
        self._unfinished += data
        if b"\n" in data:
            *lines, self._unfinished = self._unfinished.split(b"\n")
            try:
                for line in lines:
                    self._read(bytes(line))
            except Fault as fault:
                self._halt.trip(fault)
        if len(self._unfinished) > _LONGEST_LINE:
            self._unfinished.clear()
            evidence = f"The worker printed a line of more than {_LONGEST_LINE >> 20} MiB."
            self._halt.trip(Fault(catalog.WORKER_FAILED, evidence))

    def hear_stderr(self, data: bytes) -> None:
        self._heard_at = time.monotonic()
        self.stderr.write(data)

    @contextmanager
    def minding(self, silence: float, silent: Fault) -> Iterator["_Listener"]:
        def mind() -> None:
            while (left := self._heard_at + silence - time.monotonic()) > 0:
                if over.wait(left):
                    return
            self._halt.trip(silent)

        over = threading.Event()
        threading.Thread(target=mind, daemon=True).start()
        try:
            yield self
        finally:
            over.set()

    def _read(self, line: bytes) -> None:
        if not self._dialect:
            self._take(Said(readable(line + b"\n")))
            return
        try:
            value = msgspec.json.decode(line)
        except (ValueError, msgspec.DecodeError, RecursionError):
            self.stray.write(line + b"\n")
        else:
            for news in self._dialect(value):
                self._take(news)


@contextmanager
def _prompt_arguments(cli: Cli, prompt: str) -> Iterator[list[str]]:
    flag = [cli.prompt_flag] if cli.prompt_flag else []
    fits = len(prompt.encode()) <= _LONGEST_ARGUMENT and "\0" not in prompt
    if cli.prompt_mode == "stdin":
        yield []
    elif cli.prompt_mode == "arg" and fits and not prompt.startswith("-"):
        yield [*flag, prompt]
    else:
        with tempfile.TemporaryDirectory(prefix="pawl-", ignore_cleanup_errors=True) as folder:
            file = Path(folder, "task.md")
            file.write_bytes(prompt.encode())
            pointer = f"Read and carry out the task in {file}"
            yield [*flag, str(file) if cli.prompt_mode == "file" else pointer]


def _own_places(cli: Cli) -> Iterator[str]:
    """Its folders are made now, since it could not make them in the sandbox."""
    homes = {name: os.environ.get(name) or usual for name, usual in USUAL_PLACES.items()}
    for place in cli.places:
        path = os.path.expanduser(Template(place).substitute(homes))
        if place.endswith("/"):
            with suppress(OSError):  # The user cannot write there either.
                os.makedirs(path, mode=0o700, exist_ok=True)
        if os.path.exists(path):
            yield path
