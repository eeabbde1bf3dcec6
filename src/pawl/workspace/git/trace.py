"""Reads git's own trace to learn which git commands a worker ran, even from within a script."""

import json
import stat
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

TRACE_VARIABLE = "GIT_TRACE2_EVENT"
"""The environment variable that names the file to which git writes its trace."""

DISCARDING_COMMANDS = {"checkout", "checkout-index", "clean", "read-tree", "reset", "restore", "rm"}
DISCARDING_COMMANDS |= {"abort", "stash", "switch"}
"""The commands that can take away uncommitted work. `abort` stands for any with that option."""
HEAD_MOVING_COMMANDS = {
    "abort",
    "am",
    "checkout",
    "cherry-pick",
    "commit",
    "merge",
    "pull",
    "rebase",
}
HEAD_MOVING_COMMANDS |= {"reset", "revert", "switch", "symbolic-ref", "update-ref"}
_CHANGING = {
    "add",
    "apply",
    "branch",
    "mv",
    "tag",
    "update-index",
    *DISCARDING_COMMANDS,
    *HEAD_MOVING_COMMANDS,
}
_WANTED_LINES = tuple(
    b'{"event":"%b"' % kind for kind in (b"start", b"cmd_name", b"def_repo", b"exit")
)


class GitCommand(NamedTuple):
    """A git command that was run, and that can change a repository."""

    name: str
    arguments: tuple[str, ...]
    is_nested: bool
    """Whether it ran in a submodule, or in another repository below the workspace."""


def read_git_commands(trace: Path, root: Path) -> list[GitCommand]:
    """Return the commands in `trace` that can change the repository around `root`, or one in it."""
    processes: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    with suppress(OSError):
        if stat.S_ISREG(trace.lstat().st_mode):
            with trace.open("rb") as lines:
                for line in (line for line in lines if line.startswith(_WANTED_LINES)):
                    with suppress(ValueError, KeyError):  # Any command can write to the file.
                        event = json.loads(line)
                        processes[str(event["sid"])] = event | processes[str(event["sid"])]
    return [command for each in processes.values() if (command := _to_changing_command(each, root))]


def _to_changing_command(process: dict[str, Any], root: Path) -> GitCommand | None:
    """Return the command of a traced process if it can have changed a repository at `root`."""
    name, top = str(process.get("name")), Path(str(process.get("worktree")))
    words = [str(word) for word in argv] if isinstance(argv := process.get("argv"), list) else []
    arguments = words[words.index(name) + 1 :] if name in words else words[1:]
    if name not in _CHANGING or not (root.is_relative_to(top) or top.is_relative_to(root)):
        return None
    # Other commands can change things even though they fail, as a merge with conflicts does.
    if name == "commit" and process.get("code") != 0:
        return None
    if _only_reads(name, [word for word in arguments if not word.startswith("-")], arguments):
        return None
    name = "abort" if {"--abort", "--skip"}.intersection(arguments) else name
    return GitCommand(name, tuple(arguments), not root.is_relative_to(top))


def _only_reads(name: str, operands: list[str], arguments: list[str]) -> bool:
    if name in ("branch", "tag"):
        query_options = (
            "-l",
            "--list",
            "--contains",
            "--merged",
            "--no-merged",
            "--points-at",
            "--sort",
        )
        return not operands or any(word.startswith(query_options) for word in arguments)
    if name == "symbolic-ref":
        return len(operands) < 2
    return name == "stash" and operands[:1] in (["list"], ["show"])
