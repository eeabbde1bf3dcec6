"""The observers behind `--verbose` and `--record-session` of `pawl ralph run`."""

from pathlib import Path

import click
import msgspec

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.events import PromptAdded, Record, TopicPublished
from pawl.journal.observer import Observer
from pawl.views.terminal_text import strip_control_chars


class PromptEcho(Observer):
    """Prints each prompt to standard error."""

    def record(self, record: Record) -> None:
        if isinstance(record.event, PromptAdded) and not record.event.code:
            click.echo(
                strip_control_chars(f"Prompt of {record.scope}:\n{record.event.text}\n"), err=True
            )


class SessionRecorder(Observer):
    """Writes each published event to a file, as JSON Lines, including those before a resume."""

    def __init__(self, path: Path) -> None:
        try:
            self._file = path.open("wb", buffering=0)
        except OSError as error:
            raise Fault(catalog.CONFIG_INVALID, f"Cannot record the session: {error}") from error

    def record(self, record: Record) -> None:
        if isinstance(record.event, TopicPublished):
            data = msgspec.structs.asdict(record.event)
            line = {"ts": round(record.at * 1000), "event": "bus.publish", "data": data}
            self._file.write(msgspec.json.encode(line) + b"\n")

    recall = record
