"""Protects the user's uncommitted work above a workspace that is only a part of its repository.

The sandbox keeps commands from writing there. Without one, a script's `git reset --hard` would
reach files that the workspace's snapshots do not cover.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.writer import Journal
from pawl.workspace.git.command import Git, head
from pawl.workspace.git.trace import DISCARDING_COMMANDS, read_git_commands
from pawl.workspace.snapshots.store import Snapshots
from pawl.workspace.snapshots.versions import Versions


@contextmanager
def protect_work_above(
    root: Path, snapshots: Snapshots, trace: Path, journal: Journal
) -> Iterator[None]:
    """Restore the work outside `root` that git discards during the block.

    `snapshots` must cover the whole repository.
    """
    with snapshots.open_repository() as repo:
        git, prefix = Git(repo.top), f"{root.relative_to(repo.top)}/"
    before, commit = snapshots.take_quickly(), head(git)
    try:
        yield
    finally:
        if any(command.name in DISCARDING_COMMANDS for command in read_git_commands(trace, root)):
            versions = Versions(snapshots)
            (changed,) = versions.differences([(before, snapshots.take_quickly())])
            old, new = (versions.in_commit(each, changed) for each in (commit, head(git)))
            lost = [
                path
                for path, (users_version, now) in changed.items()
                if not path.startswith(prefix)
                and users_version != old[path]
                and now in (None, new[path])
            ]
            if restored := sorted(set(lost).difference(snapshots.restore(before, lost))):
                evidence = "A git command discarded work of yours, which was put back"
                journal.notice(Fault(catalog.WORK_PUT_BACK, f"{evidence}: {', '.join(restored)}"))
