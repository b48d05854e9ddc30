"""Writes the rows of a source's tables, their bad rows and the state that covers them, in one transaction."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from datetime import datetime

from rowcall.core.column_types import ColumnType
from rowcall.core.errors import TransientError
from rowcall.core.names import DELETED, LINE, ROW_ID, SYNCED
from rowcall.ledger import python_sources as ledger
from rowcall.ledger.loads import TableLoad, record_loads
from rowcall.ledger.postgres import hide_loads
from rowcall.ledger.quarantine import add_bad_rows, prepare_bad_rows
from rowcall.ledger.state import tick
from rowcall.ledger.tables import mark_all, mark_changed, read_tables
from rowcall.raw.compare import same_key
from rowcall.raw.erased import ErasedRecords
from rowcall.raw.history.table import Dating, HistoryTable
from rowcall.raw.write import RawWriter
from rowcall.sources.python.collector import Batch, check_key_type, wider
from rowcall.sources.python.guards import check_deletes, check_new_key, check_repeats
from rowcall.sources.python.table import Table
from rowcall.sources.python.values import EXACT_IN_FLOAT
from rowcall.warehouse.change import Change, Counts
from rowcall.warehouse.interface import Loading
from rowcall.warehouse.local import with_row_ids
from rowcall.warehouse.merge import Merge


class Overtaken(TransientError):
    """Another run has committed since this one read the state. Nothing of this commit was written."""


@dataclass(frozen=True)
class Update:
    table: Table
    known: ledger.KnownTable
    """As it was when the load began."""
    batch: Batch
    is_whole_table: bool = False


def commit(
    db: Loading, source: str, before: ledger.Progress, after: ledger.Progress, updates: Sequence[Update]
) -> list[TableLoad]:
    if ledger.read_progress(db, source).version != before.version:
        raise Overtaken(f"Another run has loaded {source} meanwhile.")
    with ExitStack() as stack:
        writer = RawWriter.open(db, source, [update.table.relation for update in updates])
        writes = [_TableWrite(writer, stack, update, has_moved=before.state != after.state) for update in updates]
        with db.transaction():
            now = tick(db)
            ledger.forget_bad_rows(db, source, "refused")
            loads = [write.apply(now) for write in writes]
            record_loads(db, source, loads, now)
            if not after.is_whole:  # Models wait for a source that has no load, and so for the end of its first.
                hide_loads(db, source)
            elif not before.is_whole:
                own = [table for table, state in read_tables(db).items() if state.source == source]
                mark_all(db, "loaded_at", own, now)
            ledger.write_progress(db, source, after)
    return loads


def record_failure(db: Loading, source: str, problem: str, refused: Sequence[tuple[Table, Batch]] = ()) -> None:
    """Notes it for `rowcall status`. The bad rows of a refused load stay in the quarantine until a load succeeds."""
    with ExitStack() as stack:
        prepared = [(table, _prepare_bad_rows(db, stack, table, batch)[0]) for table, batch in refused]
        with db.transaction():
            if refused:
                ledger.forget_bad_rows(db, source, "refused")
            for table, rows in prepared:
                if rows:
                    add_bad_rows(db, source, table.name, rows, "refused", tick(db))
            ledger.write_progress(db, source, replace(ledger.read_progress(db, source), problem=problem))


def _prepare_bad_rows(db: Loading, stack: ExitStack, table: Table, batch: Batch) -> tuple[str | None, int]:
    """Gives those that were not erased, if there are any, and the number of the others."""
    erased = ErasedRecords(db, table.relation, ()).leave_out(batch.bad) if batch.bad.row_count else 0
    return stack.enter_context(prepare_bad_rows(db, batch.bad)) if batch.bad.row_count else None, erased


class _ByCommit(Dating):
    """Dates a version by the commit that brought it."""

    def before(self, history: HistoryTable, now: datetime) -> int:
        return history.catch_up(now, now) if history.is_behind else 0

    def prepare(
        self, history: HistoryTable, change: Change, merge: Merge
    ) -> AbstractContextManager[Callable[[datetime], int]]:
        db = history.db
        return nullcontext(lambda now: history.catch_up(now, now, among=f"t.{db.quote(SYNCED)} = {db.timestamp(now)}"))


class _TableWrite:
    """Making one runs DDL, and raises if a guard refuses the rows. In the SQL, `t` is a stored row."""

    def __init__(self, writer: RawWriter, stack: ExitStack, update: Update, *, has_moved: bool) -> None:
        db, table, batch = writer.db, update.table, update.batch
        self._db, self._update = db, update
        self._read = batch.rows.row_count, batch.bad.row_count
        stored = writer.columns(table.relation)
        if stored and table.key and table.key != update.known.key:
            check_new_key(db, table, stored)
        change = self._change(stored)
        self._write = stack.enter_context(writer.prepare(change, _ByCommit() if table.keeps_history else None))
        self._rows = rows = self._write.merge.batch
        if stored and update.is_whole_table:
            check_deletes(db, table, change, rows)
        elif stored and table.mode == "append":
            check_repeats(db, table, update.known, change, rows, has_moved=has_moved)
        self._overruled = 0
        if table.key and change.rows.row_count:
            keys = f"select count(*) as found from {rows} as s group by {', '.join(map(db.quote, table.key))}"
            self._overruled = int(db.value(f"select sum(found - 1) from ({keys}) as keys") or 0)
        self._bad, self._erased = _prepare_bad_rows(db, stack, table, batch)

    def _change(self, stored: Mapping[str, ColumnType]) -> Change:
        table, batch, is_whole = self._update.table, self._update.batch, self._update.is_whole_table
        # A hint may be no more than the type of this load's rows, so only the settings can narrow a column.
        given = batch.columns | table.settings.as_stored(table.declared)
        types = {name: self._type(name, kind, stored.get(name, kind)) for name, kind in given.items()}
        needed = (name for name in (*table.key, *table.merge_key) if name not in types)
        types |= {name: stored.get(name, "text") for name in needed} | table.settings.as_stored(table.settings.columns)
        types[LINE] = "integer"
        if table.identity == (ROW_ID,) and batch.columns:
            with batch.rows as rows:  # By their own types, so that an id does not change as a column widens.
                batch.rows = with_row_ids(rows, batch.columns | {LINE: "integer", DELETED: "boolean"}, order_by=LINE)
        types |= {ROW_ID: "text"} if table.identity == (ROW_ID,) else {}
        newest = [name for name in [table.hints.latest_by] if name and name in types]
        return Change(
            table.source,
            table.relation,
            types,
            batch.rows,
            key=table.identity if table.key or is_whole else (),
            latest_by=(*newest, LINE) if table.key else (),
            has_deletes=batch.has_deletes,
            clear_absent=True,
            is_complete=is_whole,
        )

    def _type(self, name: str, kind: ColumnType, stored: ColumnType) -> ColumnType:
        db, table = self._db, self._update.table
        fits_float = name not in self._update.batch.long_integers
        if (stored, kind) == ("integer", "float"):
            is_long = f"{db.quote(name)} not between {-EXACT_IN_FLOAT} and {EXACT_IN_FLOAT}"
            fits_float = not db.value(f"select 1 from {db.name(table.relation)} where {is_long} limit 1")
        both = wider(stored, kind, fits_float=fits_float)
        if name in table.key and name not in table.settings.columns:
            check_key_type(table, name, stored, kind, both)
        return both

    def apply(self, now: datetime) -> TableLoad:
        db, table = self._db, self._update.table
        counts = Counts(deleted=self._delete_by_merge_key(now), erased=self._erased) + self._write.apply(now)
        if self._update.is_whole_table:
            ledger.forget_bad_rows(db, table.source, "loaded", table.name)
        if self._bad:
            if table.key:  # The function may yield a row again and again.
                ledger.forget_bad_rows(db, table.source, "loaded", table.name, like=self._bad)
            add_bad_rows(db, table.source, table.name, self._bad, "loaded", now)
        return TableLoad(table.relation, 0, *self._read, counts, rows_overruled=self._overruled)

    def _delete_by_merge_key(self, now: datetime) -> int:
        db, table = self._db, self._update.table
        if not table.merge_key:
            return 0
        is_covered = f"exists (select 1 from {self._rows} as s where {same_key(db, table.merge_key)})"
        is_absent = f"not exists (select 1 from {self._rows} as s where {same_key(db, table.identity)})"
        deleted = db.execute(
            f"update {db.name(table.relation)} as t set {db.quote(DELETED)} = true, {db.quote(SYNCED)} ="
            f" {db.timestamp(now)} where not t.{db.quote(DELETED)} and {is_covered} and {is_absent}"
        )
        if deleted:
            mark_changed(db, table.relation, now)
        return deleted
