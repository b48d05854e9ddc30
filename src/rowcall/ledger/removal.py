"""Takes raw tables and sources out of the ledger."""

from rowcall.core.names import LEDGER
from rowcall.core.relation import Relation
from rowcall.ledger.state import delete_state, states_with_prefix
from rowcall.ledger.tables import external_key
from rowcall.warehouse.interface import Sql

_OUTLASTS_ITS_TABLE = ("erasures",)
"""What was erased must not come back, even in a table that is set up again."""


def forget_table(db: Sql, source: str, table: Relation) -> None:
    """Call it in a transaction."""
    for entries, columns in _by_source(db).items():
        if "table_name" in columns:
            schema = [table.schema] if "schema_name" in columns else []
            where = f"source = ? and table_name = ?{' and schema_name = ?' if schema else ''}"
            db.landing.execute(f"delete from {db.landing.name(entries)} where {where}", [source, table.name, *schema])
    delete_state(db, external_key(table), f"files:{source}.{table.name}")


def forget_source(db: Sql, source: str) -> None:
    """Call it in a transaction."""
    for entries in _by_source(db):
        db.landing.execute(f"delete from {db.landing.name(entries)} where source = ?", [source])
    tables = states_with_prefix(db, f"files:{source}.")
    delete_state(db, f"files:{source}", *(f"files:{source}.{name}" for name in tables))


def _by_source(db: Sql) -> dict[Relation, list[str]]:
    tables = (r for r in sorted(db.landing.relations()) if r.schema == LEDGER and r.name not in _OUTLASTS_ITS_TABLE)
    return {table: columns for table in tables if "source" in (columns := list(db.landing.columns(table)))}
