"""The agents: a prompt, a set of tools and limits, under a name."""

from collections.abc import Collection

from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.schema import Settings
from pawl.settings.sections.base import ConfirmMode
from pawl.settings.sections.core import Agent
from pawl.settings.validation import nearest
from pawl.tools.built_in import ACTIONS, CHANGING, READING
from pawl.workers import prompts

DISPATCH = "dispatch_subagent"


class Profile(Struct, frozen=True):
    name: str
    purpose: str
    prompt: str
    tools: tuple[str, ...]
    max_steps: int
    confirm_mode: ConfirmMode | None = None

    @property
    def only_reads(self) -> bool:
        """With no file tool at all, the shell is how it is meant to write."""
        file_tools = set(self.tools) - {"run_command", DISPATCH}
        return bool(file_tools) and file_tools.isdisjoint(CHANGING)


_ALL = (*READING, *CHANGING)
BUILT_IN = {
    profile.name: profile
    for profile in (
        Profile("build", "Makes the change", prompts.BUILD, _ALL, 500),
        Profile("plan", "Writes a plan", prompts.PLAN, READING, 100),
        Profile("review", "Reviews code", prompts.REVIEW, READING, 100),
        Profile("resume", "Says where unfinished work stands", prompts.RESUME, READING, 50),
    )
}


def profiles(settings: Settings) -> dict[str, Profile]:
    names = {**BUILT_IN, **settings.agents}
    return {name: _profile(name, settings.agents.get(name, Agent()), settings) for name in names}


def profile_named(name: str, settings: Settings) -> Profile:
    known = profiles(settings)
    if name not in known:
        raise Fault(catalog.CONFIG_INVALID, _no_such("agent", name, known))
    return known[name]


def _profile(name: str, given: Agent, settings: Settings) -> Profile:
    base = BUILT_IN.get(name, BUILT_IN["build"])
    tools = base.tools if given.allowed_tools is None else given.allowed_tools or (*_ALL, DISPATCH)
    # Every agent gets the MCP tools, listed or not.
    tools = tuple(tool for tool in tools if not tool.startswith("mcp_"))
    known = (*ACTIONS, DISPATCH)
    if unknown := [tool for tool in tools if tool not in known]:
        evidence = f"agents.{name}.allowed_tools: {_no_such('tool', unknown[0], known)}"
        raise Fault(catalog.CONFIG_INVALID, evidence)
    return Profile(
        name,
        base.purpose if name in BUILT_IN else "Custom",
        given.system_prompt or base.prompt,
        tuple(tool for tool in tools if tool != "run_command" or settings.commands.enabled),
        settings.run.max_steps or given.max_steps or base.max_steps,
        settings.run.confirm_mode or given.confirm_mode,
    )


def _no_such(kind: str, name: str, known: Collection[str]) -> str:
    guess = nearest(name, known)
    hint = f"Did you mean {guess}?" if guess else f"The {kind}s are: {', '.join(known)}."
    return f"Unknown {kind} '{name}'. {hint}"
