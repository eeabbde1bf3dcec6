"""Running the gates when a hat says that work is done. Its own word counts for nothing."""

from pawl.engine.job import Job
from pawl.engine.run import Run
from pawl.engine.stage import run_stage
from pawl.journal.events import Verdict
from pawl.settings.schema import Settings
from pawl.settings.sections.safety import Gate


def gates_of(settings: Settings) -> tuple[Gate, ...]:
    """Those of `backpressure.gates`, and pawl's own."""
    own = settings.guardrails.quality_gates
    known = {gate.command for gate in own if gate.required}
    declared = settings.hats.gates
    return own + tuple(Gate(g.name, g.command) for g in declared if g.command not in known)


class Backpressure:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._gates = gates_of(run.settings)
        self._passed: dict[str, Verdict] = {}
        """By the snapshot of the files. A failure is not kept: its cause may lie elsewhere."""

    def judge(self, name: str) -> Verdict:
        """Tests are held against the run's start, or one turn could weaken them for the next."""
        if not self._gates:
            return Verdict()
        run = self._run
        files = run.once(f"{name}-files", str, run.tracker().look)
        if files in self._passed:
            return self._passed[files]
        since = next(iter(run.state.attempts), None)
        verdict = run_stage(run, Job(name, "", None, self._gates, since=since)).verdict
        if not verdict.failure:
            self._passed[verdict.snapshot or files] = verdict
        return verdict

    def complaint(self, name: str, topic: str, evidence: str) -> str:
        """The payload of the blocked event. Its first line tells one cause from another."""
        failed = [g for g in self._run.state.attempts[name].gates.values() if g.code and g.required]
        commands = {gate.command for gate in failed}
        declared = self._run.settings.hats.gates
        advice = [gate.on_fail for gate in declared if gate.command in commands and gate.on_fail]
        cause = ", ".join(gate.name for gate in failed) or "the check of the gates themselves"
        return "\n".join([f"{topic} was refused by: {cause}", *advice, evidence])
