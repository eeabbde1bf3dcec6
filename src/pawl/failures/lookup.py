"""Find rows of the catalog by a code, a guide's section number or an exit status."""

from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.row_and_recovery import CatalogRow

EXITS = {
    0: "Done. With gates set, pawl saw them pass on the final files.",
    1: "Failed.",
    2: "Partly done: a limit was reached, or the work is not proved. With "
    "--exit-code-on-partial this is 1.",
    3: "A setting, flag or input file cannot be used.",
    4: "A key or login is missing or was refused.",
    5: "Out of time.",
    130: "Stopped by Ctrl+C or a signal.",
}


def parse_exit_status(topic: str) -> int | None:
    """Return the exit status that a topic names, if it is one of pawl's."""
    return next((status for status in EXITS if str(status) == topic.strip()), None)


def find_rows(topic: str) -> list[CatalogRow]:
    """Return the rows for a code, a section number or an exit status, or raise a `Fault`."""
    if (status := parse_exit_status(topic)) is not None:
        return [row for row in catalog.ROWS.values() if row.can_fail and row.exit == status]
    name = _plain(topic)
    rows = [row for row in catalog.ROWS.values() if name in map(_plain, (row.code, *row.sections))]
    if not rows:
        from difflib import get_close_matches

        hint = "".join(
            f" Did you mean {code}?" for code in get_close_matches(name, catalog.ROWS, 1)
        )
        raise Fault(catalog.TOPIC_UNKNOWN, f"There is no failure called '{topic}'.{hint}")
    return rows


def general_remedy(row: CatalogRow) -> str:
    """Return a row's remedy with names in capitals where a run's own values would stand."""
    return Fault(row, "").failure().remedy


def _plain(name: str) -> str:
    return name.strip().lower().replace("_", "-")
