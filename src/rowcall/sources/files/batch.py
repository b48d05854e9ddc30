"""Files that were read, gathered to be committed together."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from rowcall.core.column_types import ColumnType, widen
from rowcall.core.names import FILE, LINE, MODIFIED, ROW_ID
from rowcall.ledger.files import FileEntry, Status
from rowcall.sources.files.plan import Plan, entry_of
from rowcall.sources.files.read import ReadFile
from rowcall.sources.files.stores.interface import StoredFile
from rowcall.warehouse.arrow_types import arrow_type
from rowcall.warehouse.external_stage import StoredRows
from rowcall.warehouse.local import compute, local_session, with_row_ids
from rowcall.warehouse.spool import Spool

PROVENANCE = {FILE: "text", LINE: "integer", MODIFIED: "timestamp"}
_FULL_AT_FILES = 5_000
_FULL_AT_ROWS = 5_000_000
_FULL_AT_OPEN_FILES = 100  # Each large file waits in one, and a process may have only so many.


@dataclass
class Batch:
    plan: Plan
    entries: list[FileEntry] = field(default_factory=list)
    withdrawn: list[str] = field(default_factory=list)
    columns: dict[str, ColumnType] = field(default_factory=dict)
    rows: Spool = field(default_factory=Spool)
    bad: dict[Status, Spool] = field(default_factory=lambda: {"loaded": Spool(), "refused": Spool()})
    stored_rows: StoredRows | None = None
    """In place of `rows`, for files that the warehouse has read by itself."""
    has_distinct_keys: bool = False
    _columns_of: dict[str, Collection[str]] = field(default_factory=dict)

    @property
    def good_rows(self) -> Spool | StoredRows:
        return self.stored_rows or self.rows

    @property
    def is_full(self) -> bool:
        is_large = self.rows.row_count >= _FULL_AT_ROWS or self.rows.open_files >= _FULL_AT_OPEN_FILES
        return is_large or len(self.entries) >= _FULL_AT_FILES

    def having(self, status: Status) -> list[FileEntry]:
        return [entry for entry in self.entries if entry.status == status]

    @property
    def replaced(self) -> list[FileEntry]:
        """The files that have gone, and whose rows give way to those of its deliveries."""
        names = dict.fromkeys(map(self.plan.table.delivery_of, self.having("loaded")))
        return list(dict.fromkeys(entry for name in names for entry in self.plan.replaced.get(name, ())))

    @property
    def overwritten(self) -> list[FileEntry]:
        """The entries that give way to another version of their file."""
        pairs = ((self.plan.taken.get(new.file), new) for new in self.entries if new.status != "refused")
        return [old for old, new in pairs if old and old.version != new.version]

    @property
    def shared_columns(self) -> list[str]:
        """The columns that all of its files with rows have."""
        each = [self._columns_of.get(entry.file, self.columns) for entry in self.having("loaded") if entry.rows_loaded]
        return [name for name in self.columns if all(name in columns for columns in each)]

    def fits(self, columns: Mapping[str, ColumnType]) -> bool:
        """Parquet files can disagree on the type of a column that is not declared."""
        return all(self.columns.get(name, kind) == kind for name, kind in columns.items())

    def add(self, read: ReadFile) -> None:
        status: Status = "refused" if read.refusal else "loaded"
        self.entries.append(
            entry_of(
                read.file,
                status,
                reason=read.refusal,
                settings=self._refusal_hash(read.file.path) if read.refusal else self.plan.table.reading_hash,
                rows_read=read.rows_read,
                rows_loaded=read.rows.row_count,
                rows_quarantined=read.bad.row_count,
                lines_skipped=read.lines_skipped,
                preamble=read.preamble,
                left_out="\n".join(read.left_out) or None,
            )
        )
        if not read.refusal:
            self._columns_of[read.file.path] = tuple(read.columns)
            self._add_rows(read.rows, read.columns)
        self.bad[status].take(read.bad)

    def take(self, other: "Batch") -> None:
        """Moves all of another batch's files into this one."""
        self.entries += other.entries
        self.withdrawn += other.withdrawn
        self._columns_of |= other._columns_of
        self._add_rows(other.rows, other.columns)
        for status, rows in other.bad.items():
            self.bad[status].take(rows)

    def _add_rows(self, rows: Spool, columns: Mapping[str, ColumnType]) -> None:
        """The files of one delivery share a batch, whatever their types and however many they are."""
        types = {name: widen(self.columns.get(name, kind), kind) for name, kind in columns.items()}
        if not self.fits(columns):
            self.rows, rows = cast_rows(self.rows, self.columns, types), cast_rows(rows, columns, types)
        self.columns |= types
        if self.rows.open_files < _FULL_AT_OPEN_FILES:
            self.rows.take(rows)
            return
        with rows:
            for part in rows.batches():
                self.rows.append(pa.table(part))

    def add_row_ids(self) -> None:
        """Gives each row its `_fivetran_id`, if the table has no other key. Call it once a delivery is whole."""
        if self.plan.table.identity == (ROW_ID,):
            with self.rows as rows:
                self.rows = with_row_ids(rows, self.columns | PROVENANCE, order_by=LINE)
            self.columns[ROW_ID] = "text"

    def supersede(self, file: StoredFile) -> None:
        self.entries.append(entry_of(file, "superseded"))

    def refuse(self, reasons: Mapping[str, str]) -> None:
        """Takes files out again, and with a part its whole folder. `reasons` are by path."""
        table = self.plan.table
        spoiled = {table.delivery_of(entry): entry.file for entry in reversed(self.entries) if entry.file in reasons}
        paths = {entry.file for entry in self.having("loaded") if table.delivery_of(entry) in spoiled}
        if not paths:
            return
        for place, entry in enumerate(self.entries):
            if entry.file in paths:
                cause = spoiled[table.delivery_of(entry)]
                reason = reasons.get(entry.file, f"its folder loads as a whole, and {cause} is refused.")
                settings = self._refusal_hash(entry.file)
                self.entries[place] = replace(entry, status="refused", reason=reason, settings=settings, rows_loaded=0)
        self.rows = _split(self.rows, FILE, paths) if self.having("loaded") else _emptied(self.rows)
        self.bad["loaded"] = _split(self.bad["loaded"], "file", paths, self.bad["refused"])
        kept = {name for entry in self.having("loaded") for name in self._columns_of.get(entry.file, self.columns)}
        self.columns = {name: kind for name, kind in self.columns.items() if name in kept}

    def _refusal_hash(self, path: str) -> str:
        return self.plan.refusal_hashes.get(path, self.plan.table.refusal_hash)

    def close(self) -> None:
        for spool in (self.rows, *self.bad.values()):
            spool.close()


def _emptied(rows: Spool) -> Spool:
    rows.close()
    return rows


def _split(rows: Spool, column: str, paths: Collection[str], rest: Spool | None = None) -> Spool:
    """Gives the rows of all other files. Those of these paths go to `rest`, if there is one."""
    kept, unwanted = Spool(), pa.array(paths, pa.string())
    with rows:
        for part in map(pa.table, rows.batches()):
            is_unwanted = pc.is_in(part[column].cast(pa.string()), unwanted)
            kept.append(part.filter(pc.invert(is_unwanted)))
            if rest is not None:
                rest.append(part.filter(is_unwanted))
    return kept


def cast_rows(rows: Spool, given: Mapping[str, ColumnType], wanted: Mapping[str, ColumnType]) -> Spool:
    differing = {name: kind for name, kind in wanted.items() if given.get(name, kind) != kind}
    if not differing:
        return rows
    widened = Spool()
    with rows, local_session() as db:
        for part in map(pa.table, rows.batches()):
            for name in differing.keys() & part.column_names:
                values = compute(db.cast("v", differing[name]), v=part[name]).cast(arrow_type(differing[name]))
                part = part.set_column(part.column_names.index(name), name, values)
            widened.append(part)
    return widened
