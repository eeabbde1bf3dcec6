"""The results of the health checks as text."""

from pawl.doctor.suite import DoctorReport
from pawl.views.terminal_text import one_line, strip_control_chars

_INDENT = "\n" + " " * 6


def format_doctor_report(report: DoctorReport) -> str:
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
    return strip_control_chars("\n".join([*lines, "", totals]))
