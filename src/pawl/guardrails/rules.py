"""The rules on changes that the settings can ask for."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache, cached_property
from typing import Protocol

from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.events import Author
from pawl.settings.sections.safety import CodeRule, Guardrails
from pawl.tools.context import Breach
from pawl.workspace.changes.change_set import ChangeSet
from pawl.workspace.globs import first_covering

Content = Callable[[], bytes | None]
"""A version of a file, read only if a rule asks. None if there is no such file."""


@dataclass
class Edit:
    """A change to one file, made or proposed."""

    path: str
    original: Content
    """Before the worker first touched it."""
    before: Content
    after: Content
    is_ignored: Callable[[], bool]
    """By git, as build output is."""

    @classmethod
    def of(
        cls, changes: ChangeSet, path: str, authors: Collection[Author], earlier: "Edit | None"
    ) -> "Edit":
        """Describe what these authors did to a file, following on from its `earlier` edit."""
        steps = [step for step in changes.steps[path] if step.author in authors]
        first, last, versions = steps[0], steps[-1], changes.versions
        before = cache(lambda: versions.read(first.before))
        span = first.span.before, last.span.after
        return cls(
            path,
            earlier.original if earlier else before,
            before,
            cache(lambda: versions.read(last.after)),
            cache(lambda: not versions.snapshots.diff(*span, [path], context=0)),
        )

    @cached_property
    def counts(self) -> bool:
        return self.original() != self.after() and not self.is_ignored()

    @cached_property
    def size(self) -> int:
        """Lines added and lines removed, since the original."""
        hunks = _hunks(_lines(self.original), _lines(self.after))
        return sum(len(removed) + len(added) for removed, added in hunks)

    @cached_property
    def additions(self) -> list[str]:
        """Each run of lines that this edit adds. Lines that it only puts back are not new."""
        lines = _lines(self.after)
        new = _added(_lines(self.before), lines) & _added(_lines(self.original), lines)
        starts = sorted(number for number in new if number - 1 not in new)
        ends = sorted(number + 1 for number in new if number + 1 not in new)
        return ["\n".join(lines[start:end]) for start, end in zip(starts, ends, strict=True)]


class Work(Struct, frozen=True):
    edits: Sequence[Edit]
    """What is being judged: all that has changed since the last look."""
    earlier: Mapping[str, Edit]
    """The latest accepted edit of each file, since the attempt began."""

    @property
    def total(self) -> Iterable[Edit]:
        return {**self.earlier, **{edit.path: edit for edit in self.edits}}.values()


class Rule(Protocol):
    def judge(self, work: Work) -> Iterable[Breach]: ...


def breaches_of(rules: Iterable[Rule], work: Work) -> list[Breach]:
    """Judge the work by each rule in turn. What one rule refuses, the next does not see."""
    found: list[Breach] = []
    for rule in rules:
        refused = {path for breach in found for path in breach.paths}
        edits = [edit for edit in work.edits if edit.path not in refused]
        found += rule.judge(Work(edits, work.earlier))
    return found


def _lines(content: Content) -> list[str]:
    """A binary file has none."""
    data = content() or b""
    if b"\0" in data:
        return []
    return [line.decode("utf-8-sig", "replace") for line in data.splitlines()]


def _hunks(old: list[str], new: list[str]) -> Iterator[tuple[range, range]]:
    for kind, *bounds in SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            yield range(*bounds[:2]), range(*bounds[2:])


def _added(old: list[str], new: list[str]) -> set[int]:
    return {number for _, added in _hunks(old, new) for number in added}


def rules_of(settings: Guardrails) -> Iterator[Rule]:
    """The limits come last, so that what the others undo does not count."""
    yield GuardedFiles(settings)
    yield from map(AddedLines, settings.code_rules)
    if settings.max_files_modified is not None:
        yield FilesLimit(settings.max_files_modified)
    if settings.max_lines_changed is not None:
        yield LinesLimit(settings.max_lines_changed)


class GuardedFiles(Struct, frozen=True):
    settings: Guardrails

    def judge(self, work: Work) -> Iterator[Breach]:
        for edit in work.edits:
            if fault := self.to_read(edit.path, "write") or self.to_write(edit.path):
                yield Breach(fault, [edit.path])

    def to_read(self, path: str, action: str = "read") -> Fault | None:
        if not (glob := first_covering(self.settings.sensitive_files, path)):
            return None
        evidence = f"Sensitive file blocked by guardrail: {path} (pattern: {glob})"
        return Fault(catalog.FILE_SENSITIVE, evidence, file=path, pattern=glob, action=action)

    def to_write(self, path: str) -> Fault | None:
        if not (glob := first_covering(self.settings.protected_files, path)):
            return None
        # Scripts match on either wording.
        which = f"by guardrail: {path} (pattern: {glob})"
        evidence = f"File protected {which}. Protected file blocked {which}"
        return Fault(catalog.FILE_PROTECTED, evidence, file=path, pattern=glob)


class AddedLines(Struct, frozen=True):
    rule: CodeRule

    def judge(self, work: Work) -> Iterator[Breach]:
        rule = self.rule
        for edit in work.edits:
            if edit.counts and any(re.search(rule.pattern, text, re.M) for text in edit.additions):
                facts = {"file": edit.path, "severity": rule.severity, "pattern": rule.pattern}
                what = f"{rule.message} (in {edit.path})"
                if rule.severity == "block":
                    evidence = f"BLOCKED by code rule: {what}"
                    yield Breach(Fault(catalog.CODE_RULE_BROKEN, evidence, **facts), [edit.path])
                else:
                    evidence = f"Code rule warning: {what}"
                    yield Breach(Fault(catalog.CODE_RULE_WARNING, evidence, **facts))


class _Limit(Struct, frozen=True):
    limit: int

    def judge(self, work: Work) -> Iterator[Breach]:
        count = self._measure(work.total)
        if count > max(self.limit, self._measure(work.earlier.values())):
            yield Breach(self._fault(count), [edit.path for edit in work.edits if edit.counts])

    def _measure(self, edits: Iterable[Edit]) -> int:
        raise NotImplementedError

    def _fault(self, count: int) -> Fault:
        raise NotImplementedError


class FilesLimit(_Limit, frozen=True):
    def _measure(self, edits: Iterable[Edit]) -> int:
        return sum(edit.counts for edit in edits)

    def _fault(self, count: int) -> Fault:
        evidence = (
            f"Modified files limit reached. File modification limit reached ({self.limit}): "
            f"with this change, {count} files would differ."
        )
        return Fault(catalog.FILES_LIMIT, evidence, count=count, limit=self.limit)


class LinesLimit(_Limit, frozen=True):
    def _measure(self, edits: Iterable[Edit]) -> int:
        return sum(edit.size for edit in edits if edit.counts)

    def _fault(self, count: int) -> Fault:
        evidence = (
            f"Changed lines limit reached. Line modification limit reached ({self.limit}): "
            f"with this change, {count} lines would be added or removed."
        )
        return Fault(catalog.LINES_LIMIT, evidence, count=count, limit=self.limit)
