"""How far a failure reaches: what must not be built, what must not be published now, and why."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from rowcall.core.wording import listed
from rowcall.dbt_project.graph import Graph, Node
from rowcall.ledger.builds import AWAITS, NodeState
from rowcall.ledger.findings import Finding
from rowcall.transform.answers import Wait


@dataclass(frozen=True)
class Hold:
    reasons: tuple[str, ...]
    is_waiting: bool = False
    """Nothing is wrong, but a source has no data yet or a pipeline is paused."""
    paused: str | None = None
    """That pipeline."""
    lacks_answers: bool = False
    """Whether all that it waits for is an enrichment."""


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


def for_answers(
    graph: Graph, unanswered: Mapping[str, Wait], holds: Mapping[str, Hold], absent: Collection[str]
) -> dict[str, Hold]:
    """Holds what reads these sources, with all that is published together with it, unless `holds` has it already.

    A model that readers do not have yet, by `absent`, waits alone. So does one for which no model has ever been set up.
    """
    below, added = {id: graph.downstream([id]) for id in unanswered}, dict[str, Hold]()
    for unit in graph.units() if unanswered else ():
        waits = {node.id: [unanswered[id] for id in unanswered if node.id in below[id]] for node in unit}
        all_waits = list(dict.fromkeys(wait for some in waits.values() for wait in some))
        if failures := tuple(wait.failure for wait in all_waits if wait.failure):
            added |= dict.fromkeys(waits, Hold(failures))
        elif all_waits:
            reason = AWAITS + listed(sorted({wait.enrichment for wait in all_waits}))
            holds_all = any(not wait.is_off for id, some in waits.items() if id not in absent for wait in some)
            held = (id for id, some in waits.items() if some or holds_all)
            added |= dict.fromkeys(held, Hold((reason,), is_waiting=True, lacks_answers=True))
    return added | dict(holds)


def paused_below(graph: Graph, names: Collection[str]) -> dict[str, Hold]:
    """Holds these models, and those below them that are published alone."""
    return {
        id: Hold((f"{model.name} is paused",), is_waiting=True, paused=model.pipeline)
        for model in graph.published
        if model.name in names
        for id in graph.downstream([model.id])
        if graph.nodes[id].is_published_alone
    }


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


def blocked_nodes(graph: Graph, failed_ids: Iterable[str]) -> set[str]:
    """What stands on a failure, and need not be built."""
    failed = [graph.nodes[id] for id in failed_ids]
    suspects = {id for test in failed if test.is_test for id in graph.subjects(test)}
    readers = [node.id for node in graph.nodes.values() if not node.is_test and suspects.intersection(node.parents)]
    return graph.downstream([*readers, *(node.id for node in failed)])


def find_blockers(
    graph: Graph, states: Mapping[str, NodeState], waiting: Collection[str], findings: Iterable[Finding]
) -> dict[str, list[str]]:
    """Why a node cannot be trusted: it, a test that vouches for it, or its audit has not passed."""
    failed: dict[str, list[str]] = defaultdict(list)
    not_run: dict[str, list[str]] = defaultdict(list)
    for id, state in states.items():
        node = graph.nodes[id]
        if state.is_good or id in waiting:
            continue
        for subject in graph.subjects(node) if node.is_test else [id]:
            if state.status == "failed":
                failed[subject].append(f"{node.kind} {node.name} failed")
            else:
                not_run[subject].append(f"{node.kind} {node.name} could not run")
    for finding in findings:
        if finding.is_error:
            failed[finding.node_id].append(finding.title)
    # What was skipped below a failure adds nothing to that failure's name.
    explained = graph.downstream(failed)
    return {**{id: why for id, why in not_run.items() if id not in explained}, **failed}
