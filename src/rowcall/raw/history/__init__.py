"""Keeps `<table>__history`: every version of a raw table's rows, with the time in which each was live.

The versions of a key never overlap, and the active ones equal the raw table's live rows. A history that has changed
before its raw table last did is behind, and the next write first brings it up to that table.
"""

from collections.abc import Collection, Iterable

from rowcall.core.names import INFERRED, ROW_ID, START
from rowcall.core.relation import Relation
from rowcall.ledger.state import tick
from rowcall.ledger.tables import history_table, mark_changed, read_table, read_tables
from rowcall.warehouse.interface import Loading

__all__ = ["history_key", "history_table", "lacking_history", "mark_history_edited", "stored_history"]


def history_key(key: tuple[str, ...]) -> tuple[str, ...]:
    """The columns that tell versions apart, given those that tell the raw table's rows apart."""
    return (*(key or (ROW_ID,)), START)


def stored_history(db: Loading, table: Relation) -> Relation | None:
    """The table's history if it has one, also one that is switched off. Another table may have that name."""
    history = history_table(table)
    if not (state := read_table(db, history)) or INFERRED not in db.columns(history):
        return None
    return history if (own := read_table(db, table)) and own.source == state.source else None


def lacking_history(db: Loading, tables: Iterable[Relation], existing: Collection[Relation]) -> set[Relation]:
    """Those of these raw tables that exist, and whose history does not, or is behind."""
    wanted = [table for table in tables if table in existing]
    changes = {table: state.changed_at for table, state in read_tables(db).items()} if wanted else {}
    return {
        table
        for table in wanted
        if (history := history_table(table)) not in existing
        or not (last := changes.get(history))
        or last < (changes.get(table) or last)
    }


def mark_history_edited(db: Loading, table: Relation) -> None:
    """Makes the models of a table and of its history due, after a change that was no write. The history is behind."""
    with db.joined_transaction():
        mark_changed(db, history_table(table), tick(db))
        mark_changed(db, table, tick(db))
