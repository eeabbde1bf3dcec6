"""Finding TODOs, stubs and other markers of unfinished work, for `pawl sweep`."""

from functools import cache
from pathlib import Path

from pawl.failures.halt import Halt
from pawl.secrets.files import holds_secrets
from pawl.tools.file_access import escape_path
from pawl.tools.file_walk import FileTree
from pawl.tools.text_search import SearchQuery, search_text

# A tag must be in capitals unless it opens a comment. A `placeholder=` attribute does not count.
_MARKERS = (
    r"\b(TODO|FIXME|HACK|XXX)\b",
    r"(#|//|/\*|<!--) *([Tt]odo|[Ff]ixme|[Hh]ack)\b",
    r"(^|[^\w./:-])([Ss]tub(bed)?|STUB|[Pp]laceholder|PLACEHOLDER)( [^=]| ?$|[.!](\W|$))",
    r"\b([Mm]ock|[Ff]ake|[Dd]ummy) data\b",
    r"\b[Nn]ot (yet )?implemented\b",
    r"\b(raise|throw new) NotImplemented",
    r"\b(todo|unimplemented)!\(",
)


def find_markers(root: Path) -> list[str]:
    """Return `path:line:text` for each marker in the files that are neither ignored nor secret."""
    query = SearchQuery(
        "|".join(_MARKERS),
        is_literal=False,
        case_sensitive=True,
        context_lines=0,
        file_pattern=None,
    )
    tree = FileTree(root, root)
    is_searched = cache(
        lambda path: not (tree.excludes(root / path) or holds_secrets(Path(path).name))
    )
    found = [hit for hit in search_text(query, tree, Halt()) if is_searched(hit.path)]
    found.sort(key=lambda hit: (hit.path, hit.line))
    return [f"{escape_path(hit.path)}:{hit.line}:{hit.text.strip()}" for hit in found]
