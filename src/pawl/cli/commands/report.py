"""The `pawl report` command, which prints or writes a report on a run."""

from pathlib import Path

import click

from pawl.cli.options import REPORT_FORMATS
from pawl.cli.output import print_error
from pawl.engine.diff_for_display import rebuild_diff
from pawl.engine.find_run import find_run
from pawl.failures.fault import Fault
from pawl.journal import runs
from pawl.views.reports import render_report
from pawl.views.reports.file import ReportDestination
from pawl.views.reports.report import report_for


@click.command()
@click.argument("name", metavar="[RUN]", required=False)
@click.option("--format", "form", type=REPORT_FORMATS, help="By default FILE's extension decides.")
@click.option("-o", "--output", "file", metavar="FILE", help="Write it here, and not to stdout.")
def report(name: str | None, form: str | None, file: str | None) -> None:
    """Report on RUN, by default this project's latest, whether it has ended or not.

    \b
    pawl report                 Markdown, on stdout
    pawl report -o night.html   one page for a browser
    """
    state = runs.load_state(find_run(name, Path.cwd()))
    if not (state.verdict and state.work):
        try:
            state.work = rebuild_diff(state)
        except Fault as fault:  # The rest is still worth reading.
            print_error(fault)
    if file:
        ReportDestination(file, form, state.settings.workspace.root).write(report_for(state))
        click.echo(file)
    else:
        click.echo(render_report(report_for(state), form), nl=False)
