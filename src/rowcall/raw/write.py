"""Applies a batch of upserts and deletes to a raw table.

Preparing runs DDL and applying does not, so many tables and the ledger can share a transaction:

    with prepare_write(db, change) as write, db.transaction():
        counts = write.apply(tick(db))
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime

from rowcall.ledger.tables import mark_changed, mark_loaded
from rowcall.raw.erased import is_erased_sql
from rowcall.raw.history import stored_history
from rowcall.raw.history.table import Dating, HistoryTable
from rowcall.raw.shape import shape_table
from rowcall.warehouse.change import Change, Counts
from rowcall.warehouse.interface import Relation, Session
from rowcall.warehouse.merge import Merge, prepare_merge


@dataclass(frozen=True)
class _HistoryWrite:
    table: HistoryTable
    dating: Dating
    finish: Callable[[datetime], int]


@dataclass(frozen=True)
class Write:
    db: Session
    table: Relation
    merge: Merge
    erased: int
    history: _HistoryWrite | None

    def apply(self, synced: datetime) -> Counts:
        """Call it inside the transaction that also writes the ledger."""
        history = self.history
        versions = history.dating.before(history.table, synced) if history else 0
        counts = self.merge.apply(synced) + Counts(erased=self.erased)
        if counts.changed:
            mark_changed(self.db, self.table, synced)
        if history:
            versions += history.finish(synced)
            mark_loaded(self.db, history.table.relation, synced)
            if versions or counts.changed or history.table.is_behind:
                mark_changed(self.db, history.table.relation, synced)
        return counts + Counts(in_history=versions)


@contextmanager
def prepare_write(db: Session, change: Change, dating: Dating | None = None) -> Iterator[Write]:
    """Creates or reshapes the table, and brings the batch into the warehouse, less its erased rows. Runs DDL.

    With `dating`, the write keeps the table's history too.
    """
    stored = shape_table(db, change.source, change.table, change.columns)
    with prepare_merge(db, change, stored) as merge, ExitStack() as stack:
        is_erased = is_erased_sql(db, change.table, change.columns)
        erased, history = merge.leave_out(is_erased) if is_erased else 0, None
        if dating and (change.columns or stored_history(db, change.table)):
            table = HistoryTable.open(db, change, dating.more_columns)
            history = _HistoryWrite(table, dating, stack.enter_context(dating.prepare(table, change, merge)))
        yield Write(db, change.table, merge, erased, history)
