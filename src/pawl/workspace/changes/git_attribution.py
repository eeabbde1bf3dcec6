"""Decides which of the changes to a repository within one window were the run's own."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path, PurePath

from msgspec.structs import replace

from pawl.journal.events import GitChanged, GitState, WindowOpened
from pawl.journal.state import WORKSPACE
from pawl.workspace.changes.git_state import (
    INDEX_PREFIX,
    OPERATION_KEY,
    STASH_PREFIX,
    index_keys_between,
    moves_of,
)
from pawl.workspace.git.command import Git, is_ancestor, split_names
from pawl.workspace.git.trace import HEAD_MOVING_COMMANDS, GitCommand
from pawl.workspace.snapshots.store import Snapshots

NEW_COMMIT = "new"
"""Stands for the commit that pawl is about to make, whose id is not known yet."""

# The first word of the reflog entries that a command writes, where that is not its own name.
_REFLOG_ACTIONS = {"stash": ("reset",), "switch": ("checkout",), "abort": ("reset", "rebase", "am")}
_STAGING_BY_NAME = {"add", "mv", "rm"}


def find_own_git_change(
    whole: GitChanged,
    window: WindowOpened,
    commands: Sequence[GitCommand],
    *,
    root: Path,
    snapshots: Snapshots,
    run_id: str,
) -> GitChanged | None:
    """Return the run's part of `whole`, which is all that changed in the window, if it had any.

    `commands` are the git commands that ran in the window. Whatever they do not explain was done by
    the user at the same time.
    """
    git, before, after = Git(root), whole.before, whole.after
    if window.commit:
        return _find_pawls_change(git, whole, window, snapshots, run_id)
    if whole.place != WORKSPACE:  # Nobody but the run works in a worktree.
        return whole if window.author != "user" else None
    if not (commands := [command for command in commands if not command.is_nested]):
        return None
    with snapshots.open_repository() as repo:
        moved = moves_of(repo, whole)
    names = [command.name for command in commands]
    words = {word for command in commands for word in command.arguments}
    head_keys = {"HEAD", OPERATION_KEY, before.branch, after.branch}
    has_moved_head = not HEAD_MOVING_COMMANDS.isdisjoint(names) and _explains_reflog(
        git, names, before, after
    )
    stages_any = _stages_any(commands)
    committed = index_keys_between(git, before.commit, after.commit) if has_moved_head else set()
    named_files = {PurePath(word).name for word in words}

    def is_explained(key: str) -> bool:
        if key.startswith(STASH_PREFIX):
            return "stash" in names
        if key.startswith(INDEX_PREFIX):
            parts = PurePath(key.removeprefix(INDEX_PREFIX)).parts
            return stages_any or key in committed or not named_files.isdisjoint(parts)
        is_named = not words.isdisjoint({key, key.split("/", 2)[-1]})
        is_renamed = "branch" in names and not words.isdisjoint({"-m", "-M", "--move"})
        return has_moved_head or is_renamed if key in head_keys else is_named

    keys = tuple(sorted(filter(is_explained, moved)))
    return replace(whole, keys=keys) if keys else None


def _explains_reflog(git: Git, names: Sequence[str], before: GitState, after: GitState) -> bool:
    """Return whether these commands account for all the entries that HEAD's reflog has gained."""
    if before.branch != after.branch and set(names) & HEAD_MOVING_COMMANDS <= {"commit", "reset"}:
        return False
    log = git.run_unchecked(
        "log", "-g", "--no-show-signature", "--format=%H %gs", "-n", "1000", "HEAD"
    )
    entries = (line.partition(" ") for line in log.stdout.decode(errors="replace").splitlines())
    later = takewhile(lambda entry: entry[0] != before.commit, entries)
    actions = [re.split(r"[ :]", reason)[0] for _, _, reason in later]
    possible = {"", *names, *(word for name in names for word in _REFLOG_ACTIONS.get(name, ()))}
    if {"update-ref", "symbolic-ref"} & possible:  # These write whatever reason they are given.
        return True
    commits = sum(name in ("commit", "cherry-pick", "merge", "revert") for name in names)
    return actions.count("commit") <= commits and possible.issuperset(set(actions) - {"commit"})


def _stages_any(commands: Sequence[GitCommand]) -> bool:
    """Return whether these commands can change the index at paths that they do not name."""
    for name, arguments, _ in commands:
        operands = [word for word in arguments if not word.startswith("-")]
        if name in _STAGING_BY_NAME:
            if not operands or any(re.search(r"[*?\[:]|(^|/)\.\.?/?$", w) for w in operands):
                return True
        elif name not in ("branch", "commit", "tag"):
            return True
    return False


def find_paths_not_from_merge(root: Path, window: WindowOpened) -> list[str]:
    """Return the paths of a fast-forward's window that differ from the commit it checked out."""
    git, paths = Git(root), window.paths or ()
    if not is_ancestor(git, window.commit or "", "HEAD"):
        return list(paths)
    arguments = ("diff", "-z", "--name-only", "--no-renames", "--relative", window.commit or "")
    return sorted(set(paths).intersection(split_names(git.run(*arguments))))


def _find_pawls_change(
    git: Git, whole: GitChanged, window: WindowOpened, snapshots: Snapshots, run_id: str
) -> GitChanged | None:
    """Return the change that pawl's own commit or merge made.

    Either one moves the branch by one known step, and changes the index at known paths.
    """
    before, after = whole.before, whole.after
    if before.branch != after.branch:
        after = replace(after, branch=before.branch, commit=_tip(git, before), index=before.index)
    with snapshots.open_repository() as repo:
        keys = [INDEX_PREFIX + repo.prefix + path for path in window.paths or ()]
    if window.commit == NEW_COMMIT:
        for made in _new_commits(git, before, after, "-F", f"--grep=Pawl-Run: {run_id}")[:1]:
            commit, *parents = made.split()
            before = replace(before, commit=next(iter(parents), None))
            after, keys = replace(after, commit=commit), [*keys, before.branch or "HEAD"]
    elif any(line.startswith(window.commit or "") for line in _new_commits(git, before, after)):
        after, keys = replace(after, commit=window.commit), [*keys, before.branch or "HEAD"]
    else:
        return None
    return GitChanged(whole.place, before, after, tuple(keys), by_pawl=True)


def _tip(git: Git, state: GitState) -> str | None:
    found = git.run_unchecked("rev-parse", "-q", "--verify", state.branch or state.commit or "")
    return found.stdout.decode().strip() or None


def _new_commits(git: Git, before: GitState, after: GitState, *filters: str) -> list[str]:
    """Return the commits that the branch has gained, newest first, each followed by its parents."""
    if not after.commit or after.commit == before.commit:
        return []
    span = [after.commit, *([f"^{before.commit}"] if before.commit else [])]
    return (
        git.run_unchecked("rev-list", "--parents", *filters, *span, "--")
        .stdout.decode()
        .splitlines()
    )
