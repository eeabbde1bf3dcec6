"""Splits a gate's text into commands, and joins its commands into one script."""

import re

from pawl.workspace.process.shell_syntax import mask_quotes, tokenize

_CLOSERS = {"if": "fi", "case": "esac", "{": "}"} | dict.fromkeys(("for", "while", "until"), "done")
_JOINS = ("&&", "||", "|", "|&")
_BEFORE_A_COMMAND = (*_JOINS, "\n", ";", "&", "(", ")", "{", "!", "if", "then", "else", "do")
_NEEDS_SUBSHELL = re.compile(r"^cd\b.*(?:&&|;)|\bexit\b", re.DOTALL)


class IncompleteCommand(Exception):
    """A quote, a loop or a here-document is still open where the text ends."""


def split_commands(text: str) -> list[str]:
    """Return each command as it was written, over however many lines, without comments around it.

    Raise `IncompleteCommand` if the text ends in the middle of one.
    """
    commands: list[str] = []
    closers: list[str] = []
    previous, start, end = "\n", 0, 0
    for token in tokenize(text, outline=True):
        if token.kind == "missing_delimiter" or token.text in ("'", '"'):
            raise IncompleteCommand
        if token.kind == "here_document":
            end = token.end
        elif token.text != "\n" or (closers and previous not in _JOINS):
            _track_nesting(token.text, previous, closers)
            previous, end = token.text, token.end
        elif previous not in _JOINS:
            commands.append(text[start:end].strip())
            previous, start, end = "\n", token.end, token.end
    if closers or previous in _JOINS:
        raise IncompleteCommand
    return list(filter(None, [*commands, text[start:end].strip()]))


def _track_nesting(word: str, previous: str, closers: list[str]) -> None:
    """Update `closers`, the stack of words that will close the open blocks."""
    if word == "(":
        closers.append(")")
    elif word == ")" or previous in (*_BEFORE_A_COMMAND, "fi", "done", "}"):
        if closers[-1:] == [word]:
            closers.pop()
        elif word in _CLOSERS:
            closers.append(_CLOSERS[word])


def build_script(commands: list[str]) -> str:
    """Return the commands as a bash script that stops at the first failure.

    A lone `cd` persists; `cd dir && ...` affects only its own line.
    """
    if len(commands) == 1 and not re.search(r"[;\n]", mask_quotes(commands[0])):
        return commands[0]
    return "\n".join(["set -e", *map(_as_script_step, commands)]) if commands else ""


def _as_script_step(command: str) -> str:
    bare = mask_quotes(command)
    if _NEEDS_SUBSHELL.search(bare):
        command = f"(\n{command}\n)"
    if "$?" in command:  # It looks at a status itself, so it must outlive that failure.
        return f"{{\n{command}\n}} || exit"
    if "&&" in bare or "!" in bare:  # `set -e` lets these fail.
        return f"{command}\n(exit $?)"
    return command
