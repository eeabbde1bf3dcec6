"""The `ralph loops` commands. A loop is one of pawl's runs, so there is no registry to go stale."""

import os
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from pawl.cli.output import print_json, print_table
from pawl.compat.ralph.cli import build_unsupported_command
from pawl.compat.ralph.cli.events import print_events
from pawl.compat.ralph.files import markers
from pawl.compat.ralph.files.folder import RalphFolder
from pawl.compat.ralph.loops import LoopRun, find_loop, loops_of
from pawl.views.terminal_text import one_line
from pawl.workflows.aborting import abort
from pawl.workspace.checkouts.worktrees import Worktree, Worktrees
from pawl.workspace.git.command import current_branch

_MERGE_QUEUE_COMMANDS = (
    "merge",
    "retry",
    "process",
    "rebase",
    "publish-review",
    "merge-button-state",
)
_POLL_SECONDS = 0.2
_id = click.argument("loop", metavar="ID", callback=lambda _c, _p, id_: find_loop(id_, Path.cwd()))
_json = click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")


@click.group(
    invoke_without_command=True,
    commands=[build_unsupported_command(name) for name in _MERGE_QUEUE_COMMANDS],
)
@click.pass_context
def loops(ctx: click.Context) -> None:
    """This project's loops. An ID is a run's id or a part of one, or the loop's own id."""
    if not ctx.invoked_subcommand:
        ctx.invoke(list_loops)


@loops.command("list")
@_json
@click.option("--all", "ended_too", is_flag=True, help="Those that have ended too.")
def list_loops(as_json: bool, ended_too: bool) -> None:
    """List the loops that are running, were killed or have a worktree."""
    rows = [
        {
            "id": loop.run.id,
            "status": loop.run.status,
            "location": loop.tree.folder.name if loop.tree else "(in-place)",
            "prompt": one_line(loop.run.task, 60),
            "age": f"{(time.time() - loop.run.updated_at) // 60:.0f}m",
        }
        for loop in loops_of(Path.cwd())
        if ended_too or loop.tree or loop.run.status in ("running", "killed")
    ]
    if as_json:
        print_json(rows)
    else:
        headings = ["ID", "Status", "Location", "Prompt", "Age"]
        print_table(headings, [list(row.values()) for row in rows], "No loops found.")


@loops.command()
@_id
@click.option("-f", "--follow", is_flag=True, help="Go on until the loop ends.")
def logs(loop: LoopRun, follow: bool) -> None:
    """Print a loop's events, one a line."""
    shown = 0
    while True:
        is_live, events = follow and loop.is_running, loop.read_events()
        for event in events[shown:]:
            click.echo(one_line(f"{event.ts} {event.topic} {event.text}"))
        if not is_live:
            return
        shown = len(events)
        time.sleep(_POLL_SECONDS)


@loops.command()
@_id
@_json
def history(loop: LoopRun, as_json: bool) -> None:
    """Show a loop's events, by iteration."""
    print_events(loop.read_events(), as_json=as_json)


@loops.command()
@click.argument("name", metavar="[ID]", required=False)
@click.option("--force", is_flag=True, help="Interrupt the iteration, and wait for the end.")
def stop(name: str | None, force: bool) -> None:
    """Stop a loop after its iteration."""
    here = Path.cwd()
    candidates = [find_loop(name, here)] if name else [e for e in loops_of(here) if not e.tree]
    if not (loop := next((each for each in candidates if each.is_running), None)):
        raise click.ClickException(
            f"Loop {name} is not running." if name else "No loop is running."
        )
    if force:
        click.echo(abort(loop.run.id, here))
    else:
        markers.send_request(loop.root, "stop")
        click.echo(f"Loop {loop.run.id} will stop after this iteration.")


@loops.command()
@_id
def resume(loop: LoopRun) -> None:
    """Let a loop go on that a hook has suspended."""
    if loop.is_running and RalphFolder(loop.root).has(markers.SUSPEND_STATE_FILE):
        markers.send_request(loop.root, "resume")
        click.echo(f"Resume requested for loop {loop.run.id}.")
    else:
        click.echo(f"Loop {loop.run.id} is not suspended.")


@loops.command()
def prune() -> None:
    """Forget the worktrees whose folders are gone."""
    Worktrees(Path.cwd()).prune()
    click.echo("Pruned. `pawl cleanup` deletes old runs.")


@loops.command()
@_id
@click.option("--stat", is_flag=True, help="Only count the changed lines.")
def diff(loop: LoopRun, stat: bool) -> None:
    """Show how a loop's worktree differs from where it branched off."""
    tree = _require_worktree(loop)
    main_head = Worktrees(Path.cwd()).git.run_text("rev-parse", "HEAD")
    form = "--stat" if stat else "--patch"
    with TemporaryDirectory() as folder:  # An index of its own, so that new files show too.
        git = tree.git.with_env(GIT_INDEX_FILE=f"{folder}/index")
        git.run("read-tree", "HEAD")
        git.run("add", "--intent-to-add", ".")
        changes = git.run("diff", form, "--no-ext-diff", "--no-textconv", "--merge-base", main_head)
    click.echo(changes, nl=False)


@loops.command()
@_id
def attach(loop: LoopRun) -> None:
    """Open a shell in a loop's worktree. What is committed there goes to its branch."""
    tree, trees = _require_worktree(loop), Worktrees(Path.cwd())
    if not loop.is_running:
        trees.reopen(tree)
    subprocess.run([os.environ.get("SHELL") or "sh"], cwd=tree.root)
    if current_branch(tree.git) == tree.branch:
        trees.publish(tree)


@loops.command()
@_id
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
def discard(loop: LoopRun, yes: bool) -> None:
    """Delete a loop's worktree and its branch."""
    tree, trees = _require_worktree(loop), Worktrees(Path.cwd())
    if markers.is_locked(tree.root):
        raise click.ClickException(f"Loop {loop.run.id} is running. Stop it first.")
    if yes or click.confirm(f"Delete {tree.folder.name} and all the work in it?"):
        trees.delete_files(tree)
        trees.prune()
        if tree.branch in trees.list_branches():
            trees.git.run("branch", "-D", tree.branch)
        click.echo(f"Discarded loop {loop.run.id}.")


def _require_worktree(loop: LoopRun) -> Worktree:
    if not loop.tree:
        raise click.ClickException(f"Loop {loop.run.id} has no worktree; it ran in place.")
    return loop.tree
