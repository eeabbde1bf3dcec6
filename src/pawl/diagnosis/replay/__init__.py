"""Playing a run again with no model, to find the first step that goes differently."""

from pathlib import Path

from msgspec import Struct

from pawl.diagnosis.replay.player import Divergence, open_player
from pawl.diagnosis.replay.recording import require_built_in_agent, split_into_segments
from pawl.diagnosis.replay.scratch_copy import open_scratch_copy
from pawl.engine.find_run import workspace_of
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.journal import runs
from pawl.journal.events import HookFinished
from pawl.journal.reader import JournalReader


class ReplayResult(Struct):
    """How much of a run was played again, and where it first went differently."""

    run_id: str
    diverged_at: int | None = None
    divergence: Divergence | None = None
    played: int = 0
    """The number of calls and gates that were run again."""
    taken_as_recorded: int = 0
    hooks_not_run: int = 0


def replay_run(run_id: str, here: Path, sandbox: str | None, halt: Halt) -> ReplayResult:
    """Run a run's calls and gates again in a scratch copy, until one gives another result."""
    runs.require_local(run_id)
    state, records = runs.load_state(run_id), list(JournalReader(runs.journal_of(run_id)))
    require_built_in_agent(state)
    source = workspace_of(state, here).resolve()
    hooks = sum(isinstance(record.event, HookFinished) for record in records)
    outcome = ReplayResult(run_id, hooks_not_run=hooks)
    for segment in (each for each in split_into_segments(records) if each.actions):
        if not segment.start:
            evidence = f"The attempt '{segment.attempt}' has no snapshot of its starting files."
            raise Fault(catalog.CANNOT_REPLAY, evidence)
        with (
            open_scratch_copy(run_id, state.settings, source, segment.start) as scratch,
            open_player(segment, scratch, state.settings, sandbox, halt) as player,
        ):
            for action in segment.actions:
                if not player.can_play(action):
                    outcome.taken_as_recorded += 1
                    continue
                outcome.played += 1
                if divergence := player.play(action):
                    outcome.diverged_at, outcome.divergence = divergence.step, divergence
                    return outcome
    return outcome
