"""Fills in `{{name}}` in prompts, checks and conditions. A model's answer is only ever text."""

import re
import shlex
from collections.abc import Collection, Mapping

from pawl.workspace.process.shell_syntax import find_open_quote

_NAME = r"[^\W\d][\w-]*"
_VARIABLE = re.compile(rf"(?P<escape>[\\$]?)\{{\{{\s*(?P<name>{_NAME})\s*\}}\}}")
_OPERAND = rf"""\{{\{{\s*{_NAME}\s*\}}\}}|'[^']*'|"[^"]*"|[\w.-]+"""
_CONDITION = re.compile(rf"\s*(?:({_OPERAND})(?:\s*(==|!=)\s*({_OPERAND}))?)?\s*")
_FALSE = ("", "false", "no", "0")
_TRUE = ("true", "yes", "1")


def names_in(text: str) -> list[str]:
    """Return the names of the variables that the text uses.

    `\\{{name}}` is written out as it stands, and so is a CI expression, `${{ name }}`.
    """
    return [found["name"] for found in _VARIABLE.finditer(text) if not found["escape"]]


def fill(text: str, values: Mapping[str, str]) -> str:
    """Replace each variable in the text with its value."""

    def value(found: re.Match[str]) -> str:
        return found[0].removeprefix("\\") if found["escape"] else values[found["name"]]

    return _VARIABLE.sub(value, text)


def fill_command(command: str, values: Mapping[str, str], answers: Collection[str]) -> str:
    """Replace each variable in a shell command. `answers` names those that a model gave.

    The user's variables are shell text. An answer goes in a shell variable, and is never parsed.
    """
    shell_variables: dict[str, str] = {}

    def value(found: re.Match[str]) -> str:
        if found["escape"] or found["name"] not in answers:
            return fill(found[0], values)
        variable = shell_variables.setdefault(found["name"], f"pawl_answer_{len(shell_variables)}")
        quote = find_open_quote(command[: found.start()])
        around = {"": '"{}"', '"': "{}", "'": "'\"{}\"'"}[quote]
        return around.format(f"${{{variable}}}")

    filled = _VARIABLE.sub(value, command)
    texts = {variable: values[name].replace("\0", "") for name, variable in shell_variables.items()}
    return "".join(f"{variable}={shlex.quote(text)}; " for variable, text in texts.items()) + filled


def names_in_condition(condition: str) -> list[str] | None:
    """Return the variables that a condition uses, or None if it is not a valid condition.

    A bare word on the left is a variable.
    """
    if not (found := _CONDITION.fullmatch(condition)):
        return None
    left = found[1] or ""
    is_name = re.fullmatch(_NAME, left) and left.lower() not in (*_FALSE, *_TRUE)
    return names_in(condition) + [left] * bool(is_name)


def evaluate_condition(condition: str, values: Mapping[str, str]) -> bool:
    """Return whether a condition is true.

    It is parsed before it is filled in, so no value can change its shape.
    """
    found = _CONDITION.fullmatch(condition)
    assert found, "conditions are checked when the file is read"
    left, operator, right = found.groups("")
    first = values[left].strip() if left in values else _operand(left, values)
    if not operator:
        return first.lower().rstrip(".") not in _FALSE
    second = _operand(right, values)
    if {first.lower(), second.lower()} <= {"true", "false"}:
        first, second = first.lower(), second.lower()
    return (first == second) == (operator == "==")


def _operand(text: str, values: Mapping[str, str]) -> str:
    return fill(text[1:-1] if text.startswith(("'", '"')) else text, values).strip()
