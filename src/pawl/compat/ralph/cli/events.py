"""The `ralph events` command, which shows or clears a loop's events."""

from pathlib import Path

import click

from pawl.cli.output import print_json, print_table
from pawl.compat.ralph.cli.options import format_option, take_last
from pawl.compat.ralph.files.events import DEFAULT_EVENTS_FILE, EventLine, EventsFile
from pawl.compat.ralph.files.folder import find_workspace_root
from pawl.views.terminal_text import one_line


@click.command()
@click.option("--last", type=click.IntRange(0), metavar="N", help="Only the last N that match.")
@click.option("--topic", help="Only this topic.")
@click.option("--iteration", type=int, metavar="N", help="Only this iteration.")
@format_option("table", "json")
@click.option("--file", type=Path, help="Another events file than the current one.")
@click.option("--clear", is_flag=True, help="Delete the file.")
def events(
    *,
    last: int | None,
    topic: str | None,
    iteration: int | None,
    form: str,
    file: Path | None,
    clear: bool,
) -> None:
    """Show the events of the current loop."""
    root = find_workspace_root()
    chosen = EventsFile.from_path(root, file.absolute()) if file else EventsFile.find_current(root)
    source = chosen or EventsFile(root, DEFAULT_EVENTS_FILE)
    if clear:
        source.remove()
        click.echo("Event history cleared.")
        return
    found = [e for e in source.read_history() if topic in (None, e.topic)]
    found = [e for e in found if iteration in (None, e.iteration)]
    print_events(take_last(found, last), as_json=form == "json")


def print_events(found: list[EventLine], *, as_json: bool) -> None:
    """Print events as a table or as a JSON array."""
    if as_json:
        print_json([event.as_dict() for event in found])
        return
    rows = [
        [e.ts[11:19], str(e.iteration), e.hat or "", e.topic, one_line(e.text, 60)] for e in found
    ]
    print_table(["Time", "Iteration", "Hat", "Topic", "Payload"], rows, "No events found.")
