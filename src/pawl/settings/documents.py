"""The one reader of the YAML and JSON that users write, and its errors: file, line and key."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.validation import Fitting, Problem

MAX_BYTES = 1_000_000
MAX_PROBLEMS_SHOWN = 10

T = TypeVar("T")


def read_document(path: Path) -> Any:
    """A file's plain values, None if it has none. `checked` gives them their types."""
    return parsed(_read(path), path)


def parsed(data: bytes, source: Path | str) -> Any:
    from pawl.settings import yaml_reader

    try:
        return yaml_reader.parse(_bounded(data, source))
    except yaml_reader.Unreadable as error:
        raise Fault(catalog.CONFIG_INVALID, f"{_place(source, error.line)}: {error}") from None


def read_text(path: Path) -> str:
    """A task, a plan or other prose, whichever line ends it has."""
    text = _read(path).decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise Fault(catalog.CONFIG_INVALID, f"{path}: is not UTF-8 text; save it as UTF-8")
    return text.replace("\r\n", "\n")


def checked(values: Any, type_: type[T], source: Path | str, base: Path | None = None) -> T:
    """`values` as a `type_`, or a fault that lists all that is wrong with them.

    `source` is the file that they were read from, or words such as "the command line". Relative
    paths count from `base`, by default the current directory.
    """
    try:
        return msgspec.convert(fitted(values, type_, source, base), type_)
    except msgspec.ValidationError as error:  # What a type's own __post_init__ refuses.
        raise Fault(catalog.CONFIG_INVALID, f"{source}: {error}") from None


def fitted(values: Any, type_: Any, source: Path | str, base: Path | None = None) -> Any:
    """As `checked`, but still plain values with no defaults filled in, so that they can merge."""
    fitting = Fitting(type_, base)
    result = fitting.fit(values, type_, ())
    if fitting.problems:
        raise refusal(source, fitting.problems)
    return result


def refusal(source: Path | str, problems: list[Problem]) -> Fault:
    shown = problems[:MAX_PROBLEMS_SHOWN]
    report = located(source, shown)
    if len(problems) > len(shown):
        report.append(f"... and {len(problems) - len(shown)} more")
    return Fault(catalog.CONFIG_INVALID, "\n".join(report))


def located(source: Path | str, problems: list[Problem]) -> list[str]:
    return [
        f"{_place(source, line)}: {problem}"
        for problem, line in zip(problems, _lines(source, problems), strict=True)
    ]


def _lines(source: Path | str, problems: list[Problem]) -> list[int | None]:
    """Lines are looked up only once something is wrong. A pipe cannot be read again."""
    if not (problems and isinstance(source, Path) and source.is_file()):
        return [None] * len(problems)
    from pawl.settings import yaml_reader

    return yaml_reader.lines(_read(source), [problem.keys for problem in problems])


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Fault(catalog.CONFIG_INVALID, f"{path}: cannot be read: {error.strerror}") from None
    return _bounded(data, path)


def _bounded(data: bytes, source: Path | str) -> bytes:
    if len(data) > MAX_BYTES:
        raise Fault(catalog.CONFIG_INVALID, f"{source}: larger than {MAX_BYTES:,} bytes")
    return data


def _place(source: Path | str, line: int | None) -> str:
    return f"{source}:{line}" if line else str(source)


def read_json_object(path: Path) -> dict[str, Any]:
    """Return the JSON object in a file, or raise a fault that names the file and the line."""
    import json

    try:
        values = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise Fault(catalog.CONFIG_INVALID, f"{path}:{error.lineno}: {error.msg}") from None
    except RecursionError:
        raise Fault(catalog.CONFIG_INVALID, f"{path}: nested too deeply") from None
    if not isinstance(values, dict):
        raise Fault(catalog.CONFIG_INVALID, f"{path}: must hold a JSON object")
    return values
