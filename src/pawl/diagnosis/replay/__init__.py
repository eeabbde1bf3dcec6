"""Playing a run again with no model, to find the first step that goes differently."""

from pathlib import Path

from msgspec import Struct

from pawl.diagnosis.replay.player import Divergence, player_of
from pawl.diagnosis.replay.recording import require_own_agent, stretches
from pawl.diagnosis.replay.scratch_copy import scratch_copy
from pawl.engine.find_run import workspace_of
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.journal import runs
from pawl.journal.events import HookFinished
from pawl.journal.reader import Reader


class Replay(Struct):
    run_id: str
    diverged_at: int | None = None
    divergence: Divergence | None = None
    played: int = 0
    """Calls and gates that were run again."""
    taken_as_recorded: int = 0
    hooks_not_run: int = 0


def replay(run_id: str, here: Path, sandbox: str | None, halt: Halt) -> Replay:
    runs.require_local(run_id)
    state, records = runs.load(run_id), list(Reader(runs.journal_of(run_id)))
    require_own_agent(state)
    source = workspace_of(state, here).resolve()
    hooks = sum(isinstance(record.event, HookFinished) for record in records)
    outcome = Replay(run_id, hooks_not_run=hooks)
    for stretch in (each for each in stretches(records) if each.deeds):
        if not stretch.start:
            evidence = f"The attempt '{stretch.attempt}' has no snapshot of its starting files."
            raise Fault(catalog.CANNOT_REPLAY, evidence)
        with (
            scratch_copy(run_id, state.settings, source, stretch.start) as scratch,
            player_of(stretch, scratch, state.settings, sandbox, halt) as player,
        ):
            for deed in stretch.deeds:
                if not player.can_play(deed):
                    outcome.taken_as_recorded += 1
                    continue
                outcome.played += 1
                if divergence := player.play(deed):
                    outcome.diverged_at, outcome.divergence = divergence.step, divergence
                    return outcome
    return outcome
