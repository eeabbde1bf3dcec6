"""Putting other files in the workspace for a while, in a way that survives `kill -9`.

Both versions of each file are saved in the state folder, then the list of paths, and only then is
the workspace touched. So whenever the list exists, the swap can be undone.
"""

import os
import shutil
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pawl.settings.paths import state_dir
from pawl.workspace.files import write_atomically
from pawl.workspace.git.command import Git, join_names, split_names
from pawl.workspace.snapshots.bytecode import forget_bytecode_of
from pawl.workspace.snapshots.restore import is_reachable, put, remove

IsAPersons = Callable[[str, bytes | None, bytes], bool]


@contextmanager
def swapped(
    root: Path,
    paths: Sequence[str],
    stage: Callable[[Path], None],
    aside: Path,
    is_a_persons: IsAPersons = lambda *_: True,
) -> Iterator[None]:
    """`stage` fills a folder with the stand-ins. A path that it leaves out is taken away.

    An edit to a stand-in is merged into the real file. If they overlap, one of the two is saved
    in `aside`: the real file if, by the path and the stand-in's old and new bytes, the edit
    `is_a_persons`, and otherwise the edit.
    """
    folder = _folder_for(root)
    undo_swap(root)
    folder.mkdir(mode=0o700, parents=True)
    try:
        stage(folder / "laid")
        for path in paths:
            if _content(root, path) is not None:
                _copy(root / path, folder / "kept" / path)
        write_atomically(folder / "paths", join_names(paths))
        _lay(root, folder / "laid", paths, folder / "kept")
        yield
    finally:
        if (folder / "paths").exists():
            for path in _lay(root, folder / "kept", paths, folder / "laid"):
                if _content(root, path) is not None:
                    _keep_both(root, folder, path, aside, is_a_persons)
                _lay(root, folder / "kept", [path])
        _discard(folder)


def undo_swap(root: Path) -> None:
    """Finish with a swap that was killed. Call it with the workspace locked."""
    root = root.resolve()
    folder = _folder_for(root)
    if not folder.exists():
        return
    if (folder / "paths").exists():
        paths = split_names((folder / "paths").read_bytes())
        as_laid = {p for p in paths if _content(root, p) == _content(folder / "laid", p)}
        for path in set(paths) - as_laid:
            if _content(folder / "kept", path) not in (None, _content(root, path)):
                _join_edits(root, folder, path)
        _lay(root, folder / "kept", sorted(as_laid))
    _discard(folder)


def forget_swap(root: Path) -> None:
    """For a folder that is being deleted, or the next one of its name would get these files."""
    if (folder := _folder_for(root.resolve())).exists():
        _discard(folder)


def _lay(root: Path, source: Path, paths: Sequence[str], expected: Path | None = None) -> list[str]:
    """Make these paths as they are in `source`, and return those that were not as `expected`.

    Those are left alone. Files get the present time, so that make and its kind rebuild from them.
    """
    edited = []
    # Removals come first, since a file may take the place of a folder.
    for is_present, path in sorted((_content(source, path) is not None, path) for path in paths):
        if expected and _content(expected, path) != _content(root, path):
            edited.append(path)
        elif not is_present and _content(root, path) is not None:
            remove(root, path)
        elif is_present and is_reachable(root, path):
            put(source / path, root / path)
    forget_bytecode_of(root, paths)
    return edited


def _keep_both(root: Path, folder: Path, path: str, aside: Path, is_a_persons: IsAPersons) -> None:
    kept, laid, edited = (
        folder / "kept" / path,
        _content(folder / "laid", path),
        _content(root, path),
    )
    if (merged := _merged(root, folder, path)) is not None:
        write_atomically(kept, merged)
    elif (
        isinstance(edited, bytes) and not isinstance(laid, str) and is_a_persons(path, laid, edited)
    ):
        if os.path.lexists(kept):
            _copy(kept, aside / path)
            kept.unlink()
        _copy(root / path, kept)
    else:
        _copy(root / path, aside / path)


def _join_edits(root: Path, folder: Path, path: str) -> None:
    """Someone has edited a stand-in. Merge the real file in, or else leave it alongside."""
    file, kept = root / path, folder / "kept" / path
    if not is_reachable(root, path):
        return
    if (merged := _merged(root, folder, path)) is None:
        put(kept, file.with_name(f"{file.name}.pawl-kept"))
    else:
        write_atomically(file, merged)


def _merged(root: Path, folder: Path, path: str) -> bytes | None:
    """The real file with the edit that was made to its stand-in, unless the two overlap."""
    files = root / path, folder / "laid" / path, folder / "kept" / path
    if any(file.is_symlink() for file in files):
        return None
    merge = Git(folder).attempt("merge-file", "-p", *map(str, files))
    return None if merge.returncode else merge.stdout


def _content(top: Path, path: str) -> bytes | str | None:
    """A file's bytes, or a link's target."""
    file = top / path
    if not is_reachable(top, path):
        return None
    if file.is_symlink():
        return os.readlink(file)
    return file.read_bytes() if file.is_file() else None


def _copy(file: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, to, follow_symlinks=False)


def _discard(folder: Path) -> None:
    (folder / "paths").unlink(missing_ok=True)  # First, or half a record would pass for a whole.
    shutil.rmtree(folder)


def _folder_for(root: Path) -> Path:
    name = os.fsencode(root)
    return state_dir().resolve() / "swaps" / f"{zlib.crc32(name):08x}{zlib.adler32(name):08x}"
