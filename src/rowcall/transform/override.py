"""`rowcall publish`: the failures that one build may pass over, for one pipeline."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from rowcall.core.errors import SettingsError
from rowcall.dbt_project.graph import Graph
from rowcall.ledger.audit import read_findings
from rowcall.ledger.builds import NodeState
from rowcall.ledger.findings import Finding
from rowcall.ledger.pauses import paused
from rowcall.transform.holds import find_blockers
from rowcall.warehouse.interface import Session


@dataclass(frozen=True)
class Override:
    pipeline: str
    reason: str
    tests: frozenset[str]
    """Their ids. They run last, so that they stop no model."""
    findings: frozenset[tuple[str, str]]
    """The audit's errors, as node and check."""

    def split(
        self, graph: Graph, states: Mapping[str, NodeState], waiting: Collection[str], findings: Sequence[Finding]
    ) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        """The blockers that it passes over, and those that remain. What first fails in this build still blocks."""
        # dbt skips a test that comes after another one that failed.
        tests = {id: replace(states[id], status="failed") for id in self.tests if not states[id].is_good}
        ours = [finding for finding in findings if (finding.node_id, finding.check) in self.findings]
        others = {id: state for id, state in states.items() if id not in tests}
        remaining = find_blockers(graph, others, waiting, [finding for finding in findings if finding not in ours])
        return find_blockers(graph, tests, waiting, ours), remaining


def standing_failures(
    db: Session, graph: Graph, states: Mapping[str, NodeState], pipeline: str, reason: str
) -> Override:
    """The failed tests and audit errors of the last build on which the pipeline rests. A model's error is none."""
    if not (members := graph.pipelines().get(pipeline)):
        raise SettingsError(
            f"There is no pipeline {pipeline}. The pipelines: {', '.join(graph.pipelines()) or 'none'}."
        )
    if pause := paused(db, "pipeline").get(pipeline):
        raise SettingsError(str(pause))
    ancestry = graph.upstream(node.id for node in members)
    failed = (graph.nodes[id] for id, state in states.items() if state.status == "failed" and id in graph.nodes)
    tests = frozenset(node.id for node in failed if node.is_test and graph.subjects(node) & ancestry)
    errors = frozenset((f.node_id, f.check) for f in read_findings(db) if f.is_error and f.node_id in ancestry)
    return Override(pipeline, reason, tests, errors)
