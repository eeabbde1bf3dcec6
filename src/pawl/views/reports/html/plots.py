"""Plots of a run's cost and context size by reply, scaled to a box of 100 by 100."""

from collections.abc import Iterable, Sequence
from math import ceil
from typing import NamedTuple

from pawl.journal import events
from pawl.views.reports.html.formatting import format_usd

_MAX_POINTS = 400


class Plot(NamedTuple):
    """One line chart. `points` and `cached_points` are SVG point lists."""

    title: str
    peak: str
    replies: int
    points: str
    cached_points: str = ""


def build_plots(records: Iterable[events.Record]) -> list[Plot]:
    """Return the plots of total cost and of context size, each only if it has data to show."""
    spent, costs, context, cached = 0.0, [], [], []
    for record in records:
        if isinstance(event := record.event, events.ModelReplied | events.ModelFailed):
            spent += event.usd
        if isinstance(event, events.ModelReplied):
            costs.append(spent)
            if event.purpose == "agent" and (usage := event.reply.usage):
                context.append(usage.input_tokens)
                cached.append(usage.cached_tokens)
    plots = []
    if len(costs) > 1 and spent:
        plots.append(
            Plot("Cost", f"{format_usd(spent)} in all", len(costs), _format_points(costs, spent))
        )
    if len(context) > 1 and (peak := max(context)):
        points = _format_points(context, peak), _format_points(cached, peak) if any(cached) else ""
        plots.append(Plot("Context", f"{peak:,} tokens at most", len(context), *points))
    return plots


def _format_points(values: Sequence[float], top: float) -> str:
    """Return values as SVG points, scaled so that `top` is the top of the box.

    Where several values share a point it shows the highest, so that no peak is lost.
    """
    stride = ceil(len(values) / _MAX_POINTS)
    peaks = [max(values[start : start + stride]) for start in range(0, len(values), stride)]
    return " ".join(
        f"{100 * index / (len(peaks) - 1):.2f},{100 - 100 * value / top:.1f}"
        for index, value in enumerate(peaks)
    )
