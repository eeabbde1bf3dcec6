"""The files in the workspace that a hook's command runs. The model must not get to write them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pawl.workspace.process.shell_syntax import split

_INTERPRETER = r"(?:ba|da|z|k)?sh|source|\.|python[\d.]*|node|deno|bun|tsx|ruby|perl|php|pwsh|run"
_SCRIPT = r".+\.(?:sh|bash|py|[cm]?[jt]s|rb|pl|php|ps1|go)"
_WRAPPER = r"\w+=.*|-.*|[\d.]+[smh]?|env|exec|time|timeout|nice|nohup|if|then|else|do|!|\{"
_WORKSPACE = r"\$\{?(?:ARCHITECT_WORKSPACE|PWD)\b\}?|\$\(pwd\)"
_ROOT = "/\0"
"""Stands for the root while a command is split, since the real one may hold spaces or quotes."""


def scripts_of(command: str, root: Path) -> set[str]:
    """Paths from the root, of links and their targets. One that is missing must stay missing."""
    named = _run_by(re.sub(_WORKSPACE, _ROOT, command), root, root)
    files = {Path(find(file)) for file in named for find in (os.path.normpath, os.path.realpath)}
    inside = (file for file in files if file.is_relative_to(root) and not file.is_dir())
    return {str(file.relative_to(root)) for file in inside}


def _run_by(command: str, folder: Path, root: Path) -> Iterator[Path]:
    for part in split(command):
        words = [word.replace(_ROOT, str(root)) for word in part.words]
        while words and re.fullmatch(_WRAPPER, words[0]):
            del words[0]
        if words[:1] == ["cd"]:
            folder /= words[-1]
        elif words and "/" in words[0]:
            yield folder / words[0]
        for place, word in enumerate(words):
            if re.fullmatch(_INTERPRETER, os.path.basename(word)):
                yield from _interpreted(words[place + 1 :], folder, root)


def _interpreted(arguments: list[str], folder: Path, root: Path) -> Iterator[Path]:
    for option, word in zip(["", *arguments], arguments, strict=False):
        if re.fullmatch(r"-[a-z]*c", option):
            yield from _run_by(word, folder, root)
            return
        if option == "-m":
            module = word.replace(".", "/")
            yield from (folder / f"{module}{end}.py" for end in ("", "/__init__", "/__main__"))
            return
        if re.fullmatch(_SCRIPT, word) or os.path.isfile(folder / word):
            yield folder / word
            return
