"""What a sandbox needs to know of production. Reading it writes nothing there."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rowcall.config.project import Project
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Graph, Node
from rowcall.dbt_project.project import DbtProject
from rowcall.enrich.standing import Standing
from rowcall.ledger.audit import read_models
from rowcall.ledger.baselines import Baseline, read_baselines
from rowcall.ledger.builds import read_nodes
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.publications import PublicationLedger
from rowcall.ledger.tables import read_tables
from rowcall.transform.dbt_session import parse
from rowcall.transform.schedule import find_waiting
from rowcall.transform.takeover import require_own_ledger
from rowcall.warehouse.interface import Session


@dataclass(frozen=True)
class Production:
    database: str = ""
    """Its name in a sandbox."""
    relations: Mapping[Relation, bool] = field(default_factory=dict)
    """Whether each is a view."""
    places: Mapping[str, Relation] = field(default_factory=dict)
    """By node: its address, or else its table in a working layer, if that exists."""
    edited: frozenset[str] = frozenset()
    waiting: frozenset[str] = frozenset()
    baselines: Mapping[str, Baseline] = field(default_factory=dict)
    edited_enrichments: tuple[str, ...] = ()
    """Those whose settings make another version than production has, or whose table it lacks."""

    def named(self, relation: Relation) -> Relation:
        """Gives the name under which a sandbox reads a relation of production."""
        return Relation(relation.schema, relation.name, relation.database or self.database)


def read_production(project: Project) -> Production:
    """In a clone that has no warehouse yet, there is nothing in it."""
    warehouse = open_warehouse(project)
    if not (database := warehouse.sandboxes.production_database()):
        return Production()
    with warehouse.read() as db:
        require_own_ledger(db, project)
        graph = parse(project, DbtProject.of(project), warehouse)
        catalog = db.catalog(graph.databases)
        published = {node.id: node.address or node.home for node in graph.nodes.values()}
        places = {id: place for id, place in published.items() if place and place in catalog}
        return Production(
            database,
            {
                relation: entry.is_view
                for relation, entry in catalog.items()
                if not relation.schema.startswith("rowcall")
            },
            places,
            frozenset(_edited(db, graph)),
            frozenset(find_waiting(project, graph, read_tables(db), catalog)),
            read_baselines(db),
            tuple(name for name in project.enrichments if Standing.of(db, project, name).is_edited),
        )


def _edited(db: Session, graph: Graph) -> set[str]:
    """Since it was last built well, or since it was published."""
    states, models, published = read_nodes(db), read_models(db), PublicationLedger.of(db)

    def is_edited(node: Node) -> bool:
        if not node.runs:
            return node.id not in models or models[node.id].code != graph.code_with_ancestors(node.id)
        entry = published.addresses.get(node.address) if node.address else None
        version = published.versions.get(entry.version_id or 0) if entry else None
        if entry and (version.code not in (None, node.definition) if version else node.promotion != "dbt"):
            return True
        return node.id not in states or states[node.id].code != graph.built_code(node)

    return {node.id for node in graph.nodes.values() if is_edited(node)}
