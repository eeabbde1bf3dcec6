"""The tools that list and find files, and those that search for text in files."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import cache
from typing import Annotated

from msgspec import Meta

from pawl.tools.arguments import Effect
from pawl.tools.context import AttemptContext
from pawl.tools.file_access import escape_path, explain_os_errors, require_text, unusable_file_fault
from pawl.tools.file_walk import FileTree
from pawl.tools.paging import join_within_limit
from pawl.tools.text_search import SearchHit, SearchQuery, search_text
from pawl.tools.tool import Action
from pawl.workspace.files import resolve_in_workspace
from pawl.workspace.globs import matches

_MAX_PATHS = 500
_NARROW_ADVICE = "Narrow the path or the pattern."
_IGNORED_NOTE = "Ignored files are left out unless path names them."


class _Lookup(Action, frozen=True, kw_only=True):
    """The base of the tools that list or search what lies at or below `path`."""

    effect = Effect.READS

    path: str = "."

    def check_allowed(self, context: AttemptContext) -> None:
        resolve_in_workspace(context.root, self.path)

    def _list(self, context: AttemptContext, pattern: str | None, recursive: bool) -> str:
        with explain_os_errors(self.path):
            start = resolve_in_workspace(context.root, self.path)
            if start.is_file():
                raise unusable_file_fault(
                    self.path, "is a file, not a folder. Read it with read_file."
                )
            wanted = _path_filter(pattern, str(start.relative_to(context.root)))
            walk = FileTree(context.root, start).walk(recursive, context.halt)
            paths = (path for path in walk if wanted(path) and not context.guard.is_hidden(path))
            listing = join_within_limit(
                map(escape_path, paths), context.result_bytes, _NARROW_ADVICE, _MAX_PATHS
            )
        return listing or f"No files found in {self.path!r}. {_IGNORED_NOTE}"

    def _search(self, context: AttemptContext, query: SearchQuery, max_results: int) -> str:
        with explain_os_errors(self.path):
            start = resolve_in_workspace(context.root, self.path)
            if not start.is_dir():
                require_text(start, self.path)
            tree = FileTree(context.root, start)
            wanted = _path_filter(query.file_pattern, str(start.relative_to(context.root)))
            # rg and git differ on which ignore files count, so the tree filters their results.
            covers = cache(lambda path: wanted(path) and not tree.excludes(context.root / path))
            with closing(search_text(query, tree, context.halt)) as found:
                covered = (
                    hit
                    for hit in found
                    if covers(hit.path) and not context.guard.is_hidden(hit.path)
                )
                lines = _format_hits(covered, max_results, query.context_lines)
                result = join_within_limit(lines, context.result_bytes, _NARROW_ADVICE)
        return result or f"No matches in {self.path!r}. {_IGNORED_NOTE}"


class ListFiles(_Lookup, frozen=True):
    """List a folder. pattern is a glob."""

    name = "list_files"

    pattern: str | None = None
    recursive: bool = False

    def run(self, context: AttemptContext) -> str:
        names_subfolder = "/" in (self.pattern or "").rstrip("/")
        return self._list(context, self.pattern, self.recursive or names_subfolder)


class FindFiles(_Lookup, frozen=True):
    """Find files at any depth by a glob on name or path."""

    name = "find_files"

    pattern: str

    def run(self, context: AttemptContext) -> str:
        return self._list(context, self.pattern, recursive=True)


class SearchCode(_Lookup, frozen=True):
    """Search lines by regex. file_pattern is a glob. Skips ignored files."""

    name = "search_code"

    pattern: str
    file_pattern: str | None = None
    max_results: Annotated[int, Meta(ge=1, le=200)] = 20
    context_lines: Annotated[int, Meta(ge=0, le=10)] = 2
    case_sensitive: bool = True

    def run(self, context: AttemptContext) -> str:
        query = SearchQuery(
            self.pattern,
            is_literal=False,
            case_sensitive=self.case_sensitive,
            context_lines=self.context_lines,
            file_pattern=self.file_pattern,
        )
        return self._search(context, query, self.max_results)


class Grep(_Lookup, frozen=True):
    """Search lines for literal text."""

    name = "grep"

    text: str
    file_pattern: str | None = None
    max_results: Annotated[int, Meta(ge=1, le=500)] = 30
    case_sensitive: bool = True

    def run(self, context: AttemptContext) -> str:
        query = SearchQuery(
            self.text,
            is_literal=True,
            case_sensitive=self.case_sensitive,
            context_lines=0,
            file_pattern=self.file_pattern,
        )
        return self._search(context, query, self.max_results)


def _format_hits(found: Iterable[SearchHit], max_results: int, context_lines: int) -> Iterator[str]:
    """Yield each file's name, then `12:text` for each match and `13-text` for its context."""
    path, matches, context_ends = None, 0, 0
    for hit in found:
        is_trailing = not hit.is_match and hit.path == path and hit.line <= context_ends
        if matches == max_results and not is_trailing:
            yield f"[More than {matches} matches. Raise max_results, or narrow the search.]"
            return
        if hit.path != path:
            path = hit.path
            yield escape_path(path)
        if hit.is_match:
            matches, context_ends = matches + 1, hit.line + context_lines
        yield f"{hit.line}{':' if hit.is_match else '-'}{hit.text}"


def _path_filter(glob: str | None, start: str) -> Callable[[str], bool]:
    """Return a test for paths from the root. `glob` may be relative to the root or to `start`."""
    if not glob:
        return lambda path: True
    return lambda path: matches(glob, path) or matches(glob, path.removeprefix(f"{start}/"))
