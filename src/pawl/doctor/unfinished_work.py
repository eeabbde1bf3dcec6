"""Finding the marks of unfinished work."""

from functools import cache
from pathlib import Path

from pawl.failures.halt import Halt
from pawl.secrets.files import holds_secrets
from pawl.tools.file_access import printable
from pawl.tools.file_walk import Tree
from pawl.tools.text_search import Query, hits

# Only capitals count for the tags, and the attribute of a form's field is no placeholder.
_MARKS = (
    r"\b(TODO|FIXME|HACK|XXX)\b",
    r"(#|//|/\*|<!--) *([Tt]odo|[Ff]ixme|[Hh]ack)\b",
    r"(^|[^\w./:-])([Ss]tub(bed)?|STUB|[Pp]laceholder|PLACEHOLDER)( [^=]| ?$|[.!](\W|$))",
    r"\b([Mm]ock|[Ff]ake|[Dd]ummy) data\b",
    r"\b[Nn]ot (yet )?implemented\b",
    r"\b(raise|throw new) NotImplemented",
    r"\b(todo|unimplemented)!\(",
)


def sweep(root: Path) -> list[str]:
    """A `path:line:text` for each, from the files that are neither ignored nor secret."""
    query = Query(
        "|".join(_MARKS), is_literal=False, case_sensitive=True, context_lines=0, file_pattern=None
    )
    tree = Tree(root, root)
    covers = cache(lambda path: not (tree.hides(root / path) or holds_secrets(Path(path).name)))
    found = [hit for hit in hits(query, tree, Halt()) if covers(hit.path)]
    found.sort(key=lambda hit: (hit.path, hit.line))
    return [f"{printable(hit.path)}:{hit.line}:{hit.text.strip()}" for hit in found]
