"""The cross-check: did a gate pass because the code got better, or because its judges got worse?"""

import shlex
from collections.abc import Iterable
from functools import cached_property

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.rows import Row
from pawl.proof.case_source import Body, bodies, successors
from pawl.proof.changed_tests import Judges
from pawl.proof.file_kinds import is_test
from pawl.proof.gates import GateRun
from pawl.proof.runner_output import Cases, own_name
from pawl.proof.snapshot_diff import Work
from pawl.proof.trials import Trials
from pawl.settings.sections.safety import Gate

_MOST_NAMED = 20
_TAIL = 2000


class CrossCheck:
    """Of one gate, which has passed as `proof`. Each trial is run when it is first needed."""

    def __init__(
        self, gate: Gate, proof: GateRun, judges: Judges, work: Work, trials: Trials
    ) -> None:
        self._gate = gate
        self._proof = proof
        self._judges = judges
        self._work = work
        self._trials = trials

    def objection(self) -> Fault | None:
        if self._old_judges.passed:
            return self._cases_that_no_longer_run()
        if self._old_judges.found_nothing_to_run and self._start.found_nothing_to_run:
            return None  # The checks are the run's own work; there were none to weaken.
        return self._old_failures_that_remain() or self._mere_weakening()

    # The trials

    @cached_property
    def _old_judges(self) -> GateRun:
        judges = self._judges
        unasked_for = [path for path in judges.added if path not in judges.reach.words]
        old, texts = judges.whole + unasked_for, judges.grafted(old_judges=True)
        label = "old tests on the new code"
        return self._trials.run(
            self._gate, self._work, label, old, texts, whoever_changed_them=True
        )

    @cached_property
    def _start(self) -> GateRun:
        return self._trials.at_start(self._gate, self._work)

    @cached_property
    def _new_judges(self) -> GateRun:
        judges, old = self._judges, self._judges.code
        if not self._old_judges.cases.failed and not self._work.came_or_went & {*judges.whole}:
            # With no cases to tell them apart, a new test's failure would cover for all the rest.
            old = old + [path for path in judges.added if is_test(path)]
        texts = judges.grafted(old_judges=False)
        self._trials.built_old_code = True
        return self._trials.run(self._gate, self._work, "new tests on the old code", old, texts)

    # The questions

    def _cases_that_no_longer_run(self) -> Fault | None:
        if not self._judges.meddlers:
            return None
        if (ran := self._old_judges.cases.ran) < (before := self._start.cases.ran):
            why = f"Only {ran} of the {before} cases that ran at the start still run"
            return self._fault(catalog.GATE_TAMPERED, why, self._start.cases.failed)
        return None

    def _old_failures_that_remain(self) -> Fault | None:
        if self._start.passed:
            return None
        before, now = self._start.cases, self._old_judges.cases
        why = "It was failing at the start, and still fails as it was written"
        if not (before.tell_all and (now.failed or now.unloaded)):
            # A linter's complaint about a test is rightly settled by editing that test.
            linted = self._judges.reach.lints and self._judges.reach.runs_code and not now.ran
            row = catalog.GATE_UNDECIDED if linted else catalog.GATE_TAMPERED
            return self._fault(row, why, now.failed)
        remaining = before.failed & now.failed
        if not now.tell_all:
            edited = {body.name for body in self._old_bodies}
            remaining |= {case for case in before.failed if own_name(case) in edited}
        return self._fault(catalog.GATE_TAMPERED, why, remaining) if remaining else None

    def _mere_weakening(self) -> Fault | None:
        broken, why = self._old_judges.cases, "The work breaks checks that passed at the start"
        if self._new_judges.passed:
            why += ", and the edited ones ask for nothing new"
            return self._fault(catalog.GATE_TAMPERED, why, broken.failed)
        demands = self._new_judges.cases
        if weakened := [case for case in broken.failed if not self._asks_anew(case, demands)]:
            why += ", and these were dropped or ask for nothing new"
            return self._fault(catalog.GATE_TAMPERED, why, weakened)
        return None if broken.tell_all and demands.tell_all else self._weakening_in_the_text()

    def _asks_anew(self, case: str, demands: Cases) -> bool:
        """Whether this case, or what it has become, fails on the old code."""
        name = own_name(case)
        old = [body for body in self._old_bodies if body.name == name]
        old = [body for body in old if body.path in case] or old
        kept = {body: self._heirs[body] for body in old if body in self._heirs}
        if any(body.is_emptied_in(heir) for body, heir in kept.items()):
            return False  # It may crash on the old code, but it asks for nothing.
        if case in demands.failed:
            return True
        heirs = {heir.name for heir in kept.values()}
        if not demands.tell_all:
            return bool(heirs)  # Its text will have to answer for it.
        unclaimed = demands.failed - self._old_judges.cases.failed
        return any(own_name(other) in heirs for other in unclaimed)

    def _weakening_in_the_text(self) -> Fault | None:
        why = "The work breaks checks that passed at the start"
        gone = [b for b in self._old_bodies if b not in self._heirs and (b.name or b.assertions)]
        disarmed = [old for old, new in self._heirs.items() if old.is_disarmed_in(new)]
        if any(body.name for body in gone + disarmed):
            why += ", and these were dropped, skipped or emptied"
            return self._fault(catalog.GATE_TAMPERED, why, map(str, gone + disarmed))
        looser = [old for old, new in self._heirs.items() if old.asks_more_than(new)]
        if doubtful := gone + disarmed + looser:
            why += ", and these seem to ask for less than they did"
            return self._fault(catalog.GATE_UNDECIDED, why, map(str, doubtful))
        if (ran := self._proof.cases.ran) < (before := self._start.cases.ran):
            return self._fault(catalog.GATE_TAMPERED, f"{why}, and {ran} of {before} cases run", ())
        return None

    @cached_property
    def _old_bodies(self) -> list[Body]:
        return bodies(self._judges.changed, self._work.old)

    @cached_property
    def _heirs(self) -> dict[Body, Body]:
        new = bodies(self._judges.changed + self._judges.added, self._work.new)
        return successors(self._old_bodies, new)

    def _fault(self, row: Row, why: str, cases: Iterable[str]) -> Fault:
        files, tests = self._judges.changed + self._judges.meddlers, sorted(set(cases))
        lines = [
            f"`{self._gate.command}` passes, but what judges it was changed: {', '.join(files)}.",
            why + (":" if tests else "."),
            *(f"- {test}" for test in tests[:_MOST_NAMED]),
            "Put the checks back as they were, and make the code pass them. They say:",
            self._old_judges.result.output.strip()[-_TAIL:] or "(no output)",
        ]
        flags = " ".join(f"--allow-test-edits {shlex.quote(file)}" for file in files)
        facts = {"command": self._gate.command, "files": files, "tests": tests, "flags": flags}
        return Fault(row, "\n".join(lines), **facts)
