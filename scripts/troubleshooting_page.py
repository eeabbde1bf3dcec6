"""Writes docs/troubleshooting.md from the failure catalog and the marks on the tests."""

import ast
from collections import defaultdict
from pathlib import Path

from pawl.failures.catalog import ROWS
from pawl.failures.lookup import EXITS, general_remedy
from pawl.failures.row_and_recovery import CatalogRow
from pawl.markdown import format_table

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "troubleshooting.md"
MODES = [f"FM{number}" for number in range(1, 26)]

TEMPLATE = """\
# Troubleshooting

<!-- Written by scripts/troubleshooting_page.py. Edit the catalog, not this page. -->

[`pawl diagnose`](diagnose.md) names the cause of a run's failure, and `pawl explain CODE` prints a
row of this page.

## Exit statuses

{exits}

## Failures

"pawl does" is its first move, unaided; when that runs out, the failure stands. `note` rows are only
reported by `pawl diagnose`, and `prevent` rows cannot happen. "Guides" gives the section of
architect's troubleshooting guide (2.3), Plan Forge's failure mode (FM5) or Ralph's error type.

{rows}

## Plan Forge's failure modes

pawl detects {detected} of the 25 and recovers from {recovered} unaided. "Recovers" means that a
test injects the fault and the run still exits 0, with no person, resume or fallback model. Where
the fault is fed back, the test's model is scripted to act on it; a real one may not.

{modes}
"""


def page() -> str:
    provoked, recovered = marked("provokes"), marked("recovers")
    modes = [
        (
            mode,
            ", ".join(f"`{row.code}`" for row in rows),
            yes(rows, provoked),
            yes(rows, recovered),
        )
        for mode in MODES
        for rows in [[row for row in ROWS.values() if mode in row.sections]]
    ]
    return TEMPLATE.format(
        exits=format_table(("Status", "Meaning"), [(str(n), text) for n, text in EXITS.items()]),
        rows=format_table(
            ("Code", "Meaning", "pawl does", "You can", "Guides"),
            [cells(ROWS[code]) for code in sorted(ROWS)],
        ),
        modes=format_table(("Mode", "Codes", "Detects", "Recovers"), modes),
        detected=sum(detects != "No" for _, _, detects, _ in modes),
        recovered=sum(recovers != "No" for *_, recovers in modes),
    )


def marked(mark: str) -> dict[str, list[str]]:
    """For each code, the tests that name it in this mark."""
    tests = defaultdict(list)
    for path in sorted((ROOT / "tests").rglob("test_*.py")):
        for test in ast.parse(path.read_text(encoding="utf-8")).body:
            for node in ast.walk(test):
                if isinstance(node, ast.Call) and ast.unparse(node.func) == f"pytest.mark.{mark}":
                    name = f"::{test.name}" if isinstance(test, ast.FunctionDef) else ""
                    for code in map(ast.literal_eval, node.args):
                        tests[code].append(f"{path.relative_to(ROOT)}{name}")
    return tests


def yes(rows: list[CatalogRow], tests: dict[str, list[str]]) -> str:
    return next((f"Yes: `{test}`" for row in rows for test in tests.get(row.code, ())), "No")


def cells(row: CatalogRow) -> tuple[str, ...]:
    remedy = general_remedy(row).replace("\n", ". ")
    return f"`{row.code}`", row.meaning, row.recovery, remedy, ", ".join(row.sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
