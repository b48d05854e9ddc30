"""How far a failure reaches: what must not be built, and what must not be trusted."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from rowcall.dbt_project.graph import Graph
from rowcall.ledger.builds import NodeState
from rowcall.ledger.findings import Finding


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
