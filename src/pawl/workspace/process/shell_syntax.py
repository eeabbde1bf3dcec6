"""Enough of the shell's grammar to tell which programs a command line starts."""

import re
from collections.abc import Iterator

from msgspec import Struct

_TOKEN = r"""(?xs)
    (?P<skip>     [ \t]+ | \\\n | \#[^\n]* )
  | (?P<redirect> \d*(?:<<<|<<-?|<>|<&|>&|>>|>\||[<>](?!\()) | &>>? )
  | (?P<operator> && | \|\| | \|& | [<>$]\( | [;&|()`\n] )
  | (?P<word>     (?: \$'(?:\\.|[^'\\])*+' | '[^']*+' | "(?:\\.|[^"\\])*+" | \\.
                    | \$(?!\() | [^ \t\n;&|()<>`'"\\$] )++ )
  | (?P<stray>    . )
"""
_QUOTED = r"""(?s)'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)"""
_INLINE_TEXT = r"""(?s)\$\(cat <<-? ?(['"]?)(\w+)\1\n.*?\n\t*\2\n\s*\)"""
"""The usual way to pass a commit message. Its quotes need not be balanced."""
_SEPARATORS = ("&&", "||", "|", "|&", ";", "\n")


class Part(Struct):
    """One program with its arguments, quotes removed."""

    after: str
    """The operator before it. After ")", the words may be more of an outer part's arguments."""
    words: list[str] = []
    writes: list[str] = []
    """The files that its output is redirected to."""
    is_literal: bool = True
    """False if it has a variable, a substitution or other syntax that can hide what it does."""
    has_glob: bool = False


class Arguments:
    """A program's options and operands. `valued` names the options that take a value."""

    def __init__(self, words: list[str], *valued: str) -> None:
        self.options: list[str] = []
        """One word each: `-fd` becomes `-f` and `-d`, and a value is joined to its option."""
        self.operands: list[str] = []
        self._names: set[str] = set()
        due = words[::-1]
        while due:
            if (word := due.pop()) == "--":
                self.operands += reversed(due)
                break
            if len(word) < 2 or not word.startswith("-"):
                self.operands.append(word)
                continue
            is_long = word.startswith("--")
            name = word.partition("=")[0] if is_long else word[:2]
            if word == name and name in valued and due:
                word += "=" * is_long + due.pop()
            elif word != name and name not in valued and not is_long:
                due.append(f"-{word[2:]}")
                word = name
            self.options.append(word)
            self._names.add(name)

    def has(self, *names: str) -> bool:
        return not self._names.isdisjoint(names)


def split(command: str) -> list[Part]:
    """The parts of every list, pipeline and substitution. Here-documents are data."""
    parts = [Part("")]
    redirect, in_backticks = "", False
    for kind, text in _tokens(re.sub(_INLINE_TEXT, "$_", command)):
        part = parts[-1]
        if kind == "operator":
            in_backticks ^= text == "`"
            operator = ")" if text == "`" and not in_backticks else text
            parts.append(Part(operator, is_literal=text in _SEPARATORS))
        elif kind == "word":
            _add_word(part, text, redirect)
        elif kind == "substitution":
            parts[-1:-1] = split(text)
        elif kind == "stray" or text.lstrip("0123456789") in ("<<", "<<-", "<>"):
            part.is_literal = False
        redirect = text if kind == "redirect" else ""
    return parts


def _tokens(command: str) -> Iterator[tuple[str, str]]:
    pattern = re.compile(_TOKEN)
    position, previous = 0, ""
    delimiters: list[str] = []
    while token := pattern.match(command, position):
        position, kind, text = token.end(), str(token.lastgroup), token[0]
        if kind == "skip":
            continue
        yield kind, text
        if previous.lstrip("0123456789") in ("<<", "<<-"):
            delimiters.append(_unquote(text))
        elif kind == "word":
            yield from (("substitution", inner) for inner in _substitutions(text))
        while text == "\n" and delimiters:
            last_line = re.compile(rf"(?m)^\t*{re.escape(delimiters.pop(0))}$|\Z")
            position = next(last_line.finditer(command, position)).end()
        previous = text


def _substitutions(word: str) -> Iterator[str]:
    for _, double_quoted, _ in re.findall(_QUOTED, word):
        for found in re.finditer(r"(?s)\\.|\$\(([^()]*)|`([^`]*)`", double_quoted):
            if inner := found[1] or found[2]:
                yield inner


def _add_word(part: Part, raw: str, redirect: str) -> None:
    word = _unquote(raw)
    bare = re.sub(_QUOTED, "_", raw)
    expanded = re.sub(_QUOTED, lambda found: re.sub(r"(?s)\\.", "", found[2] or "_"), raw)
    braced = bare.partition("{")[2].rpartition("}")[0]
    if re.search(r"`|\$[^?|)\s]", expanded) or "," in braced or ".." in braced:
        part.is_literal = False
    if not redirect:
        part.words.append(word)
        part.has_glob |= bool(re.match(r"[*?[]|-.*[*?[]", bare))
    elif ">" in redirect and not (redirect.endswith("&") and re.fullmatch(r"\d+|-", word)):
        part.writes.append(word)
    elif word.startswith(("/dev/tcp/", "/dev/udp/")):
        part.is_literal = False


def _unquote(word: str) -> str:
    return re.sub(_QUOTED, lambda found: found[1] or found[2] or (found[3] or "").strip("\n"), word)
