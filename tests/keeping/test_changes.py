"""Taking one author's changes out of a file, and a history that a power cut has damaged."""

import json
import random

import pytest

from pawl.journal.change_history import ChangeHistory
from pawl.journal.events import WindowOpened
from pawl.workspace.changes.change_set import OWN_AUTHORS, ChangeSet
from pawl.workspace.snapshots.store import Snapshots
from pawl.workspace.snapshots.versions import Versions

from rig import DONE, shell, wait_for

NAMES = ("a.txt", "deep/b c.txt", "é\n.txt")
# Each author has lines of their own, far enough apart for git to merge.
LINE_OF = {"user": 0, "command": 4, "gate": 8}


@pytest.mark.parametrize("seed", range(8))
def test_exactly_the_runs_changes_come_out_of_any_interleaving(project, seed):
    chance, history = random.Random(seed), ChangeHistory()
    files = {name: [f"{number}\n" for number in range(9)] for name in NAMES}
    without = {name: list(lines) for name, lines in files.items()}
    project.write({name: "".join(lines) for name, lines in files.items()})
    snapshots = Snapshots(project.root, project.state / "store")

    for number in range(12):
        author, name = chance.choice(list(LINE_OF)), chance.choice(NAMES)
        history.open(WindowOpened(".", author, snapshots.take()), number)
        files[name][LINE_OF[author]] = line = f"{author} {chance.randrange(3)}\n"
        if author != "command":
            without[name][LINE_OF[author]] = line
        project.write({name: "".join(files[name])})
    history.open(WindowOpened(".", "user", snapshots.take()), 12)

    changes = ChangeSet(Versions(snapshots), history)
    files, overlapping = changes.versions_without(OWN_AUTHORS)
    target = changes.versions.snapshot_with(changes.snapshot, files)
    assert not overlapping
    assert {name: snapshots.read(target, name).decode() for name in NAMES} == {
        name: "".join(lines) for name, lines in without.items()
    }


def test_a_run_resumes_and_rolls_back_though_its_last_snapshots_are_lost(project):
    steps = [shell(f"echo {number} >> made.txt") for number in range(3)]
    project.serve([*steps, DONE.but(delay=30)])
    process = project.start_run()
    wait_for(lambda: len(project.turns) == 4)
    project.kill(process)
    records = map(json.loads, project.journal_text().splitlines())
    trees = list(
        dict.fromkeys(r["event"].get("snapshot") for r in records if "snapshot" in r["event"])
    )
    for tree in trees[-2:]:
        (file,) = project.state.glob(f"runs/*/snapshots/objects/{tree[:2]}/{tree[2:]}")
        file.unlink()
    project.write({"mine.txt": "mine\n"})

    project.serve([DONE])
    project.cli("resume").exits(0)
    assert project.read("made.txt") == "0\n1\n2\n"
    project.cli("rollback").exits(0)
    assert not project.has("made.txt")
    assert project.has("mine.txt")
