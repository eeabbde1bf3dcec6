"""Running a pipeline's steps in order. A failed step fails the pipeline."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from pawl.engine.conclude import conclude
from pawl.engine.job import Job
from pawl.engine.run import Run, Workflow
from pawl.engine.stage import run_stage
from pawl.journal.events import StageChanged, Verdict
from pawl.settings.schema import Settings
from pawl.settings.sections.safety import Gate
from pawl.workflows.pipeline.definition import Definition, Step
from pawl.workflows.pipeline.templates import fill, fill_command, holds, names_in_condition
from pawl.workflows.single import gates_for


class Pipeline(Workflow, frozen=True):
    name = "pipeline"

    definition: Definition
    first: int = 0

    def models(self, settings: Settings) -> list[str]:
        return [step.model for step in self.definition.steps[self.first :] if step.model]

    def perform(self, run: Run) -> Verdict:
        steps, values = self.definition.steps, dict(self.definition.variables)
        answers: set[str] = set()
        output, done = None, list[str]()
        proofs, lasting = list[Verdict](), list[Gate]()
        for index, step in enumerate(steps):
            name = f"step-{index + 1}"
            say = partial(run.stage, name, "step", title=step.name, index=index, total=len(steps))
            if why := self._why_skip(index, values):
                say("skipped", detail=why)
                if step.output_var and index >= self.first:
                    values.setdefault(step.output_var, "")
                continue
            say("running")
            checks = [fill_command(check, values, answers) for check in step.checks]
            gates = tuple(map(Gate, step.checks, checks))
            job = _job(name, index, step, fill(step.prompt, values), gates)
            # Or one step could weaken the tests that a later one is checked by.
            verdict = run_stage(run, replace(job, also_since=next(iter(done), None))).verdict
            if failure := verdict.failure:
                say("failed", detail=failure.evidence, code=failure.code)
                return verdict
            say("passed", checkpoint=step.checkpoint)
            output = verdict.output
            proofs += [verdict] if gates else []
            lasting += () if step.own_step_only else gates
            done.append(name)
            if step.output_var:
                values[step.output_var] = (verdict.output or "").strip()
                answers.add(step.output_var)
        verdict = self._end(run, proofs, lasting, next(iter(done), None))
        return replace(verdict, output=verdict.output or output if verdict.failure else output)

    def _end(
        self, run: Run, proofs: list[Verdict], lasting: list[Gate], since: str | None
    ) -> Verdict:
        """The project's own gates judge only the end, since a step may leave work half done."""
        if gates := gates_for((), run.settings):
            judged = run_stage(
                run, Job("gates", "", None, gates, since=since, decisive=True)
            ).verdict
            proofs += [judged] if judged.failure or judged.verified else []
        names = ", ".join(step.name for step in self.definition.steps[self.first :])
        task = f"A pipeline has run these steps: {names}."
        return conclude(run, Job("", task, "build", (*lasting, *gates), since=since), proofs)

    def preview(self) -> Iterator[StageChanged]:
        """What would run, as far as can be told without a model."""
        values, unknown = dict(self.definition.variables), set[str]()
        for index, step in enumerate(self.definition.steps):
            name = f"step-{index + 1}"
            is_open = unknown.intersection(names_in_condition(step.condition or "") or ())
            if why := "" if is_open else self._why_skip(index, values):
                yield StageChanged(name, "step", "skipped", step.name, why)
            else:
                lines = [f"If {step.condition}"] * bool(is_open) + [
                    fill(step.prompt, values).strip()
                ]
                lines += (f"Check: {fill(check, values)}" for check in step.checks)
                yield StageChanged(name, "step", "dry_run", step.name, "\n".join(lines))
            if step.output_var and index >= self.first:
                values[step.output_var] = f"<the answer of {step.name}>"
                unknown.add(step.output_var)

    def _why_skip(self, index: int, values: dict[str, str]) -> str:
        condition = self.definition.steps[index].condition
        if index < self.first:
            return "before --from-step"
        return "" if condition is None or holds(condition, values) else f"not {condition}"


def _job(name: str, index: int, step: Step, prompt: str, gates: tuple[Gate, ...]) -> Job:
    return Job(
        name,
        prompt,
        step.agent,
        gates,
        model=step.model,
        timeout=step.timeout,
        checkpoint=index + 1 if step.checkpoint else None,
        decisive=True,
    )
