"""Finds a slice's gate: the commands that its author meant to be run, and no others."""

import re
from collections.abc import Iterator

from pawl.proof.gates import portability_problems
from pawl.workflows.plans.parser.gate_commands import IncompleteCommand, split_commands
from pawl.workflows.plans.parser.markdown import UNCLOSED, Fence, Field, Notes, Prose, pieces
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


def read_gate(fields: list[Field], notes: Notes) -> list[str]:
    gate: list[str] = []
    for field in fields:
        if _GATE_LABEL.fullmatch(field.label):
            gate += _commands(field, gate, notes)
    return gate or _stand_ins(fields, notes)


def _stand_ins(fields: list[Field], notes: Notes) -> list[str]:
    """The build and test commands, less any that could prove nothing here."""
    gate: list[str] = []
    for field in fields:
        if _CHECK_LABEL.fullmatch(field.label):
            for command in _commands(field, gate, notes):
                if not never_fails(command) and not portability_problems(command):
                    notes.warn(field.head.line, "the slice has no gate, so this is run as one")
                    gate.append(command)
    return gate


def _commands(field: Field, known: list[str], notes: Notes) -> list[str]:
    """A gate that is given twice, say in a span and in a fence, is run once."""
    found: list[str] = []
    for line, text in _sources(field, notes):
        try:
            commands = split_commands(text)
        except IncompleteCommand:
            if not portability_problems(text):
                notes.error(line, "this gate leaves a quote, a loop or a here-document open")
            commands = [row for row in text.split("\n") if row.strip()[:1] not in "#"]
        if commands in (known, found):
            continue
        _lint(commands, text, line, notes)
        found += commands
    return found


def _sources(field: Field, notes: Notes) -> Iterator[tuple[int, str]]:
    """Shell text and its line. Past the first paragraph, only what is plainly joined on counts."""
    awaited = True
    for block in field.paragraphs():
        if isinstance(block, Fence):
            if awaited:
                yield block.line + 1, _shell_text(block, notes)
            elif not _NOT_SHELL.fullmatch(block.language):
                notes.warn(block.line, "this fence is not run; to make it a gate, put AND above it")
            continue
        spans = list(_spans(block, notes)) if awaited else []
        yield from ((block.line, span) for span in spans)
        awaited = bool(spans) or _leads_on(block, field)


def _leads_on(prose: Prose, field: Field) -> bool:
    words = "".join(pieces(prose.text)).lower()
    if re.search(r"\b(?:expect|output|example|sample|print)", words):
        return False
    return prose.line == field.head.line or words.endswith(":") or bool(_AND.fullmatch(words))


def _shell_text(fence: Fence, notes: Notes) -> str:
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


def _spans(prose: Prose, notes: Notes) -> Iterator[str]:
    """The span that opens a line, and those joined to it. Others are names or expected output."""
    parts = pieces(prose.text)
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


def _lint(commands: list[str], text: str, first_line: int, notes: Notes) -> None:
    is_idle = all(map(never_fails, commands))
    for command in commands:
        line = first_line + text.count("\n", 0, text.find(command))
        for problem in portability_problems(command):
            notes.warn(line, f"this gate is not portable: it {problem}")
        if never_fails(command) and (is_idle or not command.startswith("echo ")):
            notes.warn(line, "this gate command cannot fail")


def can_fail(command: str) -> bool:
    """In a gate's script, which stops at the first failure unless the command reads `$?`."""
    if re.fullmatch(r"(?:cd|export) [^;&|\n]*", command):
        return False
    has_steps = bool(re.search(r"[;\n]", mask_quotes(command))) and "$?" not in command
    return has_steps or not never_fails(command)


def never_fails(command: str) -> bool:
    bare = mask_quotes(command)
    return bool(_NEVER_FAILS.search(bare)) and not re.search(r"exit [^0]|[^2]>", bare)
