import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pawl.failures.fault import Fault
from pawl.workspace.snapshots.filter import MAX_IGNORED_BYTES, MAX_UNTRACKED_BYTES
from pawl.workspace.snapshots.store import Snapshots

# Files older than the index are the ones that git trusts without reading them.
PRELUDE = """
age() { find . -name .git -prune -o -type f -exec touch -t 202001010000 {} +; }
commit() { age; git add -A; git -c user.name=test -c user.email=test@localhost commit -qm test; }
"""
START = "git init -q; mkdir src; echo one > src/a; echo two > b; "


class AttemptContext:
    def __init__(self, folder: Path) -> None:
        self.root = folder / "the: projéct"
        self.store = folder / "store"
        self.root.mkdir()
        self.snapshots = Snapshots(self.root, self.store)

    def sh(self, script: str) -> str:
        command = ["bash", "-ec", PRELUDE + script]
        return subprocess.check_output(command, cwd=self.root, text=True)

    def enter(self, folder: str, always: tuple[str, ...] = ()) -> None:
        self.root = self.root / folder
        self.snapshots = Snapshots(self.root, self.store, always)

    def changes_by(self, script: str) -> dict[str, str]:
        self.old = self.snapshots.take()
        self.sh(script)
        self.new = self.snapshots.take()
        return {c.path: c.action for c in self.snapshots.changes(self.old, self.new)}

    def undoes(self, script: str) -> dict[str, str]:
        before = files(self.root)
        changes = self.changes_by(script)
        assert self.snapshots.restore(self.old, list(changes)) == []
        assert files(self.root) == before
        assert self.snapshots.take() == self.old
        return changes


def files(root: Path) -> dict[Path, object]:
    return {
        path.relative_to(root): (
            path.readlink() if path.is_symlink() else path.is_dir() or path.read_bytes(),
            path.lstat().st_mode,
        )
        for path in root.rglob("*")
        if ".git" not in path.relative_to(root).parts
    }


@pytest.fixture
def context(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / ".gitconfig").write_text("[init]\ndefaultBranch = main\n")
    return AttemptContext(tmp_path)


UPSTREAM = "mkdir ../up; cd ../up; " + START + "commit; cd - >/dev/null; "
LAYOUTS = {
    "committed": (START + "commit", "."),
    "no commit": (START, "."),
    "staged with no commit": (START + "age; git add .", "."),
    "outside git": (START + "rm -rf .git", "."),
    "sha256": ("git init -q --object-format=sha256; " + START + "commit", "."),
    "shallow": (UPSTREAM + "git clone -q --depth 1 file://$OLDPWD .; git checkout -qd", "."),
    "worktree": (START + "commit; git worktree add -q ../linked", "../linked"),
    "subfolder": (START + "mkdir 'p[1]'; cp -r src b 'p[1]'; commit", "p[1]"),
    "untracked subfolder": (START + "commit; mkdir p; cp -r src b p", "p"),
    "ignored subfolder": (START + "echo p > .gitignore; commit; mkdir p; cp -r src b p", "p"),
    "assume unchanged": (START + "commit; git update-index --assume-unchanged b; echo x > b", "."),
    "skip worktree": (START + "commit; git update-index --skip-worktree b; echo x > b", "."),
    "split index": (START + "commit; git update-index --split-index", "."),
    "index version 4": (START + "commit; git update-index --index-version 4", "."),
    "intent to add": (START + "git add -N .", "."),
    "sparse index": (
        START + "mkdir far; echo f > far/f; commit; git sparse-checkout set --sparse-index src",
        ".",
    ),
    "conflict": (
        START + "commit; git branch other; echo x > b; commit; git checkout -q other; echo y > b;"
        "commit; ! git -c user.name=test -c user.email=test@localhost merge main",
        ".",
    ),
    "nested repository": (START + "cd src; git init -q; commit", "."),
    "submodule": (
        UPSTREAM + "git init -q; echo two > b; (cd ../up; git mv src/a a; commit);"
        "git -c protocol.file.allow=always submodule -q add $OLDPWD src; commit",
        ".",
    ),
    "autocrlf": (START + r"git config core.autocrlf true; printf 'two\r\n' > b; commit", "."),
    "eol": (START + r"echo '* eol=crlf' > .gitattributes; printf 'two\r\n' > b; commit", "."),
    "filter": (
        START + "git config filter.up.clean 'tr a-z A-Z'; echo 'b filter=up' > .gitattributes;"
        "commit",
        ".",
    ),
    "modes not tracked": (START + "commit; git config core.fileMode false; chmod +x b", "."),
}


