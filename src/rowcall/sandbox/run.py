"""A whole build in a sandbox. It loads nothing, publishes nothing, asks no language model and emits no event."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import chdir, contextmanager
from dataclasses import replace

from rowcall.config.project import Project
from rowcall.core.attention import Attention
from rowcall.core.errors import SettingsError
from rowcall.core.garbage_collection import reduce_gc
from rowcall.core.names import WORK_PREFIX
from rowcall.core.relation import Relation
from rowcall.dbt_project.declared import declared_exposures
from rowcall.dbt_project.graph import STORED, Graph, Node
from rowcall.dbt_project.layer import NodeResult, pass_on_any_rows, run_layer
from rowcall.dbt_project.layout import CANNOT_BE_COPIED, schema_aside
from rowcall.dbt_project.project import DbtProject
from rowcall.dbt_project.run_hooks import as_one_run
from rowcall.ledger.baselines import write_baselines
from rowcall.ledger.builds import NodeState
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.exposures import exposures_on
from rowcall.ledger.findings import Finding
from rowcall.ledger.state import tick
from rowcall.sandbox.empty import make_empty_sources
from rowcall.sandbox.mirror import clear, make_schema, mirror
from rowcall.sandbox.production import Production, read_production
from rowcall.sandbox.report import ModelResult, ModelStatus, SandboxReport
from rowcall.transform.dbt_session import DbtSession
from rowcall.transform.diff import compare, keys_of
from rowcall.transform.execution import Work, count_passed_tests, execute, problems
from rowcall.transform.hooks import fire
from rowcall.warehouse.interface import Session, Warehouse, WarehouseError

_UNKNOWN_COLUMNS = (
    "nothing here tells its columns, so what reads it is not checked. List them all under `columns`: in rowcall.yml "
    "for files, or in the dbt source, each with its `data_type`."
)
_EDITED = (
    "it was edited, and a sandbox asks no model, so models here read production's answers. "
    "`rowcall enrich {} --sample 20` shows what the new ones would be."
)


def run_sandbox(project: Project, name: str, *, empty: bool = False) -> SandboxReport:
    """Builds the edited models and what lies below them. With `empty`, it builds all, on sources with no rows."""
    reduce_gc()
    production = _read(project, is_needed=not empty)
    with _opened(project, name, production, empty=empty) as session:
        graph, report = session.graph, SandboxReport(name, empty)
        if empty:
            _start_run(session, report)
            unknown = make_empty_sources(session, production)
            report.errors.extend(Attention("error", "source", node.name, _UNKNOWN_COLUMNS) for node in unknown)
            wanted, lacking = set(graph.nodes), _without_table(session, unknown)
        else:
            wanted, lacking = _edits(graph, production), set(production.waiting)
            edited = production.edited_enrichments
            report.warnings.extend(Attention("warning", "enrichment", n, _EDITED.format(n)) for n in edited)
        due = {id for id in wanted - lacking if graph.nodes[id].runs}
        if not empty:
            mirror(session, production, due, for_plain_dbt=False)
            _start_run(session, report)
        results, findings = _execute(session, production, due, wanted - lacking, empty=empty)
        errors, warnings = problems(graph, results)
        report.errors.extend(errors)
        report.warnings.extend(warnings)
        failed = {f.node_id for f in findings if f.is_error} | _failed(graph, results)
        for node in graph.nodes.values():
            is_shown = node.id in due or (node.id in wanted and (empty or node.id not in production.waiting))
            if node.kind in STORED and node.relation and is_shown:
                model = _result(session, production, node, results.get(node.id), report)
                report.models.append(replace(model, status="failed") if node.id in failed else model)
        return replace(report, tests_passed=count_passed_tests(graph, results), findings=findings)


def prepare_for_dbt(project: Project, name: str) -> DbtProject:
    """Makes the sandbox anew as a mirror of production, and builds nothing."""
    production = _read(project, is_needed=True)
    with _opened(project, name, production, empty=False) as session:
        mirror(session, production, (), for_plain_dbt=True)
        return session.dbt


def _read(project: Project, *, is_needed: bool) -> Production:
    production = read_production(project)
    if is_needed and not production.database:
        raise SettingsError(
            f"The target {project.target} has no warehouse yet to read from. `rowcall run` makes it, and "
            "`rowcall sandbox --empty` needs none."
        )
    return production


@contextmanager
def _opened(project: Project, name: str, production: Production, *, empty: bool) -> Iterator[DbtSession]:
    sandboxes = open_warehouse(project).sandboxes
    sandbox = sandboxes.project(name)
    warehouse = open_warehouse(sandbox)
    with sandboxes.reading_production():
        sandboxes.make(sandbox)
        with warehouse.write() as db, chdir(project.dbt_dir), as_one_run():
            clear(db)
            make_schema(db, project.warehouse.schema_name.lower())
            yield _dbt_session(sandbox, warehouse, db, empty=empty)


def _dbt_session(sandbox: Project, warehouse: Warehouse, db: Session, *, empty: bool) -> DbtSession:
    """Each node is built under dbt's own name for it, unless that lies in another database."""
    session, placed = DbtSession.open(sandbox, DbtProject.of(sandbox), warehouse, db), Graph([])
    for node in session.graph.nodes.values():
        relation = node.home
        if node.kind == "source" and node.parents:
            relation = placed.nodes[node.parents[0]].relation
        elif relation and relation.database and (empty or node.kind != "source"):
            relation = Relation(schema_aside(WORK_PREFIX, f"{relation.database}_{relation.schema}"), relation.name)
        is_plain = node.materialized not in CANNOT_BE_COPIED
        placed.nodes[node.id] = replace(node, relation=relation, addresses=(), promotion="copy" if is_plain else "dbt")
    return replace(session, graph=Graph(placed.nodes.values()))


