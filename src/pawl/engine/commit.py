"""Commit a run's work, with a verdict that holds for exactly what was committed."""

from pathlib import PurePath

from msgspec.structs import replace

from pawl.engine.attempt_setup import checkout_of
from pawl.engine.job import Job
from pawl.engine.policy import Commit
from pawl.engine.recheck import latest_proof, prove_again
from pawl.engine.run import Run
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.guardrails.rules import Edit, Work, breaches_of, rules_of
from pawl.journal.events import Author, GitChanged, GitState, Verdict
from pawl.proof.file_kinds import MANIFEST_OF, is_code
from pawl.workspace.changes.change_set import ChangeSet
from pawl.workspace.changes.commit_selection import Selection, Selector, was_written_again
from pawl.workspace.changes.git_attribution import NEW_COMMIT
from pawl.workspace.changes.git_state import INDEX, OPERATION
from pawl.workspace.changes.tracker import Tracker
from pawl.workspace.changes.undo import listed
from pawl.workspace.checkouts import commits
from pawl.workspace.checkouts.checkout import Checkout
from pawl.workspace.checkouts.worktrees import Worktree
from pawl.workspace.git.command import Git, require_branch

_TRIES = 3
_SUBJECT_CHARACTERS = 72


def commit_stage(
    run: Run, name: str, job: Job, first: str, verdict: Verdict, commit: Commit
) -> tuple[Verdict, str | None]:
    """Make one commit of the attempts from `first` on, and return the verdict and the commit."""

    def fold_and_commit() -> str:
        tracker, start = run.tracker(job.root), run.state.attempts[first]
        since = start.positions["start"]
        tracker.look()
        tracker.require_home_branch()
        committer = Committer(run, job, since, None, start.started_at)
        tracker.undo_git(list(map(_of_head_and_index, tracker.changes(since).git_changes)))
        _require_same_branch(tracker, start.taken["start"].git)
        if not committer.commit(verdict, commit, also_failures=False).failure:
            run.once(f"{name}-is-whole", bool, lambda: committer.is_whole)
            tracker.mark(run.journal.within(job.name), "committed")
        return _latest_commit(tracker, since)

    made = run.once(f"{name}-commit", str, fold_and_commit)
    final = latest_proof(run, job, verdict)
    if not run.state.remembered.get(f"{name}-is-whole", True):
        final = replace(final, verified=False)
    return final, None if final.failure else made or None


