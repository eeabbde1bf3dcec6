"""The base class of all settings sections, and the constrained types of their values."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

ConfirmMode = Literal["confirm-all", "confirm-sensitive", "yolo"]
Count = Annotated[int, Meta(ge=1)]
CountOrZero = Annotated[int, Meta(ge=0)]
Seconds = Annotated[float, Meta(gt=0, le=31_536_000)]
Dollars = Annotated[float, Meta(gt=0, le=1_000_000)]
NonBlank = Annotated[str, Meta(pattern=r"\S")]
VariableName = Annotated[str, Meta(pattern=r"^[A-Za-z_]\w*$", description="a variable's name")]
Regex = Annotated[str, Meta(extra={"kind": "regex"})]
FilePath = Annotated[str, Meta(extra={"kind": "path"})]


class SettingsSection(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of each group of settings. It is immutable, and refuses unknown keys."""
