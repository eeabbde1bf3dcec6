"""The `pawl demo` command, which runs the real loop, tools and gates on a scratch project."""

import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from pawl.cli.commands.run import run
from pawl.cli.options import run_options

_DEMO = Path(__file__).parents[2] / "demo"
_TASK = "The tests of median() fail. Fix it."


@click.command()
@run_options
@click.pass_context
def demo(context: click.Context, /, **flags: Any) -> int:
    """Fix a bug in a scratch project. The model is scripted, unless you pass --model."""
    if flags["workspace"]:
        raise click.UsageError("The demo makes its own workspace.")
    folder = Path(tempfile.mkdtemp(prefix="pawl-demo-"))
    for source in (_DEMO / "project").glob("*.py"):
        shutil.copyfile(source, folder / source.name)
    if not flags["model"]:
        flags |= {"model": f"script:{_DEMO / 'turns.yaml'}", "confirm_mode": "yolo"}
        click.echo(
            "The model in this demo is scripted: it plays recorded turns, with no key and no\n"
            "network. The loop, the tools and the gate are real. Watch the gate refuse the\n"
            "model's first claim of success. For a real model, pass --model.\n",
            err=True,
        )
    click.echo(f"Project: {folder}\nTask: {_TASK}\n", err=True)
    check = f"{shlex.quote(sys.executable)} -B -m unittest -q"
    flags["workspace"] = str(folder)
    return int(context.invoke(run, task=_TASK, check=(check,), **flags))
