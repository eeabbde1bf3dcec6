"""Refusing git commands that would destroy the user's uncommitted work, stashes or history.

The check reads the command's text and the repository as it is now. It allows what it cannot parse,
since `workspace.backup` and the snapshots cover that.
"""

import codecs
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.events import GitChanged
from pawl.tools.command_policy import find_invocations
from pawl.tools.context import AttemptContext
from pawl.workspace.changes.restore_user_work import find_own_stashes
from pawl.workspace.files import format_names
from pawl.workspace.git.command import split_names
from pawl.workspace.process.shell_syntax import Arguments
from pawl.workspace.snapshots.filter import SnapshotFilter, is_under_any
from pawl.workspace.snapshots.repository import UserRepository

_MAX_NAMED_PATHS = 5
_QUERY_SECONDS = 60
_QUERY_ENV = {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
_STATUS = ("status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=all")
_DEPENDENCIES = {".venv", "node_modules"}
_HISTORY_PATHS = ("objects", "objects/pack", "refs", "refs/heads", "packed-refs", "HEAD")

# Patterns for the two letters that `git status --porcelain` prints for a path.
_TRACKED, _STAGED, _UNSTAGED, _ONLY_IN_INDEX = r"\w.|.\w", r"\w.", r".\w", r"\w\w"

_UNDO_ADVICE = (
    "To undo your own changes, name only files that you alone changed (git restore -- PATH), "
    "or edit them back."
)
_STASH_ADVICE = (
    "To stash your own changes, name only files that you alone changed (git stash push -- PATH). "
    "To see the committed code, use git show HEAD:PATH, or unpack git archive HEAD in a "
    "temporary folder."
)
_CLEAN_ADVICE = "Remove what you made by name (rm PATH, or git clean -fd -- PATH)."


def check_command(
    command: str, folder: Path, env: Mapping[str, str], context: AttemptContext
) -> None:
    """Raise a `Fault` if `command`, started in `folder`, would harm the user's checkout."""
    if context.baseline.tracker.is_private:
        return  # A worktree of pawl's holds nothing of the user's.
    with context.baseline.snapshots.open_repository() as store:
        repository = store.user
    if repository:
        check = _UserWorkCheck(context, repository, env)
        for place, program, arguments in find_invocations(command, folder):
            if program == "git":
                check.git(place, arguments)
            elif program in ("rm", "mv"):
                paths = Arguments(arguments).operands
                check.check_removal(place, paths if program == "rm" else paths[:-1])


class _UserWorkCheck:
    """Checks the parts of one command line in order, and tracks what they do to the stash."""

    def __init__(
        self, context: AttemptContext, repository: UserRepository, env: Mapping[str, str]
    ) -> None:
        self._context, self._repository, self._env = context, repository, env
        self._folder = context.root
        self._stashes: list[bool] | None = None
        self._has_committed = False

    def check_removal(self, folder: Path, paths: list[str]) -> None:
        """Raise a `Fault` if removing these paths would destroy the repository's history."""
        common = self._repository.common.resolve()
        vital = [self._repository.top / ".git", common, *(common / name for name in _HISTORY_PATHS)]
        for path in paths:
            target = Path(os.path.normpath(folder / os.path.expanduser(path)))
            # As in the shell, a wildcard does not match a leading dot.
            if any(
                each.parent == target.parent.resolve()
                and fnmatchcase(each.name, target.name)
                and each.name.startswith(".") == target.name.startswith(".")
                for each in vital
            ):
                raise _user_work_fault(
                    f"{path} holds the user's history. Leave it in place; if you need a new "
                    "repository, make one in a temporary folder."
                )

    def git(self, folder: Path, words: list[str]) -> None:
        """Raise a `Fault` if git, run in `folder` with these words, would destroy user work."""
        while words and words[0].startswith("-"):
            option, *words = words
            if option.startswith(("--git-dir", "--work-tree")):
                return
            if option in ("-C", "-c") and words:
                value, *words = words
                folder = folder / os.path.expanduser(value) if option == "-C" else folder
        name, *words = words or [""]
        check_subcommand = {
            "checkout": self._checkout,
            "clean": self._clean,
            "commit": self._commit,
            "reset": self._reset,
            "restore": self._restore,
            "stash": self._stash,
            "switch": self._switch,
        }.get(name, self._abort_or_skip if {"--abort", "--skip"}.intersection(words) else None)
        if check_subcommand and not {"-h", "--help"}.intersection(words):
            self._folder = folder
            top = self._query_git("rev-parse", "--show-toplevel")
            if top == os.fsencode(f"{self._repository.top}\n"):
                check_subcommand(words)

    def _commit(self, _: list[str]) -> None:
        self._has_committed = True  # What is uncommitted after that cannot be told beforehand.

    def _abort_or_skip(self, _: list[str]) -> None:
        """Refuse to abort or skip in a merge, rebase or the like that the user began."""
        self._context.baseline.take_snapshot(quickly=True)
        history = self._context.baseline.tracker.history
        changes = (entry for entry in history.entries if isinstance(entry, GitChanged))
        is_own = any(change.after.operation and not change.before.operation for change in changes)
        if history.git and history.git.operation and not is_own:
            raise _user_work_fault(
                f"the user began this {history.git.operation}. Leave it in progress."
            )

    def _reset(self, words: list[str]) -> None:
        if Arguments(words).has("--hard"):
            self._refuse_if_users("git reset --hard", self._status(_TRACKED), _UNDO_ADVICE)

    def _switch(self, words: list[str]) -> None:
        if Arguments(words, "-c", "-C").has("-f", "--force", "--discard-changes"):
            advice = "Switch without discarding: git carries uncommitted changes along."
            self._refuse_if_users("git switch", self._status(_TRACKED), advice)

    def _checkout(self, words: list[str]) -> None:
        given = Arguments(words, "-b", "-B", "--orphan", "--conflict")
        paths, letters = given.operands, _UNSTAGED
        if paths and self._query_git("rev-parse", "-q", "--verify", f"{paths[0]}^{{tree}}"):
            paths, letters = paths[1:], _TRACKED
        if paths and (changed := self._status(letters, paths)):
            self._refuse_if_users("git checkout", changed, _UNDO_ADVICE)
        elif given.has("-f", "--force") and not (
            paths and self._query_git("ls-files", "--", *paths)
        ):
            self._refuse_if_users("git checkout --force", self._status(_TRACKED), _UNDO_ADVICE)

    def _restore(self, words: list[str]) -> None:
        given = Arguments(words, "-s", "--source")
        if given.has("-S", "--staged"):
            letters = _TRACKED if given.has("-W", "--worktree") else _ONLY_IN_INDEX
        else:
            letters = _TRACKED if given.has("-s", "--source") else _UNSTAGED
        if given.operands:
            self._refuse_if_users(
                "git restore", self._status(letters, given.operands), _UNDO_ADVICE
            )

    def _clean(self, words: list[str]) -> None:
        given = Arguments(words, "-e", "--exclude")
        if given.has("-n", "--dry-run", "-i", "--interactive"):
            return
        options = [word for word in given.options if word not in ("-q", "--quiet")]
        listing = self._query_git("clean", "-n", *options, "--", *given.operands)
        removed = {
            os.path.relpath(self._folder.resolve() / name, self._repository.top)
            + "/" * name.endswith("/")
            for name in map(_unquote, re.findall(rb"(?m)^Would remove (.*)", listing))
        }
        found = self._status(r"\?\?|!!", ignored=True) if removed else {}
        lost = {path: letters for path, letters in found.items() if is_under_any(path, removed)}
        ignored = {path for path, letters in found.items() if letters == "!!"}
        lost |= {path: "!!" for path in removed if is_under_any(path, ignored)}
        self._refuse_if_users("git clean", lost, _CLEAN_ADVICE)

    def _stash(self, words: list[str]) -> None:
        action = words.pop(0) if words and not words[0].startswith("-") else "push"
        given = Arguments(words, "-m", "--message")
        if action in ("push", "save"):
            self._push(given, given.operands if action == "push" else [])
        elif action in ("pop", "apply", "drop", "branch", "clear"):
            self._use_stash(action, given.operands[action == "branch" :])

    def _push(self, given: Arguments, paths: list[str]) -> None:
        everything = given.has("-a", "--all")
        letters = _STAGED if given.has("-S", "--staged") else _TRACKED
        if everything or given.has("-u", "--include-untracked"):
            letters = ".."
        taken = self._status(letters, paths, ignored=everything)
        self._refuse_if_users("git stash", taken, _STASH_ADVICE)
        if taken:
            self._stash_list().insert(0, False)

    def _use_stash(self, action: str, names: list[str]) -> None:
        entries = self._stash_list()
        named = re.fullmatch(r"(?:refs/)?stash(?:@\{(\d+)\})?|(\d{1,4})", [*names, "0"][0])
        if not named:
            return
        index = int(named[1] or named[2] or 0)
        used = slice(None) if action == "clear" else slice(index, index + 1)
        if any(entries[used]):
            raise _user_work_fault(
                f"git stash {action} would act on a stash entry that the user made. Leave it "
                "alone, and name your own entries as git stash list shows them. git stash makes "
                "no entry when nothing has changed, so there is then nothing to pop."
            )
        if action != "apply":
            del entries[used]

    def _stash_list(self) -> list[bool]:
        """Return, for each entry from the newest, whether the user made it."""
        if self._stashes is None:
            commits = self._query_git("stash", "list", "--format=%H").decode().split()
            own = find_own_stashes(self._context.baseline.tracker) if commits else set()
            self._stashes = [commit not in own for commit in commits]
        return self._stashes

    def _refuse_if_users(self, command: str, lost: dict[str, str], advice: str) -> None:
        """Raise a `Fault` if any path in `lost` holds the user's work."""
        user_paths = sorted(path for path, letters in lost.items() if self._is_users(path, letters))
        if user_paths:
            names = format_names(user_paths, _MAX_NAMED_PATHS)
            raise _user_work_fault(
                f"{command} would take away the user's uncommitted work or data: {names}. {advice}"
            )

    def _is_users(self, path: str, letters: str) -> bool:
        baseline, file = self._context.baseline, self._repository.top / path
        if self._has_committed and letters not in ("??", "!!"):
            return False
        baseline.wait()
        name = os.path.relpath(file, self._context.root)
        if letters in ("??", "!!"):
            if _DEPENDENCIES.intersection(file.relative_to(self._repository.top).parts):
                return _is_older(file, baseline.snapshots.first_snapshot_time())
            is_cache = not SnapshotFilter(self._repository.top, "", (), ()).exclude_generated(
                [path]
            )
            # pawl's own folders hide themselves with a .gitignore that ignores itself.
            if is_cache or (letters, file.name) == ("!!", ".gitignore"):
                return False
        if name.startswith("../"):
            return True
        if letters == "!!" and path.endswith("/"):
            was_there = is_under_any(f"{name}/", set(baseline.snapshots.list_left_out()))
            return was_there and any(files for _, _, files in os.walk(file))
        return not baseline.holds_only_own_work(name)

    def _status(
        self, letters: str, paths: list[str] | None = None, *, ignored: bool = False
    ) -> dict[str, str]:
        """Return the paths whose status matches `letters`, from the top of the repository."""
        listing = self._query_git(*_STATUS, *["--ignored=matching"] * ignored, "--", *paths or ())
        return {each[3:]: each[:2] for each in split_names(listing) if re.match(letters, each[:2])}

    def _query_git(self, *arguments: str) -> bytes:
        """Return git's output, or nothing if it fails.

        It runs in the sandbox, since git may start filter programs.
        """
        output = bytearray()
        ended = self._context.shells.commands.run(
            ["git", "-C", str(self._folder), *arguments],
            cwd=self._context.root,
            halt=self._context.halt,
            timeout=_QUERY_SECONDS,
            stdout=output.extend,
            stderr=lambda _: None,
            env={**self._env, **_QUERY_ENV},
        )
        return b"" if ended.status else bytes(output)


def _is_older(path: Path, time: float) -> bool:
    """Return whether `path`, or something directly in it, has not changed since `time`."""
    with suppress(OSError):
        return path.lstat().st_ctime <= time or any(
            entry.lstat().st_ctime <= time for entry in path.iterdir()
        )
    return False


def _unquote(name: bytes) -> str:
    """Decode a path that git may have printed as a C string."""
    if name.startswith(b'"'):
        name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
    return os.fsdecode(name)


def _user_work_fault(reason: str) -> Fault:
    return Fault(catalog.USER_WORK_AT_RISK, f"Nothing in this command was run: {reason}")
