import os
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pawl.workspace.git.diff import diff_against
from pawl.workspace.globs import covers, leads_into, matches, path_to_glob

from rig import DONE, shell


def joined(*pieces):
    names = st.lists(st.sampled_from(pieces), min_size=1, max_size=4).map("".join)
    return st.lists(names, min_size=1, max_size=3).map("/".join)


ODD_PATHS = joined(*"ab[]{},*?!-^\\ \né&~|", "[id]", "{a,b}", "**", "[!a]", "[z-a]")
PATHS = joined("a", "b", ".a")
GLOBS = joined("a", "b", ".a", "*", "?", "**", "[ab]", "[!a]")


@pytest.mark.parametrize(
    ("glob", "inside", "outside"),
    [
        ("*.{pem,key}", "a/id.key", "id.pub"),
        ("{.env,conf/*.{a,b}}", "deep/.env", "deep/conf/x.a"),
        ("{.env,conf/*.{a,b}}", "conf/x.b", "conf/x.c"),
        ("app/[id]/*.tsx", "app/[id]/page.tsx", "app/id/page.tsx"),
        ("{{name}}/*.{c,h}", "{{name}}/a.h", "name/a.h"),
        ("src/*.py", "src/a.py", "src/deep/a.py"),
        ("src/**/a.py", "src/a.py", "lib/src/a.py"),
        ("./a", "a", "b/a"),
        ("a[!x]b", "a-b", "a/b"),
    ],
)
def test_what_a_glob_matches(glob, inside, outside):
    assert matches(glob, inside)
    assert not matches(glob, outside)


@settings(max_examples=500)
@given(ODD_PATHS, st.booleans())
def test_a_path_matches_itself_and_covers_what_lies_beneath_it(path, broad):
    assert matches(path, path)
    assert covers(path, f"{path}/below", broad=broad)
    assert leads_into(f"{path}/*", f"{path}/") or path.startswith("**")


@given(ODD_PATHS, PATHS)
def test_an_escaped_path_has_no_wildcard(path, other):
    assert matches(path_to_glob(path), path)
    assert matches(path_to_glob(path), other) == (path == other)


@given(GLOBS, GLOBS, PATHS, st.booleans())
def test_braces_match_what_either_alternative_does(one, other, path, broad):
    either = covers(one, path, broad=broad) or covers(other, path, broad=broad)
    assert covers(f"{{{one},{other}}}", path, broad=broad) == either


@settings(max_examples=1000)
@given(st.sampled_from(["", "/", "./"]), GLOBS, st.sampled_from(["", "/"]), PATHS)
def test_a_guardrail_covers_whatever_fnmatch_finds_in_a_path_name_or_folder(lead, body, end, path):
    glob = (lead + body + end).removeprefix("./")
    places = [path, *map(str, PurePosixPath(path).parents[:-1])]
    whole = glob.lstrip("/") + "*" * len(end)
    if "/" in glob:
        pairs = [(place, each) for place in places for each in (whole, whole.replace("**/", ""))]
    else:
        pairs = [(path, glob), *((os.path.basename(place), glob) for place in places)]
    if any(fnmatchcase(*pair) for pair in pairs):
        assert covers(lead + body + end, path, broad=True)


def test_guardrails_hold_for_brackets_and_braces_even_in_an_ignored_folder(project):
    files = dict.fromkeys(["app/[id]/page.tsx", "id.pem", "keys/[eu]/a.txt", "target"], "keep\n")
    project.commit({".gitignore": "keys/\n"})
    project.write(files)
    (project.root / "link.key").symlink_to("target")
    globs = ["app/[id]/page.tsx", "*.{pem,key}", "{keys,certs}/[eu]/*"]
    project.config(guardrails={"protected_files": globs})
    project.write({"spoil.sh": "".join(f"echo x > '{name}'\n" for name in files)})
    project.run([shell("sh spoil.sh"), DONE])
    assert "File protected" in project.results[0]
    assert {name: project.read(name) for name in files} == files


def test_a_diff_for_the_model_leaves_out_sensitive_files(project):
    names = ["open.txt", "id.key", "sub/ID.PEM", "app/[id]/a.env"]
    project.commit(dict.fromkeys(names, "old\n"))
    project.write(dict.fromkeys(names, "new\n"))
    diff = diff_against("HEAD", project.root, ["*.{pem,key}", "app/[id]/*.env"])
    assert [name for name in names if name in diff] == ["open.txt"]