@pytest.mark.parametrize(("setup", "folder"), LAYOUTS.values(), ids=LAYOUTS)
def test_changes_are_listed_and_undone_byte_for_byte(context, setup, folder, tmp_path):
    context.sh(setup)
    context.enter(folder)
    changes = context.undoes("echo more >> src/a; rm b; mkdir -p src/x/y; echo new > src/x/y/c")
    assert changes == {"src/a": "modified", "b": "deleted", "src/x/y/c": "created"}
    context.snapshots.export(context.old, tmp_path / "copy")
    assert files(tmp_path / "copy") == files(context.root)


def test_the_users_repository_is_left_alone(context, monkeypatch):
    context.sh(START + "commit; echo staged > b; git add b; echo unstaged > src/a; echo u > u")
    before = files(context.root / ".git")
    monkeypatch.setenv("GIT_INDEX_FILE", str(context.root / ".git/index"))
    monkeypatch.setenv("GIT_DIR", "nowhere")
    assert context.undoes("echo new > c") == {"c": "created"}
    assert files(context.root / ".git") == before


def test_no_program_named_by_the_repository_runs(context):
    context.sh(
        START + "echo '* filter=x diff=x' > .gitattributes; commit;"
        r"printf '#!/bin/sh\ntouch %s/ran\n' $HOME > ~/spy; chmod +x ~/spy;"
        "for key in core.fsmonitor filter.x.clean filter.x.smudge diff.x.textconv diff.external;"
        "do git config $key ~/spy; done; mkdir -p .git/hooks; cp ~/spy .git/hooks/post-index-change"
    )
    context.undoes("echo changed > b")
    assert "+changed" in context.snapshots.diff(context.old, context.new)
    assert not (Path.home() / "ran").exists()


def test_links_modes_kinds_and_odd_names_come_back(context):
    context.sh(START + r"ln -s b link; touch ./-n ':(x)*' $'l\nf' ' é '; commit; chmod 600 b")
    changes = context.undoes(
        r"chmod u+x b; rm -r link src ./-n ':(x)*' $'l\nf' ' é '; mkdir link; touch link/f;"
        "ln -s .. src"
    )
    assert {"-n", ":(x)*", "l\nf", " é ", "src", "src/a", "link/f"} < changes.keys()
    assert context.snapshots.read(context.old, ":(x)*") == b""
    assert context.snapshots.read(context.old, "link") == b"b"
    assert context.snapshots.read(context.old, "src") is None
    assert context.snapshots.read(context.new, "src/a") is None


@pytest.mark.skipif(sys.platform != "linux", reason="other systems insist on UTF-8 names")
def test_a_name_that_is_not_utf8_comes_back(context):
    context.sh(START + r"echo x > $'caf\xe9'; commit")
    assert list(context.undoes(r"rm $'caf\xe9'").values()) == ["deleted"]


def test_restore_reports_what_it_must_not_or_cannot_do(context, tmp_path):
    context.sh(START + "echo out > .gitignore; commit; mkdir out ../away; touch out/o ../away/a")
    context.changes_by("rm -r src b; ln -s ../away src; mkdir b; touch b/kept")
    paths = ["src/a", "../away/a", "out/o", ".git/HEAD", "b"]
    before = files(tmp_path / "away"), files(context.root)
    assert context.snapshots.restore(context.old, paths) == paths
    assert (files(tmp_path / "away"), files(context.root)) == before


def test_small_ignored_files_are_restored_but_never_shown(context):
    context.sh(START + "echo .env > .gitignore; commit; echo KEY=old > .env")
    changes = context.undoes("echo KEY=new > .env; : > .gitignore; echo 2 > b")
    assert changes.keys() == {".env", ".gitignore", "b"}
    diff = Snapshots(context.root, context.store).diff(context.old, context.new)
    assert "-two\n+2\n" in diff
    assert "KEY" not in diff
    assert context.snapshots.diff(context.old, context.new, [".env", "src"]) == ""


def test_litter_and_ignored_folders_are_left_out_unless_tracked(context):
    context.sh(START + "mkdir -p .forge/runs; touch .forge/runs/kept; commit; echo out > ~/ignore")
    context.sh("git config --global core.excludesFile '~/ignore'; echo tmp >> .git/info/exclude")
    changes = context.changes_by(
        "for d in src/__pycache__ node_modules/x .forge/runs out tmp py/lib .pytest_cache;"
        "do mkdir -p $d; touch $d/f; done; touch py/pyvenv.cfg; echo x > .forge/runs/kept"
    )
    assert changes == {".forge/runs/kept": "modified"}


def test_editing_gitignore_creates_and_deletes_nothing(context):
    context.sh(START + r"printf 'out\n*.log\n' > .gitignore; commit; mkdir out notes")
    context.sh(f"touch out/o notes/n; head -c {MAX_IGNORED_BYTES + 1} /dev/zero > big.log")
    assert context.changes_by("echo notes > .gitignore") == {".gitignore": "modified"}
    context.enter(".")
    assert context.snapshots.take() == context.new


