"""`.architect/sessions/RUN.json`, for scripts that read architect's files."""

import errno
import os
import time
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

import msgspec
from msgspec import Meta, Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal import runs
from pawl.journal.events import AgentStarted, AttemptStarted, Record, RunFinished
from pawl.journal.messages import Message, Prompt, Reply, ToolResult
from pawl.journal.runs import newest_first
from pawl.journal.state import RunState
from pawl.journal.writer import Observer
from pawl.views.result import ending
from pawl.views.run_list import Entry
from pawl.workspace.own_folder import OwnFolder

_LARGEST = 256 << 20


class Function(Struct):
    name: str
    arguments: str = "{}"


class SavedCall(Struct):
    id: str
    function: Function
    type: str = "function"


class Part(Struct):
    text: str = ""


class SavedMessage(Struct, omit_defaults=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str | list[Part] | None = None
    tool_calls: list[SavedCall] | None = None
    tool_call_id: str | None = None

    @classmethod
    def of(cls, message: Message) -> "SavedMessage":
        match message:
            case Prompt():
                return cls("user", message.text)
            case ToolResult():
                return cls("tool", message.text, tool_call_id=message.call_id)
            case Reply():
                calls = [SavedCall(c.id, Function(c.name, c.arguments)) for c in message.calls]
                return cls("assistant", message.text, calls or None)

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(part.text for part in self.content)
        return self.content or ""


class Session(Struct, kw_only=True):
    session_id: str
    task: str
    agent: str = "build"
    model: str | None = None
    status: str = "running"
    steps_completed: Annotated[int, Meta(ge=0)] = 0
    messages: list[SavedMessage] = []
    files_modified: list[str] = []
    total_cost: Annotated[float, Meta(ge=0)] = 0
    started_at: float = 0
    updated_at: float = 0
    stop_reason: str | None = None
    metadata: dict[str, Any] = {}

    @classmethod
    def read(cls, path: Path) -> "Session":
        try:
            if path.stat().st_size > _LARGEST:
                raise ValueError(f"it is larger than {_LARGEST >> 20} MiB")
            return msgspec.json.decode(path.read_bytes().removeprefix(BOM_UTF8), type=cls)
        except (OSError, ValueError, RecursionError) as error:
            raise Fault(catalog.JOURNAL_UNREADABLE, f"Cannot read {path}: {error}") from error


class SessionFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._folder = OwnFolder(root, ".architect/sessions")

    def path_of(self, session_id: str) -> Path:
        return self._folder.path / f"{session_id}.json"

    def last_written(self) -> dict[str, float]:
        """When each session was saved, newest first."""
        times = {}
        with suppress(OSError), self._folder.opened() as folder:
            for entry in os.scandir(folder):
                is_session = entry.name.endswith(".json") and not entry.name.startswith(".")
                if is_session and entry.name.isprintable() and entry.is_file(follow_symlinks=False):
                    times[entry.name.removesuffix(".json")] = entry.stat().st_mtime
        return newest_first(times)

    def without_journal(self) -> dict[str, float]:
        """Return when each session that has no journal was saved, newest first."""
        known = runs.last_written()
        return {name: at for name, at in self.last_written().items() if name not in known}

    def entries(self) -> list[Entry]:
        """Return a line for the list of runs for each session that has no journal."""
        return [_leftover(self, name, at) for name, at in self.without_journal().items()]

    def write(self, session_id: str, pieces: Iterable[bytes]) -> None:
        self._folder.write_pieces(f"{session_id}.json", pieces)

    def remove(self, session_id: str) -> None:
        self._folder.remove(f"{session_id}.json")


_SECONDS_BETWEEN_SAVES = 3
_MOST_TIME_SPENT_SAVING = 0.01
_PIECE_BYTES = 1 << 18
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)


class SessionFile(Observer):
    def __init__(self, root: Path, state: RunState) -> None:
        self._folder = SessionFolder(root)
        self._state = state
        self._scope = ""
        """Of the newest attempt, whose history is the one that is saved."""
        self._seen = 0
        self._due = 0.0
        self._opened = ExitStack()

    @cached_property
    def _history(self) -> BinaryIO:
        """Messages as JSON, each after a comma. In memory they would grow with the run."""
        path = runs.folder_of(self._state.started.run_id) / "session-messages"
        file = self._opened.enter_context(path.open("a+b"))
        path.unlink()
        return file

    def recall(self, record: Record) -> None:
        """Each message is kept as it arrives, since compaction later hides it from the state."""
        if isinstance(record.event, AttemptStarted):
            self._scope, self._seen = record.scope, 0
            self._history.truncate(0)
        if self._scope and record.scope == self._scope:
            messages = self._state.conversations[self._scope].messages
            for message in messages[self._seen :]:
                self._history.write(b"," + msgspec.json.encode(SavedMessage.of(message)))
            self._seen = len(messages)

    def record(self, record: Record) -> None:
        self.recall(record)
        is_due = (began := time.monotonic()) >= self._due
        # Before an agent has started there is no history to save.
        if isinstance(record.event, RunFinished) or (is_due and self._agent()):
            self._save()
            took = time.monotonic() - began
            self._due = began + max(_SECONDS_BETWEEN_SAVES, took / _MOST_TIME_SPENT_SAVING)

    def close(self) -> None:
        self._opened.close()

    def _save(self) -> None:
        try:
            self._folder.write(self._state.started.run_id, self._pieces())
        except NotADirectoryError as error:
            evidence = f"{error.filename} is a symlink or a file, so the session is not saved."
            raise Fault(catalog.FILE_UNUSABLE, evidence) from error
        except OSError as error:
            if error.errno not in _READ_ONLY:
                raise

    def _pieces(self) -> Iterator[bytes]:
        """The session as JSON, with its messages last."""
        fields = msgspec.structs.asdict(self._session())
        messages = fields.pop("messages")
        yield msgspec.json.encode(fields | {"messages": messages}).removesuffix(b"]}")
        self._history.seek(0 if messages else len(b","))
        yield from iter(partial(self._history.read, _PIECE_BYTES), b"")
        yield b"]}"

    def _agent(self) -> AgentStarted | None:
        return self._state.conversations[self._scope].agent if self._scope else None

    def _session(self) -> Session:
        state, agent = self._state, self._agent()
        session = Session(
            session_id=state.started.run_id,
            task=state.started.task,
            agent=agent.agent if agent else "build",
            model=state.model,
            steps_completed=state.tool_steps,
            messages=[SavedMessage("system", agent.system)] if agent else [],
            total_cost=round(state.spend.usd, 8),
            started_at=state.started_at,
            updated_at=state.updated_at,
        )
        if state.verdict:
            session.status, session.stop_reason, _ = ending(state.verdict.failure)
            session.files_modified = [change.path for change in state.verdict.changes]
        return session


def _leftover(folder: SessionFolder, name: str, written_at: float) -> Entry:
    root = str(folder.root)
    try:
        saved = Session.read(folder.path_of(name))
    except Fault as fault:
        return Entry(name, "damaged", root, written_at, task=fault.evidence)
    status = "killed" if saved.status == "running" else saved.status
    at = saved.updated_at or written_at
    return Entry(name, status, root, at, saved.steps_completed, saved.total_cost, saved.task)
