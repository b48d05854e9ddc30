"""Takes the versions that unloaded files made out of a table's history. In the SQL, `h` is a stored version."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from sqlglot import exp

from rowcall.core.names import ACTIVE, END, FILE, LINE, MODIFIED, START
from rowcall.ledger.files import FileEntry
from rowcall.raw.history import mark_history_edited, stored_history
from rowcall.raw.history.from_files import IS_NEW, delivered_rows, new_events
from rowcall.raw.history.splice import WAS, Splice, prepare_splice
from rowcall.raw.history.table import HistoryTable
from rowcall.sources.files.modes import stored_change
from rowcall.sources.files.unload.outcome import Outcome
from rowcall.sources.files.unload.rows import Rows
from rowcall.warehouse.interface import Loading

_Deliveries = dict[datetime, list[FileEntry]]


@contextmanager
def prepare_history(db: Loading, outcome: Outcome, rows: Rows) -> Iterator[Callable[[datetime], None]]:
    """Gives what follows `rows.apply` in its transaction. Runs DDL."""
    table = outcome.table
    if not stored_history(db, table.relation):
        yield lambda now: None
        return
    history = HistoryTable.open(db, stored_change(db, table), {})
    with prepare_splice(history, history.columns, [IS_NEW]) as splice:
        unloading = _Unloading(db, outcome, rows, splice)

        def apply(now: datetime) -> None:
            if not table.settings.can_have_history:  # It was kept under other settings.
                db.execute(f"delete from {history.name} as h where {rows.came_with_unloaded('h')}")
            elif table.settings.mode == "merge":
                unloading.of_files(now)
            else:
                unloading.of_extracts(now)
            if table.keeps_history:
                history.catch_up(now, None)
            mark_history_edited(db, table.relation)

        yield apply


@dataclass(frozen=True)
class _Unloading:
    db: Loading
    outcome: Outcome
    rows: Rows
    splice: Splice

    def of_files(self, now: datetime) -> None:
        """A later file that only repeated an unloaded one makes the version in its place."""
        history, quote = self.splice.history, self.db.quote
        # A deletion names no file. One that goes wrongly comes back with the row that marks it.
        times = [version.entry.content_modified for version in self.outcome.gone]
        is_gone = self.rows.came_with_unloaded("h")
        is_reopened = self._is_in(self._after("h"), times)
        touched = f"(select * from {history.name} as h where {is_gone} or ({is_reopened}))"
        scope = history.has_key_in("h", touched)
        age = quote(MODIFIED if self.outcome.table.goes_by_time else FILE)
        follows = f"exists (select 1 from {touched} as g where {history.same_key('g', 's')} and s.{age} >= g.{age})"
        later = [f"select * from {rows} as s where {follows}" for rows in delivered_rows(history, self._source)]
        staying = f"(select * from {history.name} as h where not {is_gone})"
        events = [
            self.splice.stored_versions(f"{scope} and not {is_gone}"),
            f"{self.splice.stored_deletions(scope)} and not ({is_reopened})",
            new_events(self.splice, f"({' union all '.join(later)})", staying, goes_by_time=True),
        ]
        self._apply(now, events, scope)

    def of_extracts(self, now: datetime) -> None:
        """What an unloaded extract changed, and the next one left so, changes with that next one."""
        history, db, quote, splice = self.splice.history, self.db, self.db.quote, self.splice
        gone, staying = self._deliveries(is_gone=True), self._deliveries(is_gone=False)
        is_theirs, start = self.rows.came_with_unloaded("h"), quote(START)
        starts = self._times(f"select distinct h.{start} from {history.name} as h where {is_theirs}")
        ended = f"from {history.name} as h where not h.{quote(ACTIVE)}"
        left = {self.outcome.table.delivery_of(entry) for entries in staying.values() for entry in entries}
        is_whole = not self.outcome.table.settings.parts or left.isdisjoint(
            self.outcome.table.delivery_of(entry) for entries in gone.values() for entry in entries
        )
        whole = starts | (gone.keys() - staying.keys()) if is_whole else set()
        if not (times := starts | whole):
            return
        others = self._times(f"select h.{start} from {history.name} as h union select {self._after('h')} {ended}")
        others = (others | staying.keys()) - times
        scope = f"{self._after('h')} >= {db.timestamp(min(times))}"
        stored = f"({splice.stored_versions(scope)} union all {splice.stored_deletions(scope)})"
        is_theirs = f"(h.{quote(WAS)} is not null and coalesce({is_theirs}, false))"
        is_gone = f"({is_theirs} or {self._is_in(f'h.{start}', whole)})"
        events = [splice.events("h", f"{stored} as h where not {is_gone}", **self._kept)]
        for time in sorted(times):
            if following := min((other for other in others if other > time), default=None):
                entries = staying.get(following, [])
                given = {
                    START: db.timestamp(following),
                    FILE: _text(db, entries[0].file) if len(entries) == 1 else db.cast("null", "text"),
                    LINE: db.cast("null", "integer"),
                    MODIFIED: db.timestamp(following),
                }
                is_between = f"o.{start} > {db.timestamp(time)} and o.{start} <= {given[START]}"
                outdone = f"(select * from {stored} as o where {is_between})"
                moved = f"{is_gone} and h.{start} = {db.timestamp(time)} and not {history.has_key_in('h', outdone)}"
                events.append(splice.events("h", f"{stored} as h where {moved}", **given))
        self._apply(now, events, scope)

    def _apply(self, now: datetime, events: Sequence[str], scope: str) -> None:
        quote = self.db.quote
        order = f"e.{quote(START)}, e.{quote(IS_NEW)}, e.{quote(FILE)}"
        self.splice.apply(now, events, order, dict.fromkeys(self.splice.history.compared, "true"), scope)

    def _deliveries(self, *, is_gone: bool) -> _Deliveries:
        """The extracts that were loaded, by their time."""
        table, records, found = self.outcome.table, self.outcome.records, {}
        entries = [
            version.entry
            for path in records.paths
            for version in records.versions(path)
            if version.entry.status in ("loaded", "removed") and (version in self.outcome.gone) == is_gone
        ]
        for files in table.deliveries(entries).values() if table.settings.parts else ([e] for e in entries):
            found[max(file.content_modified for file in files)] = files
        return found

    @property
    def _source(self) -> str:
        return self.outcome.table.source

    @property
    def _kept(self) -> dict[str, str]:
        return {WAS: f"h.{self.db.quote(WAS)}"}

    def _after(self, row: str) -> str:
        return self.db.add_microseconds(f"{row}.{self.db.quote(END)}", "1")

    def _is_in(self, value: str, times: Collection[datetime]) -> str:
        return f"{value} in ({', '.join(map(self.db.timestamp, sorted(times)))})" if times else "false"

    def _times(self, query: str) -> set[datetime]:
        return {time for (time,) in self.db.rows(query)}


def _text(db: Loading, text: str) -> str:
    return exp.Literal.string(text).sql(db.dialect)
