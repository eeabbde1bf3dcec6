"""Find a repository's git folders, and the files in it that can make git run programs."""

import os
from collections.abc import Iterator
from pathlib import Path

from pawl.workspace.git.command import Git, split_names

PRIVATE_REPOSITORIES = "pawl-worktrees"
"""The folder, in the user's git folder, that holds the git folders of pawl's worktrees."""
_CONTROL_NAMES = ("config", "config.worktree", "commondir", "hooks")


def git_folders(root: Path) -> list[Path]:
    """Return the git folders that a commit in `root` writes to.

    Those of a linked worktree or a submodule lie outside `root`.
    """
    return _with_common(_follow_pointer(root / ".git", "gitdir: "))


def user_git_folders(root: Path) -> list[Path]:
    """Return the user's git folders if `root` lies in one of pawl's worktrees."""
    own = next(filter(None, map(git_folders, (root, *root.parents))), [])
    stores = (each for folder in own for each in folder.parents)
    users = (store.parent for store in stores if store.name == PRIVATE_REPOSITORIES)
    return [folder for user in users for folder in _with_common(user)]


def find_control_paths(root: Path) -> set[Path]:
    """Return the paths of git's hooks and config, whether or not they exist yet.

    For a link, both the link and its target are returned.
    """
    found = {root / ".git"} if (root / ".git").is_file() or (root / ".git").is_symlink() else set()
    for folder in _with_nested(git_folders(root) or [root / ".git"] * (not found)):
        found |= {folder / name for name in _CONTROL_NAMES}
    found |= {*_paths_in_config(root), *_submodule_control_paths(root)}
    found |= {hook for folder in found for hook in _entries(folder) if hook.is_symlink()}
    links = {Path(os.path.realpath(path.parent), path.name) for path in found}
    found = links | {Path(os.path.realpath(path)) for path in found}
    return {path for path in found if not root.is_relative_to(path)}


def _with_common(own: Path) -> list[Path]:
    """Return this git folder and its common folder, or nothing if it is not a git folder."""
    if not (own / "HEAD").is_file():
        return []
    return [own, _follow_pointer(own / "commondir")] if (own / "commondir").is_file() else [own]


def _follow_pointer(path: Path, prefix: str = "") -> Path:
    """Return the real path that a pointer file names, or that of `path` if it is no file."""
    if path.is_file():
        path = path.parent / os.fsdecode(path.read_bytes()).strip().removeprefix(prefix)
    return Path(os.path.realpath(path))


def _with_nested(folders: list[Path]) -> Iterator[Path]:
    """Yield these git folders, and those of their submodules and worktrees."""
    for folder in folders:
        yield folder
        kinds = ("modules", "worktrees", PRIVATE_REPOSITORIES)
        nested = [entry for kind in kinds for entry in _entries(folder / kind)]
        for entry in nested:
            if (entry / "HEAD").exists():
                yield from _with_nested([entry])
            else:  # A submodule's name may hold slashes.
                nested += _entries(entry)


def _paths_in_config(root: Path) -> Iterator[Path]:
    """Yield git's config files, the files that they include, and the hooks folder they set."""
    listing = split_names(_config(root, "--list", "--show-origin"))
    for origin, setting in zip(listing[::2], listing[1::2], strict=True):
        source = root / origin.removeprefix("file:")
        key, _, value = setting.partition("\n")
        value = os.path.expanduser(value)
        if origin.startswith("file:"):
            yield source
        if key.startswith(("include.", "includeif.")) and key.endswith(".path"):
            yield source.parent / value
        elif key == "core.hookspath" and value != os.devnull:
            hooks = root / value
            yield hooks.parent if hooks.name == "_" else hooks  # Husky's stubs run those above.


def _submodule_control_paths(root: Path) -> Iterator[Path]:
    if (root / ".gitmodules").is_file():
        for setting in split_names(_config(root, "-f", ".gitmodules", "--get-regexp", r"\.path$")):
            module = root / setting.partition("\n")[2]
            if (module / ".git").exists() and root in module.resolve().parents:
                yield from find_control_paths(module.resolve())


def _config(root: Path, *arguments: str) -> bytes:
    return Git(root).run_unchecked("config", "-z", *arguments).stdout


def _entries(folder: Path) -> list[Path]:
    return list(folder.iterdir()) if os.path.isdir(folder) else []
