"""Runs share what they store, and a store recovers from a power cut."""

import os
import queue
import shutil
import subprocess

import pytest

from pawl.compat.architect.sessions import SessionFolder
from pawl.fleet.push_scanner import PushScanner
from pawl.journal import runs
from pawl.secrets.known import Secrets
from pawl.settings.schema import Settings
from pawl.views import retention
from pawl.workspace.snapshots import shared_objects, store_writer
from pawl.workspace.snapshots.filter import MAX_IGNORED_BYTES
from pawl.workspace.snapshots.store import Snapshots

SIZE = 17 << 20
START = f"""
git init -q; printf '.env\\n*.db\\n' > .gitignore; touch tracked-{{1..100}}; echo one > staged
git add -A; git -c user.name=test -c user.email=test@localhost commit -qm test
echo two > staged; touch -t 202001010000 *; git add staged
echo KEY=1 > .env; echo mine > notes; head -c {MAX_IGNORED_BYTES + 1} /dev/zero > big.db
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PAWL_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "project").mkdir()
    subprocess.run(["bash", "-ec", START], cwd=tmp_path / "project", check=True)
    return tmp_path / "project"


def store_of(run):
    return runs.folder_of(run) / "snapshots"


def run_once(root, run):
    snapshots = Snapshots(root, store_of(run))
    snapshot = snapshots.take()
    shutil.copy(root / ".git/index", store_of(run) / "index-of-the-user")
    snapshots.close()
    runs.journal_of(run).write_text("{}\n")
    return snapshot


def sizes(folder):
    return {file.stat().st_ino: file.stat().st_size for file in folder.rglob("*") if file.is_file()}


def test_runs_share_content_until_the_last_is_deleted(root, tmp_path):
    (root / "data").write_bytes(data := os.urandom(SIZE))
    snapshot = run_once(root, "a")
    first = sizes(tmp_path / "state")
    run_once(root, "b")
    added = [size for inode, size in sizes(tmp_path / "state").items() if inode not in first]
    assert max(added) < 5000
    os.utime(runs.journal_of("a"), (1, 1))
    assert retention.delete_idle_runs(root, 1, lambda _: True, SessionFolder) == 1
    assert Snapshots(root, store_of("b")).read(snapshot, "data") == data
    assert retention.delete_idle_runs(root, 0, lambda _: True, SessionFolder) == 1
    assert not list(shared_objects.pool_folder().iterdir())


def test_a_copy_of_one_run_is_whole(root, tmp_path):
    (root / "data").write_bytes(data := os.urandom(100_000))
    *_, snapshot = (run_once(root, run) for run in "ab")
    shutil.copytree(store_of("b"), tmp_path / "copy")
    shutil.rmtree(tmp_path / "state")
    assert Snapshots(root, tmp_path / "copy").read(snapshot, "data") == data


@pytest.mark.parametrize(("size", "is_pushed"), [(100_000, True), (SIZE, False)])
def test_a_fleet_pushes_only_objects_that_are_small_enough_to_check(root, size, is_pushed):
    subprocess.run(["bash", "-ec", "rm .env; git reset -q --hard"], cwd=root, check=True)
    (root / "data").write_bytes(b"a line\n" * (size // 7))
    run_once(root, "a")
    assert PushScanner(Secrets(root, {}, ()), Settings()).is_store_clean(store_of("a")) == is_pushed


@pytest.mark.parametrize("size", [10_000, 100_000])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_file_in_the_pool_is_not_used(root, size, kept):
    (root / "data").write_bytes(data := os.urandom(size))
    run_once(root, "a")
    for file in shared_objects.pool_folder().iterdir():
        cut(file, kept)
    assert Snapshots(root, store_of("b")).read(run_once(root, "b"), "data") == data


def cut(file, kept):
    before = file.stat()
    file.chmod(0o600)
    os.truncate(file, int(before.st_size * kept))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("kept", [0, 0.5, 0.99])
@pytest.mark.parametrize(
    "damaged",
    [
        *(f"roots/*/{name}" for name in ("state", "index-*", "HEAD", "config", "info/*")),
        *("*.ignored", "objects/??/*", "objects/pack/*.pack", "objects/pack/*.idx", "**/*"),
    ],
)
def test_what_a_power_cut_damaged_is_rebuilt(root, tmp_path, damaged, kept):
    old = run_once(root, "a")
    began_at = Snapshots(root, store_of("a")).first_snapshot_time()
    store = shutil.copytree(store_of("a"), tmp_path / "after")
    files = [file for file in store.glob(damaged) if file.is_file()]
    assert files
    for file in files:
        cut(file, kept)
    snapshots = Snapshots(root, store)
    assert snapshots.take() == old
    assert (snapshots.first_snapshot_time(), snapshots.list_left_out()) == (began_at, ["big.db"])
    for name in (".env", "notes", "staged"):
        (root / name).write_text("KEY=2" if name == ".env" else "changed")
    assert "KEY" not in snapshots.diff(old, snapshots.take())
    assert snapshots.restore(old, [".env", "notes", "staged"]) == []
    assert snapshots.take() == old


def test_a_file_left_out_at_first_does_not_look_new_when_the_state_is_lost(root):
    old = run_once(root, "a")
    (root / ".gitignore").write_text(".env\n")
    cut(next(store_of("a").glob("roots/*/state")), 0)
    snapshots = Snapshots(root, store_of("a"))
    assert [change.path for change in snapshots.changes(old, snapshots.take())] == [".gitignore"]


def test_every_object_is_flushed_and_no_snapshot_waits_for_it(root, monkeypatch):
    flushed = queue.Queue(maxsize=1)  # The flushing blocks until the test reads.
    store = store_of("a").resolve()
    monkeypatch.setattr(store_writer, "_SECONDS_BETWEEN_BATCHES", 0)
    monkeypatch.setattr(
        store_writer, "_flush", lambda path: str(store) in path and flushed.put(path)
    )
    snapshots = Snapshots(root, store, watch=True)
    snapshots.take()
    (root / "notes").write_text("more")
    snapshots.take_quickly()
    due = {str(file) for file in store.glob("objects/*/*")}
    while due:
        due.discard(flushed.get(timeout=60))
