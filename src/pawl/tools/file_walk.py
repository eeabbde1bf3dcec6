"""Which files a search or a listing covers: ignore files and the walk."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pawl.failures.halt import Halt

if TYPE_CHECKING:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

_IGNORE_FILES = (".git/info/exclude", ".gitignore", ".ignore")

_Rule = tuple[int, Callable[[str], bool | None]]
"""The length of a folder's prefix, and what its ignore files say of a path below it."""


class Tree:
    """What lies below `start` and is not ignored. If `start` is ignored, all that lies below it."""

    def __init__(self, root: Path, start: Path) -> None:
        self.root, self.start = root, start
        repository = next((up for up in (root, *root.parents) if (up / ".git").exists()), None)
        self._top = str(repository or root)
        self._rules: dict[str, list[_Rule]] = {}
        self.is_ignored = False
        self.in_repository = repository is not None and not self._hides(str(root), is_folder=True)
        if not self.in_repository:
            self._top, self._rules = str(root), {}
        self.is_ignored = self._hides(str(start), start.is_dir())

    def hides(self, file: Path) -> bool:
        return not self.is_ignored and self._hides(str(file), is_folder=False)

    def walk(self, recursive: bool, halt: Halt) -> Iterator[str]:
        """Paths from the root, in order. Folders end in a slash; symlinks are not followed."""
        prefix = len(os.path.join(self.root, ""))
        pending = self._entries(str(self.start))
        while pending:
            halt.check()
            path = pending.pop()
            if recursive and path.endswith("/"):
                if not os.access(path, os.R_OK | os.X_OK):
                    yield f"{path[prefix:]} (permission denied)"
                    continue
                pending += self._entries(path[:-1])
            yield path[prefix:]

    def _entries(self, folder: str) -> list[str]:
        """Last first, ready to be popped."""
        with os.scandir(folder) as entries:
            paths = [entry.path + "/" * entry.is_dir(follow_symlinks=False) for entry in entries]
        rules = self._rules_in(folder)
        return sorted((path for path in paths if not _is_ignored(path, rules)), reverse=True)

    def _hides(self, path: str, is_folder: bool) -> bool:
        folder = os.path.dirname(path)
        if path in (self._top, folder):
            return False
        if self._hides(folder, is_folder=True):
            return True
        return _is_ignored(path + "/" * is_folder, self._rules_in(folder))

    def _rules_in(self, folder: str) -> list[_Rule]:
        """The nearest ignore files come first, since they have the last word."""
        if self.is_ignored:
            return []
        if folder not in self._rules:
            above = [] if folder == self._top else self._rules_in(os.path.dirname(folder))
            self._rules[folder] = _own_rules(folder) + above
        return self._rules[folder]


def _is_ignored(path: str, rules: list[_Rule]) -> bool:
    if path.endswith(("/.git", "/.git/", "/.architect/")):
        return True
    for prefix, judge in rules:
        if (verdict := judge(path[prefix:])) is not None:
            return verdict
    return False


def _own_rules(folder: str) -> list[_Rule]:
    lines: list[str] = []
    for name in _IGNORE_FILES:
        file = f"{folder}/{name}"
        if os.path.isfile(file) and os.access(file, os.R_OK):
            lines += Path(file).read_text("utf-8-sig", "surrogateescape").split("\n")
    if not lines:
        return []
    from pathspec import GitIgnoreSpec

    spec = GitIgnoreSpec([pattern for line in lines for pattern in _patterns(line)])
    return [(len(os.path.join(folder, "")), lambda path: spec.check_file(path).include)]


def _patterns(line: str) -> "Sequence[GitIgnoreSpecPattern]":
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    try:
        return [GitIgnoreSpecPattern(line)]
    except (ValueError, re.error):
        return []  # As in git, a malformed pattern matches nothing.
