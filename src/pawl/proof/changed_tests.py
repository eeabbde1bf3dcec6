"""Sorting an attempt's changes into what judges the work and what is judged."""

import posixpath
import re
from collections.abc import Callable

from pawl.proof import file_kinds, makefiles
from pawl.proof.gate_scripts import Reach
from pawl.proof.mixed_files import Graft, graft_for
from pawl.proof.snapshot_diff import Work

_EXECUTABLE = ("\x7fELF", "\udccf\udcfa\udced\udcfe")
_ENDS_TESTS = (
    r"SkipTest|\bpytest\.(?:skip|xfail|exit)\(|\bos\._exit\b|\bprocess\.exitCode = 0"
    r"|^(?:sys\.|process\.|raise System)?[eE]xit\(0?\)|\bprocess\.on\(.exit"
)
_PATCHES_OTHERS = r"^(?:\w+(?:\.\w+)+ *= |sys\.modules|setattr\(|pytest_plugins|def load_tests)"


class Judges:
    """The changes, as one gate sees them."""

    def __init__(self, command: str, work: Work, is_allowed: Callable[[str], bool]) -> None:
        self._work = work
        self.reach = Reach(command, work.old)
        self.whole: list[str] = []
        """Judges that were changed or deleted, and additions to the harness."""
        self.mixed: dict[str, Graft] = {}
        """Files whose judging part was changed."""
        self.added: list[str] = []
        """New tests, with their helpers and data."""
        self.allowed: list[str] = []
        self.code: list[str] = []
        for path in work.actions:
            self._sort(path)
        for path in filter(is_allowed, self.changed):
            self.allowed.append(path)
            if not self.mixed.pop(path, None):
                self.whole.remove(path)
        self.meddlers = [path for path in self.code + self.added if self._meddles(path)]
        """Code and new tests that look able to end, skip or rewire the other tests."""
        self.meddlers = [path for path in self.meddlers if not is_allowed(path)]

    @property
    def changed(self) -> list[str]:
        return sorted([*self.whole, *self.mixed])

    def grafted(self, *, old_judges: bool) -> dict[str, str]:
        """The mixed files, with their old judges and new code or the other way round."""
        body, judging = self._work.new, self._work.old
        if not old_judges:
            body, judging = judging, body
        return {
            path: graft(body(path) or "", judging(path) or "", self.reach.goals)
            for path, graft in self.mixed.items()
        }

    def _sort(self, path: str) -> None:
        action, graft = self._work.actions[path], graft_for(path)
        if posixpath.basename(path) in makefiles.NAMES and action != "modified":
            self.whole.append(path)
        elif graft and self._judging_part_changed(path, graft):
            self.mixed[path] = graft
        elif file_kinds.is_harness(path) or (path in self.reach.scripts and self._is_text(path)):
            self.whole.append(path)
        elif graft or not self._serves_tests(path):
            self.code.append(path)
        elif action != "created" or (path.endswith("/__init__.py") and self._work.new(path)):
            self.whole.append(path)
        else:
            self.added.append(path)

    def _serves_tests(self, path: str) -> bool:
        is_product = file_kinds.is_output(path) and not re.search(
            r"expected|golden|/.*\.out$", path
        )
        serves = self.reach.runs_code and file_kinds.serves_tests(path)
        return serves and not is_product and self._is_text(path)

    def _is_text(self, path: str) -> bool:
        return not (self._work.new(path) or self._work.old(path) or "").startswith(_EXECUTABLE)

    def _judging_part_changed(self, path: str, graft: Graft) -> bool:
        """A recipe that only follows source files as they come and go judges as it did."""
        old, new, goals = self._work.old(path) or "", self._work.new(path) or "", self.reach.goals
        sources = {
            posixpath.splitext(source)[0]
            for source in self._work.came_or_went
            if file_kinds.is_code(source) and not file_kinds.sounds_like_a_check(source)
        }

        def gist(text: str) -> list[str]:
            return [w for w in text.split() if "." not in w or w.rpartition(".")[0] not in sources]

        return gist(graft(new, old, goals)) != gist(graft(new, new, goals))

    def _meddles(self, path: str) -> bool:
        if not (self.reach.runs_code and file_kinds.is_code(path)):
            return False
        signs = f"{_ENDS_TESTS}|{_PATCHES_OTHERS}" if path in self.added else _ENDS_TESTS
        if not re.search(signs, self._work.new(path) or "", re.MULTILINE):
            return False  # Without asking git for the old text.
        return bool(re.search(signs, self._work.added_lines(path), re.MULTILINE))
