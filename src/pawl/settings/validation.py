"""Validating the values that users write against a type, with a suggested fix for each problem."""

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

_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", NoneType: "nothing"}
_KIND_NAMES = {"path": "a path", "regex": "a regular expression"}
_BOUND_WORDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}
_YES = dict.fromkeys(("true", "yes", "on", "1"), True)
_BOOLEANS = _YES | dict.fromkeys(("false", "no", "off", "0"), False)

KeyPath = tuple[str | int, ...]
"""The keys and list indexes that lead to a value in a document."""


class TypeAlternative(Struct, frozen=True):
    """One alternative of a type annotation, such as the `int` of `int | None`."""

    annotation: Any
    origin: Any
    """The bare type: `int`, `tuple`, `Literal`, a struct's class and so on."""
    arguments: tuple[Any, ...]
    meta: Meta | None

    @property
    def is_struct(self) -> bool:
        """Whether the type is a struct."""
        return isinstance(self.origin, type) and issubclass(self.origin, Struct)

    @property
    def is_map(self) -> bool:
        """Whether a file gives the type as a map: a struct or a dict."""
        return self.is_struct or self.origin in (dict, Mapping)

    @property
    def is_list(self) -> bool:
        """Whether a file gives the type as a list."""
        return self.origin in (list, tuple, set, frozenset)

    @property
    def item(self) -> Any:
        """The annotation of a list's items, or of a map's values."""
        return self.arguments[0 if self.is_list else 1] if self.arguments else Any

    @property
    def kind(self) -> str | None:
        """The special kind of text that the annotation asks for: "path", "regex" or None."""
        return self.meta.extra.get("kind") if self.meta and self.meta.extra else None

    @property
    def choices(self) -> tuple[Any, ...]:
        """The values that an enum or a literal allows. Other types have none."""
        if isinstance(self.origin, type) and issubclass(self.origin, Enum):
            return tuple(member.value for member in self.origin)
        return self.arguments if self.origin is Literal else ()


def alternatives_of(annotation: Any) -> list[TypeAlternative]:
    """Return the alternatives of an annotation: each member of a union, or else the type itself."""
    bare, meta = annotation, None
    if get_origin(annotation) is Annotated:
        bare, *notes = get_args(annotation)
        meta = next((note for note in notes if isinstance(note, Meta)), None)
    if get_origin(bare) in (Union, UnionType):
        return [alternative for member in get_args(bare) for alternative in alternatives_of(member)]
    return [TypeAlternative(annotation, get_origin(bare) or bare, get_args(bare), meta)]


@cache
def fields_of(struct: type[Struct]) -> dict[str, structs.FieldInfo]:
    """Return a struct's fields, by the names that files use."""
    return {field.encode_name: field for field in structs.fields(struct)}


def walk_keys(
    annotation: Any, prefix: str = "", within: tuple[type, ...] = ()
) -> Iterator[tuple[str, type[Struct], structs.FieldInfo]]:
    """Yield each dotted key under an annotation, with the struct and the field that declare it."""
    for alternative in alternatives_of(annotation):
        if alternative.is_struct and alternative.origin not in within:
            for name, field in fields_of(alternative.origin).items():
                key = f"{prefix}.{name}" if prefix else name
                yield key, alternative.origin, field
                yield from walk_keys(field.type, key, (*within, alternative.origin))
        elif alternative.is_list:
            yield from walk_keys(alternative.item, f"{prefix}[]", within)
        elif alternative.is_map and not alternative.is_struct:
            yield from walk_keys(alternative.item, f"{prefix}.NAME", within)


def describe_type(annotation: Any) -> str:
    """Describe the values that an annotation allows, in words for the user."""
    return " or ".join(
        _describe_alternative(s) for s in alternatives_of(annotation) if s.origin is not NoneType
    )


def _describe_alternative(alternative: TypeAlternative) -> str:
    if alternative.choices:
        return "one of " + ", ".join(map(str, alternative.choices))
    if alternative.is_map:
        return "a map of keys"
    if alternative.is_list:
        name = (
            "a list"
            if alternative.item is Any
            else f"a list, each item {describe_type(alternative.item)}"
        )
    elif alternative.origin is str:
        name = _KIND_NAMES.get(alternative.kind or "", "text")
    else:
        name = _TYPE_NAMES.get(alternative.origin) or alternative.origin.__name__.lower()
    limits = " and ".join(_describe_limits(alternative.meta)) if alternative.meta else ""
    return f"{name} ({limits})" if limits else name