def _start_run(session: DbtSession, report: SandboxReport) -> None:
    """Models may need what `on-run-start` sets up. `on-run-end` is for what was published."""
    failures = fire(session, "on-run-start", [])  # It may write to a table of production's.
    report.warnings.extend(replace(failure, severity="warning") for failure in failures)


def _edits(graph: Graph, production: Production) -> set[str]:
    """With all below them, and whatever they read that production lacks."""
    wanted = graph.downstream(production.edited & graph.nodes.keys())
    for node in reversed(graph.nodes.values()):
        if node.id in wanted and node.id not in production.waiting:
            wanted.update(id for id in node.parents if graph.nodes[id].kind == "function")
            wanted.update(p.id for p in graph.inputs(node) if p.kind != "source" and p.id not in production.places)
    return wanted


def _without_table(session: DbtSession, unknown: Collection[Node]) -> set[str]:
    """What cannot run: all below a source with unknown columns, and the tests of one that no model reads."""
    graph, made = session.graph, session.db.relations()
    unread = (
        node.id
        for node in graph.nodes.values()
        if node.kind == "source" and not node.parents and node.relation not in made
        if all(graph.nodes[id].is_test for id in graph.children[node.id])
    )
    return graph.downstream([*(node.id for node in unknown), *unread])


def _execute(
    session: DbtSession, production: Production, due: set[str], audited: set[str], *, empty: bool
) -> tuple[dict[str, NodeResult], list[Finding]]:
    """On no rows, stateful nodes run twice, since they have other SQL for every build but the first."""
    db, graph, now = session.db, session.graph, tick(session.db)
    write_baselines(db, production.baselines)
    if empty:  # A test's SQL must run, but it may well ask for rows.
        on_no_rows = graph.downstream(id for id, n in graph.nodes.items() if n.kind == "source" and not n.parents)
        pass_on_any_rows(session.dbt, [id for id in due & on_no_rows if graph.nodes[id].kind == "test"])
    states = {
        id: NodeState(id, node.name, status="due" if id in audited else "passed", built_at=now)
        for id, node in graph.nodes.items()
        if node.runs
    }
    done = execute(session, Work(due, states, audited=audited), run_layer)
    results = done.results
    if empty and (again := [id for id, r in results.items() if graph.nodes[id].is_stateful and r.status == "passed"]):
        second = _dbt_session(session.project, session.warehouse, db, empty=True).build(again, run_layer)
        results |= {id: result for id, result in second.items() if result.status == "failed"}
    return results, [f for f in done.findings if f.node_id in audited and graph.nodes[f.node_id].kind != "source"]


def _failed(graph: Graph, results: Mapping[str, NodeResult]) -> set[str]:
    failed = (graph.nodes[id] for id, result in results.items() if result.status == "failed")
    return {id for node in failed for id in (graph.subjects(node) if node.is_test else [node.id])}


def _result(
    session: DbtSession,
    production: Production,
    node: Node,
    result: NodeResult | None,
    report: SandboxReport,
) -> ModelResult:
    assert node.relation
    is_edited, place = node.id in production.edited, production.places.get(node.id)
    if not result or result.status not in ("passed", "warned"):
        return ModelResult(node.name, "skipped", is_edited)
    if report.is_empty or node.materialized == "table_function":
        return ModelResult(node.name, "passed", is_edited)
    try:
        diff = compare(
            session.db,
            production.named(place) if place else None,
            node.relation,
            keys_of(node, session.declared[node.id]),
        )
    except WarehouseError as error:  # A view can fail only when it is read.
        prefix = "its rows cannot be read and compared: "
        report.errors.append(Attention.of("error", node.kind, node.name, error, prefix))
        return ModelResult(node.name, "failed", is_edited)
    status: ModelStatus = "new" if not place else "unchanged" if diff.is_empty else "changed"
    exposures = exposures_on(declared_exposures(session.dbt), session.graph.downstream([node.id]))
    return ModelResult(node.name, status, is_edited, diff, tuple(exposures))
