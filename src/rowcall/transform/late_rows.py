"""Finds the batches of microbatch models into which Rowcall has loaded rows since they were last built.

dbt builds only the last `lookback` batches again, so a row that comes later than that would never arrive.
"""

from collections.abc import Iterable
from datetime import datetime

from sqlglot import exp

from rowcall.core.names import DELETED, SYNCED, folded_name
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Node
from rowcall.ledger.audit import DRIFT_REQUEST
from rowcall.ledger.publications import PublicationLedger
from rowcall.ledger.state import get_state, set_state
from rowcall.ledger.tables import read_tables
from rowcall.lineage.forward import ForwardLineage, followed_columns
from rowcall.transform.dbt_session import DbtSession
from rowcall.warehouse.interface import WarehouseError


def find_late_batches(
    session: DbtSession, ledger: PublicationLedger, nodes: Iterable[Node]
) -> dict[str, set[datetime]]:
    """Gives the start of each batch, by node. Where lineage cannot tell, it has the audit look for drift instead."""
    db, graph, batches, unclear = session.db, session.graph, dict[str, set[datetime]](), []
    for node in (node for node in nodes if node.batch_size and node.relation):
        if not (last := node.relation and ledger.baseline(node.relation)):
            continue
        raw = (
            table for table, state in read_tables(db).items() if state.changed_at and state.changed_at > last.kept_at
        )
        changed = [table for table in raw if db.columns(table).keys() >= {SYNCED, DELETED}]
        for parent in (parent for id in node.parents if (parent := graph.nodes[id]).event_time):
            for table in (table for table in changed if str(table) in graph.source_tables(parent.id)):
                if (starts := _batches(session, node, parent, table, last.kept_at)) is None:
                    unclear.append(node.id)
                batches[node.id] = {*batches.get(node.id, ()), *(starts or ())}
    if unclear:
        set_state(db, DRIFT_REQUEST, " ".join([*(get_state(db, DRIFT_REQUEST) or "").split(), *unclear]))
    return batches


def _batches(session: DbtSession, node: Node, parent: Node, table: Relation, since: datetime) -> set[datetime] | None:
    """Works out the parent's event time on the raw rows that are new. None if it is no function of one raw row."""
    db, column = session.db, folded_name(str(parent.event_time))
    forward = ForwardLineage.of(db, session.project, table, followed_columns(db.columns(table)))
    lineage = forward.at(parent.relation) if parent.relation else None
    if not (lineage and lineage.paths and all(column in path.values for path in lineage.paths)):
        return None
    starts, is_new = set(), f"{db.quote(SYNCED)} > {db.timestamp(since)} and not {db.quote(DELETED)}"
    for path in lineage.paths:
        value = path.values[column].transform(lambda n: exp.var(db.quote(n.name)) if isinstance(n, exp.Column) else n)
        start = db.cast(f"date_trunc('{node.batch_size}', {db.in_utc(value.sql(db.dialect))})", "timestamp")
        try:
            starts |= {
                time for (time,) in db.rows(f"select distinct {start} from {db.name(table)} where {is_new}") if time
            }
        except WarehouseError:  # The model's own filter may keep a value from a cast that fails on it.
            return None
    return starts
