"""Snapshots of a workspace: git trees in a private store.

The store borrows whatever the commit that was checked out at first holds, and owns the rest.
`coverage` says which untracked and ignored files are in a snapshot.
"""

import os
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.events import Change
from pawl.workspace.git.command import Git, join_names, split_names
from pawl.workspace.snapshots.filter import Coverage, lies_in
from pawl.workspace.snapshots.repository import Shadow, unique_name
from pawl.workspace.snapshots.restore import is_reachable, put, remove
from pawl.workspace.snapshots.scan import State, scan

if TYPE_CHECKING:
    from pawl.workspace.snapshots.incremental import IncrementalScanner

_REMEMBERED_CHANGES = 64
_ACTIONS: dict[str, Literal["created", "deleted"]] = {"A": "created", "D": "deleted"}


class Snapshots:
    """Safe across threads. Several roots, and later processes, may share one store.

    `always` has globs of files to cover even when they are ignored or large. `never` has pawl's
    own files and folders, such as a log in the workspace. With `watch`, the first `take` already
    prepares for `take_quickly`, which otherwise begins with a scan of its own.
    """

    def __init__(
        self,
        root: Path,
        store: Path,
        always: Sequence[str] = (),
        never: Sequence[Path] = (),
        *,
        watch: bool = False,
    ) -> None:
        self._root = root
        self._store = store
        self._always = always
        self.never = [path.resolve() for path in (store, *never)]
        self._shadow: Shadow | None = None
        self._opening = threading.Lock()
        self._taking = threading.RLock()
        self._watch = watch
        self._is_closed = False
        self._scanner: IncrementalScanner | None = None
        self._latest = ""
        self._ignored_names = b""
        self._recent_changes: dict[tuple[str, str], list[Change]] = {}

    def take(self) -> str:
        """An id for the files as they are now. Equal ids mean equal files."""
        with self.opened() as shadow, self._taking:
            coverage = Coverage(shadow.top, shadow.prefix, self._always, self.never)
            if self._watch and not self._scanner and not self._is_closed:
                from pawl.workspace.snapshots.incremental import IncrementalScanner

                self._scanner = IncrementalScanner(shadow, coverage)
            state = (self._scanner.scan() if self._scanner else scan(shadow, coverage)).state
            self._ignored_names = join_names(_ignored_in(state, shadow))
            return self._record(shadow, state.tree)

    def take_quickly(self) -> str:
        """Return the id that `take` would, without a scan where inotify can tell what changed.

        Inotify does not report a write through a hard link outside the watched folders, nor one
        through a memory map that is still open. The next `take` finds those.
        """
        with self.opened() as shadow, self._taking:
            self._watch = True
            if not (advanced := self._scanner and self._scanner.advance()):
                return self.take()
            snapshot, changes = advanced
            if snapshot != self._latest:
                self._recent_changes[self._latest, snapshot] = changes
                if len(self._recent_changes) > _REMEMBERED_CHANGES:
                    del self._recent_changes[next(iter(self._recent_changes))]
                self._record(shadow, snapshot)
            return snapshot

    def close(self) -> None:
        """Stop watching, and share what is stored with other runs. Later calls still work."""
        with self._taking:
            self._is_closed, self._scanner = True, None
            if shadow := self._shadow:
                shadow.contents.share_and_flush()
                if state := State.of(shadow):
                    shadow.contents.share_index(shadow.folder / state.index)

    def changes(self, old: str, new: str) -> list[Change]:
        if old == new:
            return []
        if remembered := self._recent_changes.get((old, new)):
            return list(remembered)
        with self.opened() as shadow:
            listing = shadow.git.run("diff-tree", "-r", "-z", "--name-status", old, new)
        fields = split_names(listing)
        return [
            Change(path, _ACTIONS.get(letter, "modified"))
            for letter, path in zip(fields[::2], fields[1::2], strict=True)
        ]

    def diff(self, old: str, new: str, paths: Sequence[str] = (), *, context: int = 3) -> str:
        """A unified diff. It leaves out files that git ignores, since they hold secrets."""
        with self.opened() as shadow:
            hidden = self._ignored(old) | self._ignored(new)
            if hidden:
                hidden &= {change.path for change in self.changes(old, new)}
            scope = [f":(literal){path}" for path in paths]
            scope += (f":(exclude,literal){path}" for path in hidden)
            patch = shadow.git.run("diff-tree", "-p", f"-U{context}", old, new, "--", *scope)
        return patch.decode(errors="replace")

    def read(self, snapshot: str, path: str) -> bytes | None:
        """A file's bytes or a link's target; None if the snapshot has no such file."""
        with self.opened() as shadow:
            entry = shadow.git.run("ls-tree", "-z", snapshot, "--", f":(literal){Path(path)}")
            fields = entry.partition(b"\t")[0].decode().split()
            return shadow.git.run("cat-file", "blob", fields[2]) if "blob" in fields else None

    def restore(
        self, snapshot: str, paths: Sequence[str], may_replace: Callable[[str], bool] = bool
    ) -> list[str]:
        """Make these paths as they are in the snapshot. Returns those that it could not.

        `may_replace` is asked at the last moment before each file is touched.
        """
        with self.opened() as shadow, self._unpacking(snapshot) as (git, scratch):
            held = set(split_names(git.run("ls-files", "-z")))
            wanted = [path for path in paths if os.path.normpath(path) in held]
            unwanted = [path for path in paths if os.path.normpath(path) not in held]
            names = join_names({os.path.normpath(path) for path in wanted})
            git.run("checkout-index", f"--prefix={scratch}/files/", "-z", "--stdin", stdin=names)
            state = State.of(shadow)
            left_out = set(split_names(state.left_out_names if state else b""))
            covered = set(split_names(state.ignored_names if state else b""))
            # Absent from the snapshot for being too large, say: removing it would lose data.
            failed = {
                path
                for path in unwanted
                if (name := shadow.prefix + os.path.normpath(path)) not in covered
                and lies_in(name, left_out)
            }
            root = shadow.top / shadow.prefix
            sources: dict[str, Path | None] = {p: None for p in unwanted if p not in failed}
            for path, source in (sources | {p: scratch / "files" / p for p in wanted}).items():
                if not (may_replace(path) and _restore(root, path, source)):
                    failed.add(path)
        return [path for path in paths if path in failed]

    def left_out(self) -> list[str]:
        """The files and folders that the first snapshot saw and did not cover."""
        with self.opened() as shadow:
            state = State.of(shadow)
            names = split_names(state.left_out_names if state else b"")
            return sorted(name.removeprefix(shadow.prefix) for name in names)

    def export(self, snapshot: str, into: Path, paths: Sequence[str] | None = None) -> None:
        """Write out these files of the snapshot, or all of them."""
        with self._unpacking(snapshot) as (git, _):
            into.mkdir(parents=True, exist_ok=True)
            names = git.run("ls-files", "-z") if paths is None else join_names(paths)
            git.run("checkout-index", f"--prefix={into.resolve()}/", "-fz", "--stdin", stdin=names)

    def folders(self, snapshot: str) -> list[str]:
        """The first is the root, as an empty name."""
        with self.opened() as shadow:
            return ["", *split_names(shadow.git.run("ls-tree", "-rdz", "--name-only", snapshot))]

    def began_at(self) -> float:
        """When the first snapshot of this root was taken, by the clock that dates files."""
        with self.opened() as shadow:
            return (shadow.folder / "HEAD").stat().st_mtime

    def _record(self, shadow: Shadow, snapshot: str) -> str:
        self._latest = ""  # If the write fails, the next call must try it again.
        if self._ignored_names:
            shadow.contents.write_file(self._ignored_file(snapshot), self._ignored_names)
        self._latest = snapshot
        return snapshot

    def _ignored(self, snapshot: str) -> set[str]:
        file = self._ignored_file(snapshot)
        if not file.exists():
            return set()
        # A power cut may have shortened the list. The state has every name that it held.
        with self.opened() as shadow:
            if not ((state := State.of(shadow)) and state.index):
                self.take()
            return {*split_names(file.read_bytes()), *_ignored_in(State.of(shadow), shadow)}

    def _ignored_file(self, snapshot: str) -> Path:
        return self._store / f"{snapshot}.ignored"

    @contextmanager
    def opened(self) -> Iterator[Shadow]:
        """Give access to the private repository that holds the snapshots."""
        try:
            with self._opening:
                if not self._shadow:
                    self._shadow = Shadow(self._root.resolve(strict=True), self._store.resolve())
            yield self._shadow
        except OSError as error:
            _raise_if_full(error)
            raise Fault(catalog.SNAPSHOT_FAILED, str(error)) from error

    @contextmanager
    def _unpacking(self, snapshot: str) -> Iterator[tuple[Git, Path]]:
        """Git with the snapshot as its index, and a scratch folder."""
        with self.opened() as shadow:
            scratch = shadow.folder / unique_name("scratch")
            scratch.mkdir()
            try:
                git = shadow.git.with_env(GIT_INDEX_FILE=str(scratch / "index"))
                git.run("read-tree", snapshot)
                yield git, scratch
            finally:
                shutil.rmtree(scratch)


def _ignored_in(state: State | None, shadow: Shadow) -> list[str]:
    names = split_names(state.ignored_names if state else b"")
    return [name.removeprefix(shadow.prefix) for name in names]


def _restore(root: Path, path: str, source: Path | None) -> bool:
    if not is_reachable(root, path):
        return False
    try:
        if source:
            put(source, root / path)
        else:
            remove(root, path)
    except OSError as error:
        _raise_if_full(error)
        return False
    return True


def _raise_if_full(error: OSError) -> None:
    if (fault := Fault.of(error)).row is catalog.DISK_FULL:
        raise fault from error
