"""The processes and worktrees that runs have left in this workspace."""

import os
import re
import shutil
import signal
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from pawl.doctor.check import Check, Subject
from pawl.workflows.parallel.cleanup import reason_to_keep
from pawl.workspace.checkouts.worktrees import Worktree, Worktrees
from pawl.workspace.git.command import Git, head
from pawl.workspace.lock import holding, is_held

CLEAN_UP = "pawl doctor --fix"
_OWN_COMMAND_LINE = re.compile(
    rb"[^\0]*\0-I\0(?:-S\0[^\0]*/pawl/workspace/process/supervisor\.py|-m\0pawl\.workspace\.process\.stdio_supervisor"
    rb"|-S\0-c\0[^\0]*import pawl\.workspace\.sandbox\.entry[^\0]*)\0"
)


class _Process(Struct, frozen=True):
    parent: int
    program: str
    folder: Path
    is_ours: bool
    """A supervisor, a tether or the entry of a sandbox."""


def orphans(subject: Subject) -> Iterator[Check]:
    if subject.distrust or is_held(subject.root):
        why = "the settings are not trusted" if subject.distrust else "a run is working here"
        yield Check("orphans", "Orphans", "pass", f"not looked for, since {why}")
        return
    found = [
        Check("orphans", f"Process {pid}", "warn", "its run has ended", CLEAN_UP)
        for pid in _stranded(subject.root)
    ]
    for tree, reason in _left_worktrees(subject):
        label = f"Worktree {tree.folder.name}"
        if reason:
            fix = "Resume its run or save the work; `pawl parallel-cleanup --force` discards it."
            found.append(Check("orphans", label, "warn", f"kept, since {reason}", fix))
        else:
            found.append(Check("orphans", label, "warn", "no run is using it", CLEAN_UP))
    yield from found or [Check("orphans", "Orphans", "pass", "none")]


def clean_up(subject: Subject) -> Iterator[str]:
    """Says what it removed. It looks afresh, with the workspace locked against any run."""
    with holding(str(subject.root)):
        for pid in _stranded(subject.root):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            yield f"Ended process {pid}."
        for tree, reason in _left_worktrees(subject):
            if not reason:
                trees = Worktrees(subject.root)
                trees.empty(tree)
                trees.forget_emptied()
                yield f"Removed the worktree {tree.folder.name}. No branch was deleted."


def _left_worktrees(subject: Subject) -> list[tuple[Worktree, str | None]]:
    """Each with the reason to keep it. A loop that moved to one holds that, and not the root."""
    if not (shutil.which("git") and head(Git(subject.root))):
        return []
    trees = Worktrees(subject.root)
    idle = [tree for tree in trees.listed() if not is_held(tree.root)]
    return [(tree, reason_to_keep(trees, tree, subject.settings)) for tree in idle]


def _stranded(root: Path) -> list[int]:
    """pawl's own processes whose parent has gone, with all that they started."""
    table = dict(_processes())
    family = [
        pid
        for pid, process in table.items()
        if process.is_ours
        and process.folder.is_relative_to(root)
        and (process.parent not in table or table[process.parent].program != process.program)
    ]
    for pid in family:  # It grows as it is read.
        family += [n for n, child in table.items() if child.parent == pid and n not in family]
    return [] if os.getpid() in family else family


def _processes() -> Iterator[tuple[int, _Process]]:
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has ended, or is another user's.
            if entry.stat().st_uid == os.getuid():
                parent = int((entry / "stat").read_bytes().rpartition(b")")[2].split()[1])
                is_ours = bool(_OWN_COMMAND_LINE.match((entry / "cmdline").read_bytes()))
                program, folder = os.readlink(entry / "exe"), (entry / "cwd").readlink()
                yield int(entry.name), _Process(parent, program, folder, is_ours)
