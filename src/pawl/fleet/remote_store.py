"""A job's refs on a git remote: its spec, and for each task a saved run and a result branch."""

import re
from pathlib import Path

import msgspec
from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Failure, Fault
from pawl.fleet.spec import Spec
from pawl.workspace.git.command import Git, join_names

_NOTE = "note.json"
_AUTHOR = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "pawl"), ("EMAIL", "pawl@localhost"))
}


class Saved(Struct, frozen=True):
    """Where a task stands. It lies beside a copy of the run's folder."""

    turn: int
    worker: str
    start: str
    """The commit that the task began on."""
    run_id: str = ""
    work: str = ""
    """The snapshot of the files."""
    steps: int = 0
    cost: float = 0
    finished: bool = False
    verified: bool = False
    failure: Failure | None = None
    commit: str = ""
    """That of the result branch."""
    tests_changed: tuple[str, ...] = ()
    kept: str = ""
    """The folder on the worker that holds work which is in no commit."""


def branch_of(job: str, task: int) -> str:
    return f"pawl/{job}/{task}"


def saved_ref(job: str, task: int | str) -> str:
    return f"refs/pawl/{job}/tasks/{task}"


class Depot:
    """A bare repository of our own, out of any model's reach."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.git = Git(folder, {"GIT_DIR": str(folder), **_AUTHOR}, catalog.REMOTE_FAILED)
        self.git.run("init", "-q", "--bare", "--template=")

    def fetch(self, remote: str, *refs: str) -> None:
        self.git.run("fetch", "-q", "--no-tags", "--no-auto-gc", "--", remote, *refs)

    def tips(self, remote: str, ref: str) -> dict[str, str]:
        """Fetch the refs that match, and give their commits."""
        if not self.git.run("ls-remote", "--", remote, ref):
            return {}
        self.fetch(remote, f"+{ref}:{ref}")
        listing = self.git.line("for-each-ref", "--format=%(refname) %(objectname)", ref)
        return dict(line.split() for line in listing.splitlines())

    def pack(self, note: Spec | Saved, folder: Path | None = None, *parts: str) -> str:
        """A commit of the note and those parts of a folder. It has no parent to be fetched too."""
        (self.git.folder / "index").unlink(missing_ok=True)
        if folder:
            paths = (path for part in parts for path in _files(folder / part))
            names = join_names(str(path.relative_to(folder)) for path in paths)
            self._in(folder).run("update-index", "--add", "--remove", "-z", "--stdin", stdin=names)
        blob = self.git.run("hash-object", "-w", "--stdin", stdin=msgspec.json.encode(note))
        self.git.run("update-index", "--add", "--cacheinfo", f"100644,{blob.decode()[:-1]},{_NOTE}")
        return self.git.line("commit-tree", "--no-gpg-sign", "-mpawl", self.git.line("write-tree"))

    def unpack(self, commit: str, run_folder: Path) -> None:
        run_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._in(run_folder).run("read-tree", commit)
        self._in(run_folder).run("checkout-index", "--all", "--force")

    def spec(self, commit: str) -> Spec:
        return msgspec.json.decode(self.read(commit, _NOTE), type=Spec)

    def saved(self, commit: str) -> Saved:
        saved = msgspec.json.decode(self.read(commit, _NOTE), type=Saved)
        if not re.fullmatch(r"[\w-]*", saved.run_id):
            raise Fault(catalog.REMOTE_FAILED, f"A saved task names no run: {saved.run_id!r}")
        return saved

    def read(self, commit: str, name: str) -> bytes:
        return self.git.run("cat-file", "blob", f"{commit}:{name}")

    def _in(self, folder: Path) -> Git:
        verbatim = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}
        env = {**self.git.env, **verbatim, "GIT_WORK_TREE": str(folder)}
        return Git(folder, env, self.git.failure)


def _files(path: Path) -> list[Path]:
    return [each for each in (path, *path.rglob("*")) if each.is_file()]
