"""Change a few entries of a stored git tree without running git for each change."""

import os
import re
from collections.abc import Iterable, Mapping
from io import BytesIO
from typing import NamedTuple

from pawl.workspace.snapshots.repository import SnapshotRepository

_FOLDER_MODE = b"40000"


class TreeEntry(NamedTuple):
    """The mode and the object id of one entry in a git tree."""

    mode: bytes
    digest: bytes


class Trees:
    """The git trees of one snapshot, each read when it is first needed.

    A folder's path and its name in a listing end in a slash, which is also how git sorts them.
    """

    def __init__(self, repo: SnapshotRepository, snapshot: str) -> None:
        self.snapshot = snapshot
        self._repo = repo
        self._record = re.compile(rb"(\d+) ([^\0]+)\0(.{%d})" % (len(snapshot) // 2), re.DOTALL)
        self._listings: dict[str, dict[bytes, TreeEntry]] = {}

    def load(self, folders: Iterable[str]) -> None:
        """Read these folders and those above them, with at most one git process."""
        missing = list(
            {above for each in folders for above in _with_ancestors(each)} - {*self._listings}
        )
        if not missing:
            return
        if any("\n" in folder for folder in missing):
            raise OSError("git cat-file cannot be asked for a path that holds a line break.")
        names = os.fsencode("".join(f"{self.snapshot}:{folder}\n" for folder in missing))
        output = BytesIO(self._repo.git.run("cat-file", "--batch", stdin=names))
        for folder in missing:
            *_, kind, size = output.readline().split()
            body = output.read(int(size) + 1) if size.isdigit() else b""
            self._listings[folder] = {
                name + b"/" * (mode == _FOLDER_MODE): TreeEntry(mode, digest)
                for mode, name, digest in self._record.findall(body if kind == b"tree" else b"")
            }

    def names(self, folder: str) -> list[str]:
        """Return the names of the entries in a folder."""
        self.load([folder])
        return [os.fsdecode(name) for name in self._listings[folder]]

    def get(self, path: str) -> TreeEntry | None:
        """Return the entry at this path, or None if there is none."""
        folder = parent_of(path)
        self.load([folder])
        return self._listings[folder].get(os.fsencode(path[len(folder) :]))

    def update(self, entries: Mapping[str, TreeEntry | None]) -> bool:
        """Set or remove these files, and write the trees that change.

        Return False, leaving the trees unusable, if that would create or remove a folder.
        """
        folders = {above for path in entries for above in _with_ancestors(parent_of(path))}
        self.load(folders)
        if not all(self._listings[folder] for folder in folders):
            return False
        for path, entry in entries.items():
            self._set(path, entry)
        for folder in sorted(folders, key=len, reverse=True):
            if not (listing := self._listings[folder]):
                return False
            body = b"".join(
                b"%b %b\0%b" % (mode, name.rstrip(b"/"), digest)
                for name, (mode, digest) in sorted(listing.items())
            )
            digest = self._repo.store_writer.write("tree", body)
            if folder:
                self._set(folder, TreeEntry(_FOLDER_MODE, digest))
            else:
                self.snapshot = digest.hex()
        return True

    def _set(self, path: str, entry: TreeEntry | None) -> None:
        folder = parent_of(path)
        listing, name = self._listings[folder], os.fsencode(path[len(folder) :])
        if entry:
            listing[name] = entry
        else:
            del listing[name]


def parent_of(path: str) -> str:
    """Return the folder that holds this path, with a final slash. The root is empty."""
    return path[: path.rfind("/", 0, -1) + 1]


def _with_ancestors(folder: str) -> list[str]:
    return [folder, *_with_ancestors(parent_of(folder))] if folder else [""]
