"""Versions from a database's log: one for each commit that changed a row. In the SQL, `s` is a logged row."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from rowcall.core.column_types import ColumnType
from rowcall.core.names import ACTIVE, DELETED, INFERRED, START
from rowcall.raw.erased import is_erased_sql
from rowcall.raw.history.splice import SO_FAR, WAS, Splice, prepare_splice
from rowcall.raw.history.table import Dating, HistoryTable
from rowcall.warehouse.change import Change, unchanged_flag
from rowcall.warehouse.merge import Merge
from rowcall.warehouse.spool import Spool

PLACE = "__place"
"""Numbers the logged rows, in their order."""
FIRST_PLACE = "__first_place"
"""That of the first one of the same row, under whatever key."""
IS_COMMITTED = "__is_committed"
"""The row is the last of its key in its transaction."""


def absent_flag(column: str) -> str:
    """The name of the boolean that says, for a logged row, "the table no longer had this column"."""
    return f"__absent_{column}"


@dataclass(frozen=True)
class ByLog(Dating):
    """`rows` have `columns`, `_fivetran_start`, `_fivetran_deleted` and `_rowcall_inferred`."""

    rows: Spool
    columns: Mapping[str, ColumnType]
    since: datetime
    """The time that the raw table shows before the write."""
    until: datetime
    partial: tuple[str, ...] = ()
    """The columns that have an `unchanged_flag`. With any, `rows` have the three columns above. Otherwise they are
    only those that were committed."""
    former: tuple[str, ...] = ()
    """The columns that have an `absent_flag`."""
    generated: tuple[str, ...] = ()
    """The columns that the log leaves out."""
    truncated_at: datetime | None = None
    """When the stored rows went. `rows` have a deletion for each of their own that went in such a way."""
    may_differ: bool = False
    """The change has other values than the log for some of these keys."""
    was_read: bool = False
    """The change comes from reading the table, and may differ from the log in any key."""

    @property
    def more_columns(self) -> Mapping[str, ColumnType]:
        return self.columns

    def before(self, history: HistoryTable, now: datetime) -> int:
        return history.catch_up(now, self.since) if history.is_behind else 0

    @contextmanager
    def prepare(self, history: HistoryTable, change: Change, merge: Merge) -> Iterator[Callable[[datetime], int]]:
        db, absent = history.db, list(map(absent_flag, self.former))
        flags = [DELETED, INFERRED, *absent, *map(unchanged_flag, self.partial)]
        given = {**self.columns, START: "timestamp", **dict.fromkeys(flags, "boolean")}
        given |= {PLACE: "integer", FIRST_PLACE: "integer", IS_COMMITTED: "boolean"} if self.partial else {}
        db.make_room(history.relation, self.rows, self.columns)
        is_erased = is_erased_sql(db, history.raw, self.columns)
        with db.temp_table(self.rows, given) as batch, prepare_splice(history, self.columns, absent) as splice:

            def after(now: datetime) -> int:
                written = self._splice(splice, batch, is_erased, now)
                if self.was_read or self.may_differ or self.generated or is_erased:
                    among = history.has_key_in_any("t", batch, merge.batch)
                    written += history.catch_up(now, self.until, among=None if self.was_read else among)
                return written

            yield after

    def _splice(self, splice: Splice, batch: str, is_erased: str | None, now: datetime) -> int:
        history, quote = splice.history, splice.history.db.quote
        rows = self._whole_rows(splice, batch)
        if is_erased:
            rows = f"(select * from {rows} as given where not ({is_erased}))"
        is_active = f"h.{quote(ACTIVE)}"
        events = [self._with_generated(splice, rows)]
        if self.truncated_at:
            at = history.db.timestamp(self.truncated_at)
            is_back = history.has_key_in("h", f"(select * from {batch} where {quote(START)} = {at})")
            given = {START: at, DELETED: "true", **dict.fromkeys(splice.flags, "false")}
            events.append(splice.events("h", f"{history.name} as h where {is_active} and not {is_back}", **given))
        else:
            is_active += f" and {history.has_key_in('h', batch)}"
        compared = {name: "true" for name in self.columns if name not in (*history.key, *self.generated)}
        compared |= {name: f"not e.{quote(absent_flag(name))}" for name in self.former}
        order = f"e.{quote(WAS)} is null, e.{quote(START)}"
        return splice.apply(now, [*events, splice.stored_versions(is_active)], order, compared)

    def _whole_rows(self, splice: Splice, batch: str) -> str:
        """An unchanged value is the last that the same row had. It is never NULL, so one that stays so is unknown."""
        if not self.partial:
            return batch
        history, quote = splice.history, splice.history.db.quote
        place, first = f"s.{quote(PLACE)}", f"s.{quote(FIRST_PLACE)}"
        found, filled, unknown = [], {}, [f"s.{quote(INFERRED)}"]
        for index, name in enumerate(self.partial):
            is_unchanged = f"s.{quote(unchanged_flag(name))}"
            is_untold = f"({is_unchanged} or s.{quote(DELETED)})"
            found += [
                f"case when {is_untold} then h.{quote(name)} else s.{quote(name)} end as __value_{index}",
                f"max(case when {place} = {first} or not {is_untold} then {place} end)"
                f" over (partition by {first} order by {place} {SO_FAR}) as __told_{index}",
            ]
            filled[name] = f"first_value(s.__value_{index}) over (partition by s.__told_{index} order by {place})"
            unknown.append(f"({is_unchanged} and {filled[name]} is null)")
        stored = f"{history.name} as h on {history.same_key('h', 's')} and h.{quote(ACTIVE)} and {place} = {first}"
        told = f"(select s.*, {', '.join(found)} from {batch} as s left join {stored}) as s"
        given = filled | {INFERRED: " or ".join(unknown), IS_COMMITTED: f"s.{quote(IS_COMMITTED)}"}
        return f"(select * from ({splice.events('s', told, **given)}) as s where s.{quote(IS_COMMITTED)})"

    def _with_generated(self, splice: Splice, rows: str) -> str:
        """A generated value is known for a state that the raw table now has."""
        if not self.generated:
            return splice.events("s", f"{rows} as s")
        history, quote = splice.history, splice.history.db.quote
        told = [quote(name) for name in history.compared if name not in self.generated]
        is_present = " and ".join(["true", *(f"t.{name} is not distinct from s.{name}" for name in told)])
        given = {name: f"case when {is_present} then t.{quote(name)} end" for name in self.generated}
        raw = f"{history.db.name(history.raw)} as t on {history.same_key('t', 's')} and not t.{quote(DELETED)}"
        return splice.events("s", f"{rows} as s left join {raw}", **given, **{INFERRED: "true"})
