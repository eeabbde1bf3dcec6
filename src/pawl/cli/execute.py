"""A run at the command line: progress, signals, the result and the exit status."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from pawl import api
from pawl.cli.options import settings_from
from pawl.cli.output import complain, has_a_screen, print_json
from pawl.engine.launch import Caller
from pawl.engine.run import Workflow
from pawl.failures import catalog
from pawl.failures.fault import Fault
from pawl.failures.halt import Halt
from pawl.journal.writer import Observer
from pawl.models.keys import Keys
from pawl.settings.schema import Settings
from pawl.views.result import Result
from pawl.views.text import described, inert

Start = Callable[[Halt, list[Observer]], Result]


def run_workflow(
    choose: Callable[[Settings], Workflow],
    flags: dict[str, Any],
    adjust: Callable[[Settings], Settings] = lambda settings: settings,
) -> int:
    def start(halt: Halt, views: list[Observer]) -> Result:
        settings = adjust(settings_from(flags))
        caller = Caller(Keys(flags["api_key"]), views, halt)
        return api.perform(choose(settings), settings, caller)

    return conduct(flags, start)


def conduct(flags: dict[str, Any], start: Start) -> int:
    try:
        result = _on_display(flags, start)
    except Exception as error:  # noqa: BLE001 - whoever asked for JSON always gets it
        from pawl.diagnosis import failed_start

        failure = Fault.of(error).failure()
        failed_start.remember(failure.code, Path(flags.get("workspace") or "."))
        unstarted = Result.unstarted(failure)
        if flags["as_json"]:
            print_json(unstarted)
        if flags.get("report_file"):
            _report_a_false_start(flags, unstarted)
        return complain(error)
    report = result.report or ""
    if flags["as_json"]:
        print_json(result)
    elif report and result.stages:  # A workflow's report takes the place of its last answer.
        click.echo(report, nl=False)
        report = ""
    elif result.output:
        click.echo(inert(result.output) if os.isatty(1) else result.output)
    with suppress(OSError):  # With stderr gone, the status is all that can be told.
        click.echo(report, nl=False, err=True)
        _sum_up(flags, result)
    return int(flags["exit_code_on_partial"]) if result.exit_code == 2 else result.exit_code


def _report_a_false_start(flags: dict[str, Any], result: Result) -> None:
    from pawl.views.reports.file import Destination
    from pawl.views.reports.report import Report

    with suppress(Fault, OSError):  # The cause is named on stderr next, and may be this very file.
        file = os.path.expanduser(flags["report_file"])
        Destination(file, flags["report"], flags["workspace"] or ".").write(Report.around(result))


def _sum_up(flags: dict[str, Any], result: Result) -> None:
    if not _is_silent(flags):
        from pawl.views.summary import summary

        click.echo(summary(result), err=True)
    elif result.failure:
        click.echo(f"pawl: {described(result.failure)}", err=True)
    if flags["show_costs"] or (flags["verbose"] and not _is_silent(flags)):
        from pawl.views.summary import tokens_and_cost

        click.echo(tokens_and_cost(result.costs), err=True)


def _on_display(flags: dict[str, Any], start: Start) -> Result:
    halt = halt_on_signals()
    if not flags.get("tui"):
        return start(halt, list(_displays(flags)))
    if not has_a_screen():
        raise Fault(catalog.CONFIG_INVALID, "--tui needs a terminal on stdin and stderr.")
    from pawl.views.live.in_process import watched

    return watched(start, halt)


def _displays(flags: dict[str, Any]) -> Iterator[Observer]:
    if not _is_silent(flags):
        from pawl.views.log.console import LogConsole
        from pawl.views.task_table import Progress

        yield Progress()
        yield LogConsole()
    else:
        from pawl.views.console import Notices

        yield Notices()


def _is_silent(flags: dict[str, Any]) -> bool:
    return bool(flags["as_json"] or flags["quiet"])


def halt_on_signals() -> Halt:
    halt = Halt()

    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # A second one ends pawl at once.
        fault = Fault(catalog.INTERRUPTED, f"Stopped by {signal.Signals(number).name}.")
        # A handler can break into the middle of the halt's own bookkeeping, so hand over.
        threading.Thread(target=halt.trip, args=[fault]).start()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # nohup
            signal.signal(number, stop)
    return halt
