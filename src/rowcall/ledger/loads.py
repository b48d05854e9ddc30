"""What each load did, as the ledger keeps it and as flows and commands report it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from rowcall.core.errors import Message, unredacted
from rowcall.core.relation import Relation
from rowcall.core.wording import counted
from rowcall.ledger.tables import history_table, mark_all
from rowcall.warehouse.change import Counts
from rowcall.warehouse.interface import Sql


@dataclass(frozen=True)
class RefusedFile:
    file: str
    reason: str

    @property
    def text(self) -> Message:
        return Message(f"{self.file} is refused: {self.reason}", f"{self.file} is refused: {unredacted(self.reason)}")


@dataclass(frozen=True)
class Refusal(RefusedFile):
    is_new: bool = True
    """False when an earlier load refused it, and nothing has changed since."""


@dataclass(frozen=True)
class TableLoad:
    """`rows_read = rows_loaded + rows_quarantined`. For Postgres, a row read is a row copied or a change."""

    table: Relation
    files: int = 0
    rows_loaded: int = 0
    rows_quarantined: int = 0
    counts: Counts = field(default_factory=Counts)
    refusals: tuple[Refusal, ...] = ()
    """Every file of the table that stands refused, whether this load tried it or an earlier one."""
    rows_overruled: int = 0
    """Those of `rows_loaded` that lost to a later row with their key."""

    @property
    def rows_read(self) -> int:
        return self.rows_loaded + self.rows_quarantined

    def __add__(self, other: "TableLoad") -> "TableLoad":
        return TableLoad(
            self.table,
            self.files + other.files,
            self.rows_loaded + other.rows_loaded,
            self.rows_quarantined + other.rows_quarantined,
            self.counts + other.counts,
            self.refusals + other.refusals,
            self.rows_overruled + other.rows_overruled,
        )


@dataclass(frozen=True)
class LoadReport:
    """What every load flow returns. It holds no row values."""

    source: str
    tables: tuple[TableLoad, ...] = ()
    problems: tuple[str, ...] = ()
    """What went wrong with one table or file and stopped no other. A `Message` brings a detail for the terminal."""
    notes: tuple[str, ...] = ()

    @property
    def changed(self) -> list[Relation]:
        histories = [history_table(load.table) for load in self.tables if load.counts.in_history]
        return [load.table for load in self.tables if load.counts.changed] + histories

    @property
    def warnings(self) -> list[str]:
        return [
            f"{load.table.name}: loaded {counted(load.counts.like_erased, 'row')} with an erased row's key, or with an "
            "erased value in other letter case, as somebody else's. If that is the same person, erase them again."
            for load in self.tables
            if load.counts.like_erased
        ]

    @property
    def failures(self) -> list[str]:
        return [*self.problems, *(refusal.text for load in self.tables for refusal in load.refusals)]


def record_loads(db: Sql, source: str, loads: Sequence[TableLoad], at: datetime) -> None:
    """Call it in the transaction that writes the rows."""
    entries = [
        {
            "source": source,
            "schema_name": load.table.schema,
            "table_name": load.table.name,
            "loaded_at": at,
            "files": load.files,
            "rows_read": load.rows_read,
            "rows_loaded": load.rows_loaded,
            "rows_quarantined": load.rows_quarantined,
            "rows_overruled": load.rows_overruled,
            **{f"rows_{what}": count for what, count in vars(load.counts).items()},
        }
        for load in loads
    ]
    db.landing.insert(Relation("rowcall", "loads"), entries)
    mark_all(db, "loaded_at", [load.table for load in loads], at)


def total_loads(db: Sql) -> dict[Relation, TableLoad]:
    """The rows of each table that were loaded and quarantined, over all its loads."""
    query = "select schema_name, table_name, sum(rows_loaded), sum(rows_quarantined) from rowcall.loads group by 1, 2"
    loads = [TableLoad(Relation(*names), 0, int(loaded), int(bad)) for *names, loaded, bad in db.landing.rows(query)]
    return {load.table: load for load in loads}
