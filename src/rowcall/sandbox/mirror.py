"""Fills a sandbox with views of production, under dbt's own names. So plain dbt works there, with no flag."""

import re
from collections.abc import Collection
from dataclasses import replace

from rowcall.core import progress
from rowcall.core.names import LEDGER, folded_name
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Graph
from rowcall.sandbox.production import Production
from rowcall.transform.dbt_session import DbtSession
from rowcall.warehouse.interface import Session, WarehouseError

VIEW, COPY, EMPTY = (
    "view {} as select * from {}",
    "table {} as select * from {}",
    "table {} as select * from {} where false",
)
_WRITTEN = re.compile(
    r'\b(?:insert\s+into|merge\s+into|update|delete\s+from)\s+(?:(?:\{\{.*?\}\}|[\w"]+)\.)*([\w"]+)', re.I
)


def clear(db: Session) -> None:
    db.restore([], sorted(relation for relation in db.relations() if relation.schema != LEDGER))


def mirror(session: DbtSession, production: Production, due: Collection[str], *, for_plain_dbt: bool) -> None:
    """`due` are about to be built. Those that go on from their rows get a copy, and the others nothing."""
    graph, wanted = session.graph, other_tables(session, production, VIEW)
    needed = {parent.id for id in due for parent in graph.inputs(graph.nodes[id])}
    for node in graph.nodes.values():
        place = production.places.get(node.id)
        if not (place and node.relation) or node.relation.database or (node.kind == "source" and node.parents):
            continue
        keeps_rows = node.kind == "snapshot" or (node.is_stateful and not node.can_be_refreshed)
        if (keeps_rows and node.id in due) or (for_plain_dbt and (keeps_rows or node.kind == "seed")):
            wanted[node.relation] = (COPY, place)
        elif node.id not in due:
            wanted[node.relation] = (VIEW, place)
    required = {graph.nodes[id].relation for id in (*needed, *due)}
    fill(session.db, production, wanted, required)


def other_tables(session: DbtSession, production: Production, how: str) -> dict[Relation, tuple[str, Relation]]:
    """Those that dbt does not know of, and that its SQL names. One that a macro or a hook writes to is left empty."""
    known, (of_models, of_hooks) = _known(session.graph), session.dbt.code()
    named = set(re.findall(r"[\w$]+", f"{of_models} {of_hooks}".lower()))
    written = {folded_name(name) for name in _WRITTEN.findall(of_hooks)}
    return {
        relation: (EMPTY if relation.name in written and not is_view else how, relation)
        for relation, is_view in production.relations.items()
        if not relation.database and relation not in known and relation.name in named
    }


def fill(
    db: Session, production: Production, wanted: dict[Relation, tuple[str, Relation]], required: Collection[object]
) -> None:
    """One that is not `required` may fail, as a broken view of production does."""
    progress.say("Making views of production")
    db.catalog({production.named(origin).database for _, origin in wanted.values()})
    for schema in sorted({relation.schema for relation in wanted}):
        make_schema(db, schema)
    for relation, (how, origin) in sorted(wanted.items()):
        try:
            db.ddl(f"create or replace {how.format(db.name(relation), db.name(production.named(origin)))}")
        except WarehouseError:
            if relation in required:
                raise


def make_schema(db: Session, schema: str) -> None:
    db.ddl(f"create schema if not exists {db.name(Relation(schema, 't')).rpartition('.')[0]}")


def _known(graph: Graph) -> set[Relation]:
    return {replace(node.home, database="") for node in graph.nodes.values() if node.home}
