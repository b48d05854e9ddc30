"""Writes a batch: its rows, its bad rows and its ledger entries, in one transaction."""

from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime

from rowcall.ledger import files as ledger
from rowcall.ledger.loads import Refusal, TableLoad, record_loads
from rowcall.ledger.quarantine import add_bad_rows, prepare_bad_rows
from rowcall.ledger.state import tick
from rowcall.raw.erased import ErasedRecords
from rowcall.raw.history.table import ByReading
from rowcall.raw.overruled import KEPT_FOR, overruled_table
from rowcall.raw.write import prepare_write
from rowcall.sources.files.batch import Batch
from rowcall.sources.files.keeping import prepare_keeping
from rowcall.sources.files.modes import change_of, check_identity, dating_of, stored_change
from rowcall.sources.files.periods import mark_outdated, release_outdated
from rowcall.sources.files.plan import Table
from rowcall.warehouse.change import Counts
from rowcall.warehouse.interface import Loading


class ConcurrentLoad(Exception):
    """Another run has dealt with these files since the plan was made."""


def check_no_concurrent_load(db: Loading, batch: Batch, expected: set[ledger.FileEntry]) -> None:
    """`expected` is the table's ledger as this run knows it. Downloads happen outside the lock, so it can be old."""
    table = batch.plan.table
    paths = {*(entry.file for entry in batch.entries), *batch.withdrawn}
    if table.settings.mode == "replace" or table.goes_by_folder or batch.having("removed"):
        is_same = ledger.read_entries(db, table.source, table.name) == expected
    else:
        sizes = {entry.size for entry in batch.entries}  # A file of the same size may be the first of a copy.
        found = ledger.read_entries(db, table.source, table.name, paths, sizes)
        is_same = found == {entry for entry in expected if entry.file in paths or entry.size in sizes}
    if not is_same:
        raise ConcurrentLoad


def commit(db: Loading, batch: Batch) -> TableLoad:
    table = batch.plan.table
    loaded, refused = batch.having("loaded"), batch.having("refused")
    with ExitStack() as stack:
        write = keeper = None
        if loaded or batch.having("removed"):
            overruled_rows = [overruled_table(table.source, table.name)] if table.settings.key else []
            stored = db.columns_of([table.relation, *overruled_rows])[table.relation]
            if stored and batch.plan.rereads:
                check_identity(db, table, stored)
            change = change_of(batch, stored)
            write = stack.enter_context(prepare_write(db, change, dating_of(batch)))
            keeper = stack.enter_context(prepare_keeping(db, batch, change, write.merge, is_new=not stored))
        erased = Counts(erased=_leave_out_erased_bad_rows(db, batch))
        bad = {
            status: stack.enter_context(prepare_bad_rows(db, rows))
            for status, rows in batch.bad.items()
            if rows.row_count
        }
        with db.transaction():
            now = tick(db)
            if write:
                release_outdated(db, table, stored, change.dropped_files)
            kept = keeper.before(now) if keeper else 0
            counts = write.apply(now) if write else Counts()
            if write and table.settings.period:
                added = None if change.dropped_files else write.merge.batch
                shrunk = mark_outdated(db, table, {*stored, *change.columns}, now, added)
                counts += Counts(deleted=max(shrunk, 0), updated=max(-shrunk, 0))
            may_lose = write and (change.latest_by or change.newer_file_by)
            is_whole = counts.inserted + counts.updated == batch.good_rows.row_count
            overruled = write.merge.count_overruled() if write and may_lose and not is_whole else {}
            if keeper:
                keeper.after(now, kept, has_losers=bool(overruled))
            batch.entries = [
                replace(entry, rows_overruled=overruled[entry.file]) if entry.file in overruled else entry
                for entry in batch.entries
            ]
            load = TableLoad(
                table.relation,
                files=len(loaded),
                rows_loaded=sum(entry.rows_loaded for entry in loaded),
                rows_quarantined=sum(entry.rows_quarantined for entry in loaded),
                counts=counts + erased,
                refusals=tuple(Refusal(entry.file, entry.reason or "") for entry in refused),
                rows_overruled=sum(overruled.values()),
            )
            known = batch.plan.taken.keys() | batch.plan.refused.keys()
            taken = {entry.file for entry in batch.entries if entry.status != "refused"}
            _note_what_gives_way(db, batch, now)
            ledger.forget(db, table.source, table.name, taken & known)
            retried = {*(entry.file for entry in refused), *batch.withdrawn}
            ledger.forget(db, table.source, table.name, retried & known, only_refusals=True)
            ledger.add_entries(db, table.source, table.name, batch.entries, now)
            for status, relation in bad.items():
                add_bad_rows(db, table.source, table.name, relation, status, now)
            if write:
                record_loads(db, table.source, [load], now)
    return load


def catch_up_history(db: Loading, table: Table) -> TableLoad:
    """Makes the history of a table that exists, or brings it up to that table."""
    with prepare_write(db, stored_change(db, table), ByReading(None)) as write, db.transaction():
        return TableLoad(table.relation, counts=write.apply(tick(db)))


def _leave_out_erased_bad_rows(db: Loading, batch: Batch) -> int:
    """Gives how many were of loaded files."""
    if not any(rows.row_count for rows in batch.bad.values()):
        return 0
    table = batch.plan.table
    erased = ErasedRecords(
        db, table.relation, [*(batch.columns or db.columns(table.relation) or table.settings.columns)]
    )
    erased.leave_out(batch.bad["refused"])
    return erased.leave_out(batch.bad["loaded"])


def _note_what_gives_way(db: Loading, batch: Batch, now: datetime) -> None:
    source, name, taken = batch.plan.table.source, batch.plan.table.name, batch.plan.taken
    overwritten = {entry.file for entry in batch.overwritten}
    leaving = overwritten | {entry.file for entry in batch.having("removed")}
    ledger.keep_bad_rows(db, source, name, {p for p in leaving if taken[p].rows_quarantined}, now, now - KEPT_FOR)
    # An entry that was put back in time has been noted, with its true age.
    unnoted = [entry for entry in batch.overwritten if entry.settings is not None or entry.status != "loaded"]
    ledger.add_overwritten(db, source, name, unnoted)
    ledger.mark_overwritten(db, source, name, overwritten, now)
