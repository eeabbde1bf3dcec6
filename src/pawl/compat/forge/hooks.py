"""The format of Plan Forge's hooks, which read JSON and deny by answering in JSON."""

import os

from pawl.compat.forge.hook_files import FORGE_EVENTS
from pawl.guardrails.hooks.dispatcher import HookEvent, HookFormat
from pawl.guardrails.hooks.runner import HookCommand
from pawl.journal.events import Facts
from pawl.settings.sections.safety import Hook

_VARIABLES = {"PFORGE_RUN_PLAN_ACTIVE": "1"}

# The scripts were written for VS Code's agent, and look for the names of its tools.
_FORGE_TOOL_NAMES = {
    "write_file": "create_file",
    "edit_file": "replace_string_in_file",
    "apply_patch": "replace_string_in_file",
    "run_command": "run_in_terminal",
}
_FORGE_EVENT_NAMES = {pawl_name: forge_name for forge_name, pawl_name in FORGE_EVENTS.items()}


class ForgeHookFormat(HookFormat):
    """Describes an event in JSON on standard input, with the names that VS Code's agent uses."""

    may_deny_the_start = True

    def build_command(self, hook: Hook, event: HookEvent) -> HookCommand:
        return HookCommand(
            hook.command, event.root, hook.timeout, _VARIABLES, _build_payload(event)
        )

    def read_answer(self, answer: Facts) -> tuple[bool, str]:
        if isinstance(specific := answer.get("hookSpecificOutput"), dict):
            answer = answer | specific
        # A run is unattended, so "ask" counts as a denial.
        if answer.get("blocked") or answer.get("permissionDecision") in ("deny", "ask"):
            return True, _join_values(answer, "permissionDecisionReason", "message")
        return False, _join_values(answer, "additionalContext", "systemMessage", "advisory")


def _build_payload(event: HookEvent) -> Facts:
    root = event.root
    common: Facts = {
        "hook_event_name": _FORGE_EVENT_NAMES.get(event.name, event.name),
        "cwd": str(root),
    }
    if not (call := event.call):
        return common
    arguments = dict(call.arguments)
    if isinstance(path := arguments.get("path"), str):  # Only once, since scripts grep for it.
        arguments["filePath"] = os.path.relpath(root / path, root)
    tool = {"tool_name": _FORGE_TOOL_NAMES.get(call.tool, call.tool), "pawl_tool": call.tool}
    return common | tool | {"tool_input": arguments} | dict(event.result)


def _join_values(answer: Facts, *keys: str) -> str:
    return "\n".join(str(answer[key]) for key in keys if answer.get(key))
