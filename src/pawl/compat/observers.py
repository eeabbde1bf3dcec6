"""Choose the observers that write the output files of architect, Ralph and Plan Forge."""

import os
from collections.abc import Iterator
from pathlib import Path

from pawl.journal.observer import Observer
from pawl.journal.state import RunState
from pawl.settings.schema import Settings


def observers_for(settings: Settings, state: RunState, workflow: str) -> Iterator[Observer]:
    """Yield the observers that a run of this workflow needs, importing no others."""
    if settings.sessions.auto_save and not settings.run.dry_run:
        from pawl.compat.architect.sessions import SessionFile

        yield SessionFile(Path(settings.workspace.root), state)
    if workflow == "loop" and not settings.run.dry_run:
        from pawl.compat.architect.progress_file import ProgressFile

        yield ProgressFile(Path(settings.workspace.root), state)
    if workflow == "run-plan" and not settings.run.dry_run:
        from pawl.compat.forge.cost_history import CostHistory
        from pawl.compat.forge.run_folder import RunFolder

        yield RunFolder(Path(settings.workspace.root), state)
        yield CostHistory(Path(settings.workspace.root), state)
    if "1" in (os.environ.get("PAWL_DIAGNOSTICS"), os.environ.get("RALPH_DIAGNOSTICS")):
        from pawl.compat.ralph.diagnostics import Diagnostics

        yield Diagnostics(Path(settings.workspace.root))
