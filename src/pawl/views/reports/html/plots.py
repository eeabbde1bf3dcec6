"""Cost and context from reply to reply, as outlines in a box of 100 by 100."""

from collections.abc import Iterable, Sequence
from math import ceil
from typing import NamedTuple

from pawl.journal import events
from pawl.views.reports.html.formatting import money

_POINTS = 400


class Plot(NamedTuple):
    title: str
    peak: str
    replies: int
    outline: str
    cached: str = ""


def plots_of(records: Iterable[events.Record]) -> list[Plot]:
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
        plots.append(Plot("Cost", f"{money(spent)} in all", len(costs), _outline(costs, spent)))
    if len(context) > 1 and (peak := max(context)):
        outlines = _outline(context, peak), _outline(cached, peak) if any(cached) else ""
        plots.append(Plot("Context", f"{peak:,} tokens at most", len(context), *outlines))
    return plots


def _outline(values: Sequence[float], top: float) -> str:
    """Where several values share a point it shows the highest, so that no peak is lost."""
    stride = ceil(len(values) / _POINTS)
    peaks = [max(values[start : start + stride]) for start in range(0, len(values), stride)]
    return " ".join(
        f"{100 * index / (len(peaks) - 1):.2f},{100 - 100 * value / top:.1f}"
        for index, value in enumerate(peaks)
    )
