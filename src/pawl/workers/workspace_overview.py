"""A short listing of the workspace, for the system prompt."""

import os
from collections import deque
from collections.abc import Iterator
from itertools import islice

from pawl.tools.context import AttemptContext
from pawl.tools.file_access import printable
from pawl.tools.file_walk import Tree
from pawl.workspace.globs import matches
from pawl.workspace.snapshots.filter import LITTER_FOLDERS

_MOST_ENTRIES = 200


def overview(context: AttemptContext) -> str:
    paths = list(islice(_nearest_first(context), _MOST_ENTRIES + 1))
    lines = sorted(map(printable, paths[:_MOST_ENTRIES]))
    if len(paths) > _MOST_ENTRIES:
        lines.append("[There are more: use list_files or find_files.]")
    return "\n".join(["The workspace's files when you began:", *lines])


def _nearest_first(context: AttemptContext) -> Iterator[str]:
    indexer = context.settings.indexer
    patterns = (*LITTER_FOLDERS, *indexer.exclude_dirs, *indexer.exclude_patterns)
    folders = deque([context.root])
    while folders:
        for path in Tree(context.root, folders.popleft()).walk(recursive=False, halt=context.halt):
            if any(matches(pattern, path) for pattern in patterns):
                continue
            place = context.root / path
            if not os.access(place, os.R_OK):
                continue
            if path.endswith("/"):
                folders.append(place)
                yield path
            elif place.lstat().st_size <= indexer.max_file_size:
                yield path
