"""Applies batches of upserts and deletes to raw tables.

Preparing runs DDL and applying does not, so many tables and the ledger can share a transaction:

    with prepare_write(db, change) as write, db.transaction():
        counts = write.apply(tick(db))
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Self

from rowcall.core.column_types import ColumnType
from rowcall.core.errors import RowcallError
from rowcall.core.relation import Relation
from rowcall.ledger import tables as ledger
from rowcall.ledger.erasures import tables_with_erasures
from rowcall.raw.erased import is_erased_sql, is_like_erased_sql
from rowcall.raw.history import stored_history
from rowcall.raw.history.table import Dating, HistoryTable
from rowcall.raw.shape import shape_own_table
from rowcall.warehouse.change import Change, Counts
from rowcall.warehouse.interface import Loading
from rowcall.warehouse.merge import Merge, prepare_merge


def prepare_write(db: Loading, change: Change, dating: Dating | None = None) -> AbstractContextManager["Write"]:
    """As `RawWriter.prepare`, for a commit with one table."""
    return RawWriter.open(db, change.source, [change.table]).prepare(change, dating)


@dataclass
class RawWriter:
    """Prepares a write for each of a commit's tables. It reads and writes the ledger once for all of them."""

    db: Loading
    _stored: Mapping[Relation, dict[str, ColumnType]]
    _claimed: set[Relation]
    _erased: set[Relation]
    _schemas: set[str]
    _unapplied: int = 0
    _changed: list[Relation] = field(default_factory=list)
    _targets: list[Relation] = field(default_factory=list)
    _histories: list[Relation] = field(default_factory=list)

    @classmethod
    def open(cls, db: Loading, source: str, tables: Collection[Relation]) -> Self:
        """Enters in the ledger those of the tables that are new and nobody else's."""
        stored = db.columns_of(tables)
        existing = {table for table, columns in stored.items() if columns}
        claimed = ledger.claim_free(db, source, tables, existing)
        return cls(db, stored, claimed, tables_with_erasures(db), {table.schema for table in existing})

    def columns(self, table: Relation) -> dict[str, ColumnType]:
        """As they were before any write was prepared."""
        return self._stored[table]

    @contextmanager
    def prepare(self, change: Change, dating: Dating | None = None, into: Relation | None = None) -> Iterator["Write"]:
        """Creates or reshapes the table, and brings the batch into the warehouse, less its erased rows. Runs DDL.

        With `dating`, the write keeps the table's history too. `into` takes the rows of a table that is not there yet.
        """
        db, table = self.db, change.table
        if table not in self._claimed:
            ledger.claim(db, change.source, table, exists=bool(self._stored[table]))
        if table.schema not in self._schemas:
            db.ddl(f"create schema if not exists {db.schema_name(table)}")
            self._schemas.add(table.schema)
        before = db.columns(into) if into else self._stored[table]
        stored = shape_own_table(db, into or table, before, change.columns)
        with ExitStack() as stack:
            merge = stack.enter_context(
                prepare_merge(db, replace(change, table=into or table), stored, is_new=not before)
            )
            erased, history = _leave_out_erased(db, change, merge) if table in self._erased else Counts(), None
            if dating and (change.columns or stored_history(db, table)):
                kept = HistoryTable.open(db, change, dating.more_columns)
                history = _HistoryWrite(kept, dating, stack.enter_context(dating.prepare(kept, change, merge)))
                self._histories.append(kept.relation)
            self._unapplied += 1
            self._targets.append(merge.target)
            yield Write(self, table, merge, erased, history)

    def require_all_rows(self) -> None:
        """Raises if a policy hides stored rows, which a write would add again. Call it once all writes are prepared."""
        if self._hiding_rows:
            raise _hidden(min(self._hiding_rows), "rows")

    @cached_property
    def protected(self) -> set[Relation]:
        return self.db.protected([*self._targets, *self._histories])

    @cached_property
    def _hiding_rows(self) -> set[Relation]:
        return self.db.hiding_rows(self.protected)

    def note_applied(self, changed: Collection[Relation], synced: datetime) -> None:
        """The last write enters all in the ledger."""
        self._changed += changed
        self._unapplied -= 1
        if not self._unapplied:
            ledger.mark_all(self.db, "changed_at", self._changed, synced)
            ledger.mark_all(self.db, "loaded_at", self._histories, synced)


def _hidden(table: Relation, what: str) -> RowcallError:
    return RowcallError(
        f"A policy on {table} hides {what} from Rowcall's role, so a load could not tell new rows from stored ones. "
        "Nothing was loaded. Let that role see all, in the policy's body."
    )


def _leave_out_erased(db: Loading, change: Change, merge: Merge) -> Counts:
    is_erased, is_alike = (sql(db, change.table, change.columns) for sql in (is_erased_sql, is_like_erased_sql))
    merge.needs_no_tombstone = is_alike  # The source may delete a row that was erased here.
    erased = merge.leave_out(is_erased) if is_erased else 0
    return Counts(erased=erased, like_erased=merge.count_upserts(is_alike) if is_alike else 0)


@dataclass(frozen=True)
class _HistoryWrite:
    table: HistoryTable
    dating: Dating
    finish: Callable[[datetime], int]


@dataclass(frozen=True)
class Write:
    writer: RawWriter
    table: Relation
    merge: Merge
    erased: Counts
    history: _HistoryWrite | None

    def apply(self, synced: datetime) -> Counts:
        """Call it, for each of the writer's writes, inside the transaction that also writes the ledger."""
        history = self.history
        self.writer.require_all_rows()
        versions = history.dating.before(history.table, synced) if history else 0
        counts = self.merge.apply(synced)
        if self.merge.target in self.writer.protected and not self.merge.can_be_read_back(synced, counts):
            raise _hidden(self.table, "rows or values")
        changed = [self.table] if counts.changed else []
        if history:
            versions += history.finish(synced)
            if versions or counts.changed or history.table.is_behind:
                changed.append(history.table.relation)
        self.writer.note_applied(changed, synced)
        return counts + self.erased + Counts(in_history=versions)
