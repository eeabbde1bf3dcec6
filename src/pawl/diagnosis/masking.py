"""Masking secrets in text that is shown or passed on, even those that no run has seen."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from pawl.engine.run_secrets import known_secrets
from pawl.secrets.detection import KEY_SHAPES, PRIVATE_KEY_HEADER
from pawl.settings.schema import Settings

MASK = "[hidden]"
_SECRET_FIELDS = ("token", "headers", "env")
_SECRET_NAME = r"(?:api[-_]?key|token|secret|passw(?:or)?d)"
# Each pattern's first group is kept, and the rest of the match is masked.
_SECRET_PATTERNS = (
    r"(://)[^\s/]+(?=@)",
    r"(://[^\s?]{1,2000}\?)[^\s\"']+",
    r"(\bBearer )[\w.~+/=-]{8,}",
    rf"(?i)({_SECRET_NAME}=|--[\w-]{{0,40}}{_SECRET_NAME} )(?!\.\.\.)"
    r"(?:'[^']*'|\"[^\"]*\"|[^\s\"']+)",
    rf"(?s)({PRIVATE_KEY_HEADER}).*?(?=-----END|\Z)",
    *(f"(){shape}" for shape in KEY_SHAPES.values()),
)


def build_masker(settings: Settings) -> Callable[[str], str]:
    """Return a function that masks the secrets a run would know, and whatever looks like one."""
    with known_secrets(settings) as secrets:
        known = secrets.redactor

    def mask(text: str) -> str:
        for shape in _SECRET_PATTERNS:
            text = re.sub(shape, rf"\1{MASK}", text)
        return text

    return lambda text: mask(known.redact(text))


def mask_json(value: Any, mask: Callable[[str], str], name: str = "") -> Any:
    """Return a JSON value with `mask` applied to each string.

    `name` is the field or flag that the value belongs to. If it names a secret, the whole value is
    hidden.
    """
    if value and (name in _SECRET_FIELDS or re.fullmatch(rf"(?i)--[\w-]*{_SECRET_NAME}", name)):
        return dict.fromkeys(value, MASK) if isinstance(value, Mapping) else MASK
    match value:
        case str():
            return mask(value)
        case Mapping():
            return {mask(key): mask_json(each, mask, key) for key, each in value.items()}
        case list() | tuple():
            flags = ["", *(each if str(each).startswith("--") else "" for each in value)]
            return [mask_json(each, mask, flag) for each, flag in zip(value, flags, strict=False)]
    return value
