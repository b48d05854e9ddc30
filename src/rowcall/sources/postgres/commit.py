"""Writes the changes of many tables, and the position that they bring the source to, in one transaction."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime

from rowcall.core.errors import RowcallError, StopsTheRun
from rowcall.core.names import DELETED, SYNCED
from rowcall.core.relation import Relation
from rowcall.ledger import postgres as ledger
from rowcall.ledger.loads import TableLoad, record_loads
from rowcall.ledger.masks import Mask
from rowcall.ledger.state import tick
from rowcall.ledger.tables import forget, mark_all, mark_changed, read_table, read_tables
from rowcall.raw.history import history_table
from rowcall.raw.history.table import Dating
from rowcall.raw.loading import finish_loading, loading_table
from rowcall.raw.masking.stored import mask_stored
from rowcall.raw.shape import shape_table
from rowcall.raw.write import RawWriter
from rowcall.sources.postgres.snapshot import RestartSync
from rowcall.warehouse.change import Change, Counts
from rowcall.warehouse.interface import Landing, Loading

SUPERSEDED = "_rowcall__superseded"
"""Marks the older rows that share a key after the key has changed. They stay deleted. Few tables ever have it."""


@dataclass(frozen=True)
class TableUpdate:
    change: Change
    rows_read: int = 0
    has_new_shape: bool = False
    mask: Mask | None = None
    """Given when the table was read. Values that were stored before their column was masked must go."""
    dating: Dating | None = None
    """For a table that keeps its history."""
    is_piece: bool = False
    """It is for a table whose first sync is under way."""


class NotWritten(Exception):
    """The warehouse refused one table's rows. Nothing was committed, and the other tables can go without it."""

    def __init__(self, table: Relation, error: RowcallError) -> None:
        self.table, self.error = table, error


def commit(
    warehouse: Landing,
    source: str,
    before: ledger.SyncState,
    after: ledger.SyncState,
    updates: Sequence[TableUpdate] = (),
) -> tuple[ledger.SyncState, list[TableLoad]]:
    after = replace(after, version=before.version + 1)
    with warehouse.write() as db, ExitStack() as stack:
        # A restart of Postgres frees a run's lock without ending the run.
        if ledger.read_version(db, source) != before.version:
            raise RestartSync("Other runs keep syncing this source. Run this again.")
        tables = [update.change.table for update in updates]
        reshaped = {update.change.table: update for update in updates if update.has_new_shape}
        existing = {table for table, stored in db.columns_of(reshaped).items() if stored}
        for table, update in zip(tables, updates, strict=True):
            with _writing(table):
                if update.mask is not None and (update.mask or table in existing):
                    mask_stored(db, source, table, update.mask)
                if table in existing:
                    _take_new_shape(db, update)
        writer, writes = RawWriter.open(db, source, tables), []
        rekeyed = {table for table in tables if SUPERSEDED in writer.columns(table)}
        for table, update in zip(tables, updates, strict=True):
            change = replace(update.change, frozen_flag=SUPERSEDED) if table in rekeyed else update.change
            with _writing(table):
                into = loading_table(table) if update.is_piece else None
                writes.append(stack.enter_context(writer.prepare(change, update.dating, into)))
        loads = []
        with db.transaction():
            synced = tick(db)
            for table, update, write in zip(tables, updates, writes, strict=True):
                if deleted := _delete_superseded(db, table, synced) if table in rekeyed else 0:
                    mark_changed(db, table, synced)
                with _writing(table):
                    counts = write.apply(synced) + Counts(deleted=deleted)
                loads.append(TableLoad(table, rows_loaded=update.rows_read, counts=counts))
            record_loads(db, source, loads, synced)
            # Models wait for a source that has no load, and so for the last table of a first sync.
            if not after.is_first_sync_done:
                ledger.hide_loads(db, source)
            elif not before.is_first_sync_done:
                mark_all(db, "loaded_at", [*after.tables, *map(history_table, after.tables)], synced)
            ledger.write_state(db, source, before, after)
        if (before.loading.keys() | {u.change.table for u in updates if u.is_piece}) - after.loading.keys():
            finish_first_syncs(db, source)
        return after, loads


def finish_first_syncs(db: Loading, source: str) -> None:
    """Gives each table whose last piece is in its own name, and drops the pieces that were given up. Runs DDL."""
    state, existing = ledger.read_state(db, source), db.relations()
    for table, own in read_tables(db).items():
        if own.source != source or table in state.loading or loading_table(table) not in existing:
            continue
        if table in state.tables and table not in existing:
            finish_loading(db, table)
        else:
            db.ddl(f"drop table {db.name(loading_table(table))}")
            if table not in existing:
                forget(db, table)


def drop_if_empty(warehouse: Landing, source: str, table: Relation) -> bool:
    """For a new raw table that has got no rows: models must not find it empty. Gives whether there is none now."""
    with warehouse.write() as db:
        for each in (history_table(table), table):
            is_ours = (state := read_table(db, each)) and state.source == source
            if is_ours and db.columns(each) and not db.value(f"select count(*) from {db.name(each)}"):
                db.ddl(f"drop table {db.name(each)}")
        return not db.columns(table)


@contextmanager
def _writing(table: Relation) -> Iterator[None]:
    try:
        yield
    except StopsTheRun:
        raise
    except RowcallError as error:
        raise NotWritten(table, error) from None


def _take_new_shape(db: Loading, update: TableUpdate) -> None:
    """Runs DDL."""
    change = update.change
    _mark_superseded(db, change, list(shape_table(db, change.source, change.table, change.columns)))


def _mark_superseded(db: Loading, change: Change, stored: list[str]) -> None:
    """Under a new key, or one of a new type, several stored rows can match one of the source's. Only one may live."""
    table, key = db.name(change.table), ", ".join(map(db.quote, change.key))
    has_key = " and ".join(f"{db.quote(name)} is not null" for name in change.key)
    repeats = f"select 1 from {table} where {has_key} group by {key} having count(*) > 1 limit 1"
    if SUPERSEDED not in stored and not db.value(repeats):
        return
    columns = ", ".join(db.quote(name) for name in stored if name != SUPERSEDED)
    rank = f"row_number() over (partition by {key} order by {db.quote(DELETED)}, {db.quote(SYNCED)} desc)"
    flag = f"case when {has_key} and {rank} > 1 then true end as {db.quote(SUPERSEDED)}"
    db.rebuild(change.table, f"select {columns}, {flag} from {table}")


def _delete_superseded(db: Loading, table: Relation, synced: datetime) -> int:
    return db.execute(
        f"update {db.name(table)} set {db.quote(DELETED)} = true, {db.quote(SYNCED)} = ?"
        f" where {db.quote(SUPERSEDED)} and not {db.quote(DELETED)}",
        [synced],
    )