class Committer:
    """Commits what changed after the history's position `since` and the time `at`.

    It works in the worktree `tree`, or else in the user's checkout.
    """

    def __init__(
        self, run: Run, job: Job, since: int, tree: Worktree | None, at: float = 0
    ) -> None:
        self._run, self._job, self._is_private = run, job, bool(tree)
        self._tracker = run.tracker(job.root)
        self._selector = Selector(self._tracker, since, at, tree)
        self._start = self._tracker.position
        self.is_whole = True
        """No work had to stay out of the commit for overlapping the user's edits."""

    def commit(self, verdict: Verdict, commit: Commit, *, also_failures: bool) -> Verdict:
        """Commit through the user's git hooks, and run the gates again on whatever those rewrite.

        Work that has failed is committed only with `also_failures`. Returns the final verdict.
        """
        self._start, committed = self._tracker.position, ""
        with checkout_of(self._run, self._selector.top) as checkout:
            for tries in range(_TRIES + 1):
                verdict = prove_again(self._run, self._job, verdict)
                if verdict.failure and not also_failures:
                    self._take_back()
                    return verdict
                chosen = self._selector.select(checkout, self._is_the_gates)
                message = self._message(commit, verdict, chosen)
                if committed == message and not chosen.whole:
                    break
                if committed:  # One commit is to hold the final files and the true verdict.
                    self._take_back()
                    chosen = self._selector.select(checkout, self._is_the_gates)
                if not (chosen.whole or chosen.parts):
                    break
                if tries == _TRIES:
                    evidence = "The commit hooks changed the files again at every try."
                    raise Fault(catalog.COMMIT_FAILED, evidence, path=str(checkout.top))
                committed = message if self._try(checkout, chosen, message) else ""
                if committed and not checkout.has_commit_hooks:
                    break
        self.is_whole = not chosen.entangled
        self._report(chosen)
        return verdict

    def _try(self, checkout: Checkout, chosen: Selection, message: str) -> bool:
        """Commit. Return False if a hook refused and rewrote files, which is worth another try."""
        tracker, before = self._tracker, self._tracker.history.snapshot
        paths = list(map(self._selector.in_workspace, (*chosen.whole, *chosen.parts)))
        # With no hook to rewrite them, a change to these files is the user's.
        author: Author = "hook" if checkout.has_commit_hooks else "user"
        home = None if self._is_private else tracker.history.home
        branch = (home.branch or "").removeprefix("refs/heads/") if home else None
        try:
            with tracker.window(author, paths, NEW_COMMIT):
                parts = list(chosen.parts.values())
                commits.commit(checkout, chosen.whole, message, parts, branch=branch)
        except Fault as refusal:
            if refusal.row is not catalog.COMMIT_FAILED or tracker.look() == before:
                raise
            return False
        return True

    def _take_back(self) -> None:
        self._tracker.undo_git(self._tracker.changes(self._start).git_changes)

    def _is_the_gates(self, changes: ChangeSet, path: str) -> bool:
        """Tell a gate's rewrite of a tracked file from a save that the user made meanwhile."""
        rules = [*self._job.rules, *rules_of(self._run.settings.guardrails)]
        work = Work([Edit.of(changes, path, ["gate"], None)], {})
        if any(breach.paths for breach in breaches_of(rules, work)):
            return False
        steps = [step for step in changes.steps[path] if step.author == "gate"]
        failed_first = self._run.state.attempts[self._job.name].drifted
        return (
            path in failed_first
            or PurePath(path).name in MANIFEST_OF
            or all(changes.only_formats(step.before, step.after, step.before) for step in steps)
            or (
                (len(steps) == 1 or not is_code(path))
                and was_written_again(self._tracker.root / path, changes.steps[path])
            )
        )

    def _message(self, commit: Commit, verdict: Verdict, chosen: Selection) -> str:
        outcome = "Not verified."
        if verdict.failure:
            outcome = f"Unfinished: {verdict.failure.code}."
        elif verdict.verified and commit.gates_can_fail:
            lacking = "Not verified: the gates passed with changes that are not in this commit."
            outcome = lacking if chosen.lacks_code else "The gates pass."
        subject = self._run.journal.secrets.redactor.hide(commit.subject)
        trailers = "".join(f"{line}\n" for line in (f"Pawl-Run: {self._run.id}", *commit.trailers))
        return f"{subject}\n\n{outcome}\n\n{trailers}"

    def _report(self, chosen: Selection) -> None:
        notices = (
            (
                catalog.LEFT_UNCOMMITTED,
                "Not committed, since they also hold edits of yours",
                chosen.entangled,
            ),
            (
                catalog.CHANGE_UNCLEAR,
                "Not committed, since a gate or you may have written them",
                chosen.unclear,
            ),
            (
                catalog.CHANGE_UNCLEAR,
                "Committed with what changed in them while a gate ran",
                chosen.mixed,
            ),
        )
        for row, why, names in notices:
            if names:
                self._run.journal.notice(Fault(row, f"{why}: {listed(names)}"))


def subject_of(run: Run, task: str) -> str:
    """Return a task's first line as a subject. Secrets are hidden before the line is cut."""
    return run.journal.secrets.redactor.hide(task).strip().partition("\n")[0][:_SUBJECT_CHARACTERS]


def _require_same_branch(tracker: Tracker, start: GitState | None) -> None:
    """Raise a `Fault` if the stage's branch is no longer checked out.

    That happens when the user has committed on a branch that the worker made.
    """
    if (
        start
        and start.branch
        and tracker.history.git
        and tracker.history.git.branch != start.branch
    ):
        require_branch(Git(tracker.root), start.branch.removeprefix("refs/heads/"))


def _of_head_and_index(change: GitChanged) -> GitChanged:
    """Narrow a change to HEAD and the index, since a new tag or branch may be part of the work."""
    head = ("HEAD", OPERATION, change.before.branch, change.after.branch)
    keys = change.keys and tuple(key for key in change.keys if key in head or key.startswith(INDEX))
    return replace(change, keys=keys)


def _latest_commit(tracker: Tracker, since: int) -> str:
    """Return the commit that the run has added since a position, or "" if it was undone."""
    changes = tracker.changes(since).git_changes
    moves = [c for c in changes if c.by_pawl and c.before.commit != c.after.commit]
    tip = moves[-1].after.commit if moves else None
    return tip if tip and all(tip != change.before.commit for change in changes) else ""
