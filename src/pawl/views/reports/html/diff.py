"""A run's diff, file by file."""

import re
from typing import NamedTuple

from pawl.views.reports.report import Report

_KINDS = {"+": "added", "-": "removed", "@": "hunk"}


class File(NamedTuple):
    path: str
    action: str
    lines: list[tuple[str, str]]
    """The kind and the text of each. An ignored file has none, nor has one after the cut."""
    worktree: str = ""

    def total(self, kind: str) -> int:
        return sum(each == kind for each, _ in self.lines)


def files_of(report: Report) -> list[File]:
    actions = {change.path: change.action for change in report.files_modified}
    files, worktree = [], ""
    for section in re.split(r"^(?=diff --git |# )", report.git_diff or "", flags=re.MULTILINE):
        heading, _, rest = section.partition("\n")
        if heading.startswith("# "):
            worktree = heading.rpartition("/")[2]
        elif heading:
            path = _path(heading.removeprefix("diff --git "))
            hunks = rest[rest.find("\n@@") + 1 :].rstrip("\n").split("\n")
            lines = [(_KINDS.get(line[:1], "same"), line) for line in hunks]
            files.append(File(path, actions.get(path, "modified"), lines, worktree))
    shown = {file.path for file in files}
    return files + [File(path, action, []) for path, action in actions.items() if path not in shown]


def _path(names: str) -> str:
    """From `a/NAME b/NAME`, where git may have quoted both as C does."""
    name = names[: len(names) // 2]
    if name.startswith('"'):
        name = name[1:-1].encode().decode("unicode_escape")
        name = name.encode("latin-1").decode(errors="replace")
    return name.removeprefix("a/")
