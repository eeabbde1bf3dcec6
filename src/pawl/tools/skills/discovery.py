"""Finding a project's skills, and reading their files."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.documents import read_text
from pawl.tools.skills import SKILL_FOLDERS

SKILL_FILE = "SKILL.md"

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_MAX_DESCRIPTION_LENGTH = 1024


class Skill(Struct, frozen=True):
    """One skill: its instructions, and the front matter that says when they apply."""

    name: str
    description: str
    globs: tuple[str, ...]
    body: str
    file: Path
    hats: tuple[str, ...] = ()
    backends: tuple[str, ...] = ()
    """In a hats run, only these `hats` and workers are told of the skill. Empty means all."""


class _FrontMatter(Struct, frozen=True):
    """The front matter keys that pawl reads. The format and other agents define more."""

    name: str | None = None
    description: str | None = None
    globs: tuple[str, ...] | str | None = None
    hats: tuple[str, ...] | str | None = None
    backends: tuple[str, ...] | str | None = None


def find_skills(
    root: Path, on_fault: Callable[[Fault], object], folders: Iterable[str] = SKILL_FOLDERS
) -> dict[str, Skill]:
    """Return the skills in `folders` by name. The first folder that has a name wins.

    A skill that cannot be used is left out, and its fault is passed to `on_fault`.
    """
    skills: dict[str, Skill] = {}
    for file in (file for folder in folders for file in _find_skill_files(root / folder)):
        try:
            skill = read_skill(file, root)
            skills.setdefault(skill.name, skill)
        except Fault as fault:
            on_fault(fault)
    return skills


def read_skill(file: Path, root: Path) -> Skill:
    """Read one skill's file. Raise a `Fault` if it is invalid, or is a link out of `root`."""
    # A link in a cloned repository could name any file of the user's.
    target = file.resolve()
    if not target.is_relative_to(root) or target.suffix != ".md":
        raise Fault(catalog.SKILL_UNUSABLE, f"{file} is a link to {target}, which is not followed.")
    try:
        text = read_text(file)
    except Fault as fault:
        raise Fault(catalog.SKILL_UNUSABLE, fault.evidence) from fault
    fenced = _FRONT_MATTER.match(text)
    head = _parse_front_matter(fenced[1], file) if fenced else _FrontMatter()
    body = text[fenced.end() if fenced else 0 :].strip()
    description = head.description or body.partition("\n")[0].lstrip("# ")
    return Skill(
        head.name or (file.parent.name if file.name == SKILL_FILE else file.stem),
        " ".join(description.split())[:_MAX_DESCRIPTION_LENGTH],
        _as_tuple(head.globs),
        body,
        file,
        _as_tuple(head.hats),
        _as_tuple(head.backends),
    )


def _as_tuple(given: tuple[str, ...] | str | None) -> tuple[str, ...]:
    return tuple(map(str.strip, given.split(",") if isinstance(given, str) else given or ()))


def _find_skill_files(folder: Path) -> Iterator[Path]:
    """Yield each `NAME/SKILL.md` and `NAME.md` in a folder."""
    for entry in sorted(folder.glob("[!.]*")):
        file = entry if entry.suffix == ".md" else entry / SKILL_FILE
        if os.path.isfile(file) and file.name != "README.md":
            yield file


def _parse_front_matter(text: str, file: Path) -> _FrontMatter:
    from pawl.settings import yaml_reader

    try:
        return msgspec.convert(yaml_reader.parse(text.encode()) or {}, _FrontMatter)
    except (yaml_reader.YamlError, msgspec.ValidationError) as error:
        raise Fault(catalog.SKILL_UNUSABLE, f"{file}: bad front matter: {error}") from error
