"""One turn of the loop: check the limits, choose a hat, let it work, and take in its events."""

from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from pawl.compat.ralph.files.events import EventsFile, Malformed
from pawl.compat.ralph.files.summaries import Records
from pawl.compat.ralph.lifecycle_hooks import Lifecycle, Moment
from pawl.engine.run import Run
from pawl.engine.stage import run_stage
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.events import Facts, Verdict
from pawl.settings.sections.hats import Hat
from pawl.workflows.hats import rules
from pawl.workflows.hats.event_bus import Switchboard
from pawl.workflows.hats.inbox import Inbox, tagged_in
from pawl.workflows.hats.intake import Intake
from pawl.workflows.hats.jobs import job_for, trespass, work_wave
from pawl.workflows.hats.prompts import notes_for, skills_for, turn_prompt
from pawl.workflows.hats.requests import honour_requests
from pawl.workflows.hats.routing import LOOP, Message, Turn, next_turn

_COORDINATOR = Hat("Ralph")


class _Work(Struct, frozen=True):
    verdict: Verdict
    items: list[Message | Malformed]
    is_idle: bool


class Turns:
    def __init__(
        self,
        run: Run,
        objective: str,
        loop_id: str,
        events: EventsFile,
        board: Switchboard,
        lifecycle: Lifecycle,
        records: Records,
    ) -> None:
        self._run, self._objective, self._loop_id, self._events = run, objective, loop_id, events
        self._board, self._lifecycle, self._records = board, lifecycle, records
        self._hats = run.settings.hats
        self._inbox = Inbox(run, events)
        self._intake = Intake(run, board, lifecycle, loop_id)
        self._waves = 0

    def take_one(self) -> Verdict | None:
        """The run's verdict, once it is complete."""
        board = self._board
        name = f"iteration-{board.iteration + 1}"
        if not next_turn(board.state, self._hats)[1].is_wave:
            self._check_limits(name)
            # People emit too, between turns and while a run is stopped.
            before = f"iteration-{board.iteration}-after-{self._waves}"
            if verdict := self._intake.take(before, self._inbox.take(before, LOOP)):
                return verdict
        board.state, turn = next_turn(board.state, self._hats)
        verdict = self._wave(turn) if turn.is_wave else self._turn(name, turn)
        if not verdict and not board.state.pending:
            self._recover(turn, "Nothing is left in the queue. Publish the next event.")
        return verdict

    def _check_limits(self, name: str) -> None:
        run, board, limits = self._run, self._board, self._hats.event_loop
        is_new = name not in run.state.stages
        if is_new and board.iteration >= limits.max_iterations:
            evidence = f"The loop did not complete in {board.iteration} iterations."
            raise Fault(catalog.HATS_ITERATIONS, evidence, more=2 * board.iteration)
        if impasse := rules.impasse(board.state, self._hats):
            if not run.is_past(f"{name}-impasse"):
                raise impasse
            board.state = rules.forgiven(board.state)
        if is_new:
            run.halt.sleep(limits.cooldown_delay_seconds if board.iteration else 0)
            honour_requests(run.root)

    def _turn(self, name: str, turn: Turn) -> Verdict | None:
        run, board, role = self._run, self._board, self._hats.roles.get(turn.hat, _COORDINATOR)
        self._lifecycle.reach("pre.iteration.start", name, board.iteration + 1, Moment())
        board.iteration += 1
        first = turn.deliveries[0]
        facts: Facts = {
            "iteration": board.iteration,
            "hat": turn.hat,
            "reason": first.reason,
            "topic": first.message.topic,
        }
        run.stage(name, "hat", "running", role.name, **facts)
        moment = Moment(turn.hat, turn.hat)
        self._lifecycle.reach("post.iteration.start", name, board.iteration, moment)
        work = self._work(name, turn)
        run.report(name, "hat", role.name, work.verdict, **facts)
        run.once(f"{name}-summary", type(None), partial(self._records.turn, name, board.iteration))
        if violation := trespass(turn.hat, role, work.verdict):
            self._intake.refuse(violation)
        return self._follow_up(name, turn, work)

    def _work(self, name: str, turn: Turn) -> _Work:
        run, hats = self._run, self._hats
        notes = partial(notes_for, turn.hat, hats, run.root, self._loop_id)
        before = notes()
        prompt = turn_prompt(turn, hats, self._objective, self._board.state.guidance)
        task = "\n\n".join(filter(None, [before, skills_for(run, turn.hat), prompt]))
        verdict = run_stage(run, job_for(run, name, turn.hat, task, self._events)).verdict
        answer, promise = verdict.output or "", hats.event_loop.completion_promise
        items = self._inbox.take(name, turn.hat)
        if tagged := tagged_in(answer, turn.hat):
            self._copy(f"{name}-tagged", tagged)
            items += tagged
        if not verdict.failure and rules.ends_with_promise(answer, promise):
            items = [each for each in items if getattr(each, "topic", None) != promise]
            items.append(Message(promise, source=turn.hat))
        took_notes = run.once(f"{name}-took-notes", bool, lambda: notes() != before)
        return _Work(verdict, items, is_idle=not (items or verdict.changes or took_notes))

    def _follow_up(self, name: str, turn: Turn, work: _Work) -> Verdict | None:
        board, failure, items = self._board, work.verdict.failure, work.items
        if not (items or failure) and (default := rules.default_of(turn.hat, self._hats)):
            items = [default]
        failures = board.state.failures + 1 if failure else 0
        silences = board.state.silences + 1 if work.is_idle and not (items or failure) else 0
        board.state = replace(board.state, failures=failures, silences=silences)
        if items:
            proof = self._intake.take(name, items)
            return proof and replace(proof, output=work.verdict.output)
        ending = f"failed: {failure.evidence}" if failure else "published no event."
        self._recover(turn, f"Carry on. The last turn {ending}")
        return None

    def _wave(self, turn: Turn) -> Verdict | None:
        self._waves += 1
        name = f"iteration-{self._board.iteration}-wave-{self._waves}"
        items = work_wave(self._run, name, turn)
        self._copy(f"{name}-joined", [item for item in items if isinstance(item, Message)])
        return self._intake.take(f"{name}-results", items, from_a_wave=True)

    def _copy(self, key: str, messages: list[Message]) -> None:
        """Into the events file, for those that came another way."""
        self._run.once(key, type(None), partial(self._records.log, messages, self._board.iteration))

    def _recover(self, turn: Turn, note: str) -> None:
        self._board.state, resume = rules.recovery(self._board.state, turn, note, self._hats)
        self._board.publish(resume)
