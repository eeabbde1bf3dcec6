"""The files that `init` writes when pawl is started under the name `architect`."""

from pathlib import Path

from pawl.settings.init_template import Preset
from pawl.settings.load import find_project_files
from pawl.workers.prompts import INSTRUCTION_FILES


def choose_settings_file(root: Path) -> str:
    """Return the name of the project's settings file, or `.architect.yaml` if it has none."""
    return next((path.name for path in find_project_files(root)), ".architect.yaml")


def write_instructions(root: Path, preset: Preset, overwrite: bool) -> str:
    """Write `.architect.md` unless the project has instructions, and return a line that says so.

    Only the first instruction file is read, so a new one would hide those that exist. With
    `overwrite`, an existing `.architect.md` is replaced.
    """
    name = INSTRUCTION_FILES[0]
    existing = [other for other in INSTRUCTION_FILES if (root / other).exists()]
    if existing and not (overwrite and name in existing):
        return f"Kept {existing[0]}."
    (root / name).write_text(f"# Instructions for the agent\n\n{preset.advice}\n", "utf-8")
    return f"Wrote {name}."
