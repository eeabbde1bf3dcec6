"""Turn the files of a workspace into a git tree, at about the cost of one `git status`."""

import fcntl
import math
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from pawl.failures.fault import Fault
from pawl.settings.paths import config_home
from pawl.workspace.files import write_atomically
from pawl.workspace.git.command import Git, join_names, split_names
from pawl.workspace.git.objects import is_whole_index
from pawl.workspace.snapshots.filter import (
    MAX_IGNORED_BYTES,
    MAX_UNTRACKED_BYTES,
    Coverage,
    lies_in,
)
from pawl.workspace.snapshots.repository import Repository, Shadow, unique_name
from pawl.workspace.threads import in_background

# In `ls-files -sv`, all but ordinary entries: flagged, in conflict, or a submodule.
_UNUSUAL = re.compile(rb"\0(?!H 1[02])[^\t]+\t([^\0]+)")
_SIZED = re.compile(rb"\d+ (\w+) \d\t([^\0]+)\0(?:.*\n){4}  size: (\d+).*\n")
_FILTERED = ":(exclude,attr:!filter !ident !working-tree-encoding)"


def copy_index(shadow: Shadow, index: Path) -> None:
    if shadow.user and (theirs := shadow.user.folder / "index").exists():
        shutil.copy2(theirs, index)  # By its time, git knows which entries are too new to trust.
        for shared in shadow.user.folder.glob("sharedindex.*"):
            shutil.copy2(shared, shadow.folder)


def doubtful_paths(shadow: Shadow, git: Git) -> list[str]:
    """Entries that may pass for unchanged though their blob is not what is on disk."""
    listing = b"\0" + git.run("ls-files", "-svz")
    paths = {os.fsdecode(path) for path in _UNUSUAL.findall(listing)}
    if shadow.user and (b".gitattributes\0" in listing or _may_convert(shadow, shadow.user)):
        theirs = Git(shadow.top, {"GIT_ALLOW_PROTOCOL": ""})
        filtered = in_background(lambda: theirs.run("ls-files", "-z", "--", ".", _FILTERED))
        paths.update(_resized(git), split_names(filtered()))
    return sorted(paths)


def _may_convert(shadow: Shadow, user: Repository) -> bool:
    home = config_home()
    files = (user.top / ".gitattributes", user.common / "info/attributes", home / "git/attributes")
    return (
        shadow.settings.get("core.autocrlf", "false") != "false"
        or "core.attributesfile" in shadow.settings
        or any(map(os.path.exists, files))
    )


def _resized(git: Git) -> list[str]:
    """Converting line ends always changes the size, so no file has to be read."""
    entries = _SIZED.findall(git.run("ls-files", "-sz", "--debug"))
    names = b"".join(name + b"\n" for name, _, _ in entries)
    sizes = git.run("cat-file", "--buffer", "--batch-check=%(objectsize)", stdin=names)
    return [
        os.fsdecode(path)
        for (_, path, on_disk), stored in zip(entries, sizes.splitlines(), strict=True)
        if on_disk != stored
    ]


_STATUS = ("status", "--porcelain", "-z", "-uall", "--ignored=matching", "--no-renames")
_SHUT_FOLDER = re.compile(r"^warning: could not open directory '(.*/)': ", re.MULTILINE)
_TRIES = 3


class State(msgspec.Struct, frozen=True):
    """What one scan of a root hands to the next, in this process or a later one."""

    index: str
    tree: str
    left_out_names: bytes
    """What the first scan saw and did not cover. Covered later, it would look newly created."""
    ignored_names: bytes
    """Files that are covered although git ignores them."""

    @classmethod
    def of(cls, shadow: Shadow) -> "State | None":
        """Return None before the first scan. A damaged state gives way to one with no index."""
        for name in ("state", "left-out"):
            with suppress(FileNotFoundError, msgspec.DecodeError):
                return msgspec.msgpack.decode((shadow.folder / name).read_bytes(), type=cls)
        return None


class Scanned(msgspec.Struct, frozen=True):
    """The result of a scan, with the places that it did not look into."""

    state: State
    ignored_folders: frozenset[str]
    environments: list[str]
    """The `pyvenv.cfg` of each virtual environment."""


