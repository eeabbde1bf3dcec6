"""Plan Forge's hooks: they read JSON, and deny by answering in JSON."""

import os

from pawl.compat.forge.hook_files import FORGE_EVENTS
from pawl.guardrails.hooks.dispatcher import HookEvent
from pawl.guardrails.hooks.runner import Launch
from pawl.journal.events import Facts
from pawl.settings.sections.safety import Hook

_VARIABLES = {"PFORGE_RUN_PLAN_ACTIVE": "1"}

# The scripts were written for VS Code's agent, and look for the names of its tools.
_TOOLS = {
    "write_file": "create_file",
    "edit_file": "replace_string_in_file",
    "apply_patch": "replace_string_in_file",
    "run_command": "run_in_terminal",
}
_EVENTS = {ours: theirs for theirs, ours in FORGE_EVENTS.items()}


class ForgeHookFormat:
    """Describes an event in JSON on standard input, with the names that VS Code's agent uses."""

    may_deny_the_start = True

    def launch(self, hook: Hook, event: HookEvent) -> Launch:
        return Launch(hook.command, event.root, hook.timeout, _VARIABLES, _payload(event))

    def read_answer(self, answer: Facts) -> tuple[bool, str]:
        if isinstance(specific := answer.get("hookSpecificOutput"), dict):
            answer = answer | specific
        # Nobody is there to be asked.
        if answer.get("blocked") or answer.get("permissionDecision") in ("deny", "ask"):
            return True, _said(answer, "permissionDecisionReason", "message")
        return False, _said(answer, "additionalContext", "systemMessage", "advisory")


def _payload(event: HookEvent) -> Facts:
    root = event.root
    given: Facts = {"hook_event_name": _EVENTS.get(event.name, event.name), "cwd": str(root)}
    if not (visit := event.visit):
        return given
    arguments = dict(visit.arguments)
    if isinstance(path := arguments.get("path"), str):  # Only once, since scripts grep for it.
        arguments["filePath"] = os.path.relpath(root / path, root)
    tool = {"tool_name": _TOOLS.get(visit.tool, visit.tool), "pawl_tool": visit.tool}
    return given | tool | {"tool_input": arguments} | dict(event.result)


def _said(answer: Facts, *keys: str) -> str:
    return "\n".join(str(answer[key]) for key in keys if answer.get(key))
