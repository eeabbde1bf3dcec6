"""The `ralph emit` and `ralph wave emit` commands, with which an agent publishes events."""

import os
import re
import time
from pathlib import Path

import click
import msgspec

from pawl.compat.ralph.cli.options import require_not_blank
from pawl.compat.ralph.files.events import DEFAULT_EVENTS_FILE, EventLine, EventsFile
from pawl.compat.ralph.files.folder import find_workspace_root, format_now

_TEXT_WITH_DASH = re.compile(r"-(\d|[^=]*\s)")
_ESCAPE = "\0"  # No real argument can hold one.


class _EmitCommand(click.Command):
    """A command whose arguments may be text that starts with a dash."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Escape payloads such as "- fixed it" or "-1", which click would read as flags."""
        escaped = [_ESCAPE + word if _TEXT_WITH_DASH.match(word) else word for word in args]
        return super().parse_args(ctx, escaped)


def _unescape(word: str) -> str:
    return word.removeprefix(_ESCAPE)


@click.command(cls=_EmitCommand)
@click.argument("topic", type=_unescape, callback=require_not_blank)
@click.argument("payload", type=_unescape, default="")
@click.option("-j", "--json", "is_json", is_flag=True, help="The payload is JSON.")
@click.option("--ts", metavar="TIME", help="The event's time, by default now.")
@click.option(
    "--file", default=DEFAULT_EVENTS_FILE, help="The events file, if no loop has named one."
)
def emit(topic: str, payload: str, is_json: bool, ts: str | None, file: str) -> None:
    """Publish an event. The loop routes it when this iteration ends."""
    try:
        value = msgspec.json.decode(payload) if is_json and payload else payload or None
    except ValueError as error:
        raise click.ClickException(f"Invalid JSON payload: {error}") from error
    _choose_events_file(file).append(EventLine(topic=topic, payload=value, ts=ts or format_now()))
    click.echo(f"Event emitted: {topic}")


@click.group()
def wave() -> None:
    """Events to be handled side by side."""


@wave.command("emit", cls=_EmitCommand)
@click.argument("topic", type=_unescape, callback=require_not_blank)
@click.argument("payloads", type=_unescape, nargs=-1)
@click.option(
    "--payloads", "has_payloads", is_flag=True, expose_value=False, help="The payloads follow."
)
def emit_wave(topic: str, payloads: tuple[str, ...]) -> None:
    """Publish an event for each payload, and print the wave's id."""
    if os.environ.get("RALPH_WAVE_WORKER") == "1":
        raise click.ClickException("A wave's worker cannot start another wave.")
    if not payloads:
        raise click.ClickException("Give at least one payload after --payloads.")
    name, at, total = f"w-{time.time_ns():x}-{os.getpid()}-0", format_now(), len(payloads)
    events = (
        EventLine(
            topic=topic, payload=text, ts=at, wave_id=name, wave_index=index, wave_total=total
        )
        for index, text in enumerate(payloads)
    )
    _choose_events_file(DEFAULT_EVENTS_FILE).append(*events)
    click.echo(name)


def _choose_events_file(fallback: str) -> EventsFile:
    """Return the file that `RALPH_EVENTS_FILE` names, or the current loop's, or `fallback`."""
    root = find_workspace_root()
    if named := os.environ.get("RALPH_EVENTS_FILE"):
        return EventsFile.from_path(root, Path(named))
    return EventsFile.find_current(root) or EventsFile.from_path(root, Path(fallback))
