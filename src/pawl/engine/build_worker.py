"""Choosing who does an attempt's work, and with which tools."""

from contextlib import nullcontext
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pawl.engine.attempt_setup import environment
from pawl.engine.job import Job
from pawl.engine.run import Run
from pawl.journal.conversation import Conversation
from pawl.settings.schema import Settings
from pawl.tools.built_in import ACTIONS, ESSENTIAL
from pawl.tools.context import AttemptContext
from pawl.tools.skills import FOLDERS
from pawl.tools.tool import Effect, Tool
from pawl.tools.toolbox import Toolbox
from pawl.workers import Worker
from pawl.workers.agent import Agent
from pawl.workers.profiles import DISPATCH, Profile

if TYPE_CHECKING:
    from pawl.tools.skills.registry import Shelf


def check_worker(settings: Settings) -> None:
    """Another agent's command line must be there before anything else happens."""
    if settings.worker != Settings().worker:
        from pawl.workers.external.clis import cli_for

        cli_for(settings.worker, settings.workspace.root)


def hire(run: Run, job: Job, profile: Profile, context: AttemptContext) -> Worker:
    conversation = run.state.conversations[context.journal.scope]
    if run.settings.memory.enabled:
        from pawl.engine.lessons import remembered

        profile = replace(profile, prompt=profile.prompt + remembered(run))
    if not is_built_in(run, job):
        from pawl.workers.external.worker import OutsideWorker

        outsider = job.worker or run.settings.worker
        worker = OutsideWorker(outsider, profile, job.model, context, run.gateway, conversation)
        if caveat := worker.caveat:
            run.once(caveat.evidence, type(None), lambda: context.journal.notice(caveat))
        return worker
    tools = [_tool(name, run, job, profile) for name in (*profile.tools, *ESSENTIAL)]
    tools += [*job.tools, *_mcp_tools(run, profile)]
    if shelf := _shelf(run, context, conversation):
        tools.append(shelf.tool())
        profile = replace(profile, prompt=f"{profile.prompt}\n\n{shelf.listing()}")
    tools = [tool for tool in tools if tool.spec.name not in job.withheld]
    toolbox = Toolbox(tools, context, profile.confirm_mode, shelf.called_for if shelf else None)
    return Agent(
        profile,
        job.model or run.settings.llm.model or "",
        context,
        toolbox,
        run.gateway,
        conversation,
    )


def is_built_in(run: Run, job: Job) -> bool:
    return (job.worker or run.settings.worker).name == "builtin"


def _tool(name: str, run: Run, job: Job, profile: Profile) -> Tool:
    if name == DISPATCH:
        from pawl.engine.subagents import dispatch_tool

        return dispatch_tool(run, job, profile)
    return Tool.of(ACTIONS[name])


def _shelf(run: Run, context: AttemptContext, conversation: Conversation) -> "Shelf | None":
    """Skills are read once, from the workspace itself: a worktree lacks uncommitted ones."""
    if not run.settings.skills.auto_discover or not any((run.root / f).is_dir() for f in FOLDERS):
        return None
    from pawl.tools.skills.discovery import find_skills
    from pawl.tools.skills.registry import Shelf

    skills = run.shared("skills", lambda: nullcontext(find_skills(run.root, run.journal.notice)))
    return Shelf(skills, context, conversation) if skills else None


def _mcp_tools(run: Run, profile: Profile) -> list[Tool]:
    if not (run.settings.mcp.enabled and run.settings.mcp.servers):
        return []
    from pawl.tools.mcp_tools import open_servers

    env = environment(run.settings)
    tools = run.shared("mcp", lambda: open_servers(run.settings, run.journal, run.halt, env))
    return [tool for tool in tools if tool.effect is Effect.READS or not profile.only_reads]
