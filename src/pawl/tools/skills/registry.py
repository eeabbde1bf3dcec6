"""Offering skills to an agent, which gets a skill's text on request or when a glob matches."""

import os
from collections.abc import Iterator, Mapping

from msgspec import Struct

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.journal.conversation import Conversation
from pawl.tools.arguments import Effect
from pawl.tools.context import AttemptContext, ToolCall
from pawl.tools.skills.discovery import Skill
from pawl.tools.tool import Action, Tool
from pawl.workspace.globs import find_covering_glob


class SkillRegistry(Struct, frozen=True):
    """The skills that one agent can load into its conversation."""

    skills: Mapping[str, Skill]
    context: AttemptContext
    conversation: Conversation

    def format_for_prompt(self) -> str:
        """Return the section of the prompt that names and describes each skill."""
        lines = (f"- {skill.name}: {skill.description}" for skill in self.skills.values())
        return "\n".join(
            ["The project's skills. Call load_skill before work that one fits:", *lines]
        )

    def build_tool(self) -> Tool:
        """Return the `load_skill` tool for these skills."""
        registry = self

        class LoadSkill(Action, frozen=True):
            """Read the instructions of one of the project's skills."""

            name = "load_skill"
            effect = Effect.READS

            skill: str

            def run(self, context: AttemptContext) -> str:
                return registry.load(self.skill)

        return Tool.from_action(LoadSkill)

    def load(self, name: str) -> str:
        """Return a skill's instructions under a heading. Raise a `Fault` if there is none."""
        if name not in self.skills:
            evidence = f"There is no skill '{name}'. You have: {', '.join(self.skills)}."
            raise Fault(catalog.TOOL_CALL_INVALID, evidence)
        skill = self.skills[name]
        return f"{_heading(skill)} Its paths start at {skill.file.parent}.\n\n{skill.body}"

    def load_matching(self, call: ToolCall) -> Iterator[str]:
        """Yield the text of each skill whose globs match the call's file.

        A skill is left out if the conversation still holds it.
        """
        path, root = call.arguments.get("path"), self.context.root
        if isinstance(path, str) and self.context.settings.skills.inject_by_glob:
            for skill in self.skills.values():
                matching_glob = find_covering_glob(skill.globs, os.path.relpath(root / path, root))
                if matching_glob and not any(
                    _heading(skill) in each.text for each in self.conversation.messages
                ):
                    yield self.load(skill.name)


def _heading(skill: Skill) -> str:
    return f"[The project's skill {skill.name}: follow it.]"
