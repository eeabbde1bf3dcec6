"""Plan Forge's hook files, translated into layers of the `hooks` settings."""

import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.documents import read_document, read_text
from pawl.settings.load import Layer, amend
from pawl.settings.schema import Settings
from pawl.settings.sections.base import Line, Seconds

FORGE_EVENTS = {
    "SessionStart": "session_start",
    "PreToolUse": "pre_tool_use",
    "PostToolUse": "post_tool_use",
    "Stop": "session_end",
    "PreCommit": "pre_commit",
}
"""Plan Forge's name for each hook event, and pawl's."""

_REGISTRY = ".github/hooks/plan-forge.json"
_BRANCH_GUARD = """\
[ "$PFORGE_ALLOW_MASTER_COMMIT" = 1 ] && exit
cd {root}
branch=$(git branch --show-current)
case $(git symbolic-ref -q --short refs/remotes/origin/HEAD):$branch in
  "origin/$branch:$branch" | :main | :master)
    echo "$branch is the default branch. Make another, or set PFORGE_ALLOW_MASTER_COMMIT=1."
    exit 2
esac"""

_Found = Iterator[tuple[str, dict[str, Any]]]
"""Hooks, each with our name for its event."""


class _Entry(Struct, frozen=True):
    type: Literal["command", "builtin"] = "command"
    name: str = ""
    command: Line | None = None
    timeout: Seconds = 30


class _Chain(Struct, frozen=True):
    chain: tuple[_Entry, ...] = ()


class _Registry(Struct, frozen=True):
    hooks: dict[str, tuple[_Entry, ...] | _Chain] = {}


def hook_layers(settings: Settings) -> list[Layer]:
    """One for each file. All came with the project, so they need trust."""
    root = Path(settings.workspace.root)
    found = {root / file: _fenced(root / file) for file in settings.plans.hook_files}
    if os.path.lexists(registry := root / _REGISTRY):
        found[registry] = _registered(registry, root)
    return [_layer(path, hooks) for path, hooks in found.items()]


def with_hooks(settings: Settings, layers: list[Layer]) -> Settings:
    """Unlike other layers, these add to the lists below them."""
    for layer in layers:
        settings = amend(settings, {f"hooks.{k}+": v for k, v in layer.get("hooks").items()})
    return settings


def _layer(path: Path, found: _Found) -> Layer:
    hooks: dict[str, list[dict[str, Any]]] = {}
    for event, hook in found:
        hooks.setdefault(event, []).append(hook | {"dialect": "plan-forge"})
    return Layer(str(path), {"hooks": hooks}, "found-file")


def _registered(path: Path, root: Path) -> _Found:
    try:
        registry = msgspec.convert(read_document(path) or {}, _Registry)
    except msgspec.ValidationError as error:
        raise Fault(catalog.CONFIG_INVALID, f"{path}: {error}") from None
    for name, entries in registry.hooks.items():
        event = _event(name, path)
        for entry in entries.chain if isinstance(entries, _Chain) else entries:
            hook = {"name": entry.name, "timeout": entry.timeout}
            if entry.type == "builtin":  # Before any work is paid for, and not at its commit.
                guard = _BRANCH_GUARD.format(root=shlex.quote(str(root)))
                yield "session_start", hook | {"command": guard}
            elif entry.command:
                yield event, hook | {"command": entry.command}
            else:
                _skip(path, f"a {name} hook with no command for this system")


def _fenced(path: Path) -> _Found:
    from markdown_it import MarkdownIt

    event = _event(path.stem, path)
    for token in MarkdownIt().parse(read_text(path)):
        language = "".join(token.info.lower().split()[:1])
        if language in ("bash", "sh", "shell"):
            yield event, {"name": path.name, "command": token.content}
        elif language in ("pwsh", "powershell"):
            _skip(path, f"a {language} fence")


def _event(name: str, path: Path) -> str:
    for theirs, ours in FORGE_EVENTS.items():
        if theirs.lower() == name.lower():
            return ours
    evidence = f"{path}: {name} is no hook event. They are: {', '.join(FORGE_EVENTS)}."
    raise Fault(catalog.CONFIG_INVALID, evidence)


def _skip(path: Path, what: str) -> None:
    print(f"pawl: {path}: skipping {what}", file=sys.stderr)
