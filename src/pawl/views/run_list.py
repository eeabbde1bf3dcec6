"""One line about each run. It is cached beside the journal, and rebuilt when that has changed."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pawl.engine.find_run import is_inside, origin
from pawl.failures.fault import Fault
from pawl.journal import runs
from pawl.journal.state import RunState
from pawl.views.result import ending
from pawl.workspace.files import write_atomically


class Entry(Struct, frozen=True):
    id: str
    status: str
    workspace: str | None
    """Unknown if the very start of the journal is damaged."""
    updated_at: float
    steps: int = 0
    cost: float = 0
    task: str = ""


class _Index(Struct, frozen=True):
    stamp: tuple[int, int]
    entry: Entry


def entries(here: Path, others: Iterable[Entry] = (), *, everywhere: bool) -> list[Entry]:
    """Return the runs of this project together with `others`, newest first."""
    known = runs.last_written()
    is_ours = cache(lambda root: everywhere or not root or is_inside(here, Path(root)))
    of_runs = (entry_of(run_id, at) for run_id, at in known.items())
    found = [entry for entry in of_runs if is_ours(entry.workspace)]
    found += others
    return sorted(found, key=lambda entry: entry.updated_at, reverse=True)


def entry_of(run_id: str, written_at: float) -> Entry:
    try:
        stamp, index = _stamp(run_id), _read_index(run_id)
        fresh = index and index.stamp == stamp
        entry = index.entry if index and fresh else _index(run_id, stamp, runs.load(run_id))
        if entry.status == "killed" and runs.is_running(run_id):
            return replace(entry, status="running")
    except (Fault, OSError) as error:
        root = origin(run_id)[0]
        return Entry(run_id, "damaged", str(root) if root else None, written_at, task=str(error))
    return entry


def remember(state: RunState) -> None:
    """For the journal's writer, whose state is the whole journal."""
    run_id = state.started.run_id
    _index(run_id, _stamp(run_id), state)


def _index(run_id: str, stamp: tuple[int, int], state: RunState) -> Entry:
    entry = Entry(
        id=run_id,
        status=ending(state.verdict.failure)[0] if state.verdict else "killed",
        workspace=state.settings.workspace.root,
        updated_at=state.updated_at,
        steps=state.tool_steps,
        cost=round(state.spend.usd, 8),
        task=state.started.task,
    )
    with suppress(OSError, UnicodeError):  # Without it the next listing is only slower.
        write_atomically(_index_of(run_id), msgspec.json.encode(_Index(stamp, entry)))
    return entry


def _read_index(run_id: str) -> _Index | None:
    try:
        return msgspec.json.decode(_index_of(run_id).read_bytes(), type=_Index)
    except (OSError, ValueError):
        return None


def _index_of(run_id: str) -> Path:
    return runs.folder_of(run_id) / "index.json"


def _stamp(run_id: str) -> tuple[int, int]:
    stat = runs.journal_of(run_id).stat()
    return stat.st_size, stat.st_mtime_ns
