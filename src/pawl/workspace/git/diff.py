"""Diffs the user's files against a ref, without running any program that git's config names."""

from collections.abc import Sequence
from pathlib import Path

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.workspace.git.command import Git, split_names
from pawl.workspace.globs import find_covering_glob

_PLAIN = ("--no-ext-diff", "--no-textconv", "--no-color", "--relative")
_SUBMODULE_COMMITS_ONLY = ("--ignore-submodules=dirty", "--submodule=short")


def diff_against(ref: str, root: Path, hidden: Sequence[str]) -> str:
    """Return the stat and the patch of tracked files, except those that match a `hidden` glob."""
    git = Git(root, {"GIT_ALLOW_PROTOCOL": "", "PAWL_EMPTY": ""}, catalog.CONFIG_INVALID)
    git.run("rev-parse", "--git-dir")  # Outside a repository, `git diff` compares paths.
    if not ref.strip() or ref.startswith("-"):
        raise Fault(catalog.CONFIG_INVALID, f"{ref!r} is not a git ref.")
    settings = ("-c", "diff.autoRefreshIndex=false", *_options_to_disable_filters(git))

    def diff(*options: str, excluded: Sequence[str] = ()) -> bytes:
        paths = (".", *(f":(exclude,literal){name}" for name in excluded))
        options = (*_PLAIN, *_SUBMODULE_COMMITS_ONLY, *options, "--end-of-options")
        done = git.run_unchecked(*settings, "diff", *options, ref, "--", *paths)
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip()
            raise Fault(catalog.CONFIG_INVALID, f"Cannot diff against {ref!r}: {reason}")
        return done.stdout

    names = split_names(diff("--name-only", "--no-renames", "-z")) if hidden else []
    excluded = [name for name in names if _is_hidden(name, hidden)]
    return diff("--stat", "--patch", excluded=excluded).decode(errors="replace")


def _options_to_disable_filters(git: Git) -> list[str]:
    found = git.run_unchecked("config", "-z", "--name-only", "--get-regexp", r"^filter\.")
    # Unlike `-c`, `--config-env` takes a name with `=` in it.
    return [f"--config-env={key}=PAWL_EMPTY" for key in split_names(found.stdout)]


def _is_hidden(name: str, globs: Sequence[str]) -> bool:
    """Return whether a glob matches. A model reads the diff, so any folder and any case count."""
    anywhere = (f"**/{glob.removeprefix('./').lstrip('/').lower()}" for glob in globs)
    return bool(find_covering_glob(globs, name) or find_covering_glob(anywhere, name.lower()))
