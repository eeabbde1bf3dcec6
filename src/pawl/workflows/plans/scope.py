"""Enforces which files a slice may change."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.row_and_recovery import CatalogRow
from pawl.guardrails.rules import EditBatch, FileEdit
from pawl.proof.file_kinds import MANIFEST_OF, is_test
from pawl.tools.context import RuleViolation
from pawl.tools.file_access import escape_path
from pawl.workspace import globs as dialect

_NAMES_TESTS = r"(?<![a-zA-Z])(?:tests?|specs?)(?![a-z])|(?:Tests?|Specs?)(?![a-z])"


class Scope(Struct, frozen=True):
    """The guardrail rule that keeps edits inside a slice's scope, and off forbidden files."""

    allowed: Sequence[str]
    """The globs that may be edited. Empty sets no limit."""
    forbidden: Sequence[str]
    plan_file: str
    may_add_tests: bool

    def find_violations(self, work: EditBatch) -> Iterator[RuleViolation]:
        """Yield a breach for each edit to the plan, a forbidden file or one outside the scope."""
        for edit in work.edits:
            if edit.path == self.plan_file:
                yield self._breach(catalog.FORBIDDEN_ACTION, edit, "is the plan itself")
            elif glob := self._forbidding_glob(edit.path):
                yield self._breach(catalog.FORBIDDEN_ACTION, edit, f"is forbidden ({glob})")
            elif not (self._allows(edit.path) or self._is_new_test(edit) or edit.is_ignored()):
                why = f"is outside the slice's scope ({', '.join(self.allowed)})"
                yield self._breach(catalog.SCOPE_VIOLATION, edit, why)

    def _forbidding_glob(self, path: str) -> str | None:
        return next((glob for glob in self.forbidden if covers(glob, path)), None)

    def _is_new_test(self, edit: FileEdit) -> bool:
        return self.may_add_tests and is_test(edit.path) and edit.original() is None

    def _allows(self, path: str) -> bool:
        if not self.allowed or any(covers(glob, path) for glob in self.allowed):
            return True
        file = PurePath(path)
        if not (manifest := MANIFEST_OF.get(file.name)):
            return False
        # In a monorepo, one lock file serves the manifests in all the folders below it.
        below = (PurePath(glob) for glob in self.allowed if glob.endswith(f"/{manifest}"))
        is_shared = any(file.parent in each.parents for each in below)
        return is_shared or self._allows(str(file.with_name(manifest)))

    def _breach(self, row: CatalogRow, edit: FileEdit, why: str) -> RuleViolation:
        evidence = f"{row.code}: {escape_path(edit.path)} {why}."
        return RuleViolation(Fault(row, evidence, file=escape_path(edit.path)), [edit.path])


def filter_test_globs(globs: Sequence[str]) -> list[str]:
    """Return the globs that name tests. `src/**` does not allow edits to the tests under it."""
    return [glob for glob in globs if re.search(_NAMES_TESTS, glob)]


def anchor_globs(globs: Sequence[str], root: Path) -> list[str]:
    """Prefix `./` to each bare name that exists at the top, so that it matches only there."""
    names = {path.name for path in root.iterdir()}
    return [f"./{glob}" if glob.rstrip("/") in names else glob for glob in globs]


def covers(glob: str, path: str) -> bool:
    """Return whether a plan's glob covers a path.

    A plan names files such as `app/[id]/page.tsx`, so its brackets match only themselves.
    """
    return dialect.covers(dialect.escape_brackets(glob), path)