def scan(shadow: Shadow, coverage: Coverage, index_info: Sequence[str] = ()) -> Scanned:
    """`index_info` has the entries that changed since the last scan, as `update-index` reads."""
    with open(shadow.folder / "turn", "w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # Unlike git's lock files, this ends with its process.
        before = State.of(shadow)
        scanned = _scan_moving_files(lambda: _Scan(shadow, coverage, before).run(index_info))
        state = scanned.state
        shadow.written_index = state.index
        if not before and state.left_out_names:  # No later scan could work these out again.
            lasting = State("", "", state.left_out_names, state.ignored_names)
            write_atomically(shadow.folder / "left-out", msgspec.msgpack.encode(lasting))
        write_atomically(shadow.folder / "state", msgspec.msgpack.encode(state))
        for leftover in shadow.folder.glob("index-*"):
            if leftover.name != state.index:
                leftover.unlink(missing_ok=True)
    shadow.contents.share_and_flush()
    return scanned


def admitted(
    paths: list[str], coverage: Coverage, left_out: set[str], environments: list[str]
) -> list[str]:
    """Return the untracked paths that are neither litter nor left out by the first scan."""
    wanted = set(coverage.without_litter([*environments, *paths]))
    return [
        path
        for path in paths
        if path in wanted
        and (path[-1] == "/" or not lies_in(path, left_out) or coverage.demanded(path))
    ]


def _is_usable(shadow: Shadow, name: str) -> bool:
    index, contents = shadow.folder / name, shadow.contents
    if name == shadow.written_index:
        return index.is_file()
    return is_whole_index(index, contents.algorithm, contents.digest_size)


def _scan_moving_files(run: Callable[[], Scanned]) -> Scanned:
    """Git gives up on a file that shrinks or vanishes as it is read."""
    for _ in range(_TRIES - 1):
        try:
            return run()
        except Fault as fault:
            if not fault.evidence.startswith("git update-index"):
                raise
    return run()


class _Scan:
    """Works on an index of its own, so that a kill leaves the last state whole."""

    def __init__(self, shadow: Shadow, coverage: Coverage, before: State | None) -> None:
        self.shadow = shadow
        self.coverage = coverage
        self.is_first = not before
        self.before = before if before and _is_usable(shadow, before.index) else None
        self.index = shadow.folder / unique_name("index")
        self.git = shadow.git.with_env(GIT_INDEX_FILE=str(self.index))
        self.left_out = set(split_names(before.left_out_names if before else b""))
        self.ignored = set(split_names(before.ignored_names if before else b""))
        self.passed_over: set[str] = set()
        self.environments: list[str] = []
        self.touched = False

    def run(self, index_info: Sequence[str]) -> Scanned:
        found = self._resume(self.before, index_info) if self.before else self._begin()
        if replaced := [path for path in found["gone"] + found["changed"] if self._is_folder(path)]:
            self._forget(replaced)  # The entry of a file hides a repository that took its place.
            found = self._status()
        found = self._open_nested_repositories(found)
        self._forget(found["gone"])
        self._store(
            self._fitting(found["changed"], math.inf)
            + self._fitting(self._new(found["untracked"]), MAX_UNTRACKED_BYTES)
            + self._fitting_ignored(self._new(found["ignored"]))
        )
        tree = self.before.tree if self.before and not self.touched else self._write_tree()
        left_out = self.passed_over.union(found["shut"]) if self.is_first else self.left_out
        state = State(self.index.name, tree, join_names(left_out), join_names(self.ignored))
        folders = frozenset(path for path in found["ignored"] if path[-1] == "/")
        return Scanned(state, folders, self.environments)

    def _resume(self, before: State, index_info: Sequence[str]) -> dict[str, list[str]]:
        shutil.copy2(self.shadow.folder / before.index, self.index)
        if index_info:
            self.touched = True
            self.git.run("update-index", "-z", "--index-info", stdin=join_names(index_info))
        return self._status()

    def _begin(self) -> dict[str, list[str]]:
        copy_index(self.shadow, self.index)
        status = in_background(self._status)
        try:
            doubtful = doubtful_paths(self.shadow, self.git)
        finally:
            found = status()
        if not doubtful:
            return found
        self._forget(doubtful)
        inside = [path for path in doubtful if path.startswith(self.shadow.prefix)]
        self._store(self._fitting(inside, MAX_UNTRACKED_BYTES))
        self.passed_over.clear()  # The next look finds these again, and tells submodules apart.
        return self._status()

    def _status(self) -> dict[str, list[str]]:
        scope = [f":(literal){self.shadow.prefix}"] if self.shadow.prefix else []
        done = self.git.succeed(*_STATUS, "--ignore-submodules=all", "--", *scope)
        found = defaultdict(list, shut=_SHUT_FOLDER.findall(os.fsdecode(done.stderr)))
        for record in split_names(done.stdout):
            kind = {" ": "same", "?": "untracked", "!": "ignored", "D": "gone"}.get(record[1])
            found[kind or "changed"].append(record[3:])
        new = found["untracked"] + found["ignored"]
        self.environments = [path for path in new if path.endswith("/pyvenv.cfg")]
        return found

    def _is_folder(self, path: str) -> bool:
        file = self.shadow.top / path
        return os.path.isdir(file) and not os.path.islink(file)

    def _open_nested_repositories(self, found: dict[str, list[str]]) -> dict[str, list[str]]:
        """Git looks into a nested repository only once the index has an entry inside it."""
        opened: set[str] = set()
        while (
            nested := {path for path in self._new(found["untracked"]) if path[-1] == "/"} - opened
        ):
            opened |= nested
            empty = self.git.line("hash-object", "--stdin")
            wedges = (f"100644 {empty}\t{folder}{unique_name('.wedge')}" for folder in nested)
            self.git.run("update-index", "-z", "--index-info", stdin=join_names(wedges))
            for folder in nested:
                tracked = _tracked_in(self.shadow.top / folder)
                self._store(self._fitting([folder + path for path in tracked], math.inf))
            self.passed_over.clear()
            found = self._status()
        return found

    def _new(self, paths: list[str]) -> list[str]:
        return admitted(paths, self.coverage, self.left_out, self.environments)

    def _fitting(self, paths: list[str], limit: float) -> list[str]:
        fitting = [path for path in paths if self.coverage.fits(path, limit)]
        self.passed_over.update(set(paths).difference(fitting))
        return fitting

    def _fitting_ignored(self, paths: list[str]) -> list[str]:
        folders = [path for path in paths if path[-1] == "/"]
        self.passed_over.update(folders)
        files = [path for path in paths if path[-1] != "/"]
        files += (path for folder in folders for path in self.coverage.demanded_within(folder))
        fitting = self._fitting(files, MAX_IGNORED_BYTES)
        self.ignored.update(fitting)
        return fitting

    def _forget(self, paths: list[str]) -> None:
        if paths:
            self.touched = True
            self.git.run("update-index", "--force-remove", "-z", "--stdin", stdin=join_names(paths))

    def _store(self, paths: list[str]) -> None:
        if paths:
            self.touched = True
            self.shadow.contents.link_from_pool(self.shadow.top / path for path in paths)
            writer = self.shadow.writer.with_env(GIT_INDEX_FILE=str(self.index))
            update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
            writer.run(*update, stdin=join_names(paths))

    def _write_tree(self) -> str:
        tree = self.git.line("write-tree", "--missing-ok")
        if self.shadow.prefix:
            found = self.git.line("rev-parse", "--revs-only", f"{tree}:{self.shadow.prefix}")
            tree = found or self.git.line("mktree")
        committed = self.shadow.user.tree if self.shadow.user else None
        self.shadow.own(tree, since=self.before.tree if self.before else committed)
        return tree


def _tracked_in(repository: Path) -> list[str]:
    """Nothing, if git cannot read that repository: its files then count as untracked."""
    return split_names(Git(repository, {"GIT_ALLOW_PROTOCOL": ""}).attempt("ls-files", "-z").stdout)
