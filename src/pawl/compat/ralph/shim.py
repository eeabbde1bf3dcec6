"""The `ralph` executable that hats run, and the prompt text that teaches them its commands.

The executable is in the cache, which a sandbox can only read.
"""

import os
import shlex
import sys
import zlib
from pathlib import Path

from pawl.settings.paths import cache_dir
from pawl.workflows.hats.services import CommandHelp
from pawl.workspace.files import write_atomically

COMMAND_HELP = CommandHelp(
    emit=(
        'Hand over by running `ralph emit TOPIC "short payload"` in the shell, '
        "and then end your turn. Put long reports in files."
    ),
    emit_wave="ralph wave emit {topic} --payloads A B ...",
    tasks=(
        "Tasks: `ralph tools task add TITLE [-p 1-5] [--blocked-by ID]`, `ensure TITLE --key KEY`, "
        "`ready`, `list`, `start ID`, `close ID`, `fail ID`. Open tasks hold up completion."
    ),
    memories=(
        "Lessons for later runs: `ralph tools memory add TEXT [-t pattern|decision|fix|context]`, "
        "`ralph tools memory search WORDS`."
    ),
)


def shim_environment(root: Path, events_file: Path) -> dict[str, str]:
    """Install the shim. Return the variables that put it on PATH and point it at a loop."""
    shim = _install()
    return {
        "PATH": f"{shim.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        "RALPH_BIN": str(shim),
        "RALPH_WORKSPACE_ROOT": str(root),
        "RALPH_EVENTS_FILE": str(root / events_file),
    }


def _install() -> Path:
    """Write the shim if need be, and return its path. Each installation of pawl has its own."""
    script = _build_script()
    shim = cache_dir() / "shims" / f"{zlib.crc32(script):08x}" / "ralph"
    if not (os.access(shim, os.X_OK) and shim.read_bytes() == script):
        shim.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(shim, script)
        shim.chmod(0o755)
    return shim


def _build_script() -> bytes:
    """Return the shim's text.

    Python runs isolated, so that a project's modules and PYTHONPATH cannot replace pawl's.
    """
    paths = [*sys.path[1:], str(Path(__file__).parents[3])]
    code = (
        f"import sys; sys.path[:] = {paths!a}; sys.argv[0] = 'ralph'; "
        "from pawl.cli.main import main; main()"
    )
    command = shlex.join([sys.executable, "-IS", "-X", "utf8", "-c", code])
    return os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n')
