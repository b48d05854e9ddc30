"""A batch of upserts and deletes for one raw table, as data. `merge` turns it into SQL."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import add

from rowcall.core.column_types import ColumnType
from rowcall.core.names import DELETED
from rowcall.core.relation import Relation
from rowcall.warehouse.external_stage import StoredRows
from rowcall.warehouse.spool import Spool


def unchanged_flag(column: str) -> str:
    """The name of the boolean that says, for a row of a batch, "this column keeps its stored value"."""
    return f"__unchanged_{column}"


@dataclass(frozen=True)
class Change:
    source: str
    table: Relation
    columns: Mapping[str, ColumnType]
    """The batch's columns. The table gains those that it lacks, and takes on these types."""
    rows: Spool
    key: tuple[str, ...] = ()
    """Never NULL. Without a key, every row is inserted."""
    latest_by: tuple[str, ...] = ()
    """Of several rows with one key, the one greatest in these columns counts. Empty: keys are distinct."""
    has_deletes: bool = False
    """The batch has `_fivetran_deleted`. A row where it is true sets the flag and keeps the stored values."""
    partial: tuple[str, ...] = ()
    """The columns that have an `unchanged_flag` in the batch."""
    clear_absent: bool = False
    """Stored columns that the batch lacks become NULL in the rows that it writes; otherwise they stay."""
    newer_file_by: tuple[str, ...] = ()
    """If given, a live stored row yields only to a row of its own file, or to one that is greater in these columns."""
    frozen_flag: str | None = None
    """A column of the table. A stored row in which it is set is never overwritten."""
    is_complete: bool = False
    """The batch is the whole table: stored rows whose key it lacks are deleted."""
    dropped_files: tuple[str, ...] = ()
    """Stored rows of these files yield to any row of the batch, and are deleted if it lacks their key."""
    stored_rows: StoredRows | None = None
    """In place of `rows`, for a batch that is in the warehouse already."""

    @property
    def batch_columns(self) -> dict[str, ColumnType]:
        flags = [*([DELETED] if self.has_deletes else []), *map(unchanged_flag, self.partial)]
        return {**self.columns, **dict.fromkeys(flags, "boolean")}


@dataclass(frozen=True)
class Counts:
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    erased: int = 0
    """Rows that were left out, since `rowcall erase` has erased them."""
    in_history: int = 0
    """Versions that were added to the table's history, or changed there."""
    like_erased: int = 0
    """Rows that were loaded, though they have an erased row's key or its value in other letter case."""

    @property
    def changed(self) -> int:
        return self.inserted + self.updated + self.deleted

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*map(add, vars(self).values(), vars(other).values()))
