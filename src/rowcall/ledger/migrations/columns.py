"""Changes to the ledger's columns that can be repeated."""

from rowcall.core.column_types import ColumnType
from rowcall.core.names import LEDGER
from rowcall.core.relation import Relation
from rowcall.warehouse.interface import WholeSession


def add_columns(db: WholeSession, table: str, **columns: ColumnType) -> None:
    relation = Relation(LEDGER, table)
    stored = db.columns(relation)
    for name, kind in columns.items():
        if name not in stored:
            db.ddl(f"alter table {db.name(relation)} add column {db.quote(name)} {db.type_sql(kind)}")


def drop_columns(db: WholeSession, table: str, *names: str) -> None:
    relation = Relation(LEDGER, table)
    for name in db.columns(relation).keys() & names:
        db.ddl(f"alter table {db.name(relation)} drop column {db.quote(name)}")
