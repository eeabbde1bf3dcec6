"""The results of the health checks as text."""

from pawl.doctor.suite import Checkup
from pawl.views.text import inert, one_line

_INDENT = "\n" + " " * 6


def checkup_text(report: Checkup) -> str:
    """Return a line for each health check, with its fix, and then the totals."""
    lines = []
    for check in report.checks:
        message = one_line(check.message, 160) if check.status == "pass" else check.message
        fix = f"\nFix: {check.fix}" if check.fix else ""
        lines.append(
            f"{check.status.upper()}  {check.label}: {message}{fix}".replace("\n", _INDENT)
        )
    passed = len(report.checks) - report.warnings - report.failures
    totals = f"Passed: {passed}. Warnings: {report.warnings}. Failures: {report.failures}."
    return inert("\n".join([*lines, "", totals]))
