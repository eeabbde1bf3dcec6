"""Files that are both judge and code: one version's judging part, in the other's body."""

import json
import posixpath
import re
from collections.abc import Callable, Collection

from pawl.proof import makefiles
from pawl.proof.file_kinds import sounds_like_a_check
from pawl.proof.gate_scripts import package

Graft = Callable[[str, str, Collection[str]], str]
"""From the text that gives the body, the one that gives the judging part, and the gate's goals."""

_PACKAGE_KEYS = ("jest", "mocha", "vitest", "ava", "tap", "c8", "nyc", "eslintConfig", "config")
_JUDGING_SECTION = (
    r"\s*\[+\s*(?:tool\s*\]|(?:tool[.:])?[\"']?"
    r"(?:pytest|coverage|ruff|mypy|pyright|pylint|flake8|tox|poe|test|lints)\b)"
)
_RUST_TESTS = r"(?ms)^#\[cfg\(test\)\]\s*(?:pub )?mod \w+ \{(?:[^\n]*\}$|.*?^\})\n?"


def graft_for(path: str) -> Graft | None:
    name = posixpath.basename(path)
    if name == "package.json":
        return _package
    if name in ("pyproject.toml", "setup.cfg", "Cargo.toml"):
        return _sections
    if name in makefiles.NAMES or name.endswith(".mk"):
        return _makefile
    return _rust if name.endswith(".rs") and "tests/" not in path else None


def _package(body: str, judging: str, goals: Collection[str]) -> str:
    def judges(script: str) -> bool:
        return script in goals and (script != "build" or not any(map(sounds_like_a_check, goals)))

    ours, theirs = package(body), package(judging)
    fields = {key: value for key, value in ours.items() if key not in _PACKAGE_KEYS}
    fields |= {key: theirs[key] for key in _PACKAGE_KEYS if key in theirs}
    scripts = {name: line for name, line in ours.get("scripts", {}).items() if not judges(name)}
    scripts |= {name: line for name, line in theirs.get("scripts", {}).items() if judges(name)}
    return json.dumps(fields | {"scripts": scripts}, indent=2) + "\n"


def _sections(body: str, judging: str, _goals: Collection[str]) -> str:
    def sections(text: str, *, that_judge: bool) -> list[str]:
        every = re.split(r"(?m)^(?=[ \t]*\[+[\w\"'. :*-]+\]+\s*(?:#.*)?$)", text)
        return [s.strip() for s in every if bool(re.match(_JUDGING_SECTION, s)) == that_judge]

    both = sections(body, that_judge=False) + sections(judging, that_judge=True)
    return "\n\n".join(both) + "\n"


def _makefile(body: str, judging: str, goals: Collection[str]) -> str:
    """Each block keeps its place, since make reads variables and the default goal in order."""
    names = makefiles.judging_names(body, goals) | makefiles.judging_names(judging, goals)
    waiting = [block for block in makefiles.blocks(judging) if names.intersection(block.names)]
    result = []
    for block in makefiles.blocks(body):
        if not names.intersection(block.names):
            result.append(block)
        elif twin := next((other for other in waiting if other.names == block.names), None):
            waiting.remove(twin)
            result.append(twin)
    variables = [block for block in waiting if not block.is_rule]
    rules = [block for block in waiting if block.is_rule]
    return "".join(block.text for block in variables + result + rules)


def _rust(body: str, judging: str, _goals: Collection[str]) -> str:
    code = re.sub(_RUST_TESTS, "", body).rstrip()
    return "\n\n".join([code, *map(str.strip, re.findall(_RUST_TESTS, judging))]) + "\n"
