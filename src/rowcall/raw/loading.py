"""A new raw table that is too large for one commit gets its rows under another name, and its own once it is whole."""

from dataclasses import replace

from rowcall.core.names import LOADING_SUFFIX, ROW_ID
from rowcall.core.relation import Relation
from rowcall.ledger.state import tick
from rowcall.ledger.tables import mark_changed
from rowcall.warehouse.interface import Loading


def loading_table(table: Relation) -> Relation:
    return replace(table, name=table.name + LOADING_SUFFIX)


def finish_loading(db: Loading, table: Relation) -> None:
    """It is safe to interrupt and to repeat. Runs DDL."""
    loading = loading_table(table)
    if ROW_ID in (columns := db.columns(loading)):
        _number_equal_rows(db, loading, list(columns))
    mark_changed(db, table, tick(db))
    db.move(loading, table)


def _number_equal_rows(db: Loading, table: Relation, columns: list[str]) -> None:
    """Each commit has counted its own from 1."""
    name, row_id = db.name(table), db.quote(ROW_ID)
    if db.value(f"select 1 from {name} group by {row_id} having count(*) > 1 limit 1"):
        values = f"split_part({row_id}, '-', 1)"
        numbered = f"{values} || '-' || row_number() over (partition by {values} order by {row_id}) as {row_id}"
        select = ", ".join(numbered if column == ROW_ID else db.quote(column) for column in columns)
        db.rebuild(table, f"select {select} from {name}")
