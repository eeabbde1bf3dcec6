"""What is synced and when, and what becomes of files that a power cut has emptied."""

import errno
import json
import os
import threading
from contextlib import closing
from pathlib import Path

import pytest

from pawl.failures.fault import Fault
from pawl.journal.events import Noticed, ToolStarted
from pawl.journal.observer import Observer
from pawl.journal.writer import JournalWriter

from rig import DONE, FIX, say, shell, stored, wait_for

STORED = Path(__file__).parent / "formats/1"
CALL = ToolStarted(1, "call", "run_command", {})
DAMAGE = {
    "empty": lambda data: b"",
    "zeros": lambda data: bytes(len(data)),
    "half": lambda data: data[: len(data) // 2].rstrip(b"\n"),
}


def test_the_journal_and_its_folders_are_synced_and_no_append_waits(tmp_path, monkeypatch):
    path, disk, synced = tmp_path / "state/runs/a/journal.jsonl", threading.Event(), {}

    def fsync(fd):
        found = os.fstat(fd)
        assert disk.wait(30)
        synced[found.st_ino] = found.st_size

    def is_synced(file):
        return synced.get(file.stat().st_ino) == file.stat().st_size

    monkeypatch.setattr(os, "fsync", fsync)
    with closing(JournalWriter(path, Observer())) as journal:
        for _ in range(3):
            journal.append("", CALL)
        assert not synced
        disk.set()
        wait_for(lambda: is_synced(path))
        assert all(map(is_synced, path.parents[:4]))
        journal.append("", Noticed("a-code", "The last record."))
    assert is_synced(path)


def test_a_failed_sync_stops_the_run(tmp_path, monkeypatch):
    def fsync(fd):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", fsync)
    with (
        closing(JournalWriter(tmp_path / "journal.jsonl", Observer())) as journal,
        pytest.raises(Fault, match="Input/output error"),
    ):
        wait_for(lambda: journal.append("", CALL))


@pytest.fixture(params=DAMAGE)
def cut_power(request, project):
    """Damages every file that pawl derives, and returns what each held before."""
    project.env["XDG_CACHE_HOME"] = str(project.folder / "cache")

    def cut():
        patterns = ("cache/**/*", "state/runs/*/index.json", "project/.[afr]*/**/*")
        files = (file for pattern in patterns for file in project.folder.glob(pattern))
        before = {file: file.read_bytes() for file in files if file.is_file()}
        for file, data in before.items():
            file.write_bytes(DAMAGE[request.param](data))
        return before

    return cut


def resume(project, script):
    project.serve(script)
    assert project.cli("sessions", "--json").exits(0).json[0]["status"] != "damaged"
    assert project.cli("resume", "--json").exits(0).json["verified"]
    assert "view-failed" not in project.journal_text()
    assert not any(f"?? .{name}" in project.git("status", "--short") for name in "afr")
    for session in project.root.glob(".architect/sessions/*.json"):
        assert json.loads(session.read_text())["status"] == "success"


def test_a_loop_gets_its_progress_back(project, cut_power):
    stored.unpack(STORED / "loop", project)
    progress = project.root / ".architect/ralph-progress.md"
    before = cut_power()
    resume(project, [FIX, say("COMPLETE")])
    assert progress.read_bytes().startswith(before[progress])


def test_a_plan_gets_its_run_folder_and_cost_history_back(project, cut_power):
    stored.unpack(STORED / "run-plan", project)
    before = cut_power()
    resume(project, [shell("echo whole >> two.txt"), DONE])
    (folder,) = project.root.glob(".forge/runs/*/")
    patch = folder / "snapshots/slice-1.patch"
    assert patch.read_bytes() == before[patch]
    assert all(json.loads(file.read_text()) for file in folder.glob("*.json"))

    history = json.loads(project.read(".forge/cost-history.json"))
    cut_power()
    project.serve([shell("touch new"), DONE])
    project.commit({"next.md": "### Slice 1: New\nGo.\n\n**Gate**: `test -f new`\n"})
    project.cli("run-plan", "next.md").exits(0)
    assert json.loads(project.read(".forge/cost-history.json"))[:-1] == history


def test_hats_get_their_markers_and_their_program_back(project, cut_power):
    stored.unpack(STORED / "hats", project)
    project.serve([shell("true")])
    project.cli("resume", "--budget", 0.0001)  # It fills the caches, and stops.
    before = cut_power()
    assert {"ralph", "index.json"} <= {file.name for file in before}
    project.serve([shell("ralph emit LOOP_COMPLETE"), DONE])
    project.cli("resume", "--budget", 5).exits(0)
    resume(project, [DONE])
    for marker in project.root.glob(".ralph/current-*"):
        assert marker.read_bytes() == before[marker]
