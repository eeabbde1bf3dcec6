"""The format of architect's hooks: shell commands that read `ARCHITECT_*` variables."""

import re

from pawl.guardrails.hooks.dispatcher import HookEvent, HookFormat
from pawl.guardrails.hooks.runner import HookCommand
from pawl.journal.events import Facts
from pawl.settings.sections.safety import Hook
from pawl.workspace.process.shell_syntax import QUOTED_STRING

_PATH = r"\\.|(?P<path>\$ARCHITECT_FILE_PATH\b|\$\{ARCHITECT_FILE_PATH\})"
_QUOTED_OR_PATH = f"(?s){QUOTED_STRING}|{_PATH}"


class ArchitectHookFormat(HookFormat):
    """Describes an event in variables, and a tool call in JSON on standard input as well."""

    may_deny_the_start = False

    def build_command(self, hook: Hook, event: HookEvent) -> HookCommand:
        variables, payload = {**event.details, "event": event.name, "workspace": event.root}, None
        if call := event.call:
            payload = call.arguments | {"tool_name": call.tool, "tool_input": call.arguments}
            payload |= event.result
            variables |= {"tool_name": call.tool, "command": call.arguments.get("command")}
            if isinstance(path := call.arguments.get("path"), str):
                variables["file_path"] = f"./{path}" if path.startswith("-") else path
        env = {f"ARCHITECT_{k.upper()}": str(v) for k, v in variables.items() if v is not None}
        return HookCommand(_quote_file_path(hook.command), event.root, hook.timeout, env, payload)

    def read_answer(self, answer: Facts) -> tuple[bool, str]:
        return False, str(answer.get("additionalContext") or "")


def _quote_file_path(command: str) -> str:
    """Quote `$ARCHITECT_FILE_PATH` in a command, so that any file name stays one word.

    A command with a here-document is left alone, since the name is not split there.
    """
    return command if "<<" in command else re.sub(_QUOTED_OR_PATH, _quote_match, command)


def _quote_match(found: re.Match[str]) -> str:
    if found[0].startswith('"'):  # Double quotes do not reach into a $(...) inside them.
        return re.sub(_PATH, _quote_match, found[0])
    return '${ARCHITECT_FILE_PATH:+"$ARCHITECT_FILE_PATH"}' if found["path"] else found[0]
