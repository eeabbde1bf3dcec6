"""Finds a slice's gate: the commands that its author meant to be run, and no others."""

import re
from collections.abc import Iterator

from pawl.proof.portability import find_portability_problems
from pawl.workflows.plans.parser.gate_commands import IncompleteCommand, split_commands
from pawl.workflows.plans.parser.markdown import (
    UNCLOSED,
    Fence,
    Field,
    ParseNotes,
    Prose,
    split_code_spans,
)
from pawl.workspace.process.shell_syntax import mask_quotes

_GATE_LABEL = re.compile(r"(?:\w+ )?gates?|validation(?: commands?)?|verify|verification")
_CHECK_LABEL = re.compile(r"(?:build|test) commands?")
_POWERSHELL = re.compile(r"pwsh|powershell|ps1?")
_NOT_SHELL = re.compile(
    r"json\w*|ya?ml|toml|xml|html|css|sql|diff|md|markdown|output|bat|cmd"
    r"|m?js|javascript|[jt]sx|ts|typescript|py|python|go|rust|java|csharp|ruby"
)
_COMMAND = re.compile(
    r"(?:[A-Z_]+=\S*|[!(\[]+|[\w.-]*/[\w./-]+|[a-z][\w+-]*(?:\.\d+)?) +\S.*|\./\S+"
)
_PROGRAM = re.compile(r"[a-z][a-z\d-]*|[\w./-]+\.sh")
_SUCCEEDS = re.compile(
    r"\W*(?:$|(?:all |must |should )?(?:pass|exit|succeed|green))", re.IGNORECASE
)
_FAILS = re.compile(
    r"\W*(?:must |should )?(?:fails?\b|exits? (?:with )?(?:code )?(?:[1-9]|non)"
    r"|(?:returns?|finds?|prints?) (?:nothing|(?:no|zero|0) (?:match|hit|result)))",
    re.IGNORECASE,
)
_AND = re.compile(r".*(?:\bAND|;) *|(?i:[\s,+&]*(?:and|then|and then|plus)?[\s:]*)")
_NEVER_FAILS = re.compile(
    r"(?:^|\|\||;) *(?:true|:|exit 0|echo\b[^;&|]*|printf\b[^;&|]*)$"
    r"|^[^&]*[^|&]\| *(?:tail|head|tee|cat|wc|sort)\b[^;&|]*$"
)


def read_gate(fields: list[Field], notes: ParseNotes) -> list[str]:
    """Return the commands of a slice's gate, or else its build and test commands."""
    gate: list[str] = []
    for field in fields:
        if _GATE_LABEL.fullmatch(field.label):
            gate += _read_commands(field, gate, notes)
    return gate or _fallback_gate(fields, notes)


def _fallback_gate(fields: list[Field], notes: ParseNotes) -> list[str]:
    """Return the build and test commands, except any that could prove nothing here."""
    gate: list[str] = []
    for field in fields:
        if _CHECK_LABEL.fullmatch(field.label):
            for command in _read_commands(field, gate, notes):
                if not never_fails(command) and not find_portability_problems(command):
                    notes.warn(field.head.line, "the slice has no gate, so this is run as one")
                    gate.append(command)
    return gate


def _read_commands(field: Field, known: list[str], notes: ParseNotes) -> list[str]:
    """Return a field's commands. A gate given twice, say in a span and a fence, is run once."""
    found: list[str] = []
    for line, text in _shell_texts(field, notes):
        try:
            commands = split_commands(text)
        except IncompleteCommand:
            if not find_portability_problems(text):
                notes.error(line, "this gate leaves a quote, a loop or a here-document open")
            commands = [row for row in text.split("\n") if row.strip()[:1] not in "#"]
        if commands in (known, found):
            continue
        _lint(commands, text, line, notes)
        found += commands
    return found


def _shell_texts(field: Field, notes: ParseNotes) -> Iterator[tuple[int, str]]:
    """Yield the line and text of each piece of shell in a field.

    Past the first paragraph, only what is plainly joined on counts.
    """
    expects_gate = True
    for block in field.paragraphs():
        if isinstance(block, Fence):
            if expects_gate:
                yield block.line + 1, _shell_text(block, notes)
            elif not _NOT_SHELL.fullmatch(block.language):
                notes.warn(block.line, "this fence is not run; to make it a gate, put AND above it")
            continue
        spans = list(_command_spans(block, notes)) if expects_gate else []
        yield from ((block.line, span) for span in spans)
        expects_gate = bool(spans) or _introduces_gate(block, field)


def _introduces_gate(prose: Prose, field: Field) -> bool:
    words = "".join(split_code_spans(prose.text)).lower()
    if re.search(r"\b(?:expect|output|example|sample|print)", words):
        return False
    return prose.line == field.head.line or words.endswith(":") or bool(_AND.fullmatch(words))


def _shell_text(fence: Fence, notes: ParseNotes) -> str:
    if not fence.closed:
        notes.error(fence.line, UNCLOSED)
        return ""
    if _POWERSHELL.fullmatch(fence.language):
        notes.warn(fence.line, "this PowerShell gate is skipped; write it in bash")
        return ""
    if _NOT_SHELL.fullmatch(fence.language):
        notes.warn(fence.line, f"this fence is {fence.language}, not shell, so it is not run")
        return ""
    if fence.text.startswith("$ "):  # A transcript, whose other lines are output.
        return "\n".join(row[2:] if row.startswith("$ ") else "" for row in fence.text.split("\n"))
    return fence.text


def _command_spans(prose: Prose, notes: ParseNotes) -> Iterator[str]:
    """Yield the span that opens a line, and those joined to it.

    Other spans are names or expected output.
    """
    parts = split_code_spans(prose.text)
    if not re.fullmatch(r"(?:- )?(?:run:? |and )?", parts[0], re.IGNORECASE):
        return
    for index in range(1, len(parts), 2):
        before, span, after = parts[index - 1 : index + 2]
        runs = _COMMAND.fullmatch(span) or (_PROGRAM.fullmatch(span) and _SUCCEEDS.match(after))
        if not runs or (index > 1 and not _AND.fullmatch(before)):
            if index > 1 and _COMMAND.fullmatch(span):
                notes.warn(prose.line, f"`{span}` is not run; to run it, put AND before it")
            if index == 1 or not re.search(r"\bAND\b", "".join(parts[index + 1 :: 2])):
                return
        elif _FAILS.match(after):
            notes.warn(prose.line, f"`{span}` is meant to fail, so it is not run; put ! before it")
        else:
            yield span


def _lint(commands: list[str], text: str, first_line: int, notes: ParseNotes) -> None:
    none_can_fail = all(map(never_fails, commands))
    for command in commands:
        line = first_line + text.count("\n", 0, text.find(command))
        for problem in find_portability_problems(command):
            notes.warn(line, f"this gate is not portable: it {problem}")
        if never_fails(command) and (none_can_fail or not command.startswith("echo ")):
            notes.warn(line, "this gate command cannot fail")


def can_fail(command: str) -> bool:
    """Return whether the command can fail a gate's script.

    The script stops at the first failure, unless the command reads `$?`.
    """
    if re.fullmatch(r"(?:cd|export) [^;&|\n]*", command):
        return False
    has_steps = bool(re.search(r"[;\n]", mask_quotes(command))) and "$?" not in command
    return has_steps or not never_fails(command)


def never_fails(command: str) -> bool:
    """Return whether the command always exits with 0, as one that ends in `|| true` does."""
    bare = mask_quotes(command)
    return bool(_NEVER_FAILS.search(bare)) and not re.search(r"exit [^0]|[^2]>", bare)
