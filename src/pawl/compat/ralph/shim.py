"""A `ralph` executable for the agent. It lies in the cache, which a sandbox can only read."""

import os
import shlex
import sys
import zlib
from pathlib import Path

from pawl.settings.paths import cache_dir
from pawl.workspace.files import write_atomically


def shim_environment(root: Path, events_file: Path) -> dict[str, str]:
    shim = _installed()
    return {
        "PATH": f"{shim.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        "RALPH_BIN": str(shim),
        "RALPH_WORKSPACE_ROOT": str(root),
        "RALPH_EVENTS_FILE": str(root / events_file),
    }


def _installed() -> Path:
    """Each installation of pawl has its own."""
    script = _script()
    shim = cache_dir() / "shims" / f"{zlib.crc32(script):08x}" / "ralph"
    if not (os.access(shim, os.X_OK) and shim.read_bytes() == script):
        shim.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(shim, script)
        shim.chmod(0o755)
    return shim


def _script() -> bytes:
    """Isolated, so that a project's own modules and PYTHONPATH cannot stand in for ours."""
    paths = [*sys.path[1:], str(Path(__file__).parents[3])]
    code = (
        f"import sys; sys.path[:] = {paths!a}; sys.argv[0] = 'ralph'; "
        "from pawl.cli.main import main; main()"
    )
    command = shlex.join([sys.executable, "-IS", "-X", "utf8", "-c", code])
    return os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n')
