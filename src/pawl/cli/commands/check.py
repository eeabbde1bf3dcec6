"""`check`: reads a plan as `run-plan` would, and runs nothing."""

from pathlib import Path

import click
import msgspec

from pawl.cli.output import complain, print_json, print_table
from pawl.cli.program import program
from pawl.failures.fault import Fault
from pawl.views.text import one_line
from pawl.workflows.plans.order import waits_for
from pawl.workflows.plans.plan import Plan, Slice, read_plan


@click.command()
@click.argument("path", metavar="PLAN", type=click.Path(path_type=Path, readable=False))
@click.option("--json", "as_json", is_flag=True, help="Print the plan as it was read.")
def check(path: Path, as_json: bool) -> int:
    """Check a Markdown plan, and show its order. Nothing is run."""
    try:
        plan = read_plan(path)
    except Fault as fault:
        if as_json:
            print_json({"slices": [], "failure": fault.failure()})
        status = complain(fault)
        if program() == "pforge":
            from pawl.compat.forge.cli import PLAN_ERROR_STATUS

            return PLAN_ERROR_STATUS
        return status
    waits = _in_order(plan)
    if as_json:
        print_json(msgspec.structs.asdict(plan) | {"order": waits, "failure": None})
    else:
        _show(plan, waits, path)
    return 0


def _in_order(plan: Plan) -> dict[str, list[str]]:
    waits = waits_for(plan)
    return {name: [other for other in waits if other in needs] for name, needs in waits.items()}


def _show(plan: Plan, waits: dict[str, list[str]], path: Path) -> None:
    slices = {part.id: part for part in plan.slices}
    click.echo(f"{one_line(plan.title)}\n")
    rows = [_row(slices[name], needs) for name, needs in waits.items()]
    print_table(["Slice", "After", "Title", "Scope", "Gate"], rows, "")
    if plan.forbidden:
        click.echo(f"\nForbidden: {one_line(', '.join(plan.forbidden))}")
    click.echo()
    for warning in plan.warnings:
        click.echo(f"{path}:{warning.line}: warning: {one_line(warning.text, 200)}")
    unverified = sum(not part.gate and not part.done for part in plan.slices)
    click.echo(f"Slices: {len(slices)}, unverified: {unverified}, warnings: {len(plan.warnings)}")


def _row(part: Slice, needs: list[str]) -> list[str]:
    return [
        part.id + " [P]" * part.parallel,
        one_line(", ".join(needs), 24) or "-",
        one_line(part.title, 40),
        one_line(", ".join(part.scope), 30) or "any file",
        "already done" if part.done else one_line("; ".join(part.gate), 40) or "unverified",
    ]
