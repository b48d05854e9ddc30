"""What must not be published now, and why."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from rowcall.core.wording import listed
from rowcall.dbt_project.graph import Graph, Node


@dataclass(frozen=True)
class Hold:
    reasons: tuple[str, ...]
    is_waiting: bool = False
    """Nothing is wrong, but a source has no data yet or a pipeline is paused."""
    paused: str | None = None
    """That pipeline."""


def own_holds(
    graph: Graph,
    blockers: Mapping[str, Sequence[str]],
    waiting: Collection[str],
    refusals: Mapping[str, str],
    paused: Collection[str],
) -> dict[str, Hold]:
    """By node. `blockers` reach all below a node, and `refusals` only its own address."""
    inherited: dict[str, tuple[str, ...]] = {}
    for node in graph.nodes.values():
        above = (reason for parent in node.parents for reason in inherited[parent])
        inherited[node.id] = tuple(dict.fromkeys((*above, *blockers.get(node.id, ()))))
    holds: dict[str, Hold] = {}
    for unit in graph.units():
        hold, pipeline = _own_hold(graph, unit, inherited, waiting, refusals), unit[0].pipeline
        if not hold and pipeline in paused:
            hold = Hold((f"{pipeline} is paused",), is_waiting=True, paused=pipeline)
        holds |= {node.id: hold for node in unit if hold}
    return holds


def with_views(
    graph: Graph, own: Mapping[str, Hold], changed: Collection[str], shown: Mapping[str, Collection[str]]
) -> dict[str, Hold]:
    """Adds what must wait because a view and what it reads go together.

    `changed` are the nodes that differ from what is published. `shown` gives, for each view that readers have, the
    nodes whose addresses it reads: while it is held back so are those, or it would show their new rows.
    """
    unit_of = {node.id: unit for unit in graph.units() for node in unit}
    holds, frontier = dict(own), list(own)
    views = [node for node in graph.nodes.values() if node.id in unit_of and node.promotion != "copy"]
    readers = [(node, {parent.id for parent in graph.inputs(node)}) for node in views]
    while frontier:
        id = frontier.pop()
        above = (parent for parent in shown.get(id, ()) if parent in changed)
        below = (node.id for node, inputs in readers if id in inputs and id in changed and node.id in changed)
        for other in (*above, *below):
            for node in unit_of.get(other, ()) if other not in holds else ():
                holds[node.id] = holds[id]
                frontier.append(node.id)
    return holds


def _own_hold(
    graph: Graph,
    unit: Sequence[Node],
    inherited: Mapping[str, Sequence[str]],
    waiting: Collection[str],
    refusals: Mapping[str, str],
) -> Hold | None:
    if lacking := waiting and graph.upstream(node.id for node in unit).intersection(waiting):
        tables = sorted(str(graph.nodes[id].home) for id in lacking if graph.nodes[id].kind == "source")
        return Hold((f"no data yet in {listed(tables)}",) if tables else (), is_waiting=True)
    reasons = [reason for node in unit for reason in inherited[node.id]]
    reasons = reasons or [refusals[node.id] for node in unit if node.id in refusals]
    return Hold(tuple(dict.fromkeys(reasons))) if reasons else None
