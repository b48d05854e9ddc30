"""Puts events among the stored versions of their keys.

An event is a state that a row took on, or its deletion. One that repeats the state before it makes no version. Each
version ends a microsecond before the next event of its key, and times that tie or go back are moved forward.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from rowcall.core.column_types import ColumnType
from rowcall.core.names import ACTIVE, DELETED, END, INFERRED, START, SYNCED
from rowcall.raw.history.table import END_OF_TIME, HistoryTable

SO_FAR = "rows between unbounded preceding and current row"
WAS = "__was"
"""In an event that is a stored version, the start that it has there."""


@contextmanager
def prepare_splice(
    history: HistoryTable, columns: Mapping[str, ColumnType], flags: Sequence[str] = ()
) -> Iterator["Splice"]:
    """`columns` are the values that events have, and `flags` their further booleans. Runs DDL."""
    own = {START: "timestamp", END: "timestamp", INFERRED: "boolean", WAS: "timestamp"}
    db = history.db
    definitions = ", ".join(f"{db.quote(name)} {db.type_sql(kind)}" for name, kind in {**columns, **own}.items())
    with db.scratch_table(f"({definitions})") as work:
        yield Splice(history, columns, flags, work)


@dataclass(frozen=True)
class Splice:
    """It can be applied once."""

    history: HistoryTable
    columns: Mapping[str, ColumnType]
    flags: Sequence[str]
    work: str

    def events(self, row: str, rows: str, **given: str) -> str:
        """A query for events. `rows` follows FROM, and `row` has each of their columns that is not `given`."""
        db = self.history.db
        values = {name: f"{row}.{db.quote(name)}" for name in (*self.columns, START, DELETED, INFERRED, *self.flags)}
        values |= {WAS: db.cast("null", "timestamp"), **given}
        return f"select {', '.join(f'{sql} as {db.quote(name)}' for name, sql in values.items())} from {rows}"

    def stored_versions(self, scope: str) -> str:
        """Events for the versions `h` that meet a condition."""
        given = {DELETED: "false", WAS: f"h.{self.history.db.quote(START)}", **dict.fromkeys(self.flags, "false")}
        return self.events("h", f"{self.history.name} as h where {scope}", **given)

    def stored_deletions(self, scope: str) -> str:
        """Events for the ends of those versions that no other follows at once."""
        history, db = self.history, self.history.db
        start, after = f"h.{db.quote(START)}", db.add_microseconds(f"h.{db.quote(END)}", "1")
        following = f"lead({start}) over (partition by {history.keys('h')} order by {start})"
        last = f"(select h.* from {history.name} as h where {scope} qualify {following} is distinct from {after})"
        given = {START: after, DELETED: "true", **dict.fromkeys(self.flags, "false")}
        return self.events("h", f"{last} as h where not h.{db.quote(ACTIVE)}", **given)

    def apply(
        self, now: datetime, events: Sequence[str], order: str, compared: Mapping[str, str], scope: str | None = None
    ) -> int:
        """Gives the number of the history's rows that it wrote.

        `events` are queries, which include the stored versions that may change. `order` sorts a key's events `e`.
        `compared` has, for each column in which a change makes a version, SQL for whether an event tells its value.
        Stored versions in `scope` are deleted unless an event keeps them.
        """
        history, db, quote = self.history, self.history.db, self.history.db.quote
        names = ", ".join(map(quote, self.columns))
        start, end, inferred, was = map(quote, (START, END, INFERRED, WAS))
        versions = self._versions(" union all ".join(events), order, compared)
        db.execute(f"insert into {self.work} ({names}, {start}, {end}, {inferred}, {was}) {versions}")
        is_same, written = f"{history.same_key('h', 'w')} and w.{was} = h.{start}", 0
        if scope:
            is_kept = f"exists (select 1 from {self.work} as w where {is_same})"
            written += db.execute(f"delete from {history.name} as h where {scope} and not {is_kept}")
        is_active = f"w.{end} = {db.timestamp(END_OF_TIME)}"
        written += db.execute(
            f"update {history.name} as h set {start} = w.{start}, {end} = w.{end}, {quote(ACTIVE)} = {is_active},"
            f" {quote(SYNCED)} = {db.timestamp(now)} from {self.work} as w"
            f" where w.{was} is not null and {is_same} and (w.{start} <> h.{start} or w.{end} <> h.{end})"
        )
        return written + db.execute(
            f"insert into {history.name} ({names}, {start}, {end}, {inferred}, {quote(ACTIVE)}, {quote(SYNCED)})"
            f" select {names}, {start}, {end}, {inferred}, {is_active}, {db.timestamp(now)} from {self.work} as w"
            f" where w.{was} is null"
        )

    def _versions(self, events: str, order: str, compared: Mapping[str, str]) -> str:
        db, quote, add = self.history.db, self.history.db.quote, self.history.db.add_microseconds
        start, deleted, keys = f"e.{quote(START)}", f"e.{quote(DELETED)}", self.history.keys("e")
        over = f"over (partition by {keys} order by {order})"
        differs = [
            f"({is_told} and lag(e.{quote(name)}) {over} is distinct from e.{quote(name)})"
            for name, is_told in compared.items()
        ]
        is_changed = f"not {deleted} and ({' or '.join(differs) or 'false'})"
        is_new = f"lag({deleted}) {over} is distinct from {deleted} or ({is_changed})"
        changes = f"select e.*, row_number() {over} as __rank from ({events}) as e qualify {is_new}"
        # Less its rank, a time that is too early falls below the greatest so far.
        by_rank = f"partition by {keys} order by e.__rank"
        dated = (
            f"select e.*, max({add(start, '-e.__rank')}) over ({by_rank} {SO_FAR}) as __base,"
            f" lead({start}) over ({by_rank}) as __next, lead(e.__rank) over ({by_rank}) as __next_rank"
            f" from ({changes}) as e"
        )
        following = f"greatest(e.__next, {add('e.__base', 'e.__next_rank')})"
        end = f"case when e.__next is null then {db.timestamp(END_OF_TIME)} else {add(following, '-1')} end"
        values = ", ".join(f"e.{quote(name)}" for name in self.columns)
        return (
            f"select {values}, {add('e.__base', 'e.__rank')}, {end}, e.{quote(INFERRED)}, e.{quote(WAS)}"
            f" from ({dated}) as e where not {deleted}"
        )
