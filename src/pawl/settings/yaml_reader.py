"""Parsing YAML into plain values, with size limits and without YAML's implicit type guesses.

A bare word becomes a number or a boolean only if that loses nothing, so `no`, `1.10`, `010` and
`12:30` stay text until a type says what they are.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

MAX_DEPTH = 32
MAX_VALUES = 20_000
MAX_EXPANDED_CHARACTERS = 4_000_000

_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_TOO_MANY = f"more than {MAX_VALUES:,} values, counting those that aliases repeat"
_TOO_LONG = f"more than {MAX_EXPANDED_CHARACTERS:,} characters once aliases are expanded"
_KEYWORDS = {"true": True, "false": False} | dict.fromkeys(("", "~", "null", "Null", "NULL"))
_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]+)?")
_HINTS = {
    r"'\t'": "a tab stands where YAML wants spaces",
    "'`'": "remove the Markdown fence, or quote text that starts with `",
    "alias": "text that starts with * needs quotes",
    "mapping values are not allowed": "check the indentation, and quote text that holds ': '",
    "<block end>": "check the indentation and the quotes",
    "unknown escape": "put text with backslashes in single quotes",
    "double-quoted": "put text with backslashes in single quotes",
}


class YamlError(Exception):
    """The error for YAML that is invalid or over a limit, with its line number if that is known."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.line = line


def parse(data: bytes) -> Any:
    """Return the plain values of a YAML document, or None if it is empty."""
    root = _compose(data)
    return None if root is None else _NodeConverter().value(root, 0)


def find_key_lines(data: bytes, wanted: list[tuple[str | int, ...]]) -> list[int | None]:
    """Return the line of each path of keys, or of as much of the path as the document has."""
    root = _compose(data)
    return [_line_of(root, keys) if root else None for keys in wanted]


def _line_of(node: Node, keys: tuple[str | int, ...]) -> int:
    line = _line(node)
    for key in keys:
        found = next((child for name, *child in _children(node) if name == key), None)
        if not found:
            break
        line, node = _line(found[0]), found[1]
    return line


def _children(node: Node) -> Iterator[tuple[str | int, Node, Node]]:
    if isinstance(node, MappingNode):
        yield from ((key.value, key, value) for key, value in node.value)
    elif isinstance(node, SequenceNode):
        yield from ((index, item, item) for index, item in enumerate(node.value))


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1


def _compose(data: bytes) -> Node | None:
    # PyYAML's own messages quote the line, which may hold a secret.
    try:
        return _YamlLoader(data).get_single_node()
    except yaml.reader.ReaderError as error:
        reason = f"not UTF-8 or UTF-16 text ({error.reason}, at position {error.position})"
        raise YamlError(reason) from None
    except yaml.MarkedYAMLError as error:
        raise _explain_error(error) from None
    except (ValueError, OverflowError):
        raise YamlError("not valid YAML: an escape names no character") from None


def _explain_error(error: yaml.MarkedYAMLError) -> YamlError:
    start, end = error.context_mark, error.problem_mark
    reason = ", ".join(filter(None, (error.context, error.problem)))
    reason = re.sub(r"(?<=alias) '.*", "", reason)
    if start and end and start.line < end.line:
        reason += f" (begun on line {start.line + 1})"
    hint = next((f"; {hint}" for sign, hint in _HINTS.items() if sign in reason), "")
    if end and end.buffer and (at := end.buffer.find("\N{NO-BREAK SPACE}")) >= 0:
        line = end.buffer.count("\n", 0, at) + 1
        hint += f"; line {line} holds a no-break space, which YAML does not take for a space"
    return YamlError(f"not valid YAML: {reason}{hint}", end.line + 1 if end else None)


class _YamlLoader(yaml.BaseLoader):
    """A YAML loader that limits depth and size, refuses tags, and allows harmless tabs."""

    depth = 0
    count = 0

    def scan_to_next_token(self) -> None:
        """Skip the tabs that are not indentation, as in JSON or before a comment."""
        super().scan_to_next_token()
        while self.peek() == "\t" and (self.flow_level or not self.allow_simple_key):
            self.forward()
            super().scan_to_next_token()

    def compose_node(self, parent: Node | None, index: Any) -> Node:
        """Compose the next node, unless it has a tag or exceeds a limit."""
        event = self.peek_event()  # type: ignore[no-untyped-call]
        line = event.start_mark.line + 1
        if getattr(event, "tag", None):  # Or `! grep x` would silently lose its `!`.
            raise YamlError("YAML tags are not read; text that starts with ! needs quotes", line)
        self.count += 1
        if self.depth > MAX_DEPTH or self.count > MAX_VALUES:
            raise YamlError(_TOO_MANY if self.count > MAX_VALUES else _TOO_DEEP, line)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _NodeConverter:
    """Converts nodes to values, counting a node again each time that an alias repeats it."""

    def __init__(self) -> None:
        self.count = 0
        self.characters = 0

    def value(self, node: Node, depth: int) -> Any:
        """Return the plain value of a node, or raise `YamlError` if it exceeds a limit."""
        self.count += 1
        if depth > MAX_DEPTH or self.count > MAX_VALUES:
            raise YamlError(_TOO_MANY if self.count > MAX_VALUES else _TOO_DEEP, _line(node))
        if isinstance(node, ScalarNode):
            return self._text(node) if node.style else _parse_unquoted(self._text(node))
        if isinstance(node, SequenceNode):
            return [self.value(item, depth + 1) for item in node.value]
        return self._map(node, depth + 1)

    def _text(self, node: ScalarNode) -> str:
        self.characters += len(node.value)
        if self.characters > MAX_EXPANDED_CHARACTERS:
            raise YamlError(_TOO_LONG, _line(node))
        try:  # JSON writes an emoji as two escapes, which PyYAML leaves apart.
            return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise YamlError("an escape names half of a character", _line(node)) from None

    def _map(self, node: Node, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        seen: dict[str, int] = {}
        for key, item in node.value:
            if not isinstance(key, ScalarNode):
                raise YamlError(
                    "a key must be text; text that starts with { needs quotes", _line(key)
                )
            name = self._text(key)
            if name in seen:
                raise YamlError(f"{name!r} is given twice, first on line {seen[name]}", _line(key))
            seen[name] = _line(key)
            if name == "<<" and not key.style:
                inherited = self._inherited(item, depth)
            else:
                own[name] = self.value(item, depth)
        return inherited | own

    def _inherited(self, node: Node, depth: int) -> dict[str, Any]:
        parents = node.value if isinstance(node, SequenceNode) else [node]
        if not all(isinstance(parent, MappingNode) for parent in parents):
            raise YamlError("<< takes a map, or a list of maps", _line(node))
        maps = [self.value(parent, depth) for parent in reversed(parents)]
        return {key: value for parent in maps for key, value in parent.items()}


def _parse_unquoted(text: str) -> Any:
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    if _NUMBER.fullmatch(text):
        number = float(text) if "." in text else int(text)
        if str(number) == text:
            return number
    return text
