"""A temporary copy of a workspace, restored from a snapshot."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from pawl.engine.run import open_snapshots
from pawl.journal import runs
from pawl.journal.events import GitState, SnapshotTaken
from pawl.settings.schema import Settings
from pawl.workspace.files import read_text_or_empty
from pawl.workspace.git.command import Git, split_names
from pawl.workspace.snapshots.repository import UserRepository
from pawl.workspace.snapshots.store import Snapshots

_DEPENDENCY_FOLDERS = ("node_modules", ".venv")


class ScratchCopy(Struct, frozen=True):
    """The paths of a temporary copy of a workspace."""

    root: Path
    source: Path
    """The user's workspace."""
    user_folders: tuple[Path, ...]
    """The user's folders, which the copy may only read."""
    linked_folders: tuple[Path, ...]
    """Folders in the copy that hold links to the user's installed dependencies."""

    @property
    def env(self) -> dict[str, str]:
        """The environment variables that make Python and uv work on the copy.

        Without UV_NO_SYNC, `uv run` would install the copy into an environment that it may only
        read.
        """
        has_a_venv = any((each / "pyvenv.cfg").exists() for each in self.linked_folders)
        return self._python_path() | ({"UV_NO_SYNC": "1"} if has_a_venv else {})

    def _python_path(self) -> dict[str, str]:
        """Put the copy on PYTHONPATH, ahead of an editable install of the user's source."""
        files = (f for each in self.linked_folders for f in each.glob("lib/*/site-packages/*.pth"))
        lines = (Path(line) for file in files for line in read_text_or_empty(file).splitlines())
        inside = (line for line in lines if line.is_relative_to(self.source))
        paths = [str(self.root / line.relative_to(self.source)) for line in inside]
        paths += filter(None, [os.environ.get("PYTHONPATH")])
        return {"PYTHONPATH": os.pathsep.join(paths)} if paths else {}


@contextmanager
def open_scratch_copy(
    run_id: str, settings: Settings, source: Path, taken: SnapshotTaken
) -> Iterator[ScratchCopy]:
    """Yield a temporary copy of the snapshot `taken`, with git state and linked dependencies."""
    snapshots, repository = open_snapshots(run_id, settings, source), UserRepository.find(source)
    with tempfile.TemporaryDirectory(prefix="pawl-replay-", ignore_cleanup_errors=True) as folder:
        user_top = repository.top if repository else source
        top = Path(folder).resolve() / user_top.name
        root = top / source.relative_to(user_top)
        top.mkdir()
        if repository and taken.git:
            _init_repository(repository, taken.git, runs.folder_of(run_id) / "snapshots", top)
            if root != top:  # The snapshot covers only the workspace. The rest is as staged.
                Git(top).run("checkout-index", "-a")
                shutil.rmtree(root, ignore_errors=True)
        snapshots.export(taken.snapshot, root)
        names = list(_find_dependencies(source, snapshots, taken.snapshot))
        for name in names:
            _link_entries(source / name, root / name)
        user_folders = (repository.top, repository.common.resolve()) if repository else (source,)
        yield ScratchCopy(root, source, user_folders, tuple(root / name for name in names))


def _init_repository(repository: UserRepository, state: GitState, store: Path, top: Path) -> None:
    """Create a repository in `top` that reads the user's objects, and has no remote to push to."""
    user_git, git, folder = Git(repository.top), Git(top), top / ".git"
    git.run("init", "-q", "--template=", f"--object-format={repository.object_format}")
    (folder / "objects/info/alternates").write_bytes(os.fsencode(repository.common / "objects"))
    (folder / "info").mkdir()
    copies = {repository.common / name: name for name in ("info/exclude", "shallow")}
    copies |= {shared: shared.name for shared in repository.folder.glob("sharedindex.*")}
    copies |= {store / state.index: "index"} if state.index else {}
    for file in filter(Path.exists, copies):
        shutil.copyfile(file, folder / copies[file])
    identity = user_git.run_unchecked(
        "config", "-z", "--get-regexp", r"^user\.(name|email)$"
    ).stdout
    for entry in split_names(identity):
        git.run("config", "--", *entry.partition("\n")[::2])
    refs = ("--format=create %(refname) %(objectname)", "refs/heads", "refs/tags", "refs/remotes")
    git.run("update-ref", "--stdin", stdin=user_git.run("for-each-ref", *refs))
    if state.branch:
        git.run("symbolic-ref", "HEAD", state.branch)
    if state.commit:
        git.run("update-ref", *([] if state.branch else ["--no-deref"]), "HEAD", state.commit)
    else:
        git.run("update-ref", "-d", "HEAD")


def _find_dependencies(source: Path, snapshots: Snapshots, snapshot: str) -> Iterator[Path]:
    """Yield the folders of installed dependencies, relative to `source`.

    Only those outside the snapshot count, so that no link can be mistaken for the run's work.
    """
    folders = set(map(Path, snapshots.list_folders(snapshot)))
    yield from (path for path in map(Path, snapshots.list_left_out()) if path.name == "vendor")
    for entry in (entry for folder in folders for entry in (source / folder).glob("*/")):
        is_installed = entry.name in _DEPENDENCY_FOLDERS or os.path.exists(entry / "pyvenv.cfg")
        if is_installed and (name := entry.relative_to(source)) not in folders:
            yield name


def _link_entries(source: Path, target: Path) -> None:
    """Make `target` a real folder of links to the entries of `source`.

    One link to the folder would not do, since `.venv/` in a .gitignore does not match a link.
    """
    if target.is_symlink():  # The snapshot's own link, which may lead to the user's files.
        return
    target.mkdir(parents=True, exist_ok=True)
    for entry in source.glob("*"):
        if not os.path.lexists(target / entry.name):
            (target / entry.name).symlink_to(entry)
