"""Work out the next snapshot from the last one and the paths that inotify reports.

Only changes to a few small files in known folders are handled here. For anything else the answer
is None, and the caller scans.
"""

import os
import stat
from contextlib import suppress
from pathlib import Path

from pawl.failures.fault import Fault
from pawl.journal.events import Change
from pawl.settings.paths import config_home
from pawl.workspace.git.command import join_names, split_names
from pawl.workspace.snapshots.filter import MAX_IGNORED_BYTES, MAX_UNTRACKED_BYTES, Coverage
from pawl.workspace.snapshots.inotify import FolderWatch
from pawl.workspace.snapshots.repository import Shadow
from pawl.workspace.snapshots.scan import Scanned, admitted, scan
from pawl.workspace.snapshots.trees import TreeEntry, Trees, parent_of

_MAX_PATHS = 200
_MAX_BYTES = 1 << 20
# These decide which other files are covered, or git has rules of its own for them.
_SPECIAL_NAMES = {".git", ".gitignore", ".gitmodules", "pyvenv.cfg"}


class _ScanNeeded(Exception):
    """A change is of a kind that only a scan can judge."""


class IncrementalScanner:
    """Scans one root, and follows its changes between scans. The caller must hold a lock."""

    def __init__(self, shadow: Shadow, coverage: Coverage) -> None:
        self._shadow = shadow
        self._coverage = coverage
        self._root = str(shadow.top / shadow.prefix)
        self._rule_files = _outside_rule_files(shadow)
        self._watch: FolderWatch | None = None
        self._last: _SinceScan | None = None
        self._stamps: list[object] = []
        self._changed: set[str] = set()
        self._unindexed: dict[str, TreeEntry | None] = {}
        if shadow.settings.get("core.ignorecase", "false") == "false":
            with suppress(OSError):
                self._watch = FolderWatch(self._root)
                self._watch.add(self._committed_folders())

    def scan(self) -> Scanned:
        """Do the full scan, and make sure that every change after it will be noticed."""
        last, self._last = self._last, None
        changed, stamps = self._take_changed(), self._rule_stamps()
        scanned = scan(self._shadow, self._coverage, self._index_info())
        self._unindexed.clear()
        if not self._watch:
            return scanned
        since = _SinceScan(self._shadow, self._coverage, scanned, last)
        try:
            if not (last and stamps == self._stamps[:-1] and last.has_same_folders(since, changed)):
                # A file may have changed after the scan read it and before its folder was watched.
                self._changed = since.files_in(self._watch.cover(since.needs_watching))
        except (OSError, Fault):
            self._watch = None
        else:
            self._last, self._stamps = since, [*stamps, self._state_stamp()]
        return scanned

    def advance(self) -> tuple[str, list[Change]] | None:
        """Return the present snapshot and how it differs from the last, if no scan is needed."""
        changed, last = self._take_changed(), self._last
        if not (last and self._watch):
            return None
        self._last = None  # If this is interrupted, the changes just taken must not be forgotten.
        try:
            if self._stamps != [*self._rule_stamps(), self._state_stamp()]:
                return None
            entries, changes = last.apply(changed)
        except (_ScanNeeded, OSError, Fault):
            return None
        self._unindexed |= entries
        self._last = last
        return last.trees.snapshot, changes

    def _take_changed(self) -> set[str]:
        changed, self._changed = self._changed, set()
        return changed | self._watch.changed() if self._watch else changed

    def _committed_folders(self) -> list[str]:
        """Watched before the first scan, their files need no second look after it."""
        tree = self._shadow.user.tree if self._shadow.user else None
        found = self._shadow.git.attempt("ls-tree", "-rdz", "--name-only", tree) if tree else None
        return ["", *(f"{name}/" for name in split_names(found.stdout if found else b""))]

    def _index_info(self) -> list[str]:
        """With these in its index, git goes on as if it had taken every snapshot itself."""
        absent = TreeEntry(b"0", bytes(self._shadow.contents.digest_size))
        return [
            f"{mode.decode()} {digest.hex()}\t{self._shadow.prefix}{path}"
            for path, entry in self._unindexed.items()
            for mode, digest in [entry or absent]
        ]

    def _rule_stamps(self) -> list[object]:
        return [os.stat(self._root).st_ino, *map(_stamp, self._rule_files)]

    def _state_stamp(self) -> object:
        """It changes when another process scans the same root into this store."""
        return _stamp(f"{self._shadow.folder}/state")


