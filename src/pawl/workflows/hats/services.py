"""What the hats loop needs from outside. Whoever starts the loop supplies these."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from msgspec import Struct

from pawl.workflows.hats.routing import Message


class UnreadableEvent(Struct, frozen=True):
    """Something that a hat emitted and that could not be parsed as an event."""

    problem: str
    """A sentence that tells the hat what was wrong."""
    raw: str


Emitted = Message | UnreadableEvent


class Inbox(Protocol):
    """Where the events that hats and people emit arrive."""

    def environment(self) -> Mapping[str, str]:
        """Return the variables with which a turn's commands emit into this inbox."""

    def read_new(self, key: str, source: str) -> list[Emitted]:
        """Return what has arrived since the last call, as events from `source`.

        `key` is unique to the call. A resumed run gets the same events for the same key.
        """

    def events_in(self, answer: str, source: str) -> list[Message]:
        """Return the events that a hat wrote into the text of its answer."""

    def claims_completion(self, answer: str) -> bool:
        """Return whether the text of an answer asks to complete the run."""

    def for_wave_part(self, name: str, wave: str, index: int) -> "Inbox":
        """Return a separate inbox for the attempt `name`, which does one part of a wave."""

    def remove(self) -> None:
        """Delete the inbox and what it holds."""


class LoopNotes(Protocol):
    """What turns leave for later turns: a scratchpad, tasks and memories."""

    def format_for(self, hat: str) -> str:
        """Return the notes as they appear in a hat's prompt."""

    def list_open_tasks(self) -> list[str]:
        """Return a short description of each task that holds up completion."""

    def add_guidance(self, text: str) -> None:
        """Keep a person's guidance where later turns will see it."""

    def is_note(self, path: str) -> bool:
        """Return whether a path holds notes, which even a read-only hat may change."""


class Lifecycle(Protocol):
    """The points at which something outside may observe, pause or end the loop.

    Each method ends the loop by raising a `Fault`. A `key` tells one visit to a point from another.
    """

    def reach(self, point: str, key: str, iteration: int, hat: str | None = None) -> None:
        """Report that the loop is at a `HookPoint`, with the hat whose turn it is, if known."""

    def around_event(
        self, key: str, iteration: int, event: Message
    ) -> AbstractContextManager[None]:
        """Return a context within which an accepted event is published."""

    def raise_if_stop_requested(self) -> None:
        """Raise a `Fault` if someone has asked the loop to stop or to restart."""


class LoopRecords(Protocol):
    """The account of the loop that is kept for people and scripts, besides the journal."""

    def record_start(self, topic: str, objective: str) -> None:
        """Record that the loop has started, with its first event."""

    def record_events(self, events: Sequence[Message], iteration: int) -> None:
        """Record events that did not arrive through the loop's main inbox."""

    def record_turn(self, name: str, iteration: int) -> None:
        """Record the end of the turn whose stage is `name`."""


class CommandHelp(Struct, frozen=True):
    """The sentences of a prompt that teach a hat its commands."""

    emit: str
    emit_wave: str
    """The command that starts a wave, with `{topic}` where its topic goes."""
    tasks: str
    memories: str


class LoopServices(Struct, frozen=True):
    """Everything that one loop needs from outside."""

    inbox: Inbox
    notes: LoopNotes
    lifecycle: Lifecycle
    records: LoopRecords
    commands: CommandHelp
