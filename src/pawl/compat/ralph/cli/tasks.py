"""The `ralph tools task` commands, which keep a loop's list of tasks."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, get_args

import click

from pawl.cli.output import print_json, print_table
from pawl.compat.ralph.cli.options import format_option, list_option, require_not_blank, root_option
from pawl.compat.ralph.files import markers
from pawl.compat.ralph.files.folder import format_now, new_id
from pawl.compat.ralph.files.tasks import RalphTask, RalphTaskStatus, TasksFile

_STATUSES = get_args(RalphTaskStatus)
_format = format_option("table", "json", "quiet")
_title = click.argument("title", callback=require_not_blank)
_priority = click.option(
    "-p", "--priority", type=click.IntRange(1, 5, clamp=True), default=3, help="1 is the highest."
)
_description = click.option("-d", "--description")
_blocked_by = list_option("--blocked-by", about="Tasks that must be closed first.")
_id = click.argument("name", metavar="ID")


@click.group()
def task() -> None:
    """The loop's list of work. It cannot complete while one of its tasks is open."""


@task.command()
@_title
@_priority
@_description
@_blocked_by
@_format
@root_option
def add(root: Path, form: str, **fields: Any) -> None:
    """Add a task."""
    _save_task(root, form, fields)


@task.command()
@_title
@click.option(
    "--key", required=True, callback=require_not_blank, help="A stable name for the task."
)
@_priority
@_description
@_blocked_by
@_format
@root_option
def ensure(root: Path, form: str, **fields: Any) -> None:
    """Update the task with this key, keeping its status, or add it."""
    _save_task(root, form, fields)


@task.command("list")
@click.option("-s", "--status", type=click.Choice(_STATUSES))
@click.option("-d", "--days", type=click.IntRange(0, 36_500), help="Only so recent.")
@click.option("-l", "--limit", type=click.IntRange(0))
@click.option("-a", "--all", "finished_too", is_flag=True, help="Closed and failed ones too.")
@_format
@root_option
def list_tasks(
    *,
    root: Path,
    form: str,
    status: str | None,
    days: int | None,
    limit: int | None,
    finished_too: bool,
) -> None:
    """List the unfinished tasks."""
    found = (
        TasksFile(root).list_all()
        if finished_too or status
        else TasksFile(root).list_unfinished(None)
    )
    since = "" if days is None else (datetime.now(UTC) - timedelta(days)).isoformat()
    found = [t for t in found if status in (None, t.status) and (t.closed or t.created) >= since]
    found.sort(key=lambda each: (_STATUSES.index(each.status), each.priority, each.created))
    _print(found[:limit], form, "No tasks found")


@task.command()
@click.option("-a", "--all", "every_loop", is_flag=True, help="Those of other loops too.")
@_format
@root_option
def ready(root: Path, form: str, every_loop: bool) -> None:
    """List the open tasks that nothing blocks."""
    _print(
        TasksFile(root).list_ready(None if every_loop else markers.read_loop_id(root)),
        form,
        "No ready tasks",
    )


@task.command()
@_id
@_format
@root_option
def show(root: Path, form: str, name: str) -> None:
    """Show a task."""
    found = _find_task(TasksFile(root).list_all(), name)
    _print_one(found, form, "\n".join(f"{key}: {value}" for key, value in found.as_dict().items()))


def _add_status_command(verb: str, status: RalphTaskStatus, done: str) -> None:
    """Add the command `verb`, which gives a task this status and reports it with `done`."""

    @task.command(verb, help=f"Mark a task as {status.replace('_', ' ')}.")
    @_id
    @root_option
    def move(root: Path, name: str) -> None:
        with TasksFile(root).edit() as tasks:
            (found := _find_task(tasks, name)).move_to(status)
        click.echo(f"{done} task: {found.id} - {found.title}")


_add_status_command("start", "in_progress", "Started")
_add_status_command("close", "closed", "Closed")
_add_status_command("fail", "failed", "Failed")
_add_status_command("reopen", "open", "Reopened")


def _save_task(root: Path, form: str, fields: dict[str, Any]) -> None:
    """Update the task that has the given key, or else add a new one, and print it."""
    fields["loop_id"], key = markers.read_loop_id(root), fields.get("key")
    with TasksFile(root).edit() as tasks:
        for blocker in fields["blocked_by"]:
            _find_task(tasks, blocker)  # An unknown blocker would never be closed.
        if saved := next((each for each in tasks if key and each.key == key), None):
            for name, value in fields.items():
                setattr(saved, name, value or getattr(saved, name))
        else:
            taken = {each.id for each in tasks}
            tasks.append(
                saved := RalphTask(id=new_id("task", taken), created=format_now(), **fields)
            )
    _print_one(saved, form, f"{'Ensured' if key else 'Created'} task {saved.id}")


def _find_task(tasks: list[RalphTask], name: str) -> RalphTask:
    if found := next((each for each in tasks if each.id == name), None):
        return found
    raise click.ClickException(f"Task {name} not found")


def _print_one(found: RalphTask, form: str, text: str) -> None:
    if form == "json":
        print_json(found.as_dict())
    else:
        click.echo(found.id if form == "quiet" else text)


def _print(tasks: list[RalphTask], form: str, if_empty: str) -> None:
    if form == "json":
        print_json([each.as_dict() for each in tasks])
    elif form == "quiet":
        click.echo("".join(f"{each.id}\n" for each in tasks), nl=False)
    else:
        rows = [[t.id, t.status, str(t.priority), t.title, t.key or ""] for t in tasks]
        print_table(["ID", "Status", "Priority", "Title", "Key"], rows, if_empty)
