"""unused_model and source_not_loaded: where the graph of models ends, or begins, in nothing."""

from collections.abc import Collection, Iterator, Mapping

from rowcall.audit.wording import how_to_allow
from rowcall.config.project import Project
from rowcall.core.names import ENRICHED
from rowcall.core.relation import Relation
from rowcall.dbt_project.declared import Declared
from rowcall.dbt_project.graph import Graph
from rowcall.ledger.findings import Finding
from rowcall.ledger.tables import read_tables
from rowcall.sources.kinds import open_sources
from rowcall.warehouse.interface import Session


def unused_models(project: Project, graph: Graph, declared: Mapping[str, Declared]) -> Iterator[Finding]:
    models = [node for node in graph.nodes.values() if node.kind in ("model", "snapshot")]
    inputs = {name for enrichment in project.enrichments.values() for name in enrichment.tables}
    ends = [n.id for n in models if not declared[n.id].is_preparation or declared[n.id].is_exposed or n.name in inputs]
    used = graph.upstream(ends)
    for node in models if ends else ():  # A project that has only staging so far has left nothing out.
        if node.id not in used:
            summary = "It reaches no mart, snapshot, exposure or enrichment."
            advice = f"Use it or delete it. {how_to_allow('unused_model', node, declared[node.id])}"
            yield Finding(node.id, "unused_model", node.name, summary, advice)


def unloaded_sources(
    db: Session, project: Project, graph: Graph, declared: Mapping[str, Declared], existing: Collection[Relation]
) -> Iterator[Finding]:
    known, sources = read_tables(db), open_sources(project)
    built = {node.relation for node in graph.nodes.values() if node.kind != "source"}
    with_data = {state.source for state in known.values() if state.loaded_at}

    def has_loader(table: Relation) -> bool:
        if table.schema == ENRICHED:
            return table.name in project.enrichments
        # Until a database has been read, nobody knows which tables it has.
        return any(
            source.origin(table, known.get(table)) or (name not in with_data and source.may_own(table))
            for name, source in sources.items()
        )

    for node in graph.nodes.values():
        table = node.relation
        if node.kind != "source" or node.is_observed or not table or table in built:
            continue
        if declared[node.id].is_elsewhere or has_loader(table):
            continue
        if table not in existing:
            state = "does not exist"
        elif table in known:
            state = "keeps the rows that it last got"
        elif not db.rows(f"select 1 from {db.name(table)} limit 1"):
            state = "is empty"
        else:
            continue  # Something has filled it.
        advice = "Have a source in rowcall.yml or another tool load it, or remove it from dbt."
        yield Finding(
            node.id, "source_not_loaded", node.name, f"Nothing in rowcall.yml loads {table}, which {state}.", advice
        )
