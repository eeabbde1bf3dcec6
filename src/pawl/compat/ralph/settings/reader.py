"""Read Ralph's settings files and hat collections.

A file is validated before it is translated, so that errors name its own keys and lines.
"""

from pathlib import Path
from typing import Any

from msgspec import Struct

from pawl.compat.ralph.settings.schema import IGNORED_KEYS, RalphFile, RalphHat
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.documents import (
    MAX_BYTES,
    fault_for_problems,
    format_problems,
    parse_document,
    read_document,
)
from pawl.settings.validation import KeyPath, ValidationProblem, Validator

_FETCH_SECONDS = 30
_COLLECTIONS_FOLDER = Path(__file__).with_name("collections")
_EVENT_KEYS = ("starting_event", "completion_promise", "cancellation_promise", "required_events")


class RalphDocument(Struct, frozen=True):
    """The validated values of one Ralph file, still under Ralph's keys."""

    source: Path | str
    values: dict[str, Any]
    notices: dict[str, str]
    """For each key that does nothing, a line that says so."""


def _is_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))


def read_source(source: str) -> RalphDocument:
    """Read a Ralph file from a path, or from a URL that the user typed."""
    if not _is_url(source):
        return read_ralph_file(Path(source).expanduser().absolute())
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(source)
    except ValueError as error:
        raise Fault(catalog.CONFIG_INVALID, f"Not a valid URL: {error}") from None
    # Its login or its query may be a secret.
    shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return validate_document(parse_document(_fetch(source, shown), shown), shown)


def read_ralph_file(path: Path) -> RalphDocument:
    """Read and validate the Ralph file at a path."""
    return validate_document(read_document(path), path)


def validate_document(given: Any, source: Path | str) -> RalphDocument:
    """Validate the parsed contents of a Ralph file, and merge in the hats that it imports."""
    if isinstance(given, dict) and "project" in given:
        raise fault_for_problems(
            source, [ValidationProblem(("project",), "no longer a section; use core")]
        )
    values, notices = _validate_values(given, RalphFile, source)
    for hat_id, hat in (values.get("hats") or {}).items():
        if (name := (given["hats"][hat_id] or {}).get("import")) is not None:
            imported, more = _import_hat(name, source, ("hats", hat_id, "import"))
            values["hats"][hat_id] = imported | hat
            notices |= more
    return RalphDocument(source, values, notices)


def _import_hat(
    name: Any, source: Path | str, keys: KeyPath
) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the values and notices of the hat file that an `import` key names."""
    if not isinstance(source, Path) or not isinstance(name, str) or _is_url(name):
        raise fault_for_problems(
            source, [ValidationProblem(keys, "only a local file can import, and only by a path")]
        )
    if not (path := source.parent / name).is_file():
        raise fault_for_problems(source, [ValidationProblem(keys, f"there is no file {path}")])
    given = read_document(path)
    if forbidden := [
        key for key in ("import", "events") if isinstance(given, dict) and key in given
    ]:
        raise fault_for_problems(
            path, [ValidationProblem((key,), "not allowed in an imported hat") for key in forbidden]
        )
    return _validate_values(given, RalphHat, path)


def _validate_values(
    given: Any, type_: Any, source: Path | str
) -> tuple[dict[str, Any], dict[str, str]]:
    """Validate values against a type, and return them with a notice for each unknown key.

    In a hook an unknown key is an error, since it may have been a safeguard.
    """
    validator = Validator(type_, None)
    values = validator.validate(given, type_, ())
    unknown = [p for p in validator.problems if p.is_unknown_key and p.keys[0] != "hooks"]
    if errors := [problem for problem in validator.problems if problem not in unknown]:
        raise fault_for_problems(source, errors)
    ignored = [problem for problem in unknown if _matches_any(problem.keys, *IGNORED_KEYS)]
    unrecognized = [
        p for p in unknown if p not in ignored and not _matches_any(p.keys, "hats.*.import")
    ]
    lines = format_problems(source, unrecognized)
    notices = {_join_keys(p.keys): line for p, line in zip(unrecognized, lines, strict=True)}
    if keys := ", ".join(_join_keys(problem.keys) for problem in ignored):
        notices[keys] = f"In {source}, this does nothing: {keys}."
    return values, notices


def _matches_any(keys: KeyPath, *patterns: str) -> bool:
    with_any_name = (*keys[:-2], "*", keys[-1])
    return _join_keys(keys) in patterns or _join_keys(with_any_name) in patterns


def _join_keys(keys: KeyPath) -> str:
    return ".".join(map(str, keys))


def _fetch(url: str, shown: str) -> bytes:
    from http.client import HTTPException, InvalidURL
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=_FETCH_SECONDS) as response:
            return bytes(response.read(MAX_BYTES + 1))
    except (OSError, HTTPException, ValueError) as error:
        reason = "not a valid URL" if isinstance(error, InvalidURL) else error
        raise Fault(catalog.CONFIG_INVALID, f"{shown}: cannot be fetched: {reason}") from None


def list_collections() -> dict[str, Path]:
    """Return the file of each built-in hat collection, by name."""
    return {path.stem: path for path in sorted(_COLLECTIONS_FOLDER.glob("*.yml"))}


def read_collection(source: str) -> RalphDocument:
    """Read a hat collection, and keep only its hats and the event names in `event_loop`.

    Backends, limits and the rest stay the project's own, and a notice says so.
    """
    whole = _read_collection_source(source)
    if not whole.values.get("hats"):
        raise Fault(catalog.CONFIG_INVALID, f"{whole.source}: has no hats; give it with -c")
    loop = whole.values.get("event_loop", {})
    dropped = [
        *(key for key in whole.values if key not in ("name", "description", "hats", "event_loop")),
        *(f"event_loop.{key}" for key in loop if key not in _EVENT_KEYS),
    ]
    if keys := ", ".join(dropped):
        whole.notices[keys] = f"In {whole.source}, this does nothing with -H: {keys}."
    events = {key: loop[key] for key in _EVENT_KEYS if key in loop}
    return RalphDocument(
        whole.source, {"hats": whole.values["hats"], "event_loop": events}, whole.notices
    )


def _read_collection_source(source: str) -> RalphDocument:
    if not source.startswith("builtin:"):
        return read_source(source)
    if path := list_collections().get(source.removeprefix("builtin:")):
        return read_ralph_file(path)
    names = ", ".join(list_collections())
    raise Fault(catalog.CONFIG_INVALID, f"There is no {source}. The collections are: {names}.")
