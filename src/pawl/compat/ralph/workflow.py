"""The workflow of `pawl ralph run`: the hats loop, with Ralph's files, hooks and exit reasons."""

from functools import partial

from msgspec.structs import replace

from pawl.compat.ralph.event_reader import EventsFileInbox
from pawl.compat.ralph.exit_reasons import exit_reason_of
from pawl.compat.ralph.files import markers
from pawl.compat.ralph.files.events import EventsFile
from pawl.compat.ralph.files.scratchpad import ScratchpadFile
from pawl.compat.ralph.lifecycle_hooks import RalphLifecycle
from pawl.compat.ralph.notes import RalphNotes
from pawl.compat.ralph.shim import COMMAND_HELP
from pawl.compat.ralph.summary_and_history import RalphRecords
from pawl.engine.run import Run
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.events import Verdict
from pawl.workflows.hats.services import LoopServices
from pawl.workflows.hats.workflow import HatsLoop


class RalphLoop(HatsLoop, frozen=True):
    """A hats loop that keeps its state under `.ralph/`, where Ralph's commands look for it."""

    name = "hats"

    loop_id: str | None = None
    """The id of a loop in a worktree. Any other loop gets its id when it starts."""

    def perform(self, run: Run) -> Verdict:
        loop_id, events = self._open_files(run)
        lifecycle, records = RalphLifecycle(run, loop_id), RalphRecords(run, loop_id, events)
        inbox, notes = EventsFileInbox(run, events), RalphNotes(run, loop_id)
        services = LoopServices(inbox, notes, lifecycle, records, COMMAND_HELP)
        verdict, iterations = self.run_loop(run, services)
        if run.root.is_dir():
            verdict = _finish(run, lifecycle, records, verdict, iterations)
        else:
            gone = Fault(catalog.WORKSPACE_GONE, f"{run.root} no longer exists.")
            verdict = Verdict.failed(gone, run.id)
        reason = exit_reason_of(verdict.failure).name
        return replace(verdict, facts={**verdict.facts, "reason": reason})

    def _open_files(self, run: Run) -> tuple[str, EventsFile]:
        """Lock the workspace and make this loop the current one. Return its id and events file."""
        # `pawl ralph run` holds this already, but `pawl resume` does not.
        run.resources.enter_context(markers.hold_loop_lock(run.root))
        if not markers.is_lock_holder(run.root):
            raise Fault(catalog.RUN_LOCKED, f"Another loop is running in {run.root}.")
        reset = partial(self._reset_files, run)
        loop_id, file = run.once(markers.FILES_KEY, tuple[str, str], reset)
        events = EventsFile(run.root, file)
        # Another loop may have run here since this one stopped.
        markers.write_loop_id(run.root, loop_id)
        events.make_current()
        return loop_id, events

    def _reset_files(self, run: Run) -> tuple[str, str]:
        """Clear what an earlier loop left. Return the new loop's id and its events file's path."""
        for path in run.settings.hats.scratchpads:
            ScratchpadFile(run.root, path).clear(run.id)
        markers.consume_request(run.root, "stop")
        markers.consume_request(run.root, "restart")
        file = EventsFile.create(run.root).path.relative_to(run.root)
        return markers.write_loop_id(run.root, self.loop_id), str(file)


def _finish(
    run: Run, lifecycle: RalphLifecycle, records: RalphRecords, verdict: Verdict, iterations: int
) -> Verdict:
    """Write the last records between the last hooks. Return the verdict, which a hook may fail."""
    key, reason = f"end-{run.state.endings}", exit_reason_of(verdict.failure)

    def run_hooks(phase: str) -> Verdict:
        try:
            lifecycle.reach_end(phase, key, iterations, reason)
        except Fault as fault:
            return Verdict.failed(fault, run.id, output=verdict.output)
        return verdict

    checked = run_hooks("pre")
    run.once(f"{key}-records", type(None), partial(records.record_end, checked, iterations))
    return run_hooks("post") if checked is verdict else checked
