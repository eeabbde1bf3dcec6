"""The agent profiles, both those that are built in and those that the settings define."""

from collections.abc import Collection

from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.schema import Settings
from pawl.settings.sections.base import ConfirmMode
from pawl.settings.sections.core import AgentSettings
from pawl.settings.validation import find_closest_word
from pawl.tools.built_in import ACTIONS, READ_TOOLS, WRITE_TOOLS
from pawl.workers import prompts

DISPATCH_TOOL = "dispatch_subagent"


class Profile(Struct, frozen=True):
    """A named kind of agent: its prompt, its tools and its limits."""

    name: str
    purpose: str
    prompt: str
    tools: tuple[str, ...]
    max_steps: int
    confirm_mode: ConfirmMode | None = None

    @property
    def is_read_only(self) -> bool:
        """Whether the agent has file tools, and none of them changes anything.

        An agent with no file tool at all is meant to write through the shell.
        """
        file_tools = set(self.tools) - {"run_command", DISPATCH_TOOL}
        return bool(file_tools) and file_tools.isdisjoint(WRITE_TOOLS)


_ALL_TOOLS = (*READ_TOOLS, *WRITE_TOOLS)
BUILT_IN_PROFILES = {
    profile.name: profile
    for profile in (
        Profile("build", "Makes the change", prompts.BUILD, _ALL_TOOLS, 500),
        Profile("plan", "Writes a plan", prompts.PLAN, READ_TOOLS, 100),
        Profile("review", "Reviews code", prompts.REVIEW, READ_TOOLS, 100),
        Profile("resume", "Says where unfinished work stands", prompts.RESUME, READ_TOOLS, 50),
    )
}


def load_profiles(settings: Settings) -> dict[str, Profile]:
    """Return every profile by name, with the settings applied."""
    names = {**BUILT_IN_PROFILES, **settings.agents}
    return {
        name: _build_profile(name, settings.agents.get(name, AgentSettings()), settings)
        for name in names
    }


def find_profile(name: str, settings: Settings) -> Profile:
    """Return the profile called `name`, or raise a `Fault` that suggests another."""
    known = load_profiles(settings)
    if name not in known:
        raise Fault(catalog.CONFIG_INVALID, _describe_unknown("agent", name, known))
    return known[name]


def _build_profile(name: str, section: AgentSettings, settings: Settings) -> Profile:
    base = BUILT_IN_PROFILES.get(name, BUILT_IN_PROFILES["build"])
    tools = (
        base.tools
        if section.allowed_tools is None
        else section.allowed_tools or (*_ALL_TOOLS, DISPATCH_TOOL)
    )
    # Every agent gets the MCP tools, listed or not.
    tools = tuple(tool for tool in tools if not tool.startswith("mcp_"))
    known = (*ACTIONS, DISPATCH_TOOL)
    if unknown := [tool for tool in tools if tool not in known]:
        evidence = f"agents.{name}.allowed_tools: {_describe_unknown('tool', unknown[0], known)}"
        raise Fault(catalog.CONFIG_INVALID, evidence)
    return Profile(
        name,
        base.purpose if name in BUILT_IN_PROFILES else "Custom",
        section.system_prompt or base.prompt,
        tuple(tool for tool in tools if tool != "run_command" or settings.commands.enabled),
        settings.run.max_steps or section.max_steps or base.max_steps,
        settings.run.confirm_mode or section.confirm_mode,
    )


def _describe_unknown(kind: str, name: str, known: Collection[str]) -> str:
    guess = find_closest_word(name, known)
    hint = f"Did you mean {guess}?" if guess else f"The {kind}s are: {', '.join(known)}."
    return f"Unknown {kind} '{name}'. {hint}"
