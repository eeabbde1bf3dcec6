"""Fit what a person wrote to a type, noting every problem and what was probably meant."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec
from msgspec import Meta, Struct, structs

_NAMES = {bool: "true or false", int: "a whole number", float: "a number", NoneType: "nothing"}
_KINDS = {"path": "a path", "regex": "a regular expression"}
_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}


class Shape(Struct, frozen=True):
    """One alternative of an annotation."""

    annotation: Any
    origin: Any
    """`int`, `tuple`, `Literal`, a struct's class and so on."""
    arguments: tuple[Any, ...]
    meta: Meta | None

    @property
    def is_struct(self) -> bool:
        return isinstance(self.origin, type) and issubclass(self.origin, Struct)

    @property
    def is_map(self) -> bool:
        return self.is_struct or self.origin in (dict, Mapping)

    @property
    def is_list(self) -> bool:
        return self.origin in (list, tuple, set, frozenset)

    @property
    def item(self) -> Any:
        """The annotation of a list's items, or of a map's values."""
        return self.arguments[0 if self.is_list else 1] if self.arguments else Any

    @property
    def kind(self) -> str | None:
        return self.meta.extra.get("kind") if self.meta and self.meta.extra else None

    @property
    def choices(self) -> tuple[Any, ...]:
        if isinstance(self.origin, type) and issubclass(self.origin, Enum):
            return tuple(member.value for member in self.origin)
        return self.arguments if self.origin is Literal else ()


def shapes(annotation: Any) -> list[Shape]:
    bare, meta = annotation, None
    if get_origin(annotation) is Annotated:
        bare, *notes = get_args(annotation)
        meta = next((note for note in notes if isinstance(note, Meta)), None)
    if get_origin(bare) in (Union, UnionType):
        return [shape for member in get_args(bare) for shape in shapes(member)]
    return [Shape(annotation, get_origin(bare) or bare, get_args(bare), meta)]


@cache
def fields(struct: type[Struct]) -> dict[str, structs.FieldInfo]:
    """A struct's fields, by the names that files use."""
    return {field.encode_name: field for field in structs.fields(struct)}


def every_key(
    annotation: Any, prefix: str = "", within: tuple[type, ...] = ()
) -> Iterator[tuple[str, type[Struct], structs.FieldInfo]]:
    """Each dotted key under an annotation, with the struct and the field that declare it."""
    for shape in shapes(annotation):
        if shape.is_struct and shape.origin not in within:
            for name, field in fields(shape.origin).items():
                key = f"{prefix}.{name}" if prefix else name
                yield key, shape.origin, field
                yield from every_key(field.type, key, (*within, shape.origin))
        elif shape.is_list:
            yield from every_key(shape.item, f"{prefix}[]", within)
        elif shape.is_map and not shape.is_struct:
            yield from every_key(shape.item, f"{prefix}.NAME", within)


def described(annotation: Any) -> str:
    return " or ".join(_described(s) for s in shapes(annotation) if s.origin is not NoneType)


def _described(shape: Shape) -> str:
    if shape.choices:
        return "one of " + ", ".join(map(str, shape.choices))
    if shape.is_map:
        return "a map of keys"
    if shape.is_list:
        name = "a list" if shape.item is Any else f"a list, each item {described(shape.item)}"
    elif shape.origin is str:
        name = _KINDS.get(shape.kind or "", "text")
    else:
        name = _NAMES.get(shape.origin) or shape.origin.__name__.lower()
    limits = " and ".join(_limits(shape.meta)) if shape.meta else ""
    return f"{name} ({limits})" if limits else name


def _limits(meta: Meta) -> Iterator[str]:
    for attribute, words in _BOUNDS.items():
        if (bound := getattr(meta, attribute)) is not None:
            yield f"{words} {bound}"
    if meta.min_length:
        yield "not empty" if meta.min_length == 1 else f"at least {meta.min_length} long"
    if meta.max_length:
        yield f"at most {meta.max_length} long"
    if meta.pattern:
        yield "not blank" if meta.pattern == r"\S" else meta.description or f"like {meta.pattern}"


KeyPath = tuple[str | int, ...]

_YES = dict.fromkeys(("true", "yes", "on", "1"), True)
_TRUTHS = _YES | dict.fromkeys(("false", "no", "off", "0"), False)


class Problem(Struct, frozen=True):
    keys: KeyPath
    complaint: str

    @property
    def is_unknown_key(self) -> bool:
        return self.complaint.startswith("unknown key")

    def __str__(self) -> str:
        return f"{_dotted(self.keys)}: {self.complaint}" if self.keys else self.complaint


