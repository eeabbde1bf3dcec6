"""Finding and reading skills."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.documents import read_text
from pawl.tools.skills import FOLDERS

FILE = "SKILL.md"

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_DESCRIPTION_CHARACTERS = 1024


class Skill(Struct, frozen=True):
    name: str
    description: str
    globs: tuple[str, ...]
    body: str
    file: Path
    hats: tuple[str, ...] = ()
    backends: tuple[str, ...] = ()
    """In a hats run, only these hats and workers are told of it. Empty: all are."""


class _FrontMatter(Struct, frozen=True):
    """The format has more keys, and each agent adds its own."""

    name: str | None = None
    description: str | None = None
    globs: tuple[str, ...] | str | None = None
    hats: tuple[str, ...] | str | None = None
    backends: tuple[str, ...] | str | None = None


def find_skills(
    root: Path, complain: Callable[[Fault], object], folders: Iterable[str] = FOLDERS
) -> dict[str, Skill]:
    """By name; the first folder that has a name wins. One that cannot be used is left out."""
    skills: dict[str, Skill] = {}
    for file in (file for folder in folders for file in _files(root / folder)):
        try:
            skill = read_skill(file, root)
            skills.setdefault(skill.name, skill)
        except Fault as fault:
            complain(fault)
    return skills


def read_skill(file: Path, root: Path) -> Skill:
    # A link in a cloned repository could name any file of the user's.
    target = file.resolve()
    if not target.is_relative_to(root) or target.suffix != ".md":
        raise Fault(catalog.SKILL_UNUSABLE, f"{file} is a link to {target}, which is not followed.")
    try:
        text = read_text(file)
    except Fault as fault:
        raise Fault(catalog.SKILL_UNUSABLE, fault.evidence) from fault
    fenced = _FRONT_MATTER.match(text)
    head = _front_matter(fenced[1], file) if fenced else _FrontMatter()
    body = text[fenced.end() if fenced else 0 :].strip()
    description = head.description or body.partition("\n")[0].lstrip("# ")
    return Skill(
        head.name or (file.parent.name if file.name == FILE else file.stem),
        " ".join(description.split())[:_DESCRIPTION_CHARACTERS],
        _listed(head.globs),
        body,
        file,
        _listed(head.hats),
        _listed(head.backends),
    )


def _listed(given: tuple[str, ...] | str | None) -> tuple[str, ...]:
    return tuple(map(str.strip, given.split(",") if isinstance(given, str) else given or ()))


def _files(folder: Path) -> Iterator[Path]:
    """Each `NAME/SKILL.md` and `NAME.md`."""
    for entry in sorted(folder.glob("[!.]*")):
        file = entry if entry.suffix == ".md" else entry / FILE
        if os.path.isfile(file) and file.name != "README.md":
            yield file


def _front_matter(text: str, file: Path) -> _FrontMatter:
    from pawl.settings import yaml_reader

    try:
        return msgspec.convert(yaml_reader.parse(text.encode()) or {}, _FrontMatter)
    except (yaml_reader.Unreadable, msgspec.ValidationError) as error:
        raise Fault(catalog.SKILL_UNUSABLE, f"{file}: bad front matter: {error}") from error