def test_large_files_are_covered_only_on_demand(context):
    context.sh(
        START + r"printf 'keys\n*.db\n' > .gitignore; commit; mkdir keys; touch keys/k keys/x"
    )
    for name, limit in {"a.db": MAX_IGNORED_BYTES, "huge": MAX_UNTRACKED_BYTES}.items():
        with open(context.root / name, "wb") as file:
            file.truncate(limit + 1)
    context.enter(".", always=("*.db", "keys/k*"))
    changes = context.changes_by("for f in a.db huge keys/k keys/x keys/k2; do echo >> $f; done")
    assert changes == {"a.db": "modified", "keys/k": "modified", "keys/k2": "created"}
    assert context.snapshots.restore(context.old, [*changes, "huge"]) == ["huge"]


def test_edits_of_the_same_size_within_a_second_are_seen(context):
    context.sh(START + "git add .")
    for word in ("aaa", "bbb", "ccc"):
        assert context.changes_by(f"echo {word} > b") == {"b": "modified"}


def test_a_repository_that_the_run_creates_is_seen_as_files(context):
    context.sh(START + "commit")
    changes = context.changes_by(
        "rm b; git init -q b; git init -q b/c; touch b/f b/c/g; mkfifo pipe"
    )
    assert changes == {"b": "deleted", "b/f": "created", "b/c/g": "created"}


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read everything")
def test_unreadable_files_do_not_stop_a_snapshot(context):
    context.sh(START + "commit; mkdir shut; touch shut/f secret; chmod 0 shut secret b")
    assert context.changes_by("echo x > c; chmod 700 shut secret") == {"c": "created"}


def test_staged_work_survives_pruning_and_a_move_to_a_fresh_clone(context, tmp_path):
    context.sh(START + "commit; echo staged > src/a; age; git add .; git write-tree")
    snapshot = context.snapshots.take()
    context.sh("git reset -q --hard; git gc -q --prune=now; git clone -q --no-local . ../clone")
    shutil.rmtree(context.root)
    moved = Snapshots(tmp_path / "clone", context.store.rename(tmp_path / "moved"))
    assert moved.restore(snapshot, ["src/a", "b"]) == []
    assert (tmp_path / "clone/src/a").read_text() == "staged\n"
    assert moved.take() == snapshot


def test_threads_and_roots_share_a_store_despite_stale_locks(context, tmp_path):
    context.sh(START + "commit; git worktree add -q ../linked; touch u ../linked/u .git/index.lock")
    first = context.snapshots.take()
    for index in context.store.glob("roots/*/index-*"):
        Path(f"{index}.lock").touch()
    takers = [Snapshots(root, context.store) for root in (context.root, tmp_path / "linked") * 2]
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(Snapshots.take, takers * 2)) == {first}


@pytest.mark.parametrize("setup", ["true", "git init -q", START + "commit"])
def test_an_empty_folder_can_be_filled_and_emptied(context, setup):
    context.sh(setup + "; mkdir empty")
    context.enter("empty")
    assert context.undoes("mkdir d; echo x > d/f") == {"d/f": "created"}
    assert "+++ b/d/f" in context.snapshots.diff(context.old, context.new, ["d"])


def test_a_store_inside_the_workspace_does_not_hold_itself(context):
    context.snapshots = Snapshots(context.root, context.root / "state")
    assert context.changes_by("touch f") == {"f": "created"}


def test_failures_name_their_cause(context, monkeypatch):
    with pytest.raises(Fault, match="bad object") as caught:
        context.snapshots.changes(context.snapshots.take(), "1" * 40)
    assert caught.value.row.code == "snapshot-failed"
    monkeypatch.setenv("PATH", str(context.root))
    with pytest.raises(Fault, match="git is not installed"):
        Snapshots(context.root, context.store).take()


@pytest.mark.parametrize("seed", range(6))
def test_any_series_of_edits_can_be_undone(context, seed):
    choose = random.Random(seed).choice
    names = ["b", "b/x", "src", "src/a", "src/a/y", "n", "n/z"]
    makers = ["echo $RANDOM > {0}", "touch {0}; chmod +x {0}", "ln -s gone {0}", "true"]

    def edits() -> str:
        steps = []
        for name in (choose(names) for _ in range(5)):
            folder = os.path.dirname(name) or "."
            steps += [
                f"mkdir -p {folder} 2>/dev/null && rm -rf {name}",
                choose(makers).format(name),
            ]
        script = "; ".join(f"{{ {step}; }} 2>/dev/null || true" for step in steps)
        return script + "; find . -mindepth 1 -type d -empty ! -path './.git/*' -delete"

    context.sh(f"{START} commit; {edits()}; git add -A; {edits()}")
    for _ in range(3):
        context.undoes(edits())
