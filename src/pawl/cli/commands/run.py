"""The `pawl run` command, which does a single task."""

from typing import Any

import click

from pawl import api
from pawl.cli.options import run_options, settings_from
from pawl.cli.run_and_report import run_and_report
from pawl.failures.halt import Halt
from pawl.journal.observer import Observer
from pawl.views.result import Result


@click.command()
@click.argument("task")
@click.option("--check", metavar="CMD", multiple=True, help="A command that must pass.")
@click.option("-a", "--agent", metavar="NAME", default="build", help="See `pawl agents`.")
@click.option("--session", metavar="RUN", help="Resume this run instead; TASK is not used.")
@click.option("--context-git-diff", "ref", metavar="REF", help="Add the diff against REF to TASK.")
@run_options
def run(
    task: str,
    check: tuple[str, ...],
    agent: str,
    session: str | None,
    ref: str | None,
    **flags: Any,
) -> int:
    """Do TASK, then run the checks. The exit status is 0 only if they pass.

    \b
    pawl run "fix the failing test" --check "pytest -q"
    pawl run "how is login tested?" --agent plan --budget 0.50
    """

    if session:
        from pawl.cli.commands.resume import resume_and_report

        if check or ref is not None:
            raise click.UsageError(
                "A resumed run keeps its own task and checks, "
                "so --check cannot be given, nor --context-git-diff."
            )
        return resume_and_report(session, flags)

    def start(halt: Halt, observers: list[Observer]) -> Result:
        settings, prompt = settings_from(flags), task
        if ref is not None and task.strip():
            from pawl.engine.diff_for_display import with_diff

            prompt = with_diff(task, ref, settings)
        return api.run(
            prompt,
            check=check,
            agent=agent,
            settings=settings,
            api_key=flags["api_key"],
            observers=observers,
            halt=halt,
        )

    return run_and_report(flags, start)
