"""The `ralph tools memory` commands, which add, find and delete memories."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from pawl.cli.output import print_json, print_table
from pawl.compat.ralph.cli.options import (
    format_option,
    list_option,
    require_not_blank,
    root_option,
    take_last,
)
from pawl.compat.ralph.files.folder import new_id
from pawl.compat.ralph.files.memories import (
    SECTIONS,
    TEMPLATE,
    fit_to_budget,
    format_memories,
    memory_store_of,
)
from pawl.memory.store import MemoryEntry

_MAX_RESULTS = 10
_KINDS = click.Choice(list(SECTIONS))
_format = format_option("table", "json", "markdown", "quiet")
_kind = click.option("-t", "--type", "kind", type=_KINDS)
_any_tag = list_option("--tags", about="Only those with one of these tags.")
_id = click.argument("name", metavar="ID")


@click.group()
def memory() -> None:
    """What is worth knowing in later runs."""


@memory.command()
@click.argument("text", callback=require_not_blank)
@click.option("-t", "--type", "kind", type=_KINDS, default="pattern")
@list_option("--tags", about="Words to find it by.")
@_format
@root_option
def add(root: Path, form: str, text: str, kind: str, tags: list[str]) -> None:
    """Store a memory, unless it is known already."""
    store = memory_store_of(root)
    name = new_id("mem", {each.id for each in store.search()})
    store.add(MemoryEntry(kind, text, _format_day(), id=name, tags=tuple(tags)))
    stored = next(each for each in store.search() if each.text.split() == text.split())
    _print_one(stored, form, f"Memory stored: {stored.id}")


@memory.command("list")
@_kind
@click.option("--last", type=click.IntRange(0), metavar="N")
@_format
@root_option
def list_memories(root: Path, form: str, kind: str | None, last: int | None) -> None:
    """List the memories, oldest first."""
    _print(take_last(_filter_memories(root, [kind] if kind else [], []), last), form)


@memory.command()
@_id
@_format
@root_option
def show(root: Path, form: str, name: str) -> None:
    """Show a memory."""
    found = _find_memory(root, name)
    _print_one(found, form, format_memories([found]))


@memory.command()
@_id
@root_option
def delete(root: Path, name: str) -> None:
    """Delete a memory."""
    memory_store_of(root).delete(_find_memory(root, name))
    click.echo(f"Memory deleted: {name}")


@memory.command()
@click.argument("query", default="")
@_kind
@_any_tag
@click.option("--all", "unlimited", is_flag=True, help=f"More than the newest {_MAX_RESULTS}.")
@_format
@root_option
def search(
    *, root: Path, form: str, query: str, kind: str | None, tags: list[str], unlimited: bool
) -> None:
    """Find the memories whose text or tags hold QUERY."""
    found = [
        each
        for each in _filter_memories(root, [kind] if kind else [], tags)
        if any(query.casefold() in text.casefold() for text in (each.text, *each.tags))
    ]
    _print(take_last(found, None if unlimited else _MAX_RESULTS), form)


@memory.command()
@click.option("--budget", type=click.IntRange(0), default=0, help="In tokens; 0 is no limit.")
@list_option("-t", "--type", "kinds", about="Only these types.")
@_any_tag
@click.option("--recent", type=click.IntRange(0, 36_500), metavar="DAYS")
@format_option("markdown", "table", "json", "quiet")
@root_option
def prime(
    *, root: Path, form: str, budget: int, kinds: list[str], tags: list[str], recent: int | None
) -> None:
    """Print the memories for a prompt."""
    found = _filter_memories(root, [_KINDS.convert(kind, None, None) for kind in kinds], tags)
    since = "" if recent is None else _format_day(ago=recent)
    _print(fit_to_budget([each for each in found if each.created >= since], budget), form)


@memory.command()
@click.option("--force", is_flag=True, help="Replace the file, with all its memories.")
@root_option
def init(root: Path, force: bool) -> None:
    """Write an empty memories file."""
    store = memory_store_of(root)
    file = store.folder.path / store.name
    if file.exists() and not force:
        raise click.ClickException(f"{file} already exists. --force replaces it.")
    store.folder.write(store.name, TEMPLATE.encode())
    click.echo(f"Initialized {file}")


def _format_day(ago: int = 0) -> str:
    """Return the UTC date of today, or of `ago` days before, as YYYY-MM-DD."""
    return (datetime.now(UTC) - timedelta(ago)).date().isoformat()


def _filter_memories(root: Path, kinds: list[str], tags: list[str]) -> list[MemoryEntry]:
    """Return the memories of these kinds that have one of these tags. An empty list allows all."""
    wanted = set(map(str.casefold, tags))
    found = (each for each in memory_store_of(root).search() if not kinds or each.kind in kinds)
    return [each for each in found if not wanted or wanted & set(map(str.casefold, each.tags))]


def _find_memory(root: Path, name: str) -> MemoryEntry:
    if found := next((each for each in memory_store_of(root).search() if each.id == name), None):
        return found
    raise click.ClickException(f"Memory not found: {name}")


def _memory_as_json(entry: MemoryEntry) -> dict[str, object]:
    return {
        "id": entry.id,
        "memory_type": entry.kind,
        "content": entry.text,
        "tags": entry.tags,
        "created": entry.created,
    }


def _print_one(entry: MemoryEntry, form: str, text: str) -> None:
    if form == "table":
        click.echo(text)
    elif form == "json":
        print_json(_memory_as_json(entry))
    else:
        _print([entry], form)


def _print(entries: list[MemoryEntry], form: str) -> None:
    if form == "json":
        print_json([_memory_as_json(each) for each in entries])
    elif form == "table":
        rows = [[each.id, each.kind, ", ".join(each.tags), each.text] for each in entries]
        print_table(["ID", "Type", "Tags", "Content"], rows, "No memories found.")
    else:
        ids = "".join(f"{each.id}\n" for each in entries)
        click.echo(ids if form == "quiet" else format_memories(entries), nl=False)
