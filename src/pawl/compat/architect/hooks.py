"""The format of architect's hooks: shell commands that read `ARCHITECT_*` variables."""

import re

from pawl.guardrails.hooks.dispatcher import HookEvent
from pawl.guardrails.hooks.runner import Launch
from pawl.journal.events import Facts
from pawl.settings.sections.safety import Hook

_PATH = r"\\.|(?P<path>\$ARCHITECT_FILE_PATH\b|\$\{ARCHITECT_FILE_PATH\})"
_QUOTED_OR_PATH = r"""(?s)'[^']*'|"(?:\\.|[^"\\])*"|""" + _PATH


class ArchitectHookFormat:
    """Describes an event in variables, and a tool call in JSON on standard input as well."""

    may_deny_the_start = False

    def launch(self, hook: Hook, event: HookEvent) -> Launch:
        variables, payload = {**event.details, "event": event.name, "workspace": event.root}, None
        if visit := event.visit:
            payload = visit.arguments | {"tool_name": visit.tool, "tool_input": visit.arguments}
            payload |= event.result
            variables |= {"tool_name": visit.tool, "command": visit.arguments.get("command")}
            if isinstance(path := visit.arguments.get("path"), str):
                variables["file_path"] = f"./{path}" if path.startswith("-") else path
        env = {f"ARCHITECT_{k.upper()}": str(v) for k, v in variables.items() if v is not None}
        return Launch(_with_path_quoted(hook.command), event.root, hook.timeout, env, payload)

    def read_answer(self, answer: Facts) -> tuple[bool, str]:
        return False, str(answer.get("additionalContext") or "")


def _with_path_quoted(command: str) -> str:
    """A file's name stays one word, whatever it holds. In a here-document it already does."""
    return command if "<<" in command else re.sub(_QUOTED_OR_PATH, _one_word, command)


def _one_word(found: re.Match[str]) -> str:
    if found[0].startswith('"'):  # Double quotes do not reach into a $(...) inside them.
        return re.sub(_PATH, _one_word, found[0])
    return '${ARCHITECT_FILE_PATH:+"$ARCHITECT_FILE_PATH"}' if found["path"] else found[0]