class _SinceScan:
    """What one scan found, with the changes since applied to its trees."""

    def __init__(
        self, shadow: Shadow, coverage: Coverage, scanned: Scanned, last: "_SinceScan | None"
    ) -> None:
        self._shadow = shadow
        self._coverage = coverage
        self._scanned = scanned
        self._prefix = shadow.prefix
        self._root = shadow.top / shadow.prefix
        self._left_out = set(split_names(scanned.state.left_out_names))
        self._unwatched = admitted(
            list(scanned.ignored_folders), coverage, self._left_out, scanned.environments
        )
        tree = scanned.state.tree
        self.trees: Trees = (
            last.trees if last and last.trees.snapshot == tree else Trees(shadow, tree)
        )

    def needs_watching(self, folder: str) -> bool:
        if self._prefix + folder in self._scanned.ignored_folders or _name(folder) == ".git":
            return False
        return self._is_admitted(folder) or bool(self.trees.get(folder))

    def has_same_folders(self, later: "_SinceScan", changed: set[str]) -> bool:
        """Whether the folders to watch are surely those that are watched already."""
        same_rules = self._scanned.ignored_folders == later._scanned.ignored_folders
        return same_rules and not any(map(_is_structural, changed))

    def files_in(self, folders: list[str]) -> set[str]:
        """Return all that these folders hold on disk or in the snapshot, or else the root."""
        if len(folders) > _MAX_PATHS:
            return {""}
        self.trees.load(folders)
        paths: set[str] = set()
        for folder in folders:
            names = set(self.trees.names(folder))
            with suppress(FileNotFoundError, NotADirectoryError):
                for entry in os.scandir(self._root / folder):
                    if entry.is_dir(follow_symlinks=False):
                        names.discard(f"{entry.name}/")
                    else:
                        names.add(entry.name)
            paths.update(folder + name for name in names)
        return paths

    def apply(self, changed: set[str]) -> tuple[dict[str, TreeEntry | None], list[Change]]:
        """Bring the trees up to date for these paths, and return what differed."""
        if len(changed) > _MAX_PATHS or "" in changed:
            raise _ScanNeeded
        if any(any(self._coverage.demanded_within(folder)) for folder in self._unwatched):
            raise _ScanNeeded
        self.trees.load(map(parent_of, changed))
        held = {path: self.trees.get(path) for path in sorted(changed, key=os.fsencode)}
        covered = self._covered([path for path in held if not held[path] and self._counts(path)])
        covered.update(path for path in held if held[path] and self._counts(path))
        now = {path: self._store(path) for path in held if path in covered}
        entries = {path: entry for path, entry in now.items() if entry != held[path]}
        if entries and not self.trees.update(entries):
            raise _ScanNeeded
        return entries, [
            Change(path, "deleted" if not entry else "modified" if held[path] else "created")
            for path, entry in entries.items()
        ]

    def _counts(self, path: str) -> bool:
        """Whether the path may belong in a snapshot. It raises if other paths are affected."""
        if _name(path) in _SPECIAL_NAMES:
            raise _ScanNeeded
        with suppress(FileNotFoundError):
            status = os.lstat(f"{self._root}/{path}")
            if status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
                raise _ScanNeeded  # Its other names have changed too, with no event.
        counts = bool(self.trees.get(path)) or self._is_admitted(path)
        if counts and path.endswith("/"):
            raise _ScanNeeded
        return counts

    def _covered(self, new: list[str]) -> set[str]:
        """Return those of these new files that a scan would cover."""
        fits = self._coverage.fits
        names = {f"./{self._prefix}{path}": path for path in new}  # "./" disarms pathspec magic.
        names = {name: path for name, path in names.items() if fits(name[2:], MAX_UNTRACKED_BYTES)}
        if names:
            check = ("check-ignore", "--no-index", "-z", "--stdin")
            done = self._shadow.git.attempt(*check, stdin=join_names(names))
            ignored = split_names(done.stdout)
            # The scan keeps the list of the ignored files that are covered.
            if done.returncode not in (0, 1) or any(
                fits(n[2:], MAX_IGNORED_BYTES) for n in ignored
            ):
                raise _ScanNeeded
            return {path for name, path in names.items() if name not in ignored}
        return set()

    def _store(self, path: str) -> TreeEntry | None:
        file = f"{self._root}/{path}"
        try:
            status = os.lstat(file)
        except FileNotFoundError:
            return None
        if stat.S_ISLNK(status.st_mode):
            mode, data = b"120000", os.readlink(os.fsencode(file))
        elif stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_BYTES:
            mode = b"100755" if status.st_mode & stat.S_IXUSR else b"100644"
            # The flags are for a file that becomes a link or a pipe just now.
            with open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as source:
                data = source.read(status.st_size) or b""
        else:
            raise _ScanNeeded
        held = self.trees.get(path)
        return TreeEntry(mode, self._shadow.contents.write("blob", data, held and held.digest))

    def _is_admitted(self, path: str) -> bool:
        name = self._prefix + path
        # The top folder of a virtual environment counts, since it may cease to be one.
        environments = [each for each in self._scanned.environments if parent_of(each) != name]
        return bool(admitted([name], self._coverage, self._left_out, environments))


def _name(path: str) -> str:
    return path[len(parent_of(path)) :].removesuffix("/").lower()


def _is_structural(path: str) -> bool:
    return not path or path.endswith("/") or _name(path) in _SPECIAL_NAMES


def _outside_rule_files(shadow: Shadow) -> list[str]:
    """Return the files beyond the watched folders that say what git ignores."""
    chosen = shadow.settings.get("core.excludesfile")
    files = [shadow.top / os.path.expanduser(chosen) if chosen else config_home() / "git/ignore"]
    files += (shadow.top / folder / ".gitignore" for folder in Path(shadow.prefix).parents)
    return list(map(str, files))


def _stamp(file: str) -> object:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
