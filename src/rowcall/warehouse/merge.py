"""Turns a Change into SQL that every warehouse accepts.

Rows are soft-deleted, and `_fivetran_synced` moves exactly when a row's values or its deleted flag change. In the
SQL, `t` is the stored row and `s` the batch's.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from datetime import datetime

import pyarrow as pa

from rowcall.core.column_types import ColumnType
from rowcall.core.names import DELETED, FILE, LINE, MODIFIED, ROW_ID, SYNCED
from rowcall.warehouse.change import Change, Counts, unchanged_flag
from rowcall.warehouse.external_stage import StoredRows
from rowcall.warehouse.interface import Loading
from rowcall.warehouse.spool import Spool

DELETED_IN_FILE = "_file_deleted"
"""True in a row that its own file marks as deleted, and otherwise NULL."""
_COLUMNS_AT_ONCE = 150
_FEW_ROWS = 1000
_PROVENANCE = (FILE, LINE, MODIFIED)


def as_table(db: Loading, rows: Spool | StoredRows, columns: Mapping[str, ColumnType]) -> AbstractContextManager[str]:
    """As `Loading.temp_table`. Stored rows must have these columns already."""
    return nullcontext(rows.table) if isinstance(rows, StoredRows) else db.temp_table(rows, columns)


def is_newer(db: Loading, columns: Sequence[str]) -> str:
    """SQL for whether `s` is greater than `t` in these columns, of which the first counts most."""
    condition = "false"
    for column in map(db.quote, reversed(columns)):
        condition = f"s.{column} > t.{column} or (s.{column} = t.{column} and ({condition}))"
    return condition


@contextmanager
def prepare_merge(
    db: Loading, change: Change, stored: Mapping[str, ColumnType], *, is_new: bool = False
) -> Iterator["Merge"]:
    """Brings the batch into the warehouse. `stored` are the table's columns, which include the change's. Runs DDL."""
    db.make_room(change.table, change.rows, change.columns)
    with ExitStack() as stack:
        files = None
        if change.dropped_files:
            paths = Spool(pa.table({"file": change.dropped_files}))
            files = stack.enter_context(db.temp_table(paths, {"file": "text"}))
        batch = stack.enter_context(as_table(db, change.stored_rows or change.rows, change.batch_columns))
        yield Merge(db, change, stored, batch, files, is_new=is_new)


class Merge:
    """A change that is ready to apply. `batch` and `dropped_files` are SQL for relations that hold them."""

    def __init__(
        self,
        db: Loading,
        change: Change,
        stored: Mapping[str, ColumnType],
        batch: str,
        dropped_files: str | None,
        *,
        is_new: bool,
    ) -> None:
        self._db, self._change, self._stored, self._is_new = db, change, stored, is_new
        self.target, self._table = change.table, db.name(change.table)
        self._batch = batch
        self.needs_no_tombstone: str | None = None
        """A condition on the batch's rows. The delete of such a row stores nothing, if the table lacks its key."""
        self._same_key = " and ".join(f"t.{column} = s.{column}" for column in map(db.quote, change.key))
        self._deleted = db.quote(DELETED)
        self._is_upsert = f"not s.{self._deleted}" if change.has_deletes else "true"
        self._has_marks = FILE in change.columns and DELETED_IN_FILE in change.columns
        self._is_marked = self._marked("s") if self._has_marks else "false"
        self._is_wide = FILE in change.columns and len(stored) > _COLUMNS_AT_ONCE
        # An update in place takes several times the memory of an insert, for each cell.
        self._is_rewritten = (
            self._is_wide
            and change.clear_absent
            and not any("__" in name or name == ROW_ID for name in stored.keys() - change.columns.keys())
        )
        self._dropped = dropped_files and f"select file from {dropped_files}"
        self._is_dropped = self._dropped and f"t.{db.quote(FILE)} in ({self._dropped})"

    def apply(self, synced: datetime) -> Counts:
        """Runs no DDL, so it can share a transaction."""
        now = self._db.cast(f"'{synced}'", "timestamp")
        change = self._change
        rows = (change.stored_rows or change.rows).row_count
        # For a small batch, finding that the table is empty would take as long as it could save.
        is_empty = self._is_new or (rows > _FEW_ROWS and not self._db.value(f"select 1 from {self._table} limit 1"))
        if is_empty or not change.key:
            return Counts(inserted=self._insert(now, only_new=False))
        deleted = self._delete(now)
        marked = self._count_newly_marked()
        updated = self._update(now)
        inserted = 0
        if updated != rows or self._is_rewritten:
            inserted = self._insert(now, only_new=True) - (updated if self._is_rewritten else 0)
        return Counts(inserted, updated - marked, deleted + marked)

    def can_be_read_back(self, synced: datetime, counts: Counts) -> bool:
        """After `apply`: whether this session sees every row that it has written, with the values of the batch."""
        db, change = self._db, self._change
        written = f"{self._table} where {db.quote(SYNCED)} = {db.timestamp(synced)}"

        def others(names: Sequence[str], condition: str) -> str:
            values = ", ".join(map(db.quote, names))
            rows = f"select {values} from {written} and {condition} except select {values} from {self._batch}"
            return f"(select count(*) from ({rows}) as others)" if names else "0"

        live = others([name for name in change.columns if name not in change.partial], f"not {self._deleted}")
        deleted = others(change.key if self.is_covered == "false" else (), self._deleted)
        [(seen, unknown)] = db.rows(f"select (select count(*) from {written}), {live} + {deleted}")
        return seen >= counts.inserted + counts.updated + counts.deleted and not unknown

    def leave_out(self, condition: str) -> int:
        """Before `apply`: takes the rows that meet a condition out of the batch, and gives their number."""
        count: int = self._db.value(f"select count(*) from {self._batch} as given where {condition}")
        if count:
            self._batch = f"(select * from {self._batch} as given where not ({condition}))"
        return count

    def count_upserts(self, condition: str) -> int:
        """Of the rows of the batch that meet a condition."""
        rows = f"(select * from {self._batch} as given where {condition}) as s"
        return int(self._db.value(f"select count(*) from {rows} where {self._is_upsert}"))

    def _marked(self, row: str) -> str:
        return f"({row}.{self._db.quote(DELETED_IN_FILE)} is not null)"

    def _count_newly_marked(self) -> int:
        if not self._has_marks:
            return 0
        count: int = self._db.value(
            f"select count(*) from {self._table} as t, {self._latest} as s"
            f" where {self._same_key} and {self._is_marked} and not t.{self._deleted} and {self._may_overwrite}"
        )
        return count

    def count_overruled(self) -> dict[str, int]:
        """After `apply`: for each file, how many of its rows in the batch lost to another row with their key."""
        file = self._db.quote(FILE)
        return dict(self._db.rows(f"select s.{file}, count(*) from {self.losing_rows} group by s.{file}"))

    @property
    def losing_rows(self) -> str:
        """After `apply`: what follows FROM for those rows."""
        file, line = self._db.quote(FILE), self._db.quote(LINE)
        won = f"{self._same_key} and t.{file} = s.{file} and t.{line} = s.{line}"
        return (
            f"{self._batch} as s where {self._is_upsert} and not exists (select 1 from {self._table} as t where {won})"
        )

    @property
    def overwritten_rows(self) -> str:
        """Before `apply`: what follows FROM for the stored rows that yield to a row of the batch."""
        return f"{self._table} as t, {self._latest} as s where {self._same_key} and {self._may_overwrite}"

    @property
    def is_covered(self) -> str:
        """SQL for whether a stored row is deleted if the batch lacks its key."""
        return "true" if self._change.is_complete else self._is_dropped or "false"

    @property
    def was_marked(self) -> str:
        """SQL for whether a stored row's own file marks it as deleted."""
        return self._marked("t") if DELETED_IN_FILE in self._stored else "false"

    @property
    def batch(self) -> str:
        return self._batch

    @property
    def _may_overwrite(self) -> str:
        quote, change = self._db.quote, self._change
        conditions = [f"t.{quote(change.frozen_flag)} is null"] if change.frozen_flag else []
        if change.newer_file_by:
            # A path's present content overrules its own earlier one, whatever their times say.
            # A file that marks a row as deleted holds the row's latest version.
            is_gone = f"t.{self._deleted} and not {self.was_marked}"
            newer = is_newer(self._db, change.newer_file_by)
            is_dropped = self._dropped and self._db.is_among({f"t.{quote(FILE)}": "text"}, self._dropped)
            wins = [newer, f"s.{quote(FILE)} = t.{quote(FILE)}", f"({is_gone})", is_dropped]
            conditions.append(f"({' or '.join(filter(None, wins))})")
        return " and ".join(conditions) or "true"

    @property
    def _latest(self) -> str:
        if not (self._change.key and self._change.latest_by):
            return self._batch
        key = ", ".join(map(self._db.quote, self._change.key))
        order = ", ".join(f"{self._db.quote(column)} desc" for column in self._change.latest_by)
        is_latest = f"qualify row_number() over (partition by {key} order by {order}) = 1"
        if self._is_wide:  # Only the rows' places are sorted.
            place = f"{self._db.quote(FILE)}, {self._db.quote(LINE)}"
            return f"(select * from {self._batch} where ({place}) in (select {place} from {self._batch} {is_latest}))"
        return f"(select * from {self._batch} {is_latest})"

    def _delete(self, now: str) -> int:
        mark = f"update {self._table} as t set {self._deleted} = true, {self._db.quote(SYNCED)} = {now}"
        is_live = f"not t.{self._deleted}"
        count = 0
        if self._change.has_deletes:
            count += self._db.execute(
                f"{mark} from {self._latest} as s where {self._same_key} and s.{self._deleted} and {is_live}"
            )
        if self._change.is_complete or self._is_dropped:
            count += self._db.execute(
                f"{mark} where {is_live} and ({self.is_covered})"
                f" and not exists (select 1 from {self._batch} as s where {self._same_key})"
            )
        return count

    def _update(self, now: str) -> int:
        """Where rows are rewritten, those that differ are taken out, and `_insert` brings them back."""
        quote, change = self._db.quote, self._change
        values = {name: f"s.{quote(name)}" for name in change.columns if name not in change.key}
        for name in change.partial:
            values[name] = f"case when s.{quote(unchanged_flag(name))} then t.{quote(name)} else {values[name]} end"
        if change.clear_absent:
            absent = self._stored.keys() - change.columns.keys() - {SYNCED, DELETED, ROW_ID}
            values |= {name: "null" for name in sorted(absent) if "__" not in name}
        provenance = {name: values.pop(name) for name in _PROVENANCE if name in values}

        def update(new: Mapping[str, str], compared: Mapping[str, str]) -> int:
            assignments = ", ".join(f"{quote(name)} = {value}" for name, value in new.items())
            differs = " or ".join(f"t.{quote(name)} is distinct from ({value})" for name, value in compared.items())
            return self._db.execute(
                f"update {self._table} as t set {assignments} from {self._latest} as s"
                f" where {self._same_key} and {self._is_upsert} and {self._may_overwrite} and ({differs})"
            )

        values[DELETED] = self._is_marked
        if self._is_rewritten:
            names = list(values)
            for start in range(0, len(names), _COLUMNS_AT_ONCE):
                update({SYNCED: now}, {name: values[name] for name in names[start : start + _COLUMNS_AT_ONCE]})
            count = self._db.execute(
                f"delete from {self._table} as t where t.{quote(SYNCED)} = {now}"
                f" and exists (select 1 from {self._batch} as s where {self._same_key})"
            )
        else:
            count = update({**values, **provenance, SYNCED: now}, values)
        if provenance:
            update(provenance, provenance)
        return count

    def _insert(self, now: str, *, only_new: bool) -> int:
        """A row that was inserted and deleted between two loads is stored too, as deleted."""
        quote = self._db.quote
        values = {name: f"s.{quote(name)}" for name in self._change.columns}
        values |= {SYNCED: now, DELETED: f"s.{self._deleted}" if self._change.has_deletes else self._is_marked}
        tests = [f"not exists (select 1 from {self._table} as t where {self._same_key})"] if only_new else []
        tests += [f"({self._is_upsert} or not ({self.needs_no_tombstone}))"] if self.needs_no_tombstone else []
        is_new = f" where {' and '.join(tests)}" if tests else ""
        return self._db.execute(
            f"insert into {self._table} ({', '.join(map(quote, values))})"
            f" select {', '.join(values.values())} from {self._latest} as s{is_new}"
        )
