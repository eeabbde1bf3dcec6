"""`emit` and `wave emit`."""

import os
import re
import time
from pathlib import Path

import click
import msgspec

from pawl.compat.ralph.cli.options import not_blank
from pawl.compat.ralph.files.events import DEFAULT, Event, EventsFile
from pawl.compat.ralph.files.folder import now, workspace_root

_PROSE = re.compile(r"-(\d|[^=]*\s)")
_SHIELD = "\0"  # No real argument can hold one.


class _Emit(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Click would read a payload such as "- fixed it" or "-1" as a row of flags."""
        shielded = [_SHIELD + word if _PROSE.match(word) else word for word in args]
        return super().parse_args(ctx, shielded)


def _text(word: str) -> str:
    return word.removeprefix(_SHIELD)


@click.command(cls=_Emit)
@click.argument("topic", type=_text, callback=not_blank)
@click.argument("payload", type=_text, default="")
@click.option("-j", "--json", "is_json", is_flag=True, help="The payload is JSON.")
@click.option("--ts", metavar="TIME", help="The event's time, by default now.")
@click.option("--file", default=DEFAULT, help="The events file, if no loop has named one.")
def emit(topic: str, payload: str, is_json: bool, ts: str | None, file: str) -> None:
    """Publish an event. The loop routes it when this iteration ends."""
    try:
        value = msgspec.json.decode(payload) if is_json and payload else payload or None
    except ValueError as error:
        raise click.ClickException(f"Invalid JSON payload: {error}") from error
    _events_file(file).append(Event(topic=topic, payload=value, ts=ts or now()))
    click.echo(f"Event emitted: {topic}")


@click.group()
def wave() -> None:
    """Events to be handled side by side."""


@wave.command("emit", cls=_Emit)
@click.argument("topic", type=_text, callback=not_blank)
@click.argument("payloads", type=_text, nargs=-1)
@click.option(
    "--payloads", "announced", is_flag=True, expose_value=False, help="The payloads follow."
)
def emit_wave(topic: str, payloads: tuple[str, ...]) -> None:
    """Publish an event for each payload, and print the wave's id."""
    if os.environ.get("RALPH_WAVE_WORKER") == "1":
        raise click.ClickException("A wave's worker cannot start another wave.")
    if not payloads:
        raise click.ClickException("Give at least one payload after --payloads.")
    name, at, total = f"w-{time.time_ns():x}-{os.getpid()}-0", now(), len(payloads)
    events = (
        Event(topic=topic, payload=text, ts=at, wave_id=name, wave_index=index, wave_total=total)
        for index, text in enumerate(payloads)
    )
    _events_file(DEFAULT).append(*events)
    click.echo(name)


def _events_file(fallback: str) -> EventsFile:
    root = workspace_root()
    if named := os.environ.get("RALPH_EVENTS_FILE"):
        return EventsFile.named(root, Path(named))
    return EventsFile.current(root) or EventsFile.named(root, Path(fallback))
