"""Keeps snapshots in permanent tables: their history exists nowhere else, and dbt makes them transient by default."""

from rowcall.core.attention import Attention
from rowcall.dbt_project.graph import Graph
from rowcall.warehouse.interface import Session, WarehouseError


def make_snapshots_permanent(db: Session, graph: Graph) -> list[Attention]:
    """Copies each one that is transient, unless it says `transient: true`. Gives a warning for each that stays so."""
    nodes = [node for node in graph.nodes.values() if node.snapshot and not node.snapshot.asks_to_be_transient]
    transient, warnings = db.transient_tables() if nodes else set(), []
    for node in nodes:
        if node.relation and node.relation in transient:
            try:
                db.make_permanent(node.relation)
            except WarehouseError as error:
                prefix = "it is still transient, without Fail-safe. "
                warnings.append(Attention.of("warning", node.kind, node.name, error, prefix))
    return warnings
