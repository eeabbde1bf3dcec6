"""Run fresh agents inside an attempt, and offer that to the worker as `dispatch_subagent`."""

import os
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from pawl.engine.build_worker import build_worker
from pawl.engine.job import Job
from pawl.engine.run import Run
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.conversation import Conversation
from pawl.journal.events import PromptAdded, SubagentFinished
from pawl.journal.writer import Journal
from pawl.tools.arguments import Effect
from pawl.tools.built_in import READ_TOOLS
from pawl.tools.context import AttemptContext
from pawl.tools.tool import Action, Tool
from pawl.workers import prompts
from pawl.workers.profiles import DISPATCH_TOOL, Profile

_PROMPTS = {"explore": prompts.EXPLORE, "test": prompts.TEST, "review": prompts.REVIEW}
_STEPS = 15
_ANSWER_CHARACTERS = 1000


class Subagent(Struct, frozen=True):
    """A fresh agent in an attempt, under its budget, deadline, sandbox, guardrails and hooks."""

    run: Run
    job: Job
    context: AttemptContext
    purpose: str
    key: str
    """Tells it from the attempt's other sub-agents, and is the same after a resume."""

    @property
    def journal(self) -> Journal:
        """The journal, in this sub-agent's own scope."""
        return self.context.journal.within(f"{self.purpose}-{self.key}")

    @property
    def conversation(self) -> Conversation:
        return self.run.state.conversations[self.journal.scope]

    def ask(self, profile: Profile, task: str) -> str:
        """Have the sub-agent do a task, and return its answer. A resume continues where it was."""
        hooks = self.context.hooks.for_conversation(self.journal, self.conversation)
        context = replace(self.context, journal=self.journal, hooks=hooks)
        worker = build_worker(self.run, self.job, profile, context)
        if not self.conversation.messages:
            self.journal.emit(PromptAdded(task))
        return worker.work()

    def record_end(self, **facts: object) -> None:
        """Journal that the sub-agent has finished, with its steps, its cost and these facts."""
        usd = self.run.state.spend.by_scope[self.journal.scope]
        self.journal.emit(SubagentFinished(self.purpose, self.conversation.steps, usd, facts))


def dispatch_tool(run: Run, job: Job, parent: Profile) -> Tool:
    """Return the tool with which a worker gives a task to a sub-agent and gets a short answer."""

    class Dispatch(Action, frozen=True):
        """Give a self-contained task to a fresh agent that cannot edit, and get its short answer.
        explore and review read the code; test also runs commands."""

        name = DISPATCH_TOOL
        effect = Effect.READS  # Each of the sub-agent's own calls is held to the rules.

        task: str
        agent_type: Literal["explore", "test", "review"] = "explore"
        relevant_files: tuple[str, ...] = ()

        def run(self, context: AttemptContext) -> str:
            conversation = run.state.conversations[job.name]
            agent = Subagent(
                run,
                job,
                context,
                "subagent",
                f"{conversation.steps}-{len(conversation.results) + 1}",
            )
            files = "".join(f"\nRelevant file: {file}" for file in self.relevant_files)
            task = f"{self.task}\n{files}\nAnswer in under {_ANSWER_CHARACTERS} characters."
            return _shorten(_answer(agent, _profile(self.agent_type, parent), task), context)

    return replace(Tool.from_action(Dispatch), resumes=True)


def _profile(kind: str, parent: Profile) -> Profile:
    """Return a sub-agent's profile. It has a shell only if the agent that sends it has one."""
    has_shell = kind == "test" and "run_command" in parent.tools
    tools = (*READ_TOOLS, "run_command") if has_shell else READ_TOOLS
    return Profile(kind, "A sub-agent", _PROMPTS[kind], tools, _STEPS, parent.confirm_mode)


def _answer(agent: Subagent, profile: Profile, task: str) -> str:
    try:
        answer = agent.ask(profile, task)
    except Fault as fault:
        # If the provider is at fault, the parent's next request will show whether it still is.
        is_final = fault.row.ends_run and fault.row.stop_reason != "llm_error"
        if is_final or fault is agent.context.halt.fault:
            raise
        agent.record_end(agent_type=profile.name, success=False)
        evidence = f"The sub-agent failed: {fault.evidence}\n{fault.facts.get('output') or ''}"
        raise Fault(catalog.SUBAGENT_FAILED, _shorten(evidence.strip(), agent.context)) from fault
    agent.record_end(agent_type=profile.name, success=True)
    return answer


def _shorten(answer: str, context: AttemptContext) -> str:
    if len(answer) <= _ANSWER_CHARACTERS:
        return answer
    name = os.urandom(4).hex()
    context.outputs.mkdir(mode=0o700, exist_ok=True)
    (context.outputs / name).write_bytes(answer.encode())
    return f'{answer[:_ANSWER_CHARACTERS]}\n[Cut. read_output(id="{name}") shows it all.]'
