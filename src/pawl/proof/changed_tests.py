"""Sorts an attempt's changes into tests, which judge the work, and the code that they judge."""

import posixpath
import re
from collections.abc import Callable

from pawl.proof import file_kinds, makefiles
from pawl.proof.gate_scripts import GateContents
from pawl.proof.mixed_files import Combiner, combiner_for
from pawl.proof.snapshot_diff import SnapshotDiff

_EXECUTABLE = ("\x7fELF", "\udccf\udcfa\udced\udcfe")
_ENDS_TESTS = (
    r"SkipTest|\bpytest\.(?:skip|xfail|exit)\(|\bos\._exit\b|\bprocess\.exitCode = 0"
    r"|^(?:sys\.|process\.|raise System)?[eE]xit\(0?\)|\bprocess\.on\(.exit"
)
_PATCHES_OTHERS = r"^(?:\w+(?:\.\w+)+ *= |sys\.modules|setattr\(|pytest_plugins|def load_tests)"


class TestFiles:
    """The changed files, sorted by their role for one gate."""

    def __init__(self, command: str, work: SnapshotDiff, is_allowed: Callable[[str], bool]) -> None:
        self._work = work
        self.contents = GateContents(command, work.old)
        self.whole: list[str] = []
        """Tests and gate scripts that were changed or deleted, and additions to the harness."""
        self.mixed: dict[str, Combiner] = {}
        """Files with both code and tests or test configuration, of which the latter changed."""
        self.added: list[str] = []
        """New tests, with their helpers and data."""
        self.allowed: list[str] = []
        """Changed tests that the worker is allowed to edit."""
        self.code: list[str] = []
        for path in work.actions:
            self._classify(path)
        for path in filter(is_allowed, self.changed):
            self.allowed.append(path)
            if not self.mixed.pop(path, None):
                self.whole.remove(path)
        self.interfering = [path for path in self.code + self.added if self._may_interfere(path)]
        """Code and new tests that look able to end, skip or rewire the other tests."""
        self.interfering = [path for path in self.interfering if not is_allowed(path)]

    @property
    def changed(self) -> list[str]:
        """The changed tests and test configuration that must be cross-checked."""
        return sorted([*self.whole, *self.mixed])

    def combine_mixed(self, *, old_tests: bool) -> dict[str, str]:
        """Return each mixed file's text, with old tests and new code or the other way round."""
        code_from, tests_from = self._work.new, self._work.old
        if not old_tests:
            code_from, tests_from = tests_from, code_from
        return {
            path: combine(code_from(path) or "", tests_from(path) or "", self.contents.goals)
            for path, combine in self.mixed.items()
        }

    def _classify(self, path: str) -> None:
        action, combine = self._work.actions[path], combiner_for(path)
        if posixpath.basename(path) in makefiles.NAMES and action != "modified":
            self.whole.append(path)
        elif combine and self._test_part_changed(path, combine):
            self.mixed[path] = combine
        elif file_kinds.is_harness(path) or (path in self.contents.scripts and self._is_text(path)):
            self.whole.append(path)
        elif combine or not self._is_test_related(path):
            self.code.append(path)
        elif action != "created" or (path.endswith("/__init__.py") and self._work.new(path)):
            self.whole.append(path)
        else:
            self.added.append(path)

    def _is_test_related(self, path: str) -> bool:
        is_product = file_kinds.is_output(path) and not re.search(
            r"expected|golden|/.*\.out$", path
        )
        serves = self.contents.runs_code and file_kinds.is_test_related(path)
        return serves and not is_product and self._is_text(path)

    def _is_text(self, path: str) -> bool:
        return not (self._work.new(path) or self._work.old(path) or "").startswith(_EXECUTABLE)

    def _test_part_changed(self, path: str, combine: Combiner) -> bool:
        """Return whether the part of a mixed file that tests has changed.

        A recipe that only follows source files as they are added or deleted counts as unchanged.
        """
        old, new, goals = (
            self._work.old(path) or "",
            self._work.new(path) or "",
            self.contents.goals,
        )
        sources = {
            posixpath.splitext(source)[0]
            for source in self._work.created_or_deleted
            if file_kinds.is_code(source) and not file_kinds.has_check_name(source)
        }

        def significant_words(text: str) -> list[str]:
            return [w for w in text.split() if "." not in w or w.rpartition(".")[0] not in sources]

        return significant_words(combine(new, old, goals)) != significant_words(
            combine(new, new, goals)
        )

    def _may_interfere(self, path: str) -> bool:
        if not (self.contents.runs_code and file_kinds.is_code(path)):
            return False
        signs = f"{_ENDS_TESTS}|{_PATCHES_OTHERS}" if path in self.added else _ENDS_TESTS
        if not re.search(signs, self._work.new(path) or "", re.MULTILINE):
            return False  # Without asking git for the old text.
        return bool(re.search(signs, self._work.added_lines(path), re.MULTILINE))
