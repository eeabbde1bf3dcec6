"""A gate's text as commands, and its commands as one script."""

import re

_TOKEN = re.compile(
    r"""(?P<comment>(?<![^\s;])\#[^\n]*)
    |(?P<quoted>\\.|\$'(?:\\.|[^'\\])*'|'[^']*'|"(?:\\.|\$\((?:[^()"]|"[^"]*")*\)|[^"\\])*+"
        |\$\(\([^\n]*?\)\)|\$\{[^{}\n]*\})
    |<<<|<<-?[ \t]*['"\\]?(?P<here>[A-Za-z_]\w*)['"]?
    |&&|\|\||[^\s;&|()<'"\\$]+|[^ \t]""",
    re.VERBOSE | re.DOTALL,
)
_CLOSERS = {"if": "fi", "case": "esac", "{": "}"} | dict.fromkeys(("for", "while", "until"), "done")
_JOINS = ("&&", "||", "|")
_BEFORE_A_COMMAND = (*_JOINS, "\n", ";", "&", "(", ")", "{", "!", "if", "then", "else", "do")
_TO_OWN_LINE = re.compile(r"^cd\b.*(?:&&|;)|\bexit\b", re.DOTALL)


class Unfinished(Exception):
    """A quote, a loop or a here-document is still open where the text ends."""


def commands_in(text: str) -> list[str]:
    """Each as it was written, over however many lines, less the comments around it."""
    commands, position = [], 0
    while position < len(text):
        command, position = _next_command(text, position)
        commands.append(command)
    return list(filter(None, commands))


def _next_command(text: str, start: int) -> tuple[str, int]:
    awaited: list[str] = []
    here_marks: list[str] = []
    previous, position, end = "\n", start, start
    while token := _TOKEN.search(text, position):
        word, position = token[0], token.end()
        if word in ("'", '"'):
            raise Unfinished
        if token["here"]:
            here_marks.append(token["here"])
        while word == "\n" and here_marks:
            position = end = _past(here_marks.pop(0), text, position)
        if word == "\n" and not awaited and previous not in _JOINS:
            return text[start:end].strip(), position
        if token["comment"] or word == "\\\n" or (word == "\n" and previous in _JOINS):
            continue
        _nest(word, previous, awaited)
        previous, end = word, position
    if awaited or here_marks or previous in _JOINS:
        raise Unfinished
    return text[start:end].strip(), len(text)


def _nest(word: str, previous: str, awaited: list[str]) -> None:
    if word == "(":
        awaited.append(")")
    elif word == ")" or previous in (*_BEFORE_A_COMMAND, "fi", "done", "}"):
        if awaited[-1:] == [word]:
            awaited.pop()
        elif word in _CLOSERS:
            awaited.append(_CLOSERS[word])


def _past(mark: str, text: str, position: int) -> int:
    found = re.compile(rf"^\t*{mark}$", re.MULTILINE).search(text, position)
    if not found:
        raise Unfinished
    return found.end()


def skeleton(command: str) -> str:
    """The command with each quoted part reduced to `_`, so that its operators can be seen."""
    return _TOKEN.sub(lambda token: "_" if token["quoted"] else token[0], command)


def script_of(commands: list[str]) -> str:
    """Stops at the first failure. A lone `cd` persists; `cd dir && ...` affects its own line."""
    if len(commands) == 1 and not re.search(r"[;\n]", skeleton(commands[0])):
        return commands[0]
    return "\n".join(["set -e", *map(_step, commands)]) if commands else ""


def _step(command: str) -> str:
    bare = skeleton(command)
    if _TO_OWN_LINE.search(bare):
        command = f"(\n{command}\n)"
    if "$?" in command:  # It looks at a status itself, so it must outlive that failure.
        return f"{{\n{command}\n}} || exit"
    if "&&" in bare or "!" in bare:  # `set -e` lets these fail.
        return f"{command}\n(exit $?)"
    return command
