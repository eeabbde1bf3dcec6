"""`pawl skill`."""

from pathlib import Path

import click

from pawl.cli.options import config_option
from pawl.cli.output import complain, print_table
from pawl.compat.settings import load
from pawl.tools.skills import INSTALLED
from pawl.tools.skills import install as keeping
from pawl.tools.skills.discovery import find_skills
from pawl.views.text import one_line


@click.group()
def skill() -> None:
    """List, create, install or remove skills."""


@skill.command("list")
@config_option
def list_skills(config: str | None) -> None:
    """List the skills that a run would find."""
    root = _root(config)
    rows = [
        [
            found.name,
            "(installed)" if found.file.is_relative_to(root / INSTALLED) else "(local)",
            one_line(found.description, 80),
        ]
        for found in find_skills(root, complain).values()
    ]
    print_table(["Name", "Source", "Description"], rows, "No skills.")


@skill.command()
@config_option
@click.argument("name")
def create(config: str | None, name: str) -> None:
    """Write a new skill's template."""
    click.echo(f"Created {keeping.create(_root(config), name)}")


@skill.command()
@config_option
@click.argument("source")
def install(config: str | None, source: str) -> None:
    """Fetch a skill from GitHub's USER/REPO[/PATH], or from any git URL[#PATH]."""
    click.echo(f"Installed {keeping.install(_root(config), source)}")


@skill.command()
@config_option
@click.argument("name")
def remove(config: str | None, name: str) -> None:
    """Remove an installed skill. The project's own are left alone."""
    removed = keeping.remove(_root(config), name)
    click.echo(f"Removed {name}" if removed else f"No installed skill is called {name}.")


def _root(config: str | None) -> Path:
    return Path(load(config).workspace.root).resolve()
