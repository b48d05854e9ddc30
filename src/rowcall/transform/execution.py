"""Builds working copies with dbt, tests them and audits them. Production and sandboxes both do it here."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

from rowcall.audit.run import Audit
from rowcall.core.attention import Attention
from rowcall.core.redact import HIDDEN
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Graph, Node
from rowcall.dbt_project.layer import LayerRunner, NodeResult, with_batches
from rowcall.ledger.builds import NodeState
from rowcall.ledger.findings import Finding
from rowcall.ledger.state import tick
from rowcall.transform.dbt_session import DbtSession
from rowcall.transform.failing_rows import keep_failing_rows
from rowcall.transform.holds import blocked_nodes
from rowcall.transform.step import StepRunner, run_step


@dataclass(frozen=True)
class Work:
    """What dbt and the audit are to do. Nodes are given by their ids."""

    due: set[str]
    states: Mapping[str, NodeState]
    """The state of every node that runs, as the build starts."""
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    refreshed: Collection[str] = ()
    """The nodes that start anew, unless they forbid it."""
    is_full_refresh: bool = False
    last: Collection[str] = ()
    """The tests that run after all else, so that they stop no model."""
    existing: Collection[Relation] = ()
    """The tables and views that are there already."""
    adopted: Collection[str] = ()
    """The nodes whose tables were taken over from plain dbt, and that Rowcall has not published since."""
    late_batches: Mapping[str, Collection[datetime]] = field(default_factory=dict)
    """The batches that microbatch models build beside dbt's own."""
    audited: Collection[str] | None = None
    """The nodes to which the audit is limited."""

    def is_built_whole(self, node: Node) -> bool:
        """Whether the SQL that dbt runs gives all of the node's rows. That of an increment soon selects nothing."""
        is_refreshed = node.id in self.refreshed and node.can_be_refreshed
        return node.materialized != "incremental" or node.relation not in self.existing or is_refreshed


@dataclass(frozen=True)
class Execution:
    results: dict[str, NodeResult]
    states: dict[str, NodeState]
    findings: list[Finding]
    new_findings: list[Finding]


def execute(
    session: DbtSession,
    work: Work,
    runner: LayerRunner,
    step: StepRunner = run_step,
    anomalies: Callable[[Audit], list[Finding]] | None = None,
) -> Execution:
    db, graph, last = session.db, session.graph, work.due.intersection(work.last)
    session.observer.existing = work.existing
    with with_batches(work.late_batches):
        results = session.build(work.due - last, runner, full_refresh=work.is_full_refresh, refreshed=work.refreshed)
    if last := last - blocked_nodes(graph, [id for id, result in results.items() if result.status == "failed"]):
        results |= session.build(last, runner)
    results, now = keep_failing_rows(session, results, work.due), tick(db)
    states = {**work.states, **{id: _state(graph, work, id, result, now) for id, result in results.items()}}
    ran = {id: sql for result in results.values() for id, sql in result.sql.items()}
    whole = {id: sql for id, sql in ran.items() if work.is_built_whole(graph.nodes[id])}
    audit = Audit.of(db, graph, session.declared, states, session.compile)
    seconds = sum(result.seconds or 0 for result in results.values())
    check = partial(audit.run, session.project, whole, adopted=work.adopted, only=work.audited, seconds=seconds)
    with db.same_definitions():
        findings = step("audit", partial(check, anomalies=anomalies))
    return Execution(results, states, findings, [finding for finding in findings if finding not in audit.known])


def problems(graph: Graph, results: Mapping[str, NodeResult]) -> tuple[list[Attention], list[Attention]]:
    """Gives the errors of the nodes that failed, and the warnings of those that warned."""
    errors, warnings = list[Attention](), list[Attention]()
    for id, result in results.items():
        facts = graph.nodes[id].kind, graph.nodes[id].name, result.message or "", result.detail or ""
        if result.status == "failed":
            errors.append(Attention("error", *facts))
        elif result.status == "warned":
            warnings.append(Attention("warning", *facts))
    return errors, warnings


def count_passed_tests(graph: Graph, results: Mapping[str, NodeResult]) -> int:
    return sum(graph.nodes[id].is_test and result.status == "passed" for id, result in results.items())


def _state(graph: Graph, work: Work, id: str, result: NodeResult, now: datetime) -> NodeState:
    node, message = graph.nodes[id], result.message
    if result.status == "failed" and HIDDEN in (message or ""):  # For `rowcall status`.
        message = f"{message}. `rowcall build` shows the whole error."
    state = replace(work.states[id], name=node.name, status=result.status, message=message, seconds=result.seconds)
    if not state.is_good:
        return state
    relation, code = str(node.relation) if node.relation else None, graph.built_code(node)
    return replace(state, relation=relation, code=code, fingerprint=work.fingerprints.get(id), built_at=now)