def _describe_limits(meta: Meta) -> Iterator[str]:
    for attribute, words in _BOUND_WORDS.items():
        if (bound := getattr(meta, attribute)) is not None:
            yield f"{words} {bound}"
    if meta.min_length:
        yield "not empty" if meta.min_length == 1 else f"at least {meta.min_length} long"
    if meta.max_length:
        yield f"at most {meta.max_length} long"
    if meta.pattern:
        yield "not blank" if meta.pattern == r"\S" else meta.description or f"like {meta.pattern}"


class ValidationProblem(Struct, frozen=True):
    """One thing that is wrong with a document, and the path of keys at which it is."""

    keys: KeyPath
    message: str

    @property
    def is_unknown_key(self) -> bool:
        """Whether the problem is a key that the type does not have."""
        return self.message.startswith("unknown key")

    def __str__(self) -> str:
        return f"{_format_keys(self.keys)}: {self.message}" if self.keys else self.message


class Validator:
    """Coerces values to their types, and collects all that is wrong with them in `problems`.

    `root` is the type of the whole document, and relative paths start at `base`.
    """

    def __init__(self, root: Any, base: Path | None) -> None:
        self.root = root
        self.base = base
        self.problems: list[ValidationProblem] = []

    def validate(self, value: Any, annotation: Any, keys: KeyPath) -> Any:
        """Return `value` in the plain form that `annotation` asks for.

        The result is valid only if no problem was added to `problems`.
        """
        if isinstance(value, Struct):
            value = msgspec.to_builtins(value)
        options = alternatives_of(annotation)
        if annotation is Any or (value is None and _allows_none(options)):
            return value
        for alternative in options:
            if alternative.is_map and (value is None or isinstance(value, Mapping)):
                return self._validate_map(
                    {str(k): v for k, v in (value or {}).items()}, alternative, keys
                )
            if alternative.is_list and isinstance(value, list | tuple):
                items = [
                    self.validate(item, alternative.item, (*keys, n))
                    for n, item in enumerate(value)
                ]
                if alternative.meta and len(items) < (alternative.meta.min_length or 0):
                    break
                return items
        return self._validate_scalar(value, annotation, keys)

    def _validate_map(
        self, given: Mapping[str, Any], alternative: TypeAlternative, keys: KeyPath
    ) -> dict[str, Any]:
        if not alternative.is_struct:
            return {
                key: self.validate(item, alternative.item, (*keys, key))
                for key, item in given.items()
            }
        known, result = fields_of(alternative.origin), {}
        for key, item in given.items():
            if key not in known:
                if alternative.origin.__struct_config__.forbid_unknown_fields:
                    self._add_problem((*keys, key), f"unknown key; {self._suggest_key(key, known)}")
            elif item is not None or not _may_be_left_empty(known[key]):
                result[key] = self.validate(item, known[key].type, (*keys, key))
        for key, field in known.items():
            if field.required and key not in given:
                self._add_problem((*keys, key), f"missing; expected {describe_type(field.type)}")
        return result

    def _validate_scalar(self, value: Any, annotation: Any, keys: KeyPath) -> Any:
        options = [
            alternative
            for alternative in alternatives_of(annotation)
            if not (alternative.is_map or alternative.is_list)
        ]
        # `str` accepts any scalar, so it is tried last for a value that is not text already.
        for alternative in sorted(
            options, key=lambda s: s.origin is str and not isinstance(value, str)
        ):
            try:
                result = _coerce(value, alternative)
                msgspec.convert(result, alternative.annotation)
            except (ValueError, OverflowError, msgspec.ValidationError):
                continue
            return (
                self._validate_text(result, alternative, keys)
                if alternative.origin is str
                else result
            )
        message = f"expected {describe_type(annotation)}, got {_describe_value(value, keys)}"
        choices = [str(choice) for alternative in options for choice in alternative.choices]
        if isinstance(value, str) and (guess := find_closest_word(value, choices)):
            message += f"; did you mean {guess}?"
        elif isinstance(value, list | Mapping) and any(s.origin is str for s in options):
            message += "; text that starts with [ or {, or holds ': ', needs quotes"
        self._add_problem(keys, message)
        return None

    def _validate_text(self, text: str, alternative: TypeAlternative, keys: KeyPath) -> str:
        if "\0" in text:
            self._add_problem(
                keys, "holds a NUL character; put text with backslashes in single quotes"
            )
        elif alternative.kind == "path":
            if not text.strip():
                self._add_problem(keys, "expected a path, got blank text")
            return os.path.abspath(os.path.join(self.base or "", os.path.expanduser(text)))
        elif alternative.kind == "regex":
            try:
                re.compile(text)
            except (re.error, OverflowError, RecursionError) as error:
                self._add_problem(keys, f"not a valid regular expression: {error}")
        return text

    def _suggest_key(self, key: str, siblings: Iterable[str]) -> str:
        all_keys = [dotted for dotted, _, _ in walk_keys(self.root)]
        if "." in key and key in all_keys:
            return "write each part of a dotted name as a key of its own, indented under the last"
        if guess := find_closest_word(key, siblings, cutoff=0.8):
            return f"did you mean {guess}?"
        names = [dotted.rpartition(".")[2] for dotted in all_keys]
        if name := find_closest_word(key, names, cutoff=0.85):
            full_keys = [
                dotted for dotted, last in zip(all_keys, names, strict=True) if last == name
            ]
            return f"did you mean {' or '.join(full_keys)}?"
        if guess := find_closest_word(key, siblings):
            return f"did you mean {guess}?"
        return f"the keys here are {', '.join(siblings)}"

    def _add_problem(self, keys: KeyPath, message: str) -> None:
        self.problems.append(ValidationProblem(keys, message))


