"""Build and draw the graph of which hat receives each event that another publishes."""

from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct

from pawl.settings.sections.hats import HatsSettings
from pawl.workflows.hats.routing import find_subscriber

START, END, COORDINATOR = "(start)", "(end)", "(coordinator)"
# For each format, the symbols for a branch, the last branch and an arrow.
_TREE_SYMBOLS = {"unicode": ("├─", "└─", "─▶"), "ascii": ("|-", "`-", "->")}


class HatEdge(Struct, frozen=True):
    """A topic, the hat that publishes it and the hat that receives it.

    The source may also be `START`, and the target `END` or `COORDINATOR`.
    """

    source: str
    topic: str
    target: str


def edges_of(hats: HatsSettings) -> Iterator[HatEdge]:
    """Yield an edge for the starting event, and one for each topic that a hat may publish."""
    yield _build_edge(START, hats.event_loop.starting_event or "task.start", hats)
    for hat_id, hat in hats.roles.items():
        for topic in dict.fromkeys(filter(None, (*hat.publishes, hat.default_publishes))):
            yield _build_edge(hat_id, topic, hats)


def draw_graph(hats: HatsSettings, form: str) -> Iterator[str]:
    """Return the lines of the graph in the format `unicode`, `ascii`, `compact` or `mermaid`."""
    if form == "mermaid":
        return _draw_mermaid(hats)
    if form == "compact":
        return (f"{edge.source} --{edge.topic}--> {edge.target}" for edge in edges_of(hats))
    return _draw_trees(hats, *_TREE_SYMBOLS[form])


def _build_edge(source: str, topic: str, hats: HatsSettings) -> HatEdge:
    if topic in (hats.event_loop.completion_promise, hats.event_loop.cancellation_promise):
        return HatEdge(source, topic, END)
    found = find_subscriber(topic, hats.roles)
    return HatEdge(source, topic, found[0] if found else COORDINATOR)


def _draw_trees(hats: HatsSettings, branch: str, last: str, arrow: str) -> Iterator[str]:
    edges = list(edges_of(hats))
    width = max(len(edge.topic) for edge in edges)
    leaving = {source: list(group) for source, group in groupby(edges, lambda edge: edge.source)}
    for source in (START, *hats.roles):
        yield source
        for edge in leaving.get(source, ()):
            symbol = last if edge is leaving[source][-1] else branch
            yield f"  {symbol} {edge.topic:<{width}} {arrow} {edge.target}"


def _draw_mermaid(hats: HatsSettings) -> Iterator[str]:
    edges = list(edges_of(hats))
    names = dict.fromkeys([START, *hats.roles, *(edge.target for edge in edges)])
    nodes = {name: f"n{number}" for number, name in enumerate(names)}
    yield "flowchart LR"
    for name, node in nodes.items():
        label = hats.roles[name].name if name in hats.roles else ""
        yield f"    {node}[{_quote_for_mermaid(label or name)}]"
    for edge in edges:
        yield f"    {nodes[edge.source]} -->|{_quote_for_mermaid(edge.topic)}| {nodes[edge.target]}"


def _quote_for_mermaid(text: str) -> str:
    return '"' + "".join(f"#{ord(c)};" if c in '"#<>&|`\n' else c for c in text) + '"'
