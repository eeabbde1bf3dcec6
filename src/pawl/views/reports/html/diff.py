"""A run's diff, file by file."""

import re
from typing import NamedTuple

from pawl.views.reports.report import Report

_KINDS = {"+": "added", "-": "removed", "@": "hunk"}


class FileDiff(NamedTuple):
    """One changed file and its lines of the diff."""

    path: str
    action: str
    lines: list[tuple[str, str]]
    """Each line's kind and text. Empty for an ignored file, or one cut from a long diff."""
    worktree: str = ""

    def count_lines(self, kind: str) -> int:
        """Return how many lines are of `kind`, such as `added`."""
        return sum(each == kind for each, _ in self.lines)


def split_diff(report: Report) -> list[FileDiff]:
    """Split a report's diff by file, and append the changed files that it does not cover."""
    actions = {change.path: change.action for change in report.files_modified}
    files, worktree = [], ""
    for section in re.split(r"^(?=diff --git |# )", report.git_diff or "", flags=re.MULTILINE):
        heading, _, rest = section.partition("\n")
        if heading.startswith("# "):
            worktree = heading.rpartition("/")[2]
        elif heading:
            path = _parse_path(heading.removeprefix("diff --git "))
            hunks = rest[rest.find("\n@@") + 1 :].rstrip("\n").split("\n")
            lines = [(_KINDS.get(line[:1], "same"), line) for line in hunks]
            files.append(FileDiff(path, actions.get(path, "modified"), lines, worktree))
    shown = {file.path for file in files}
    return files + [
        FileDiff(path, action, []) for path, action in actions.items() if path not in shown
    ]


def _parse_path(names: str) -> str:
    """Return the path in `a/NAME b/NAME`, where git may have quoted both names as C does."""
    name = names[: len(names) // 2]
    if name.startswith('"'):
        name = name[1:-1].encode().decode("unicode_escape")
        name = name.encode("latin-1").decode(errors="replace")
    return name.removeprefix("a/")
