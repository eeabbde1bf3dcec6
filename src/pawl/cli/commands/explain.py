"""The `pawl explain` command, which looks up the failure catalog."""

import click

from pawl.cli.output import print_table
from pawl.failures.lookup import EXITS, find_rows, general_remedy, parse_exit_status
from pawl.failures.row_and_recovery import CatalogRow


@click.command()
@click.argument("topic")
def explain(topic: str) -> None:
    """Explain a failure's code, its number in another tool's guide, or an exit status.

    \b
    pawl explain loop-detected
    pawl explain FM5
    pawl explain 2.3
    pawl explain 4
    """
    rows = find_rows(topic)
    if (status := parse_exit_status(topic)) is None:
        click.echo("\n\n".join(map(_format_row, rows)))
        return
    click.echo(f"Exit status {status}: {EXITS[status]}\n")
    table = [[row.code, row.meaning] for row in rows]
    print_table(["Code", "Meaning"], table, "`pawl diagnose` notes any faults during the run.")


def _format_row(row: CatalogRow) -> str:
    fields = {
        "What pawl does": row.recovery,
        "What you can do": general_remedy(row),
        "Exit status, if it ends a run": row.can_fail and row.exit,
        "In other guides": ", ".join(row.sections),
    }
    lines = (f"  {label}: {value}" for label, value in fields.items() if value)
    return "\n".join([f"{row.code}: {row.meaning}", *lines])
