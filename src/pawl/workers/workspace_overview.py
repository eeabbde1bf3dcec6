"""Lists the workspace's files briefly, for the system prompt."""

import os
from collections import deque
from collections.abc import Iterator
from itertools import islice

from pawl.tools.context import AttemptContext
from pawl.tools.file_access import escape_path
from pawl.tools.file_walk import FileTree
from pawl.workspace.globs import matches
from pawl.workspace.snapshots.filter import GENERATED_FOLDERS

_MAX_ENTRIES = 200


def describe_workspace(context: AttemptContext) -> str:
    """Return a list of the workspace's files. If there are many, it has those nearest the root."""
    paths = list(islice(_walk_breadth_first(context), _MAX_ENTRIES + 1))
    lines = sorted(map(escape_path, paths[:_MAX_ENTRIES]))
    if len(paths) > _MAX_ENTRIES:
        lines.append("[There are more: use list_files or find_files.]")
    return "\n".join(["The workspace's files when you began:", *lines])


def _walk_breadth_first(context: AttemptContext) -> Iterator[str]:
    indexer = context.settings.indexer
    patterns = (*GENERATED_FOLDERS, *indexer.exclude_dirs, *indexer.exclude_patterns)
    folders = deque([context.root])
    while folders:
        for path in FileTree(context.root, folders.popleft()).walk(
            recursive=False, halt=context.halt
        ):
            if any(matches(pattern, path) for pattern in patterns):
                continue
            absolute = context.root / path
            if not os.access(absolute, os.R_OK):
                continue
            if path.endswith("/"):
                folders.append(absolute)
                yield path
            elif absolute.lstat().st_size <= indexer.max_file_size:
                yield path
