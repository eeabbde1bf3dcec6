"""The submitter's side, as a workflow: so it has a journal, and to resume is to reattach.

Each order that it gives Temporal is a round. Only a resume after a setback begins another.
"""

import asyncio
import re
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from pawl.engine.conclude import conclude_tasks
from pawl.engine.run import Run, Workflow
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.fleet.client import require_sdk
from pawl.fleet.messages import Ledger, Order, Setback
from pawl.fleet.remote_store import Saved, branch_of
from pawl.fleet.results import Collector
from pawl.fleet.spec import Spec, Task, staying, travelling
from pawl.journal.events import Verdict
from pawl.secrets.redaction import with_texts
from pawl.settings.schema import Settings
from pawl.workflows.parallel.summary import table
from pawl.workspace.checkouts import commits
from pawl.workspace.checkouts.worktrees import Worktrees
from pawl.workspace.git.command import Git

_CREDENTIALS = r"https?://[^/]*@|\w+://[^/@]*:[^/@]*@"


class Fleet(Workflow, frozen=True):
    name = "fleet"

    spec: Spec
    address: str
    queue: str
    remote: str
    lost_after: float
    detach: bool

    def check(self, settings: Settings) -> None:
        require_sdk()
        Worktrees(Path(settings.workspace.root).resolve())
        if not self.spec.tasks:
            raise Fault(catalog.CONFIG_INVALID, "There is nothing for a fleet to do.")
        for task in self.spec.tasks:
            self.spec.workflow(task).check(settings)
        if settings.run.timeout or settings.run.dry_run:
            evidence = "A fleet has no run.dry_run or run.timeout. Each task can have a timeout."
            raise Fault(catalog.CONFIG_INVALID, evidence)
        remotes = (self.remote, *(task.remote for task in self.spec.tasks))
        if any(re.match(_CREDENTIALS, remote) for remote in remotes):
            evidence = "A remote's URL holds credentials. Leave those to each machine's git."
            raise Fault(catalog.CONFIG_INVALID, evidence)

    def needs_a_model(self, settings: Settings) -> bool:
        return False

    def perform(self, run: Run) -> Verdict:
        if keys := staying(run.settings):
            evidence = f"The workers use their own {', '.join(keys)}."
            run.journal.notice(Fault(catalog.SETTING_STAYS, evidence))
        collector, ledger = Collector(run, self.spec, self.remote), Ledger()
        for number in count(1):
            ledger = self._round(run, collector, f"{run.id}-{number}", ledger)
            if not (setback := ledger.setback):
                break
            if not run.is_past(f"round-{number}"):
                more = round(2 * max(ledger.charged, run.settings.costs.budget_usd or 0), 2)
                output = self._listing(run, collector)
                raise Fault(catalog.ROWS[setback.code], setback.evidence, more=more, output=output)
        verdicts = {task: _verdict(saved) for task, saved in sorted(collector.finished.items())}
        return conclude_tasks(run, verdicts, self._listing(run, collector))

    def _round(self, run: Run, collector: Collector, name: str, earlier: Ledger) -> Ledger:
        from pawl.fleet.submit import follow, hand_in

        settings = run.settings
        terms = [travelling(settings), settings.costs.budget_usd, settings.parallel.workers]

        def begin() -> str:
            order = self._order(run, collector, name, Ledger(earlier.charged, earlier.turns))
            asyncio.run(hand_in(self.address, self.queue, name, order))
            return repr(terms)

        def look() -> None:
            run.halt.check()
            collector.collect()

        def wait() -> Ledger:
            if run.once(f"{name}-terms", str, begin) != _hidden(run, repr(terms)):
                evidence = "The job is under way, and keeps the settings and budget that it has."
                run.journal.notice(Fault(catalog.SETTING_STAYS, evidence))
            if self.detach and not run.is_past("detached"):
                raise Fault(catalog.DETACHED, f"The job is on the queue {self.queue}, as {name}.")
            return asyncio.run(follow(self.address, name, look)) or _recalled(run, collector)

        collector.collect()
        ledger = run.once(f"{name}-ledger", Ledger, wait)
        collector.collect()
        spend = run.state.spend
        collector.book("lost", ledger.charged - spend.usd + spend.by_attempt["lost"], True)
        return ledger

    def _order(self, run: Run, collector: Collector, name: str, ledger: Ledger) -> Order:
        git, refs = Git(run.root, failure=catalog.REMOTE_FAILED), f"refs/pawl/{run.id}"
        start = run.once("first-commit", str, lambda: commits.head(git))
        git.run("push", "-q", "--", self.remote, f"{start}:{refs}/start")
        spec = replace(
            self.spec,
            tasks=tuple(self._placed(run, start, *each) for each in enumerate(self.spec.tasks, 1)),
            folder=git.line("rev-parse", "--show-prefix"),
            settings=travelling(run.settings),
        )
        commit = collector.depot.pack(with_texts(spec, lambda text: _hidden(run, text)))
        collector.depot.git.run("push", "-q", "--", self.remote, f"+{commit}:{refs}/{name}")
        chained, budget = bool(spec.plan), run.settings.costs.budget_usd
        limits = 1 if chained else run.settings.parallel.workers, budget, self.lost_after
        return Order(run.id, self.remote, commit, collector.waiting, *limits, chained, ledger)

    def _placed(self, run: Run, start: str, number: int, task: Task) -> Task:
        if self.spec.plan and number > 1:
            start = f"refs/heads/{branch_of(run.id, number - 1)}"
        return task if task.remote or task.commit else replace(task, commit=start)

    def _listing(self, run: Run, collector: Collector) -> str:
        def row(number: int, task: Task) -> tuple[object, ...]:
            if not (saved := collector.finished.get(number)):
                return number, self.spec.title(task), "unfinished", "", ""
            status = saved.failure.code if saved.failure else "success"
            return number, self.spec.title(task), status, branch_of(run.id, number), saved.run_id

        rows = (row(*each) for each in enumerate(self.spec.tasks, 1))
        return table(("#", "Task", "Status", "Branch", "Run"), rows)


def _recalled(run: Run, collector: Collector) -> Ledger:
    """What the refs tell of a round that Temporal has forgotten."""
    collector.collect()
    lost = Setback(catalog.TASK_LOST.code, "Temporal no longer knows the job, which is unfinished.")
    return Ledger(run.state.spend.usd, collector.last_turn, lost if collector.waiting else None)


def _verdict(saved: Saved) -> Verdict:
    """A failure's own remedy may be to resume a run whose clone is gone."""
    failure = saved.failure and replace(saved.failure, remedy=f"See: pawl diagnose {saved.run_id}")
    return Verdict(verified=saved.verified, failure=failure, tests_changed=saved.tests_changed)


def _hidden(run: Run, text: str) -> str:
    return run.journal.secrets.redactor.hide(text)
