"""The results of the checks, as lines for people."""

from pawl.doctor.suite import Checkup
from pawl.views.text import inert, one_line

_INDENT = "\n" + " " * 6


def checkup_text(checkup: Checkup) -> str:
    lines = []
    for check in checkup.checks:
        message = one_line(check.message, 160) if check.status == "pass" else check.message
        fix = f"\nFix: {check.fix}" if check.fix else ""
        lines.append(
            f"{check.status.upper()}  {check.label}: {message}{fix}".replace("\n", _INDENT)
        )
    passed = len(checkup.checks) - checkup.warnings - checkup.failures
    totals = f"Passed: {passed}. Warnings: {checkup.warnings}. Failures: {checkup.failures}."
    return inert("\n".join([*lines, "", totals]))
