"""The `ralph clean` command, which deletes a loop's run-time files."""

import shutil
from pathlib import Path

import click

from pawl.compat.ralph.files import markers
from pawl.compat.ralph.files.folder import RalphFolder, locate
from pawl.workspace.pawl_paths import HATS_STATE_FILES, RALPH_FOLDER


@click.command()
@click.option("--diagnostics", is_flag=True, help="Delete only .ralph/diagnostics/.")
@click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
def clean(diagnostics: bool, dry_run: bool) -> None:
    """Delete the scratchpad, tasks, events and markers. Memories, specs and your files stay."""
    root = Path.cwd()
    if not dry_run and markers.is_locked(root):
        raise click.ClickException("A loop is running here. Stop it first: ralph loops stop")
    patterns = ["diagnostics"] if diagnostics else HATS_STATE_FILES
    found = sorted(path for pattern in patterns for path in (root / RALPH_FOLDER).glob(pattern))
    for path in found:
        if not dry_run:
            _delete(*locate(root, path))
        click.echo(f"{'Would delete' if dry_run else 'Deleted'} {path.relative_to(root)}")
    if not found:
        click.echo("Nothing to clean.")


def _delete(folder: RalphFolder, name: str) -> None:
    path = folder.path / name
    if path.is_dir() and not path.is_symlink():
        with folder.open(create=True) as parent:
            shutil.rmtree(name, dir_fd=parent)
    else:
        folder.remove(name)
