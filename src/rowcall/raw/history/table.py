"""A history table: its columns, and how it catches up with its raw table.

In the SQL, `h` is a stored version and `t` a row of the raw table.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime

from rowcall.core.column_types import ColumnType
from rowcall.core.errors import RowcallError
from rowcall.core.names import ACTIVE, DELETED, END, FILE, HISTORY_COLUMNS, INFERRED, LINE, MODIFIED, START, SYNCED
from rowcall.core.relation import Relation
from rowcall.ledger import tables as ledger
from rowcall.raw.history import history_table, mark_history_edited
from rowcall.raw.shape import create_table, has_columns, reshape
from rowcall.warehouse.change import Change
from rowcall.warehouse.interface import Loading
from rowcall.warehouse.merge import DELETED_IN_FILE, Merge

END_OF_TIME = datetime(9999, 12, 31, 23, 59, 59, 999_000)
OWN_COLUMNS = {SYNCED: "timestamp", START: "timestamp", END: "timestamp", ACTIVE: "boolean", INFERRED: "boolean"}
_PROVENANCE = (FILE, LINE, MODIFIED)


@dataclass(frozen=True)
class HistoryTable:
    db: Loading
    raw: Relation
    key: tuple[str, ...]
    columns: Mapping[str, ColumnType]
    """Those that a version takes from a raw row."""
    is_behind: bool
    frozen_flag: str | None = None

    @classmethod
    def open(cls, db: Loading, change: Change, more: Mapping[str, ColumnType]) -> "HistoryTable":
        """Makes the table, or gives it the change's columns and `more`. Runs DDL."""
        raw, relation = change.table, history_table(change.table)
        columns = {name: kind for name, kind in change.columns.items() if name != DELETED_IN_FILE}
        if change.clear_absent:
            own = (SYNCED, DELETED, DELETED_IN_FILE)
            columns = {name: kind for name, kind in db.columns(raw).items() if name not in own and "__" not in name}
        if taken := sorted({*columns, *more} & {*HISTORY_COLUMNS}):
            raise RowcallError(
                f"{relation} needs the name of the column {taken[0]}. Rename that, or set `history: false`."
            )
        stored, wanted = db.columns(relation), {**columns, **more, **OWN_COLUMNS}
        ledger.claim(db, change.source, relation, exists=bool(stored))
        if stored and INFERRED not in stored:
            raise RowcallError(
                f"{relation} is a table of its own, so {raw} can have no history. Drop it, or set `history: false`."
            )
        # Marked first: a kill after the DDL must still leave it behind, and its models due.
        if not stored:
            ledger.mark_changed(db, relation, None)
            create_table(db, relation, wanted)
        elif not has_columns(db, stored, wanted):
            mark_history_edited(db, raw)
            reshape(db, relation, stored, wanted, ledger.changed_at(db, relation))
        db.make_room(relation, change.rows, change.columns)
        last, raws = ledger.changed_at(db, relation), ledger.changed_at(db, raw)
        return cls(db, raw, change.key, columns, not last or last < (raws or last), change.frozen_flag)

    @property
    def relation(self) -> Relation:
        return history_table(self.raw)

    @property
    def name(self) -> str:
        return self.db.name(self.relation)

    @property
    def compared(self) -> list[str]:
        """The columns in which a change makes a version."""
        return [name for name in self.columns if name not in (*self.key, *_PROVENANCE)]

    def keys(self, row: str) -> str:
        return ", ".join(f"{row}.{self.db.quote(name)}" for name in self.key)

    def same_key(self, one: str, other: str) -> str:
        return " and ".join(f"{one}.{name} = {other}.{name}" for name in map(self.db.quote, self.key))

    def has_key_in(self, row: str, rows: str) -> str:
        """SQL for whether one of `rows`, which can follow FROM, has the row's key."""
        return f"exists (select 1 from {rows} as some_row where {self.same_key('some_row', row)})"

    def has_key_in_any(self, row: str, *some: str) -> str:
        """As `has_key_in`, for several sets of rows. Snowflake takes no correlated EXISTS under OR."""
        keys = " union all ".join(f"select {self.keys('k')} from {rows} as k" for rows in some)
        return self.has_key_in(row, f"({keys})")

    def catch_up(
        self, now: datetime, at: datetime | None, *, is_inferred: bool = True, among: str | None = None
    ) -> int:
        """Makes the active versions equal the raw table's live rows, and gives the number of rows that it wrote.

        What differs is dated `at`, or else by its file, but after all that its key has had. `among` is a condition on
        `t` for the only rows that can differ.
        """
        db, quote = self.db, self.db.quote
        is_empty = not db.value(f"select 1 from {self.name} limit 1")
        time = db.timestamp(at) if at else self._time_of_file()
        counts = [f"t.{quote(name)} is not null" for name in self.key]
        counts += [f"t.{quote(self.frozen_flag)} is null"] if self.frozen_flag else []
        is_counted = " and ".join([*counts, f"({among or 'true'})"])
        written, rows, start = 0, f"{db.name(self.raw)} as t", time
        if not is_empty:
            written = 0 if among else self._close_unmatchable(now, at or now)
            differs = [f"h.{name} is distinct from t.{name}" for name in map(quote, self.compared)]
            is_outdated = " or ".join([f"t.{quote(DELETED)}", *differs])
            written += self._close(now, time, f"{self.same_key('h', 't')} and {is_counted} and ({is_outdated})", rows)
            keys = self.keys("h")
            ends = f"select {keys}, max(h.{quote(END)}) as __end from {self.name} as h group by {keys}"
            rows += f" left join ({ends}) as e on {self.same_key('e', 't')}"
            is_counted += f" and (e.__end is null or e.__end < {db.timestamp(END_OF_TIME)})"
            start = f"case when e.__end >= {time} then {db.add_microseconds('e.__end', '1')} else {time} end"
        values = {name: f"t.{quote(name)}" for name in self.columns} | {
            SYNCED: db.timestamp(now),
            START: start,
            END: db.timestamp(END_OF_TIME),
            ACTIVE: "true",
            INFERRED: str(is_inferred).lower(),
        }
        return written + db.execute(
            f"insert into {self.name} ({', '.join(map(quote, values))}) select {', '.join(values.values())}"
            f" from {rows} where not t.{quote(DELETED)} and {is_counted}"
        )

    def close_all(self, now: datetime, at: datetime) -> int:
        return self._close(now, self.db.timestamp(at), "true")

    def _time_of_file(self) -> str:
        """A row that was deleted for its absence has no file to date that."""
        quote = self.db.quote
        is_absent = f"t.{quote(DELETED)}"
        if DELETED_IN_FILE in self.db.columns(self.raw):
            is_absent += f" and t.{quote(DELETED_IN_FILE)} is null"
        return f"(case when {is_absent} then t.{quote(SYNCED)} else t.{quote(MODIFIED)} end)"

    def _close_unmatchable(self, now: datetime, at: datetime) -> int:
        """Under a new key, active versions can have none that the raw table has, or share one."""
        db, keys, time = self.db, self.keys("h"), self.db.timestamp(at)
        active = f"{self.name} as h where h.{db.quote(ACTIVE)}"
        repeated = f"(select {keys} from {active} group by {keys} having count(*) > 1)"
        is_unknown = f"not {self.has_key_in('h', db.name(self.raw))}"
        return self._close(now, time, self.has_key_in("h", repeated)) + self._close(now, time, is_unknown)

    def _close(self, now: datetime, time: str, condition: str, rows: str | None = None) -> int:
        db, quote, others = self.db, self.db.quote, f" from {rows}" if rows else ""
        return db.execute(
            f"update {self.name} as h set {quote(END)} = greatest(h.{quote(START)}, {db.add_microseconds(time, '-1')}),"
            f" {quote(ACTIVE)} = false, {quote(SYNCED)} = {db.timestamp(now)}{others}"
            f" where h.{quote(ACTIVE)} and {condition}"
        )


class Dating(ABC):
    """How a write finds the versions of its rows, and their times."""

    @property
    def more_columns(self) -> Mapping[str, ColumnType]:
        """Those that versions have and the change lacks."""
        return {}

    def before(self, history: HistoryTable, now: datetime) -> int:
        """Runs before the raw table is written, and gives the number of the history's rows that it wrote."""
        return 0

    @abstractmethod
    def prepare(
        self, history: HistoryTable, change: Change, merge: Merge
    ) -> AbstractContextManager[Callable[[datetime], int]]:
        """Gives what runs after the raw table is written. Runs DDL."""


@dataclass(frozen=True)
class ByReading(Dating):
    """All that is known is what the table holds at one time. Without `at`, its rows' files date them."""

    at: datetime | None

    def prepare(
        self, history: HistoryTable, change: Change, merge: Merge
    ) -> AbstractContextManager[Callable[[datetime], int]]:
        if not change.columns:  # The table is gone from its source.
            return nullcontext(lambda now: history.close_all(now, self.at or now))
        return nullcontext(lambda now: history.catch_up(now, self.at))
