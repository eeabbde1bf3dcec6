"""Read and write `.ralph/agent/tasks.jsonl`, the task list that hats keep."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from pawl.compat.ralph.files.folder import AGENT_FOLDER, RalphFolder, format_now

RalphTaskStatus = Literal["in_progress", "open", "closed", "failed"]
_FILE = "tasks.jsonl"


class RalphTask(Struct, kw_only=True):
    """One line of the task list."""

    id: str
    title: str
    description: str | None = None
    key: str | None = None
    status: RalphTaskStatus = "open"
    priority: int = 3
    """From 1, the highest, to 5."""
    blocked_by: list[str] = []
    loop_id: str | None = None
    created: str = ""
    started: str | None = None
    closed: str | None = None

    @property
    def is_finished(self) -> bool:
        """Whether the task is closed or has failed."""
        return self.status in ("closed", "failed")

    def move_to(self, status: RalphTaskStatus) -> None:
        """Set the status, and update the times at which the task was started and closed."""
        self.status = status
        self.closed = format_now() if self.is_finished else None
        if status == "in_progress":
            self.started = self.started or format_now()

    def as_dict(self) -> dict[str, object]:
        """Return the fields that are set, as they are written to the file."""
        return {k: value for k, value in msgspec.structs.asdict(self).items() if value is not None}


class TasksFile:
    """The task list of a workspace. A `loop_id` of None stands for every loop."""

    def __init__(self, root: Path) -> None:
        self._folder = RalphFolder(root, AGENT_FOLDER)

    def list_all(self, loop_id: str | None = None) -> list[RalphTask]:
        """Return a loop's tasks, in the order of the file."""
        return [task for task in self._read()[0] if loop_id in (None, task.loop_id)]

    def list_unfinished(self, loop_id: str | None) -> list[RalphTask]:
        """Return a loop's tasks that are open or in progress."""
        return [task for task in self.list_all(loop_id) if not task.is_finished]

    def list_ready(self, loop_id: str | None) -> list[RalphTask]:
        """Return a loop's open tasks whose blockers are all closed, the most urgent first."""
        closed = {task.id for task in self.list_all() if task.status == "closed"}
        waiting = (task for task in self.list_all(loop_id) if task.status == "open")
        free = (task for task in waiting if closed.issuperset(task.blocked_by))
        return sorted(free, key=lambda task: task.priority)

    @contextmanager
    def edit(self) -> Iterator[list[RalphTask]]:
        """Yield all the tasks and write the list back, under one lock.

        Lines that are not tasks are kept, since someone wrote them.
        """
        with self._folder.open(create=True) as folder:
            fcntl.flock(folder, fcntl.LOCK_EX)
            tasks, others = self._read()
            yield tasks
            lines = [*(msgspec.json.encode(task.as_dict()) for task in tasks), *others]
            self._folder.write(_FILE, b"".join(line + b"\n" for line in lines))

    def _read(self) -> tuple[list[RalphTask], list[bytes]]:
        tasks, others = [], []
        for line in filter(None, self._folder.read(_FILE).splitlines()):
            try:
                tasks.append(msgspec.json.decode(line.decode("utf-8-sig"), type=RalphTask))
            except (ValueError, RecursionError):
                others.append(line)
        return tasks, others
