"""Keep secrets, and files that git ignores, out of what a node pushes."""

import zlib
from pathlib import Path

from pawl.proof.secret_scan import find_secrets_in_diff
from pawl.secrets.known import Secrets
from pawl.settings.schema import Settings
from pawl.workspace.git.command import Git, split_names

_MAX_OBJECT_BYTES = 16 << 20


class PushScanner:
    """Scans snapshots and commits for secrets and ignored files before they are pushed."""

    def __init__(self, secrets: Secrets, settings: Settings) -> None:
        self.secrets, self._rules = secrets, settings.secrets
        self._clean_objects: set[Path] = set()

    def is_store_clean(self, store: Path) -> bool:
        """Return whether a snapshot store may be pushed.

        Every object is scanned, since a store keeps what the files no longer hold.
        """
        if any(store.glob("*.ignored")) or any(store.glob("objects/pack/*.pack")):
            return False
        for file in set(store.glob("objects/??/[0-9a-f]*")) - self._clean_objects:
            stream = zlib.decompressobj()
            with file.open("rb") as source:
                data = stream.decompress(source.read(_MAX_OBJECT_BYTES), _MAX_OBJECT_BYTES)
            text = data.partition(b"\0")[2].decode(errors="replace")
            # An object that is too large to check, or is damaged, stays on the node.
            if not stream.eof or self._paths_with_secrets(
                "@@ -0,0 +1 @@\n+" + text.replace("\n", "\n+")
            ):
                return False
            self._clean_objects.add(file)
        return True

    def find_blocked_paths(self, git: Git, start: str, end: str) -> list[str]:
        """Return the paths that are ignored or hold a secret in any commit of `start..end`.

        A path counts even if a later commit fixes it.
        """
        paths: set[str] = set()
        for commit in git.run_text("rev-list", f"{start}..{end}").split():
            show = ("diff-tree", "-r", "-m", "--root", "--no-commit-id", commit)
            paths |= self._paths_with_secrets(
                git.run(*show, "-p", "-U0", "--text").decode(errors="replace")
            )
            added = git.run(*show, "-z", "--name-only", "--diff-filter=A")
            ignored = git.run_unchecked("check-ignore", "--no-index", "-z", "--stdin", stdin=added)
            paths.update(split_names(ignored.stdout))
        return sorted(paths)

    def _paths_with_secrets(self, diff: str) -> set[str]:
        return {
            each.path
            for each in find_secrets_in_diff(diff, self.secrets.redactor.placeholders, self._rules)
        }
