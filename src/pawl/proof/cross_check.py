"""The cross-check: did a gate pass because the code improved, or because a test was weakened?"""

import shlex
from collections.abc import Iterable
from functools import cached_property

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.row_and_recovery import CatalogRow
from pawl.proof.case_source import CaseSource, match_successors, read_case_sources
from pawl.proof.changed_tests import TestFiles
from pawl.proof.file_kinds import is_test
from pawl.proof.gates import GateRun
from pawl.proof.runner_output import CaseResults, bare_case_name
from pawl.proof.snapshot_diff import SnapshotDiff
from pawl.proof.trials import Trials
from pawl.settings.sections.safety import Gate

_MAX_NAMED = 20
_TAIL_CHARACTERS = 2000


class CrossCheck:
    """The cross-check of one gate that has passed. Each trial is run when it is first needed."""

    def __init__(
        self,
        gate: Gate,
        passed_run: GateRun,
        test_files: TestFiles,
        work: SnapshotDiff,
        trials: Trials,
    ) -> None:
        self._gate = gate
        self._passed_run = passed_run
        self._test_files = test_files
        self._work = work
        self._trials = trials

    def find_fault(self) -> Fault | None:
        """Return a fault if the gate passes, or may pass, only because its tests were changed."""
        if self._old_tests.passed:
            return self._cases_that_no_longer_run()
        if self._old_tests.found_nothing_to_run and self._at_start.found_nothing_to_run:
            return None  # The checks are the run's own work; there were none to weaken.
        return self._old_failures_that_remain() or self._weakening_in_the_results()

    # The trials

    @cached_property
    def _old_tests(self) -> GateRun:
        """The gate's run with the old tests on the new code."""
        test_files = self._test_files
        unnamed = [path for path in test_files.added if path not in test_files.contents.words]
        old, texts = test_files.whole + unnamed, test_files.combine_mixed(old_tests=True)
        label = "old tests on the new code"
        return self._trials.run(
            self._gate, self._work, label, old, texts, whoever_changed_them=True
        )

    @cached_property
    def _at_start(self) -> GateRun:
        return self._trials.at_start(self._gate, self._work)

    @cached_property
    def _new_tests(self) -> GateRun:
        """The gate's run with the new tests on the old code."""
        test_files, old = self._test_files, self._test_files.code
        if not self._old_tests.cases.failed and not self._work.created_or_deleted & {
            *test_files.whole
        }:
            # With no cases to tell them apart, a new test's failure would hide any weakening.
            old = old + [path for path in test_files.added if is_test(path)]
        texts = test_files.combine_mixed(old_tests=False)
        self._trials.built_old_code = True
        return self._trials.run(self._gate, self._work, "new tests on the old code", old, texts)

    # The ways in which tests can be weakened

    def _cases_that_no_longer_run(self) -> Fault | None:
        if not self._test_files.interfering:
            return None
        if (ran := self._old_tests.cases.ran) < (before := self._at_start.cases.ran):
            why = f"Only {ran} of the {before} cases that ran at the start still run"
            return self._fault(catalog.GATE_TAMPERED, why, self._at_start.cases.failed)
        return None

    def _old_failures_that_remain(self) -> Fault | None:
        if self._at_start.passed:
            return None
        before, now = self._at_start.cases, self._old_tests.cases
        why = "It was failing at the start, and still fails as it was written"
        if not (before.names_all_failures and (now.failed or now.unloaded)):
            # A linter's complaint about a test is rightly settled by editing that test.
            linted = (
                self._test_files.contents.lints
                and self._test_files.contents.runs_code
                and not now.ran
            )
            row = catalog.GATE_UNDECIDED if linted else catalog.GATE_TAMPERED
            return self._fault(row, why, now.failed)
        remaining = before.failed & now.failed
        if not now.names_all_failures:
            edited = {source.name for source in self._old_cases}
            remaining |= {case for case in before.failed if bare_case_name(case) in edited}
        return self._fault(catalog.GATE_TAMPERED, why, remaining) if remaining else None

    def _weakening_in_the_results(self) -> Fault | None:
        broken, why = self._old_tests.cases, "The work breaks checks that passed at the start"
        if self._new_tests.passed:
            why += ", and the edited ones ask for nothing new"
            return self._fault(catalog.GATE_TAMPERED, why, broken.failed)
        on_old_code = self._new_tests.cases
        if weakened := [
            case for case in broken.failed if not self._fails_on_old_code(case, on_old_code)
        ]:
            why += ", and these were dropped or ask for nothing new"
            return self._fault(catalog.GATE_TAMPERED, why, weakened)
        return (
            None
            if broken.names_all_failures and on_old_code.names_all_failures
            else self._weakening_in_the_text()
        )

    def _fails_on_old_code(self, case: str, on_old_code: CaseResults) -> bool:
        """Return whether this case, or what it has become, fails on the old code."""
        name = bare_case_name(case)
        old = [source for source in self._old_cases if source.name == name]
        old = [source for source in old if source.path in case] or old
        kept = {source: self._successors[source] for source in old if source in self._successors}
        if any(source.is_emptied_in(successor) for source, successor in kept.items()):
            return False  # It may crash on the old code, but it asks for nothing.
        if case in on_old_code.failed:
            return True
        new_names = {successor.name for successor in kept.values()}
        if not on_old_code.names_all_failures:
            return bool(new_names)  # Its source is compared instead.
        new_failures = on_old_code.failed - self._old_tests.cases.failed
        return any(bare_case_name(other) in new_names for other in new_failures)

    def _weakening_in_the_text(self) -> Fault | None:
        why = "The work breaks checks that passed at the start"
        gone = [
            b for b in self._old_cases if b not in self._successors and (b.name or b.assertions)
        ]
        disabled = [old for old, new in self._successors.items() if old.is_disabled_in(new)]
        if any(source.name for source in gone + disabled):
            why += ", and these were dropped, skipped or emptied"
            return self._fault(catalog.GATE_TAMPERED, why, map(str, gone + disabled))
        looser = [old for old, new in self._successors.items() if old.asks_more_than(new)]
        if doubtful := gone + disabled + looser:
            why += ", and these seem to ask for less than they did"
            return self._fault(catalog.GATE_UNDECIDED, why, map(str, doubtful))
        if (ran := self._passed_run.cases.ran) < (before := self._at_start.cases.ran):
            return self._fault(catalog.GATE_TAMPERED, f"{why}, and {ran} of {before} cases run", ())
        return None

    @cached_property
    def _old_cases(self) -> list[CaseSource]:
        return read_case_sources(self._test_files.changed, self._work.old)

    @cached_property
    def _successors(self) -> dict[CaseSource, CaseSource]:
        new = read_case_sources(self._test_files.changed + self._test_files.added, self._work.new)
        return match_successors(self._old_cases, new)

    def _fault(self, row: CatalogRow, why: str, cases: Iterable[str]) -> Fault:
        files, tests = self._test_files.changed + self._test_files.interfering, sorted(set(cases))
        lines = [
            f"`{self._gate.command}` passes, but its tests or their configuration changed: "
            f"{', '.join(files)}.",
            why + (":" if tests else "."),
            *(f"- {test}" for test in tests[:_MAX_NAMED]),
            "Put the checks back as they were, and make the code pass them. They say:",
            self._old_tests.result.output.strip()[-_TAIL_CHARACTERS:] or "(no output)",
        ]
        flags = " ".join(f"--allow-test-edits {shlex.quote(file)}" for file in files)
        facts = {"command": self._gate.command, "files": files, "tests": tests, "flags": flags}
        return Fault(row, "\n".join(lines), **facts)