class Fitting:
    def __init__(self, root: Any, base: Path | None) -> None:
        self.root = root
        self.base = base
        self.problems: list[Problem] = []

    def fit(self, value: Any, annotation: Any, keys: KeyPath) -> Any:
        """`value` in the plain form that `annotation` wants, unless a problem was noted."""
        if isinstance(value, Struct):
            value = msgspec.to_builtins(value)
        options = shapes(annotation)
        if annotation is Any or (value is None and _allows_none(options)):
            return value
        for shape in options:
            if shape.is_map and (value is None or isinstance(value, Mapping)):
                return self._map({str(k): v for k, v in (value or {}).items()}, shape, keys)
            if shape.is_list and isinstance(value, list | tuple):
                items = [self.fit(item, shape.item, (*keys, n)) for n, item in enumerate(value)]
                if shape.meta and len(items) < (shape.meta.min_length or 0):
                    break
                return items
        return self._scalar(value, annotation, keys)

    def _map(self, given: Mapping[str, Any], shape: Shape, keys: KeyPath) -> dict[str, Any]:
        if not shape.is_struct:
            return {key: self.fit(item, shape.item, (*keys, key)) for key, item in given.items()}
        known, result = fields(shape.origin), {}
        for key, item in given.items():
            if key not in known:
                if shape.origin.__struct_config__.forbid_unknown_fields:
                    self._note((*keys, key), f"unknown key; {self._advice(key, known)}")
            elif item is not None or not _may_be_left_empty(known[key]):
                result[key] = self.fit(item, known[key].type, (*keys, key))
        for key, field in known.items():
            if field.required and key not in given:
                self._note((*keys, key), f"missing; expected {described(field.type)}")
        return result

    def _scalar(self, value: Any, annotation: Any, keys: KeyPath) -> Any:
        options = [shape for shape in shapes(annotation) if not (shape.is_map or shape.is_list)]
        # Text takes anything, so it is the last resort for what is not text already.
        for shape in sorted(options, key=lambda s: s.origin is str and not isinstance(value, str)):
            try:
                result = _coerced(value, shape)
                msgspec.convert(result, shape.annotation)
            except (ValueError, OverflowError, msgspec.ValidationError):
                continue
            return self._text(result, shape, keys) if shape.origin is str else result
        complaint = f"expected {described(annotation)}, got {_shown(value, keys)}"
        choices = [str(choice) for shape in options for choice in shape.choices]
        if isinstance(value, str) and (guess := nearest(value, choices)):
            complaint += f"; did you mean {guess}?"
        elif isinstance(value, list | Mapping) and any(s.origin is str for s in options):
            complaint += "; text that starts with [ or {, or holds ': ', needs quotes"
        self._note(keys, complaint)
        return None

    def _text(self, text: str, shape: Shape, keys: KeyPath) -> str:
        if "\0" in text:
            self._note(keys, "holds a NUL character; put text with backslashes in single quotes")
        elif shape.kind == "path":
            if not text.strip():
                self._note(keys, "expected a path, got blank text")
            return os.path.abspath(os.path.join(self.base or "", os.path.expanduser(text)))
        elif shape.kind == "regex":
            try:
                re.compile(text)
            except (re.error, OverflowError, RecursionError) as error:
                self._note(keys, f"not a valid regular expression: {error}")
        return text

    def _advice(self, key: str, siblings: Iterable[str]) -> str:
        everywhere = [dotted for dotted, _, _ in every_key(self.root)]
        if "." in key and key in everywhere:
            return "write each part of a dotted name as a key of its own, indented under the last"
        if guess := nearest(key, siblings, cutoff=0.8):
            return f"did you mean {guess}?"
        names = [dotted.rpartition(".")[2] for dotted in everywhere]
        if name := nearest(key, names, cutoff=0.85):
            homes = [dotted for dotted, last in zip(everywhere, names, strict=True) if last == name]
            return f"did you mean {' or '.join(homes)}?"
        if guess := nearest(key, siblings):
            return f"did you mean {guess}?"
        return f"the keys here are {', '.join(siblings)}"

    def _note(self, keys: KeyPath, complaint: str) -> None:
        self.problems.append(Problem(keys, complaint))


def nearest(word: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches

    word = word[:100].lower()
    close = get_close_matches(word, list(candidates), cutoff=cutoff)
    # difflib undervalues swapped letters: it puts "mode" nearer to "modle" than "model".
    return min(close, key=lambda match: sorted(match) != sorted(word), default=None)


def _allows_none(options: list[Shape]) -> bool:
    return any(shape.origin is NoneType for shape in options)


def _may_be_left_empty(field: msgspec.structs.FieldInfo) -> bool:
    """A list whose items are all commented out reads as null, and counts as not given."""
    options = shapes(field.type)
    return not field.required and not _allows_none(options) and any(s.is_list for s in options)


def _coerced(value: Any, shape: Shape) -> Any:
    """Quotes make no difference to a value: its type decides."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str | int | float):
        return value
    text = str(value).lower() if isinstance(value, bool) else str(value)
    word = text.strip().lower()
    if shape.choices:
        return next((choice for choice in shape.choices if str(choice).lower() == word), value)
    if shape.origin is bool:
        return _TRUTHS.get(word, value)
    if shape.origin in (int, float):
        number = float(word)
        if not math.isfinite(number):
            raise ValueError(word)
        return int(number) if number.is_integer() else number
    return text if shape.origin is str else value


def _shown(value: Any, keys: KeyPath) -> str:
    """A value as an error may quote it: only what is too short and plain to be a secret."""
    if value is None:
        return "nothing"
    if isinstance(value, Mapping):
        return "a map"
    if isinstance(value, list | tuple):
        return "a list" if value else "an empty list"
    if isinstance(value, bool):
        return str(value).lower()
    secret = re.search(r"(?i)key|token(?!s)|secret|passw|auth|header|env", _dotted(keys))
    if secret or not re.fullmatch(r"[\w .,$%+-]{0,19}", str(value)):
        return "other text" if isinstance(value, str) else "another value"
    return repr(value)


def _dotted(keys: KeyPath) -> str:
    parts = (f"[{key}]" if isinstance(key, int) else f".{_name(key)}" for key in keys)
    return "".join(parts).removeprefix(".")


def _name(key: str) -> str:
    """Only as much as looks like a name: in `{token:abc}` the value has slipped into the key."""
    name = re.split(r"[^\w.-]", key)[0][:40]
    return name if name == key else f"{name}..."
