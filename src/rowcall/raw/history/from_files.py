"""Versions from files: one for each file that changed a row, dated by that file. In the SQL, `s` is a file's row."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import datetime, timedelta

from rowcall.core.names import ACTIVE, DELETED, END, FILE, INFERRED, LINE, MODIFIED, START, SYNCED
from rowcall.raw.history.splice import Splice, prepare_splice
from rowcall.raw.history.table import Dating, HistoryTable
from rowcall.raw.overruled import is_delivered, is_marked_sql, overruled_table
from rowcall.warehouse.change import Change
from rowcall.warehouse.merge import Merge

IS_NEW = "__is_new"
"""The flag of the events that are not stored."""
_DELETES = "__deletes"


class _ByFiles(Dating):
    def before(self, history: HistoryTable, now: datetime) -> int:
        return history.catch_up(now, None) if history.is_behind else 0


@dataclass(frozen=True)
class ByExtract(_ByFiles):
    """The change is the whole table as of one time, or takes away rows whose files have gone."""

    at: datetime | None

    def prepare(
        self, history: HistoryTable, change: Change, merge: Merge
    ) -> AbstractContextManager[Callable[[datetime], int]]:
        db, quote = history.db, history.db.quote

        def after(now: datetime) -> int:
            at = self.at or now
            reached = f"case when {quote(ACTIVE)} then {quote(START)} else {db.add_microseconds(quote(END), '1')} end"
            if last := db.value(f"select max({reached}) from {history.name}"):
                at = max(at, last + timedelta(microseconds=1))
            return history.catch_up(now, at, is_inferred=False, among=f"t.{quote(SYNCED)} = {db.timestamp(now)}")

        return nullcontext(after)


@dataclass(frozen=True)
class ByEachFile(_ByFiles):
    """Each of the change's files has some of the rows. Where time orders files, one that is late takes its place."""

    goes_by_time: bool

    @contextmanager
    def prepare(self, history: HistoryTable, change: Change, merge: Merge) -> Iterator[Callable[[datetime], int]]:
        db, quote = history.db, history.db.quote
        with prepare_splice(history, history.columns, [IS_NEW]) as splice:

            def after(now: datetime) -> int:
                rows = f"({_select(history, change.columns)} from {merge.batch} as s)"
                written = self._splice(splice, rows, list(delivered_rows(history, change.source)), now)
                changed = f"(select * from {db.name(history.raw)} where {quote(SYNCED)} = {db.timestamp(now)})"
                is_written = history.has_key_in_any("t", changed, merge.batch)
                at = now if change.dropped_files else None
                return written + history.catch_up(now, at, is_inferred=False, among=is_written)

            yield after

    def _splice(self, splice: Splice, rows: str, stored: Sequence[str], now: datetime) -> int:
        history, db, quote = splice.history, splice.history.db, splice.history.db.quote
        keys, file, modified = history.keys("s"), quote(FILE), quote(MODIFIED)
        firsts = f"(select {keys}, min(s.{modified}) as __first from {rows} as s group by {keys})"

        def since_first(row: str, time: str) -> str:
            return f"exists (select 1 from {firsts} as f where {history.same_key('f', row)} and {time} > f.__first)"

        if self.goes_by_time:  # A later file that changed nothing then may do so now.
            later = [f"select * from {each} as s where {since_first('s', f's.{modified}')}" for each in stored]
            rows = f"({' union all '.join([f'select * from {rows} as s', *later])})"
            order = f"e.{quote(START)}, e.{quote(IS_NEW)}, e.{file}"
        else:
            is_stored = f"{history.same_key('t', 's')} and t.{file} = s.{file}"
            won = f"(select {keys} from {rows} as s join {stored[0]} as t on {is_stored})"
            rows = f"(select * from {rows} as s where {history.has_key_in('s', won)})"
            order = f"case when e.{quote(IS_NEW)} then e.{file} end nulls first, e.{quote(START)}"
        scope = since_first("h", db.add_microseconds(f"h.{quote(END)}", "2"))
        new = new_events(splice, rows, history.name, goes_by_time=self.goes_by_time)
        events = [splice.stored_versions(scope), splice.stored_deletions(scope), new]
        return splice.apply(now, events, order, dict.fromkeys(history.compared, "true"), scope)


def delivered_rows(history: HistoryTable, source: str) -> Iterator[str]:
    """SQL for the rows that files have brought, as `new_events` takes them: the raw table's, then the overruled."""
    db = history.db
    for table in (history.raw, overruled_table(source, history.raw.name)):
        if columns := db.columns(table):
            of_a_file = f"s.{db.quote(FILE)} is not null and {is_delivered(db, 's', columns)}"
            yield f"({_select(history, columns)} from {db.name(table)} as s where {of_a_file})"


def new_events(splice: Splice, rows: str, versions: str, *, goes_by_time: bool) -> str:
    """Events for the last row of each key in each file, but none that one of `versions` stands for or outranks."""
    history, quote = splice.history, splice.history.db.quote
    file, modified, start = quote(FILE), quote(MODIFIED), quote(START)
    by = [history.keys("h"), *([f"h.{modified}"] if goes_by_time else [])]
    rivals = (
        f"(select {history.keys('h')}, max(h.{file}) as __file, max(h.{modified}) as __modified,"
        f" max(h.{start}) as __start from {versions} as h where {history.has_key_in('h', rows)}"
        f" group by {', '.join(by)})"
    )
    on = history.same_key("r", "s") + (f" and r.__modified = s.{modified}" if goes_by_time else "")
    is_newer = f"r.__start is null or s.{file} > r.__file or (s.{file} = r.__file and s.{modified} > r.__modified)"
    place = (
        f"row_number() over (partition by {history.keys('s')}, s.{file}, s.{modified} order by s.{quote(LINE)} desc)"
    )
    given = {
        START: f"case when r.__start > s.{modified} then r.__start else s.{modified} end",
        DELETED: f"s.{_DELETES}",
        INFERRED: "false",
        IS_NEW: "true",
    }
    return splice.events(
        "s", f"{rows} as s left join {rivals} as r on {on} where {is_newer} qualify {place} = 1", **given
    )


def _select(history: HistoryTable, present: Collection[str]) -> str:
    db = history.db
    values = [
        f"{f's.{db.quote(name)}' if name in present else db.cast('null', kind)} as {db.quote(name)}"
        for name, kind in history.columns.items()
    ]
    return f"select {', '.join(values)}, {is_marked_sql(db, 's', present)} as {_DELETES}"
