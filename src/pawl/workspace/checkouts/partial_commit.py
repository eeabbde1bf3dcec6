"""Separates one edit to a file from the uncommitted edits that it was made on top of."""

from msgspec import Struct

from pawl.workspace.git.command import Git, split_names
from pawl.workspace.snapshots.versions import merge_lines


class PartialFile(Struct, frozen=True):
    """A file of which only one edit is committed, as entries for `update-index --index-info`."""

    committed: str
    """The file as HEAD has it, with the edit."""
    staged: str
    """The file as the user has staged it, with the edit."""


def build_partial_file(
    git: Git, path: str, before: bytes | None, after: bytes | None
) -> PartialFile | None:
    """Apply the edit from `before` to `after` to the committed and the staged version of a file.

    Return None if the edit overlaps the other edits, or if git does not know the file.
    """
    literal = f":(literal){path}"
    in_head = split_names(git.run("ls-tree", "-z", "HEAD", "--", literal))
    in_index = split_names(git.run("ls-files", "-sz", "--", literal))
    if before is None or after is None or not in_head or len(in_index) != 1:
        return None
    entries = []
    for listed, version in ((in_head[0], f"HEAD:{path}"), (in_index[0], f":0:{path}")):
        merged = merge_lines(git, git.run("cat-file", "blob", version), before, after)
        if merged is None:
            return None
        blob = git.run("hash-object", "-w", "--stdin", stdin=merged).decode().strip()
        entries.append(f"{listed.split()[0]} {blob}\t{path}")
    return PartialFile(*entries)
