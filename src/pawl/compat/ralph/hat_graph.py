"""Who hands work to whom, drawn from the hats' triggers and what they publish."""

from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct

from pawl.settings.sections.hats import Hats
from pawl.workflows.hats.routing import subscriber

START, END, COORDINATOR = "(start)", "(end)", "(coordinator)"
# A branch, the last branch, and an arrow.
_STROKES = {"unicode": ("├─", "└─", "─▶"), "ascii": ("|-", "`-", "->")}


class Edge(Struct, frozen=True):
    source: str
    topic: str
    target: str


def edges(hats: Hats) -> Iterator[Edge]:
    yield _edge(START, hats.event_loop.starting_event or "task.start", hats)
    for hat_id, hat in hats.roles.items():
        for topic in dict.fromkeys(filter(None, (*hat.publishes, hat.default_publishes))):
            yield _edge(hat_id, topic, hats)


def drawn(hats: Hats, form: str) -> Iterator[str]:
    if form == "mermaid":
        return _mermaid(hats)
    if form == "compact":
        return (f"{edge.source} --{edge.topic}--> {edge.target}" for edge in edges(hats))
    return _trees(hats, *_STROKES[form])


def _edge(source: str, topic: str, hats: Hats) -> Edge:
    if topic in (hats.event_loop.completion_promise, hats.event_loop.cancellation_promise):
        return Edge(source, topic, END)
    found = subscriber(topic, hats.roles)
    return Edge(source, topic, found[0] if found else COORDINATOR)


def _trees(hats: Hats, branch: str, last: str, arrow: str) -> Iterator[str]:
    every = list(edges(hats))
    width = max(len(edge.topic) for edge in every)
    leaving = {source: list(group) for source, group in groupby(every, lambda edge: edge.source)}
    for source in (START, *hats.roles):
        yield source
        for edge in leaving.get(source, ()):
            stroke = last if edge is leaving[source][-1] else branch
            yield f"  {stroke} {edge.topic:<{width}} {arrow} {edge.target}"


def _mermaid(hats: Hats) -> Iterator[str]:
    every = list(edges(hats))
    names = dict.fromkeys([START, *hats.roles, *(edge.target for edge in every)])
    nodes = {name: f"n{number}" for number, name in enumerate(names)}
    yield "flowchart LR"
    for name, node in nodes.items():
        label = hats.roles[name].name if name in hats.roles else ""
        yield f"    {node}[{_quoted(label or name)}]"
    for edge in every:
        yield f"    {nodes[edge.source]} -->|{_quoted(edge.topic)}| {nodes[edge.target]}"


def _quoted(text: str) -> str:
    return '"' + "".join(f"#{ord(c)};" if c in '"#<>&|`\n' else c for c in text) + '"'