def find_closest_word(word: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the candidate that `word` is most likely a misspelling of, or None."""
    from difflib import get_close_matches

    word = word[:100].lower()
    close = get_close_matches(word, list(candidates), cutoff=cutoff)
    # difflib undervalues swapped letters: it puts "mode" nearer to "modle" than "model".
    return min(close, key=lambda match: sorted(match) != sorted(word), default=None)


def _allows_none(options: list[TypeAlternative]) -> bool:
    return any(alternative.origin is NoneType for alternative in options)


def _may_be_left_empty(field: msgspec.structs.FieldInfo) -> bool:
    """Return whether null counts as not given, as for a list whose items are all commented out."""
    options = alternatives_of(field.type)
    return not field.required and not _allows_none(options) and any(s.is_list for s in options)


def _coerce(value: Any, alternative: TypeAlternative) -> Any:
    """Convert a scalar to the given type. Whether it was quoted makes no difference."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str | int | float):
        return value
    text = str(value).lower() if isinstance(value, bool) else str(value)
    word = text.strip().lower()
    if alternative.choices:
        return next(
            (choice for choice in alternative.choices if str(choice).lower() == word), value
        )
    if alternative.origin is bool:
        return _BOOLEANS.get(word, value)
    if alternative.origin in (int, float):
        number = float(word)
        if not math.isfinite(number):
            raise ValueError(word)
        return int(number) if number.is_integer() else number
    return text if alternative.origin is str else value


def _describe_value(value: Any, keys: KeyPath) -> str:
    """Describe a value for an error. It is quoted only if too short and plain to be a secret."""
    if value is None:
        return "nothing"
    if isinstance(value, Mapping):
        return "a map"
    if isinstance(value, list | tuple):
        return "a list" if value else "an empty list"
    if isinstance(value, bool):
        return str(value).lower()
    secret = re.search(r"(?i)key|token(?!s)|secret|passw|auth|header|env", _format_keys(keys))
    if secret or not re.fullmatch(r"[\w .,$%+-]{0,19}", str(value)):
        return "other text" if isinstance(value, str) else "another value"
    return repr(value)


def _format_keys(keys: KeyPath) -> str:
    parts = (f"[{key}]" if isinstance(key, int) else f".{_safe_key_name(key)}" for key in keys)
    return "".join(parts).removeprefix(".")


def _safe_key_name(key: str) -> str:
    """Return the part of a key that looks like a name. In `{token:abc}`, the key holds a secret."""
    name = re.split(r"[^\w.-]", key)[0][:40]
    return name if name == key else f"{name}..."
