"""Reads the results of single test cases from a test runner's output.

Only failures are read by name, since every runner names those without being asked to.
"""

import re

from msgspec import Struct

_FAILED = (
    r"^(?:FAILED|ERROR) (\S+::.+?)(?: - .*)?$",  # pytest
    r"^_{3,} (?:ERROR at \w+ of )?((?:\w+\.)?test\w*(?:\[.*\])?) _{3,}$",  # pytest, with -r set
    r"^(?:FAIL|ERROR): (\w+ \((?!unittest\.loader)[\w.]+\))",  # unittest
    r"^ *not ok \d+ (?:- )?(?!.* # TODO)(.+)$(?!(?:\n +.*){1,5}subtestsFailed)",  # node, TAP
    r"^ *✖ (.+) \([\d.]+ms\)$",  # node's spec reporter
    r"^ +● (?!Test suite failed|Console$)(.+)$",  # jest
    r"^ FAIL +(\S+ > .+)$",  # vitest
    r"^ *--- FAIL: (\S+)",  # go
    r"^test (.+) \.\.\. FAILED$",  # cargo
)
_LOAD_ERROR = (
    r"^ERROR [^\s:]+(?: - .*)?$|^_+ ERROR collecting |^ImportError while loading conftest"
    r"|^ERROR: \S+ \(unittest\.loader|● Test suite failed to run|^ FAIL +\S+ \[ "
    r"|^FAIL\s.*\[(?:build|setup) failed\]|^error: could not compile"
)
_SCRIPT_PATH = r"\S*\.[cm]?[jt]sx?|/.*\.[cm]?[jt]sx?"
_STOPPED_EARLY = r"stopping after \d+ failure|^error: test failed, to rerun"
_SUMMARY = r"^(?:[= ]*\d+ \w+.* in [\d.]+s.*|Tests: .*| +Tests  .*|test result: .*| +\d+ \w+ing.*)$"
_RAN = r"^Ran (\d+) tests? in|^[#ℹ] (?:pass|fail) (\d+)$"  # noqa: RUF001
_NOT_RUN = r"(?:skipped|expected failures)=(\d+)"


class CaseResults(Struct, frozen=True):
    """What a test runner's output says about its test cases."""

    failed: frozenset[str]
    unloaded: bool
    """Some file of tests could not be loaded or compiled, so its cases never ran."""
    stopped_early: bool
    ran: int
    """How many passed or failed; 0 if the runner does not say."""

    @property
    def names_all_failures(self) -> bool:
        """Whether every failure is named, so any other case can be taken not to have failed."""
        return bool(self.failed) and not self.unloaded and not self.stopped_early


def read_cases(output: str) -> CaseResults:
    """Parse the output of pytest, unittest, node, jest, vitest, go or cargo."""

    def found(pattern: str) -> list[str]:
        return re.findall(pattern, output, re.MULTILINE)

    names = set(next(filter(None, map(found, _FAILED[:2])), ()))
    names.update(*map(found, _FAILED[2:]))
    files = {name for name in names if re.fullmatch(_SCRIPT_PATH, name)}
    counts = re.findall(r"(\d+) (?:pass|fail)(?:ed|ing)", "\n".join(found(_SUMMARY)))
    counts += map("".join, found(_RAN))
    return CaseResults(
        frozenset(names - files),
        bool(files or found(_LOAD_ERROR)),
        bool(found(_STOPPED_EARLY)),
        sum(map(int, counts)) - sum(map(int, found(_NOT_RUN))),
    )


def bare_case_name(case: str) -> str:
    """Return the name that a case has in its source, without its file, suite or parameters."""
    if python := re.fullmatch(r"(?:\S+::|\w+\.)?(\w+)(?:\[.*\]| \([\w.]+\)|/\S+)?", case):
        return python[1]
    return re.split(" [>›] ", case)[-1]  # noqa: RUF001
