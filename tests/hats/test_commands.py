"""The commands that models and people use on the files under .ralph/."""

import json

import pytest

from pawl.compat.ralph.files import markers
from pawl.compat.ralph.files.events import EventsFile
from pawl.compat.ralph.shim import shim_environment

from rig.turns import DONE, shell


@pytest.fixture
def ralph(project):
    return lambda *words: project.cli("ralph", *words)


def test_events_come_back_with_their_payloads_and_iterations(project, ralph):
    assert ralph("events", "--format", "json").json == []
    file = EventsFile.create(project.root)
    assert ralph("emit", "build.done", "- fixed é").out == "Event emitted: build.done\n"
    file.append_own("iteration.summary", "{}", iteration=1, hat="loop")
    ralph("-v", "emit", "plan.ready", "-j", '{"a": 1}', "-c", "ralph.yml").exits(0)
    assert "Invalid JSON" in ralph("emit", "x", "--json", "{").exits(1).err
    wave = ralph("wave", "emit", "look", "--payloads", "a", "b").out.strip()

    found = ralph("events", "--iteration", "2", "--format", "json").json
    assert [event["payload"] for event in found] == [{"a": 1}, "a", "b"]
    assert (found[2]["wave_id"], found[2]["wave_index"], found[2]["wave_total"]) == (wave, 1, 2)
    assert "- fixed é" in ralph("events", "--topic", "build.done", "--last", "1").out
    assert project.git("status", "--porcelain") == ""


def test_errors_have_ralphs_exit_codes(project, ralph):
    ralph("emit").exits(2)
    assert ralph("loops", "merge", "x").exits(1).err.count("\n") == 1
    assert "not found" in ralph("tools", "task", "close", "task-1").exits(1).err
    assert "No loop is running" in ralph("loops", "stop").exits(1).err
    project.env["RALPH_WAVE_WORKER"] = "1"
    ralph("wave", "emit", "look", "--payloads", "a").exits(1)


def test_a_task_is_ready_once_its_blocker_is_closed(project, ralph):
    def task(*words):
        return ralph("tools", "task", *words).exits(0)

    markers.write_loop_id(project.root)
    first = task("add", "First", "-p", "9", "--format", "json").json
    second = task("ensure", "Old", "--key", "k", "--blocked-by", first["id"], "--format", "quiet")
    assert first["priority"] == 5
    assert task("ready", "--format", "quiet").out.split() == [first["id"]]
    task("ensure", "New", "--key", "k")
    task("close", first["id"])
    [ready] = task("ready", "--format", "json").json
    assert (ready["id"], ready["title"]) == (second.out.strip(), "New")
    assert "First" not in task("list").out


def test_tasks_added_at_once_are_all_kept(project):
    adding = [project.start("ralph", "tools", "task", "add", f"Task {n}") for n in range(5)]
    for process in adding:
        project.finish(process).exits(0)
    assert len(project.read(".ralph/agent/tasks.jsonl").splitlines()) == 5


def test_memories_are_found_and_can_be_committed(project, ralph):
    def memory(*words):
        return ralph("tools", "memory", *words).exits(0)

    fix = memory(
        "add", "Pin it\n## why", "-t", "fix", "--tags", "CI, deps", "--format", "json"
    ).json
    memory("add", "Use tabs")
    assert memory("search", "ci", "--format", "json").json == [fix]
    assert "Pin it" not in memory("prime", "-t", "pattern").out
    memory("delete", fix["id"])
    assert memory("list", "-t", "fix", "--format", "json").json == []
    assert project.git("status", "--porcelain", "-uall").split() == [
        "??",
        ".ralph/agent/memories.md",
    ]


def test_skills_are_listed_and_loaded(project, ralph):
    project.write({"ours/tidy/SKILL.md": "---\ndescription: Tidy\n---\nSweep up.\n"})
    project.write({".claude/skills/old.md": "Outdated."})
    project.write({"ralph.yml": "skills: {dirs: [ours], overrides: {old: {enabled: false}}}"})
    assert ralph("tools", "skill", "list", "--format", "quiet").out == "tidy\n"
    assert ralph("tools", "skill", "load", "tidy").out == "Sweep up.\n"


def test_clean_deletes_only_run_time_files(project, ralph):
    kept = [".ralph/agent/memories.md", ".ralph/agent/notes.md", ".ralph/specs/a.md"]
    scratchpad, trace = ".ralph/agent/scratchpad.md", ".ralph/diagnostics/one/trace.jsonl"
    project.write(dict.fromkeys([*kept, scratchpad, trace], "text"))
    with markers.hold_loop_lock(project.root):
        ralph("clean").exits(1)
    assert scratchpad in ralph("clean", "--dry-run").out
    ralph("clean", "--diagnostics").exits(0)
    assert (project.has(scratchpad), project.has(trace)) == (True, False)
    ralph("clean").exits(0)
    assert all(map(project.has, kept))
    assert not project.has(scratchpad)


@pytest.mark.provokes("loop-file-unusable")
def test_a_linked_events_file_is_not_written_through(project, ralph):
    project.write({".ralph/specs/a.md": ""})
    (project.root / ".ralph/events.jsonl").symlink_to("../README.md")
    ralph("emit", "build.done").exits(1)
    assert project.read("README.md") == "A project.\n"


def test_the_shim_works_in_the_sandbox_beside_a_module_named_like_ours(project, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", project.env["XDG_CACHE_HOME"])
    file = EventsFile.create(project.root)
    project.commit({"click.py": "raise SystemExit(9)\n"})
    project.env |= shim_environment(project.root, file.path)
    project.run([shell('ralph emit a.one && "$RALPH_BIN" emit a.two'), DONE]).exits(0)
    topics = [json.loads(line)["topic"] for line in file.path.read_text().splitlines()]
    assert topics == ["a.one", "a.two"]
