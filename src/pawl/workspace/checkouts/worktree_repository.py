"""Makes a worktree's git folder, which copies the user's refs and config and borrows objects."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pawl.workspace.git.command import Git, split_names
from pawl.workspace.snapshots.repository import UserRepository

NO_PUSH_URL = f"{os.devnull}/pushing-is-off-in-a-worktree/"
MAIN_CHECKOUT_KEY = "pawl.checkout"
_REFS = ("refs/heads", "refs/tags", "refs/remotes", "refs/notes", "refs/replace")
_NOT_COPIED = re.compile(
    r"core\.(bare|worktree)|extensions\.(refstorage|relativeworktrees|worktreeconfig)"
    r"|remote\..*\.pushurl"
)


def create(folder: Path, user: UserRepository, git: Git, head: str) -> None:
    """Make a git folder at `folder`. `git` runs in the user's checkout; `head` is HEAD's text."""
    for name in ("objects/info", "objects/pack", "refs/heads", "refs/tags", "info"):
        (folder / name).mkdir(parents=True)
    (folder / "objects/info/alternates").write_bytes(bytes(user.common / "objects") + b"\n")
    refs = git.run("for-each-ref", "--format=%(objectname) %(refname)", *_REFS)
    (folder / "packed-refs").write_bytes(refs)
    (folder / "config").touch(0o600)  # A remote's address may hold a token.
    (folder / "config").write_bytes(os.fsencode("".join(_config_entries(user, git))))
    (folder / "hooks").symlink_to(user.common / "hooks")
    shared = ((user.common, name) for name in ("info/attributes", "info/exclude", "shallow"))
    for source, name in (*shared, (user.folder, "info/sparse-checkout")):
        with suppress(FileNotFoundError):
            shutil.copyfile(source / name, folder / name)
    (folder / "HEAD").write_bytes(os.fsencode(f"{head}\n"))


def copy_lfs_files(folder: Path, user: UserRepository, git: Git) -> None:
    """Copy a worktree's new LFS files into the user's LFS store.

    The other direction needs no copy, since LFS reads the user's store by itself.
    """
    storage = os.fsdecode(git.run_unchecked("config", "lfs.storage").stdout).strip() or "lfs"
    for file in (folder / storage).glob("objects/??/??/*"):
        copy = user.common / storage / file.relative_to(folder / storage)
        if not copy.exists() and _is_named_after_its_content(file):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, temporary := copy.with_suffix(".pawl"))
            temporary.replace(copy)


def _is_named_after_its_content(file: Path) -> bool:
    import hashlib

    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest() == file.name


def _config_entries(user: UserRepository, git: Git) -> Iterator[str]:
    """Yield the worktree's config: the user's settings, with pushing turned off.

    They are copied, because an included setting, such as a push URL, cannot be unset.
    """
    listing = split_names(git.run("config", "-lz", "--show-scope", "--no-includes"))
    for scope, setting in zip(listing[::2], listing[1::2], strict=True):
        key, has_value, value = setting.partition("\n")
        if re.fullmatch(r"include(if\..*)?\.path", key):
            value = str(user.common / os.path.expanduser(value))
        if scope in ("local", "worktree") and not _NOT_COPIED.fullmatch(key):
            yield _format_setting(key, value if has_value else "true")
        if re.fullmatch(r"remote\..*\.url", key):
            yield _format_setting(key.removesuffix("url") + "pushurl", NO_PUSH_URL)
    yield _format_setting(
        f"url.{NO_PUSH_URL}.pushInsteadOf", ""
    )  # For a push to a path or an address.
    yield _format_setting("core.bare", "false")
    yield _format_setting(MAIN_CHECKOUT_KEY, str(user.top))


def _format_setting(key: str, value: str) -> str:
    section, _, rest = key.partition(".")
    subsection, has_subsection, name = rest.rpartition(".")
    heading = f"{section} {_quote(subsection)}" if has_subsection else section
    return f"[{heading}]\n\t{name} = {_quote(value)}\n"


def _quote(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
