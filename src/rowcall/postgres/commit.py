"""Writes the changes of many tables, and the position that they bring the source to, in one transaction."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime

from rowcall.ledger import postgres as ledger
from rowcall.ledger.loads import TableLoad, record_load
from rowcall.ledger.state import tick
from rowcall.ledger.tables import mark_changed, mark_loaded
from rowcall.names import DELETED, SYNCED
from rowcall.postgres.snapshot import StartOver
from rowcall.warehouse.interface import Relation, Session, Warehouse
from rowcall.warehouse.raw_table import shape_table
from rowcall.warehouse.write import Change, Counts, staged

SUPERSEDED = "_rowcall__superseded"
"""Marks the older rows that share a key after the key has changed. They stay deleted. Few tables ever have it."""


@dataclass(frozen=True)
class Delivery:
    change: Change
    rows_read: int = 0
    has_new_shape: bool = False
    excluded: tuple[str, ...] = ()
    """Raw columns that must go, if they were stored before they were excluded."""


def commit(
    warehouse: Warehouse,
    source: str,
    before: ledger.SyncState,
    after: ledger.SyncState,
    deliveries: Sequence[Delivery] = (),
) -> tuple[ledger.SyncState, list[TableLoad]]:
    after = replace(after, version=before.version + 1)
    with warehouse.write() as db, ExitStack() as stack:
        # A restart of Postgres ends a run's turn without ending the run.
        if ledger.read_version(db, source) != before.version:
            raise StartOver("Other runs keep syncing this source. Run this again.")
        rekeyed = {delivery.change.table for delivery in deliveries if SUPERSEDED in _prepare(db, delivery)}
        is_current = f"t.{db.quote(SUPERSEDED)} is null"
        changes = [replace(d.change, only_if=is_current) if d.change.table in rekeyed else d.change for d in deliveries]
        writes = [stack.enter_context(staged(db, change)) for change in changes]
        loads = []
        with db.transaction():
            synced = tick(db)
            for delivery, change, write in zip(deliveries, changes, writes, strict=True):
                counts = write.apply(synced)
                if change.table in rekeyed and (deleted := _delete_superseded(db, change.table, synced)):
                    counts += Counts(deleted=deleted)
                    mark_changed(db, change.table, synced)
                loads.append(TableLoad(change.table, rows_loaded=delivery.rows_read, counts=counts))
                record_load(db, source, loads[-1], synced)
            # Models wait for a source that has no load, and so for the last table of a first sync.
            if not after.is_whole:
                ledger.hide_loads(db, source)
            elif not before.is_whole:
                for relation in after.tables:
                    mark_loaded(db, relation, synced)
            ledger.write_state(db, source, before, after)
        return after, loads


def _prepare(db: Session, delivery: Delivery) -> list[str]:
    """Runs the DDL that a table's new shape needs, and returns the columns that it then has."""
    change = delivery.change
    stored = db.columns(change.table)
    if stored and delivery.has_new_shape:
        stored = shape_table(db, change.source, change.table, change.columns)
        if unwanted := [name for name in stored if name.partition("__")[0] in delivery.excluded]:
            mark_changed(db, change.table, tick(db))
            stored = {name: kind for name, kind in stored.items() if name not in unwanted}
            db.rebuild(change.table, f"select {', '.join(map(db.quote, stored))} from {db.name(change.table)}")
        if _mark_superseded(db, change, list(stored)):
            stored[SUPERSEDED] = "boolean"
    return list(stored)


def _mark_superseded(db: Session, change: Change, stored: list[str]) -> bool:
    """Under a new key, or one of a new type, several stored rows can match one of the source's. Only one may live."""
    table, key = db.name(change.table), ", ".join(map(db.quote, change.key))
    has_key = " and ".join(f"{db.quote(name)} is not null" for name in change.key)
    repeats = f"select 1 from {table} where {has_key} group by {key} having count(*) > 1 limit 1"
    if SUPERSEDED not in stored and not db.value(repeats):
        return False
    columns = ", ".join(db.quote(name) for name in stored if name != SUPERSEDED)
    rank = f"row_number() over (partition by {key} order by {db.quote(DELETED)}, {db.quote(SYNCED)} desc)"
    flag = f"case when {has_key} and {rank} > 1 then true end as {db.quote(SUPERSEDED)}"
    db.rebuild(change.table, f"select {columns}, {flag} from {table}")
    return True


def _delete_superseded(db: Session, table: Relation, synced: datetime) -> int:
    return db.execute(
        f"update {db.name(table)} set {db.quote(DELETED)} = true, {db.quote(SYNCED)} = ?"
        f" where {db.quote(SUPERSEDED)} and not {db.quote(DELETED)}",
        [synced],
    )
