"""`pawl ralph run`: hats take turns, each woken by an event, until the objective is met."""

from functools import partial

from msgspec.structs import replace

from pawl.compat.ralph.exit_reasons import CANCELLED, COMPLETED, ending_of
from pawl.compat.ralph.files import markers
from pawl.compat.ralph.files.events import EventsFile
from pawl.compat.ralph.files.scratchpad import Scratchpad
from pawl.compat.ralph.files.summaries import Records
from pawl.compat.ralph.lifecycle_hooks import Lifecycle, Moment
from pawl.engine.build_worker import check_worker
from pawl.engine.conclude import conclude
from pawl.engine.job import Job
from pawl.engine.run import Run, RunEnded, Workflow
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.events import Verdict
from pawl.settings.schema import Settings
from pawl.workflows.hats.event_bus import Switchboard
from pawl.workflows.hats.gates import gates_of
from pawl.workflows.hats.routing import Message
from pawl.workflows.hats.turns import Turns


class HatsLoop(Workflow, frozen=True):
    name = "hats"

    loop_id: str | None = None
    """That of a loop in a worktree."""

    def check(self, settings: Settings) -> None:
        if not self.task.strip():
            raise Fault(catalog.CONFIG_INVALID, "The prompt is empty.")
        for role in settings.hats.roles.values():
            check_worker(replace(settings, worker=role.worker or settings.worker))

    def needs_a_model(self, settings: Settings) -> bool:
        workers = [settings.worker, *(role.worker for role in settings.hats.roles.values())]
        return any(worker and worker.name == "builtin" for worker in workers)

    def perform(self, run: Run) -> Verdict:
        # `pawl ralph run` holds this already, but `pawl resume` does not.
        run.resources.enter_context(markers.loop_lock(run.root))
        if not markers.is_held_by_us(run.root):
            raise Fault(catalog.RUN_LOCKED, f"Another loop is running in {run.root}.")
        loop_id, file = run.once(
            markers.FILES_KEY, tuple[str, str], partial(self._fresh_files, run)
        )
        events = EventsFile(run.root, file)
        # Another loop may have run here since this one stopped.
        markers.start_loop(run.root, loop_id)
        events.make_current()
        return _Loop(run, self.task, loop_id, events).to_its_end()

    def _fresh_files(self, run: Run) -> tuple[str, str]:
        for path in run.settings.hats.scratchpads:
            Scratchpad(run.root, path).clear(run.id)
        markers.take_request(run.root, "stop")
        markers.take_request(run.root, "restart")
        file = EventsFile.start(run.root).path.relative_to(run.root)
        return markers.start_loop(run.root, self.loop_id), str(file)


class _Loop:
    def __init__(self, run: Run, objective: str, loop_id: str, events: EventsFile) -> None:
        self._run, self._objective = run, objective
        self._board = Switchboard(run)
        self._lifecycle = Lifecycle(run, loop_id)
        self._records = Records(run, loop_id, events)
        self._turns = Turns(
            run, objective, loop_id, events, self._board, self._lifecycle, self._records
        )

    def to_its_end(self) -> Verdict:
        run = self._run
        try:
            verdict = self._work()
        except RunEnded as ended:
            verdict = ended.verdict
        except (Fault, OSError) as error:
            verdict = Verdict.failed(Fault.of(error), run.id)
        if not run.root.is_dir():
            gone = Fault(catalog.WORKSPACE_GONE, f"{run.root} no longer exists.")
            return _with_reason(Verdict.failed(gone, run.id))
        return _with_reason(self._wound_up(verdict))

    def _work(self) -> Verdict:
        topic = self._run.settings.hats.event_loop.starting_event or "task.start"
        self._lifecycle.reach("pre.loop.start", "start", 0, Moment())
        begin = partial(self._records.begin, topic, self._objective)
        self._run.once("hats-begun", type(None), begin)
        self._board.publish(Message(topic, self._objective))
        self._lifecycle.reach("post.loop.start", "start", 0, Moment())
        while not (verdict := self._turns.take_one()):
            pass
        job = Job("", self._objective, gates=gates_of(self._run.settings))
        return conclude(self._run, job, [verdict])

    def _wound_up(self, verdict: Verdict) -> Verdict:
        run, iterations, ending = self._run, self._board.iteration, ending_of(verdict.failure)
        event = "loop.complete" if ending == COMPLETED else "loop.error"
        key, moment = f"end-{run.state.endings}", Moment(termination_reason=ending.reason)

        def after_hooks(phase: str, verdict: Verdict) -> Verdict:
            try:
                if ending.reason != CANCELLED.reason:
                    self._lifecycle.reach(f"{phase}.{event}", key, iterations, moment)
            except Fault as fault:
                return Verdict.failed(fault, run.id, output=verdict.output)
            return verdict

        judged = after_hooks("pre", verdict)
        run.once(f"{key}-records", type(None), partial(self._records.end, judged, iterations))
        return after_hooks("post", verdict) if judged is verdict else judged


def _with_reason(verdict: Verdict) -> Verdict:
    return replace(verdict, facts={**verdict.facts, "reason": ending_of(verdict.failure).reason})
