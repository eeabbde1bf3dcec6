"""A throwaway copy of a workspace as a snapshot has it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from pawl.engine.run import snapshots_of
from pawl.journal import runs
from pawl.journal.events import GitState, SnapshotTaken
from pawl.settings.schema import Settings
from pawl.workspace.git.command import Git, split_names
from pawl.workspace.sandbox.known_paths import text_of
from pawl.workspace.snapshots.repository import Repository
from pawl.workspace.snapshots.store import Snapshots

_INSTALLED = ("node_modules", ".venv")


class Scratch(Struct, frozen=True):
    root: Path
    source: Path
    """The user's workspace."""
    theirs: tuple[Path, ...]
    """The user's folders, which the copy may only read."""
    borrowed: tuple[Path, ...]
    """Folders in the copy that hold links to the user's installed dependencies."""

    @property
    def env(self) -> dict[str, str]:
        """`uv run` would install the copy into an environment that it may only read."""
        has_a_venv = any((each / "pyvenv.cfg").exists() for each in self.borrowed)
        return self._python_path() | ({"UV_NO_SYNC": "1"} if has_a_venv else {})

    def _python_path(self) -> dict[str, str]:
        """An editable install leads to the user's source, so the copy has to come before it."""
        files = (f for each in self.borrowed for f in each.glob("lib/*/site-packages/*.pth"))
        lines = (Path(line) for file in files for line in text_of(file).splitlines())
        inside = (line for line in lines if line.is_relative_to(self.source))
        paths = [str(self.root / line.relative_to(self.source)) for line in inside]
        paths += filter(None, [os.environ.get("PYTHONPATH")])
        return {"PYTHONPATH": os.pathsep.join(paths)} if paths else {}


@contextmanager
def scratch_copy(
    run_id: str, settings: Settings, source: Path, taken: SnapshotTaken
) -> Iterator[Scratch]:
    snapshots, user = snapshots_of(run_id, settings, source), Repository.around(source)
    with tempfile.TemporaryDirectory(prefix="pawl-replay-", ignore_cleanup_errors=True) as folder:
        their_top = user.top if user else source
        top = Path(folder).resolve() / their_top.name
        root = top / source.relative_to(their_top)
        top.mkdir()
        if user and taken.git:
            _check_out(user, taken.git, runs.folder_of(run_id) / "snapshots", top)
            if root != top:  # The snapshot covers only the workspace. The rest is as staged.
                Git(top).run("checkout-index", "-a")
                shutil.rmtree(root, ignore_errors=True)
        snapshots.export(taken.snapshot, root)
        names = list(_dependencies(source, snapshots, taken.snapshot))
        for name in names:
            _borrow(source / name, root / name)
        theirs = (user.top, user.common.resolve()) if user else (source,)
        yield Scratch(root, source, theirs, tuple(root / name for name in names))


def _check_out(user: Repository, state: GitState, store: Path, top: Path) -> None:
    """A repository that reads the user's objects, and has no remote to push to."""
    theirs, git, folder = Git(user.top), Git(top), top / ".git"
    git.run("init", "-q", "--template=", f"--object-format={user.object_format}")
    (folder / "objects/info/alternates").write_bytes(os.fsencode(user.common / "objects"))
    (folder / "info").mkdir()
    copies = {user.common / name: name for name in ("info/exclude", "shallow")}
    copies |= {shared: shared.name for shared in user.folder.glob("sharedindex.*")}
    copies |= {store / state.index: "index"} if state.index else {}
    for file in filter(Path.exists, copies):
        shutil.copyfile(file, folder / copies[file])
    identity = theirs.attempt("config", "-z", "--get-regexp", r"^user\.(name|email)$").stdout
    for entry in split_names(identity):
        git.run("config", "--", *entry.partition("\n")[::2])
    refs = ("--format=create %(refname) %(objectname)", "refs/heads", "refs/tags", "refs/remotes")
    git.run("update-ref", "--stdin", stdin=theirs.run("for-each-ref", *refs))
    if state.branch:
        git.run("symbolic-ref", "HEAD", state.branch)
    if state.commit:
        git.run("update-ref", *([] if state.branch else ["--no-deref"]), "HEAD", state.commit)
    else:
        git.run("update-ref", "-d", "HEAD")


def _dependencies(source: Path, snapshots: Snapshots, snapshot: str) -> Iterator[Path]:
    """Only folders that no snapshot covers, so that no link can pass for the run's work."""
    folders = set(map(Path, snapshots.folders(snapshot)))
    yield from (path for path in map(Path, snapshots.left_out()) if path.name == "vendor")
    for entry in (entry for folder in folders for entry in (source / folder).glob("*/")):
        is_installed = entry.name in _INSTALLED or os.path.exists(entry / "pyvenv.cfg")
        if is_installed and (name := entry.relative_to(source)) not in folders:
            yield name


def _borrow(theirs: Path, ours: Path) -> None:
    """A real folder of links, since `.venv/` in a .gitignore does not match a link."""
    if ours.is_symlink():  # The snapshot's own link, which may lead to the user's files.
        return
    ours.mkdir(parents=True, exist_ok=True)
    for entry in theirs.glob("*"):
        if not os.path.lexists(ours / entry.name):
            (ours / entry.name).symlink_to(entry)
