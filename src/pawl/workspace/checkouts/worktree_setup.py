"""Making a new worktree fit to work in, and telling what that left from the work itself."""

import os
import shutil
import zlib
from collections.abc import Iterable, Iterator, Sequence
from glob import glob
from pathlib import Path

import msgspec

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.sections.workflows import Worktrees as Recipe
from pawl.workspace.checkouts.checkout import Checkout
from pawl.workspace.checkouts.worktrees import Worktree
from pawl.workspace.files import write_atomically
from pawl.workspace.own_paths import WORKTREE_PREFIX
from pawl.workspace.sandbox.git_paths import git_folders
from pawl.workspace.snapshots.filter import lies_in


class _Prepared(msgspec.Struct):
    """Kept in the worktree's git folder, so that it lasts exactly as long as the worktree."""

    private: set[str] = set()
    """Copied in, or made by the setup."""
    rewritten: dict[str, int] = {}
    """The checksums of tracked files as the setup left them. A later change is work."""


def prepare(tree: Worktree, checkout: Checkout, source: Path, recipe: Recipe) -> None:
    prepared = _Prepared()
    for copy in _copy(recipe.copy, source, tree.root):
        prepared.private.add(str(copy.relative_to(tree.folder)) + "/" * copy.is_dir())
    if recipe.setup:
        heading = f"The setup command `{recipe.setup}` failed"
        checkout.run(recipe.setup, catalog.SETUP_FAILED, heading, cwd=tree.root)
        for path, tracked in checkout.uncommitted().items():
            if tracked:
                prepared.rewritten[path] = _checksum(tree.folder / path)
            else:
                prepared.private.add(path)
    write_atomically(_record(tree), msgspec.json.encode(prepared))


def is_prepared(tree: Worktree) -> bool:
    return bool(git_folders(tree.folder)) and _record(tree).exists()


def unsaved_work(
    tree: Worktree, checkout: Checkout, differing: Iterable[str] | None = None
) -> list[str]:
    prepared = _Prepared()
    if is_prepared(tree):
        prepared = msgspec.json.decode(_record(tree).read_bytes(), type=_Prepared)
    return [
        path
        for path in (checkout.uncommitted() if differing is None else differing)
        if not lies_in(path, prepared.private)
        and not (
            path in prepared.rewritten and prepared.rewritten[path] == _checksum(tree.folder / path)
        )
    ]


def _record(tree: Worktree) -> Path:
    return git_folders(tree.folder)[0] / "pawl-prepared.json"


def _checksum(file: Path) -> int:
    return zlib.crc32(file.read_bytes()) if file.is_file() else -1


def _copy(patterns: Sequence[str], source: Path, root: Path) -> Iterator[Path]:
    """What comes from outside the workspace goes to its top."""
    for pattern in patterns:
        found = glob(pattern, root_dir=source, recursive=True, include_hidden=True)
        originals = (Path(os.path.normpath(source / name)) for name in found)
        if not found:
            raise Fault(catalog.SETUP_FAILED, f"worktrees.copy: nothing matches {pattern}.")
        for original in originals:
            way = (
                original.relative_to(source) if source in original.parents else Path(original.name)
            )
            if root.is_relative_to(original) or way.parts[0].startswith(WORKTREE_PREFIX):
                continue
            try:
                _copy_one(original, root / way)
            except OSError as error:
                raise Fault(catalog.SETUP_FAILED, f"worktrees.copy: {error}") from error
            yield root / way


def _copy_one(original: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    if original.is_dir():
        shutil.copytree(original, copy, symlinks=True, dirs_exist_ok=True)
    else:
        copy.unlink(missing_ok=True)
        shutil.copy2(original, copy)
