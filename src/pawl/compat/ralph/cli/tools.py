"""The `ralph tools` group, and its `skill` commands."""

from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pawl.cli.output import print_error, print_json, print_table
from pawl.compat.ralph.cli import build_unsupported_command, ralph_options
from pawl.compat.ralph.cli.memories import memory
from pawl.compat.ralph.cli.options import format_option, root_option
from pawl.compat.ralph.cli.tasks import task

if TYPE_CHECKING:
    from pawl.tools.skills.discovery import Skill


@click.group(commands=[task, memory, build_unsupported_command("interact")])
def tools() -> None:
    """Commands for the agent."""


@tools.group()
def skill() -> None:
    """Instructions that are loaded when they are needed."""


@skill.command("list")
@format_option("table", "json", "quiet")
@root_option
def list_skills(root: Path, form: str) -> None:
    """List the skills."""
    rows = [[each.name, each.description] for each in _find_enabled_skills(root).values()]
    if form == "json":
        print_json([{"name": name, "description": about} for name, about in rows])
    elif form == "quiet":
        click.echo("".join(f"{name}\n" for name, _ in rows), nl=False)
    else:
        print_table(["Name", "Description"], rows, "No skills found")


@skill.command()
@click.argument("name")
@root_option
def load(root: Path, name: str) -> None:
    """Print a skill."""
    if name not in (known := _find_enabled_skills(root)):
        raise click.ClickException(f"Skill '{name}' not found. Known: {', '.join(known) or 'none'}")
    click.echo(known[name].body)


@ralph_options
def _find_enabled_skills(
    root: Path, configs: tuple[str, ...], collection: str | None, **_: object
) -> "dict[str, Skill]":
    from pawl.compat.ralph.cli.load_settings import load_settings_to_show
    from pawl.tools.skills import SKILL_FOLDERS
    from pawl.tools.skills.discovery import find_skills

    with chdir(root):
        chosen = load_settings_to_show(configs, collection).hats.skills
    found = find_skills(root, print_error, [*chosen.dirs, *SKILL_FOLDERS]) if chosen.enabled else {}
    hidden = {name for name, override in chosen.overrides.items() if override.enabled is False}
    return {name: each for name, each in found.items() if name not in hidden}
