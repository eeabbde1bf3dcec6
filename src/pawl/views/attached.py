"""The views that the settings ask for. Each is imported only if it is wanted."""

from collections.abc import Iterator

from pawl.journal.state import RunState
from pawl.journal.writer import Observer
from pawl.settings.schema import Settings


def views_for(settings: Settings, state: RunState) -> Iterator[Observer]:
    """`state` has taken in each record by the time that a view hears of it."""
    if file := settings.report.file:
        from pawl.views.reports.file import Destination, ReportFile

        yield ReportFile(Destination(file, settings.report.format, settings.workspace.root), state)
    if settings.telemetry.enabled:
        from pawl.views.exports.telemetry import tracer_for

        yield tracer_for(settings.telemetry)
    if settings.logging.file:
        from pawl.views.log.file import LogFile

        yield LogFile(settings.logging.file)
