"""The slices of a plan, or the hats of a loop, as rows with arrows in the margin."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from pawl.journal import events
from pawl.views.reports.html.formatting import counted, money
from pawl.views.result import Stage
from pawl.workflows.plans.order import waits_for
from pawl.workflows.plans.plan import Plan

_ROW = 56  # The height of `.graph li` in the style sheet.
_MARGIN = 72


class Node(NamedTuple):
    title: str
    status: str
    note: str


class Graph(NamedTuple):
    title: str
    nodes: dict[str, Node]
    edges: Sequence[tuple[str, str]] = ()

    @property
    def size(self) -> tuple[int, int]:
        return _MARGIN, _ROW * len(self.nodes)

    def arrows(self) -> Iterator[str]:
        """SVG paths. Each leaves below the middle of a row and arrives above it."""
        rows = {name: row for row, name in enumerate(self.nodes)}
        for source, target in self.edges:
            start, end = rows[source] * _ROW + 36, rows[target] * _ROW + 20
            bend = round(_MARGIN * (1.3 / max(1.6, abs(rows[source] - rows[target]) + 1) - 0.33))
            yield f"M{_MARGIN},{start}C{bend},{start} {bend},{end} {_MARGIN - 6},{end}"


def graph_of(records: Sequence[events.Record], stages: Sequence[Stage]) -> Graph | None:
    if not stages:
        return None
    started = records[0].event
    if isinstance(started, events.RunStarted) and started.workflow == "run-plan":
        return _plan(msgspec.convert(started.arguments["plan"], Plan), stages)
    if turns := [stage for stage in stages if stage.kind == "hat"]:
        return _hats(records, turns)
    return Graph("Stages", {stage.name: _node(stage.title, [stage]) for stage in stages})


def _plan(plan: Plan, stages: Sequence[Stage]) -> Graph:
    waits = waits_for(plan)
    slices = {stage.facts["id"]: stage for stage in stages if "id" in stage.facts}
    nodes, edges = {}, []
    for name, stage in slices.items():
        needs = [need for need in slices if need in waits[name]]
        nodes[name] = _node(stage.title, [stage], f"after {', '.join(needs)}" if needs else "")
        edges += [(need, name) for need in needs]
    return Graph("Plan", nodes, edges)


def _hats(records: Sequence[events.Record], turns: Sequence[Stage]) -> Graph:
    """The hand-overs that took place, and not all that the hats allow."""
    by_hat: defaultdict[str, list[Stage]] = defaultdict(list)
    for turn in turns:
        by_hat[turn.facts["hat"]].append(turn)
    sources: dict[str, str] = {}
    heard: defaultdict[str, Counter[str]] = defaultdict(Counter)
    edges = set()
    for record in records:
        match event := record.event:
            case events.TopicPublished():
                sources[event.topic] = event.source
            case events.TopicRouted():
                heard[event.target][event.topic] += 1
                edges.add((sources.get(event.topic, ""), event.target))
    nodes = {}
    for hat, own in by_hat.items():
        topics = (f"{topic} ({count})" for topic, count in heard[hat].items())
        nodes[hat] = _node(own[-1].title or hat, own, counted(len(own), "turn"), *topics)
    return Graph("Hats", nodes, sorted(edge for edge in edges if set(edge) <= nodes.keys()))


def _node(title: str, stages: Sequence[Stage], *notes: str) -> Node:
    last, steps = stages[-1], sum(stage.steps for stage in stages)
    is_unproved = last.status == "passed" and last.facts.get("verified") is False
    effort = (counted(steps, "step"), money(sum(stage.cost for stage in stages))) if steps else ()
    note = " · ".join(filter(None, (last.code, *notes, *effort)))
    return Node(title or last.name, "unverified" if is_unproved else last.status, note)
