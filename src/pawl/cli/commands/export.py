"""The `pawl export` command, which converts a journal to ATIF or OpenTelemetry."""

from pathlib import Path

import click

from pawl.cli.output import print_json
from pawl.engine.find_run import find
from pawl.journal import runs
from pawl.journal.reader import Reader
from pawl.views.exports.atif import trajectory
from pawl.views.exports.spans import Spans


@click.command()
@click.argument("name", metavar="[RUN]", required=False)
@click.option("--format", "form", type=click.Choice(["atif", "otel"]), required=True)
@click.option("--endpoint", metavar="URL", help="Send the spans to this OTLP collector instead.")
def export(name: str | None, form: str, endpoint: str | None) -> None:
    """Print RUN, by default this project's latest, as an ATIF trajectory or OpenTelemetry spans."""
    if endpoint and form != "otel":
        raise click.UsageError("--endpoint goes with --format otel.")
    run_id = find(name, Path.cwd())
    records = Reader(runs.journal_of(run_id))
    if form == "otel":
        _export_spans(records, endpoint)
    else:
        print_json(trajectory(runs.load(run_id), records))


def _export_spans(records: Reader, endpoint: str | None) -> None:
    """Print the run's spans as JSON Lines, or send them to the collector at `endpoint`."""
    from pawl.views.exports import otel

    builder = Spans()
    ended = [span for record in records for span in builder.ended_by(record)]
    spans = [otel.readable(span, builder.run_id) for span in ended + builder.unfinished()]
    if not endpoint:
        click.echo(otel.json_lines(spans), nl=False)
    elif not otel.Collector(endpoint).accepts(spans):
        hint = "For OTLP over HTTP it must end in /v1/traces."
        raise click.BadParameter(f"No collector took the spans. {hint}", param_hint="--endpoint")
