"""What `rowcall run` would load and build, and why. It changes nothing."""

from contextlib import chdir
from dataclasses import dataclass, field, replace

from rowcall.config.project import Project
from rowcall.core.errors import Message, RowcallError
from rowcall.core.relation import Relation
from rowcall.core.wording import listed
from rowcall.dbt_project.graph import Graph, Node
from rowcall.dbt_project.project import DbtProject
from rowcall.enrich.status import waits_for_answers
from rowcall.ledger.builds import NodeState, read_nodes
from rowcall.ledger.checksums import read_checksums
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.observations import read_undeclared
from rowcall.ledger.pauses import read_pauses
from rowcall.ledger.publications import read_addresses
from rowcall.ledger.tables import TableState, read_tables
from rowcall.publishing.checksums import Checksums
from rowcall.sources.interface import DueLoad
from rowcall.sources.kinds import open_sources
from rowcall.transform.answers import enriched_sources
from rowcall.transform.dbt_session import parse
from rowcall.transform.schedule import find_due
from rowcall.transform.takeover import require_own_ledger


@dataclass(frozen=True)
class DueBuild:
    name: str
    reason: str
    kind: str


@dataclass(frozen=True)
class RunPlan:
    load: list[DueLoad] = field(default_factory=list)
    build: list[DueBuild] = field(default_factory=list)
    """A test is listed only where no model that it reads is."""
    tests: int = 0
    put_back: list[str] = field(default_factory=list)
    """Published tables that were changed outside Rowcall."""
    problems: list[str] = field(default_factory=list)
    """Of the sources that could not be asked."""
    notes: list[str] = field(default_factory=list)


def plan_run(project: Project) -> RunPlan:
    loads: list[DueLoad] = []
    changing: dict[Relation, str] = {}
    problems: list[str] = []
    with open_warehouse(project).read() as db:
        pauses = read_pauses(db)
    stopped = {pause.name for pause in pauses if pause.kind == "source"}
    for name, source in open_sources(project).items():
        try:
            due = source.due_loads() if source.settings.is_on and name not in stopped else []
        except RowcallError as error:
            problems.append(Message.of(error, f"{name}: "))
        else:
            loads += due if source.flow else []
            changing |= {load.table: "will be loaded" if source.flow else "has changed" for load in due}
    dbt, warehouse = DbtProject.of(project), open_warehouse(project)
    with warehouse.read() as db, chdir(dbt.folder):
        require_own_ledger(db, project)
        waits = [item for item in waits_for_answers(db, project) if not project.llm_of(item.subject)]
        unanswerable = {item.subject for item in waits}
        graph = parse(project, dbt, warehouse, read_undeclared(db))
        states, checksums = read_nodes(db), Checksums.of(db, graph.databases)
        plan = find_due(db, project, graph, states, checksums, (), arriving=changing)
        off = (id for id, name in enriched_sources(project, graph).items() if name in unanswerable)
        plan = replace(plan, due=plan.due - graph.downstream(off))
        last = read_checksums(db, "source")
        watched = {
            node.home: "has changed"
            for node in graph.nodes.values()
            if node.home and (now := plan.watched.get(node.sql_name))
            if not now.checksum or node.sql_name not in last or last[node.sql_name].checksum != now.checksum
        }
        reasons = _Reasons(graph, states, checksums, read_tables(db), plan.due, watched | changing)
        nodes = [node for node in graph.nodes.values() if node.id in plan.due]
        shown = [n for n in nodes if not (n.is_test and any(p.id in plan.due for p in graph.inputs(n)))]
        published = (a for a, entry in read_addresses(db).items() if entry.node_id and entry.version_id)
        return RunPlan(
            loads,
            [DueBuild(node.name, reasons.of(node), node.kind) for node in shown],
            sum(node.is_test for node in nodes),
            [str(address) for address in published if not checksums.is_intact(address)],
            problems,
            [*map(str, pauses), *(item.message for item in waits)],
        )


@dataclass(frozen=True)
class _Reasons:
    graph: Graph
    states: dict[str, NodeState]
    checksums: Checksums
    tables: dict[Relation, TableState]
    due: set[str]
    changes: dict[Relation, str]

    def of(self, node: Node) -> str:
        state, graph = self.states.get(node.id), self.graph
        if state and state.status == "failed":
            return "it failed last time"
        if not (state and state.built_at):
            return "Rowcall has not built it yet"
        inputs = [*graph.inputs(node), *(graph.nodes[id] for id in sorted(node.consulted))]
        built = [parent.name for parent in inputs if parent.id in self.due]
        if state.code != graph.built_code(node):
            return "it or something that it reads was edited" if node.materialized == "incremental" else "it was edited"
        if node.relation and not self.checksums.is_intact(node.relation) and not self.checksums.is_open(node.relation):
            return (
                f"its table was {'changed' if node.relation in self.checksums.catalog else 'dropped'} outside Rowcall"
            )
        if changed := [text for parent in inputs if (text := self._change(parent, state))]:
            return listed(changed)
        if built:
            return f"it reads {listed(built)}"
        if state.is_good and not state.fingerprint and node.may_take_several_builds:
            return "it reads its own rows, and its last build changed them"
        if not (state.is_good and state.fingerprint):
            return "its last build was interrupted or undone, or something has written to it since"
        above = (graph.nodes[id] for id in (node.id, *sorted(graph.upstream([node.id]))))
        if reason := next((each.rebuild_reason for each in above if each.rebuild_every is not None), None):
            return reason
        return "something that it reads or declares has changed"

    def _change(self, source: Node, reader: NodeState) -> str | None:
        if source.kind != "source" or not source.home:
            return None
        table = self.tables.get(source.home)
        is_newer = table and table.changed_at and reader.built_at and table.changed_at > reader.built_at
        change = self.changes.get(source.home) or ("has changed" if is_newer else None)
        return change and f"{source.home} {change}"
