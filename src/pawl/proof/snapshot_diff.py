"""The difference between two snapshots, as text."""

from functools import cached_property

from pawl.tools.context import AttemptContext
from pawl.workspace.snapshots.restore import is_reachable

_MOST_BYTES = 1 << 20


class Work:
    """What an attempt has changed. `end` is a snapshot of the workspace as it stands."""

    def __init__(self, context: AttemptContext, end: str) -> None:
        self._context = context
        self._old: dict[str, str | None] = {}
        self.start = context.baseline.base()
        self.end = end
        self.actions = {change.path: change.action for change in context.baseline.changes(end)}

    def old(self, path: str) -> str | None:
        if path not in self.actions:
            return self.new(path)
        if path not in self._old and self.actions[path] != "created":
            data = self._context.baseline.snapshots.read(self.start, path) or b""
            self._old[path] = data.decode(errors="surrogateescape")
        return self._old.get(path)

    def new(self, path: str) -> str | None:
        file = self._context.root / path
        try:
            if not is_reachable(self._context.root, path) or not file.is_file():
                return None
            with file.open("rb") as opened:
                data = opened.read(-1 if path in self.actions else _MOST_BYTES)
        except (OSError, ValueError):  # Any word of a command is tried as a path.
            return None
        return data.decode(errors="surrogateescape")

    def added_lines(self, path: str) -> str:
        before = set((self.old(path) or "").splitlines())
        return "\n".join(line for line in (self.new(path) or "").splitlines() if line not in before)

    @cached_property
    def came_or_went(self) -> set[str]:
        return {path for path, action in self.actions.items() if action != "modified"}
