"""One Ralph file, read and checked in its own terms, so that errors name its keys and lines."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from pawl.compat.ralph.settings.schema import IDLE_KEYS, RalphFile, RalphHat
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.settings.documents import MAX_BYTES, located, parsed, read_document, refusal
from pawl.settings.validation import Fitting, KeyPath, Problem

FETCH_SECONDS = 30


class Document(Struct, frozen=True):
    source: Path | str
    values: dict[str, Any]
    notices: dict[str, str]
    """For each key that does nothing, a line that says so."""


def is_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))


def read(source: str) -> Document:
    """`source` is a path, or a URL that the user typed."""
    if not is_url(source):
        return read_file(Path(source).expanduser().absolute())
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(source)
    except ValueError as error:
        raise Fault(catalog.CONFIG_INVALID, f"Not a valid URL: {error}") from None
    # Its login or its query may be a secret.
    shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return checked_document(parsed(_fetched(source, shown), shown), shown)


def read_file(path: Path) -> Document:
    return checked_document(read_document(path), path)


def checked_document(given: Any, source: Path | str) -> Document:
    if isinstance(given, dict) and "project" in given:
        raise refusal(source, [Problem(("project",), "no longer a section; use core")])
    values, notices = _fitted(given, RalphFile, source)
    for hat_id, hat in (values.get("hats") or {}).items():
        if (name := (given["hats"][hat_id] or {}).get("import")) is not None:
            imported, more = _imported(name, source, ("hats", hat_id, "import"))
            values["hats"][hat_id] = imported | hat
            notices |= more
    return Document(source, values, notices)


def _imported(
    name: Any, source: Path | str, keys: KeyPath
) -> tuple[dict[str, Any], dict[str, str]]:
    if not isinstance(source, Path) or not isinstance(name, str) or is_url(name):
        raise refusal(source, [Problem(keys, "only a local file can import, and only by a path")])
    if not (path := source.parent / name).is_file():
        raise refusal(source, [Problem(keys, f"there is no file {path}")])
    given = read_document(path)
    if barred := [key for key in ("import", "events") if isinstance(given, dict) and key in given]:
        raise refusal(path, [Problem((key,), "not allowed in an imported hat") for key in barred])
    return _fitted(given, RalphHat, path)


def _fitted(given: Any, type_: Any, source: Path | str) -> tuple[dict[str, Any], dict[str, str]]:
    """An unknown key is only a notice, except in a hook, where it may have been a safeguard."""
    fitting = Fitting(type_, None)
    values = fitting.fit(given, type_, ())
    unknown = [p for p in fitting.problems if p.is_unknown_key and p.keys[0] != "hooks"]
    if errors := [problem for problem in fitting.problems if problem not in unknown]:
        raise refusal(source, errors)
    idle = [problem for problem in unknown if _is_among(problem.keys, *IDLE_KEYS)]
    strange = [p for p in unknown if p not in idle and not _is_among(p.keys, "hats.*.import")]
    lines = located(source, strange)
    notices = {_dotted(p.keys): line for p, line in zip(strange, lines, strict=True)}
    if keys := ", ".join(_dotted(problem.keys) for problem in idle):
        notices[keys] = f"In {source}, this does nothing: {keys}."
    return values, notices


def _is_among(keys: KeyPath, *patterns: str) -> bool:
    with_any_name = (*keys[:-2], "*", keys[-1])
    return _dotted(keys) in patterns or _dotted(with_any_name) in patterns


def _dotted(keys: KeyPath) -> str:
    return ".".join(map(str, keys))


def _fetched(url: str, shown: str) -> bytes:
    from http.client import HTTPException, InvalidURL
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=FETCH_SECONDS) as response:
            return bytes(response.read(MAX_BYTES + 1))
    except (OSError, HTTPException, ValueError) as error:
        reason = "not a valid URL" if isinstance(error, InvalidURL) else error
        raise Fault(catalog.CONFIG_INVALID, f"{shown}: cannot be fetched: {reason}") from None


_FOLDER = Path(__file__).with_name("collections")
_EVENT_KEYS = ("starting_event", "completion_promise", "cancellation_promise", "required_events")


def built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_FOLDER.glob("*.yml"))}


def read_collection(source: str) -> Document:
    """Backends, limits and the rest stay the project's own, and a notice says so."""
    whole = _read(source)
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
    return Document(
        whole.source, {"hats": whole.values["hats"], "event_loop": events}, whole.notices
    )


def _read(source: str) -> Document:
    if not source.startswith("builtin:"):
        return read(source)
    if path := built_in().get(source.removeprefix("builtin:")):
        return read_file(path)
    names = ", ".join(built_in())
    raise Fault(catalog.CONFIG_INVALID, f"There is no {source}. The collections are: {names}.")
