"""Searching and listing, with each of the programs that can do the search."""

import os
import shutil

import pytest

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.tools.file_walk import FileTree
from pawl.tools.text_search import SearchQuery, search_text

from rig import DONE, call

FILES = {
    ".gitignore": "build/\n*.log\n/src/made.py\n!\n",
    ".ignore": "notes.txt\n",
    ".github/ci.yml": "needle\n",
    "build/.gitignore": "*\n",
    "build/out.py": "needle\n",
    "notes.txt": "needle\n",
    "src/a.py": "one\r\ntwo needle\r\nthree\r\nfour\r\nfive\r\n--flag $(x)\r\n",
    "src/b.bin": b"\0needle\n",
    "src/debug.log": "needle\n",
    "src/made.py": "needle\n",
    os.fsdecode(b"src/odd\n\xe9.txt"): b"caf\xe9 needle\n",
}


@pytest.fixture(params=["rg", "git"])
def programs(request, tmp_path):
    """A PATH on which the search falls to one program."""
    folder = tmp_path / "programs"
    folder.mkdir()
    for name in {request.param, "git", "sh", "bash"}:
        (folder / name).symlink_to(shutil.which(name) or pytest.skip(f"{name} is not installed"))
    return str(folder)


def check(project, *cases):
    """Each case is a call and its result; or, after a `~`, a part of its result."""
    project.run([*(each for each, _ in cases), DONE]).exits(0)
    for (_, wanted), result in zip(cases, project.results, strict=True):
        if wanted.startswith("~"):
            assert wanted[1:] in result
        else:
            assert result == wanted


@pytest.mark.parametrize("in_repository", [True, False])
def test_both_programs_give_the_same_results(project, programs, in_repository):
    project.write(FILES | {"wide.js": "x" * 100_000 + "middle" + "x" * 100_000})
    project.env["PATH"] = programs
    if not in_repository:
        shutil.rmtree(project.root / ".git")
    in_src = "src/a.py\n2:two needle\nsrc/odd\\n\\xe9.txt\n1:caf\ufffd needle"
    check(
        project,
        (call("grep", text="needle"), f".github/ci.yml\n1:needle\n{in_src}"),
        (call("grep", text="NEEDLE", path="src", case_sensitive=False), in_src),
        (call("grep", text="needle", file_pattern="*.py"), "src/a.py\n2:two needle"),
        (call("grep", text="needle", path="build"), "build/out.py\n1:needle"),
        (call("grep", text="needle", path="src/debug.log"), "src/debug.log\n1:needle"),
        (call("grep", text="--flag $(x)"), "src/a.py\n6:--flag $(x)"),
        (call("grep", text="needle", max_results=1), "~1:needle\n[More than 1 matches."),
        (call("grep", text="middle"), f"wide.js\n1:…{'x' * 149}middle{'x' * 145}…"),
        (call("grep", text="refs/heads"), "~No matches"),
        (
            call("search_code", pattern=r"^(one|five)\s?$", context_lines=1),
            "src/a.py\n1:one\n2-two needle\n4-four\n5:five\n6---flag $(x)",
        ),
        (call("search_code", pattern="two(?= )", context_lines=0), "src/a.py\n2:two needle"),
        (call("search_code", pattern="a("), "~Invalid regex"),
    )


def test_listings_leave_out_what_is_ignored(project):
    project.write(FILES | {f"many/{number}": "" for number in range(600)})
    check(
        project,
        (call("list_files"), ".github/\n.gitignore\n.ignore\nREADME.md\nmany/\nsrc/"),
        (call("list_files", path="src"), "src/a.py\nsrc/b.bin\nsrc/odd\\n\\xe9.txt"),
        (call("list_files", path="build"), "build/.gitignore\nbuild/out.py"),
        (call("list_files", recursive=True), "~[The rest is cut."),
        (call("find_files", pattern="*.{py,yml}"), ".github/ci.yml\nsrc/a.py"),
        (call("find_files", pattern="src/**/[!a].*"), "src/b.bin"),
        (call("find_files", pattern="*.rs"), "~No files found"),
        (call("find_files", pattern="*", path="absent"), "~No such file"),
    )


def test_brackets_in_a_glob_also_match_themselves(project):
    project.write({"app/[user-id]/[...slug].tsx": "needle\n", "app/b.tsx": ""})
    page = "app/[user-id]/[...slug].tsx"
    check(
        project,
        (call("find_files", pattern="[...slug].tsx"), page),
        (call("grep", text="needle", file_pattern="app/[user-id]/*.tsx"), f"{page}\n1:needle"),
        (call("find_files", pattern="[a-c].tsx"), "app/b.tsx"),
        (call("find_files", pattern="[!]"), "~No files found in '.'."),
    )


def test_a_search_runs_no_configured_program_and_ends_on_a_halt(project, programs, monkeypatch):
    project.commit({".gitattributes": "* diff=spy\n", "a": "needle\n" * 200_000})
    project.write({"spy": "#!/bin/sh\n: > ran\n", "rgrc": "--pre=./spy\n"})
    (project.root / "spy").chmod(0o755)
    project.git("config", "core.fsmonitor", "./spy")
    project.git("config", "diff.spy.textconv", "./spy")
    monkeypatch.setenv("RIPGREP_CONFIG_PATH", str(project.root / "rgrc"))
    monkeypatch.setenv("PATH", programs)
    halt = Halt()
    found = search_text(
        SearchQuery("needle", True, True, 0, None), FileTree(project.root, project.root), halt
    )
    assert next(found).text == "needle"
    halt.trip(Fault(catalog.INTERRUPTED, "Stopped."))
    with pytest.raises(Fault, match="Stopped"):
        list(found)
    assert not project.has("ran")
