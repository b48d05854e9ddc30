"""Looks for rows that a raw table does not have as they were delivered: overruled, quarantined, refused or erased."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from functools import cached_property

from rowcall.core.column_types import ColumnType, is_number
from rowcall.core.errors import RowcallError, SettingsError, unredacted
from rowcall.core.names import ACTIVE, DELETED, END, FILE, INFERRED, LINE, MODIFIED, START, data_columns
from rowcall.core.relation import Relation
from rowcall.ledger.files import FileEntry, read_entries
from rowcall.ledger.quarantine import Scope, bad_rows_with
from rowcall.ledger.unloaded import read_unloaded
from rowcall.lineage.trace.row_sets import Column
from rowcall.lineage.trace.search import all_of
from rowcall.operations.trace.request import condition
from rowcall.operations.trace.steps import MOST_LINES, Status, Step
from rowcall.raw.erased import is_erased_sql, record_fields
from rowcall.raw.history import stored_history
from rowcall.raw.overruled import overruled_table
from rowcall.sources.kinds import AnySource
from rowcall.sources.rereading import Rereader
from rowcall.warehouse.interface import Loading
from rowcall.warehouse.local import local_session

_MOST_FILES = 20
"""So many files of a table are read again for one trace, the newest first."""


@dataclass
class KeptOut:
    db: Loading
    source: AnySource
    table: Relation
    values: Sequence[tuple[str, str]] = field(repr=False)
    """Each column of the raw table, with its value as text."""
    notes: list[str]
    """Gets what could not be searched."""

    def steps(self, *, is_in_table: bool) -> list[Step]:
        """Files that were unloaded or passed over are read only for rows that are nowhere else."""
        found = [*self._overruled(), *self._earlier_versions(), *self._quarantined()]
        found += self._in_files([(entry, "refused") for entry in self._entries if entry.status == "refused"])
        if not (found or is_in_table):
            found += self._erased()
        if not (found or is_in_table):
            unloaded = read_unloaded(self.db, self.source.name, self.table.name)
            latest = {each.file: each.entry for each in unloaded}
            found += self._in_files(
                [(entry, "unloaded") for entry in latest.values()]
                + [(entry, "passed over") for entry in self._entries if entry.status == "superseded"]
            )
        return found

    @cached_property
    def _columns(self) -> dict[str, ColumnType]:
        return self.db.columns(self.table)

    @cached_property
    def _files(self) -> Rereader | None:
        return self.source.rereader(self.table, self._columns)

    @cached_property
    def _entries(self) -> set[FileEntry]:
        return read_entries(self.db, self.source.name, self.table.name) if self._files else set()

    def _condition(self, db: Loading, columns: Mapping[str, ColumnType]) -> str:
        """Gives SQL for the asked rows among some that have these columns."""
        with suppress(SettingsError, KeyError):
            typed = ((name, text, columns[name]) for name, text in self.values)
            conditions = [condition(db, n, text, Column(db.quote(n), db.type_sql(kind))) for n, text, kind in typed]
            return all_of(conditions, db.dialect)
        return "false"

    def _step(self, status: Status, file: str | None, line: int | None, note: str) -> Step:
        return Step(str(self.table), 0, file, line, status=status, note=note)

    def _overruled(self) -> Iterator[Step]:
        db, kept = self.db, overruled_table(self.source.name, self.table.name)
        if not (self._files and self._columns and (columns := db.columns(kept))):
            return
        file, line, modified, deleted = map(db.quote, (FILE, LINE, MODIFIED, DELETED))
        key = [db.quote(name) for name in self._files.key if name in columns and name in self._columns]
        listed, asked = ", ".join([*key, file, line, modified]), self._condition(db, columns)
        lost = f"(select distinct {listed} from {db.name(kept)} where {asked})"
        is_same = " and ".join(f"t.{name} = lost.{name}" for name in (file, line, modified))
        winning = " and ".join(f"t.{name} = lost.{name}" for name in key) or is_same
        found = db.rows(
            f"select lost.{file}, lost.{line}, t.{file}, t.{line}, t.{deleted} from {lost} as lost"
            f" left join {db.name(self.table)} as t on {winning} where not coalesce({is_same}, false)"
            f" order by lost.{modified}, 1, 2 limit {MOST_LINES}"
        )
        for path, number, winner, its_line, is_deleted in found:
            now = f"The row with its key is now that of {winner}, line {its_line}{', and deleted' * bool(is_deleted)}."
            yield self._step("overruled", path, number, now if winner else "A later file took its place.")

    def _earlier_versions(self) -> Iterator[Step]:
        """Gives what a database's later commits have overwritten. A deleted row's last version is in the raw table."""
        db = self.db
        if self._files or not (history := stored_history(db, self.table)):
            return
        asked, raw = self._condition(db, db.columns(history)), db.name(self.table)
        if db.rows(f"select 1 from {raw} where {self._condition(db, self._columns)} limit 1"):
            return
        start, end, active, inferred = map(db.quote, (START, END, ACTIVE, INFERRED))
        for began, ended in db.rows(
            f"select case when not {inferred} then {start} end, {db.add_microseconds(end, '1')}"
            f" from {db.name(history)} where not {active} and {asked} order by {start} limit {MOST_LINES}"
        ):
            note = f"It was changed at {ended:%Y-%m-%d %H:%M:%S} UTC."
            yield Step(str(self.table), 0, status="overruled", note=note, committed_at=began)

    def _quarantined(self) -> Iterator[Step]:
        kinds = self._columns | self.source.declared_columns.get(self.table, {})
        own = [(name, text) for name, text in self.values if name not in (FILE, LINE)]
        words = [text for name, text in own if text.isascii() and text.isalnum() and kinds.get(name) != "boolean"]
        entries, headers = (
            {(e.file, e.status == "refused"): e for e in self._entries},
            dict[FileEntry | None, list[str]](),
        )
        for file, status, line, reason, record in bad_rows_with(
            self.db, Scope(self.source.name, self.table.name), words
        ):
            if (entry := entries.get((file, status == "refused"))) not in headers:
                headers[entry] = self._header(entry, file) or data_columns(kinds)
            fields = record_fields(record or "", headers[entry]) | {FILE: file, LINE: str(line)}
            if all(_is_same(fields.get(name, ""), text, kinds.get(name, "text")) for name, text in self.values):
                refusal = (
                    f" Its file is refused: {unredacted(entry.reason or '')}" if entry and status == "refused" else ""
                )
                yield self._step("quarantined", file, line, f"{reason}.{refusal}")

    def _header(self, entry: FileEntry | None, file: str) -> list[str] | None:
        if not self._files:  # A function's bad rows are JSON, which names its columns.
            return None
        with suppress(RowcallError, OSError):
            if entry:
                return self._files.header(entry)
        self.notes.append(
            f"{file} cannot be read again, so its bad rows were taken to have the table's order of columns."
        )
        return None

    def _in_files(self, files: Sequence[tuple[FileEntry, Status]]) -> Iterator[Step]:
        newest = sorted(files, key=lambda each: (each[0].modified, each[0].file), reverse=True)
        if newest[_MOST_FILES:]:
            self.notes.append(
                f"Of {len(files):,} files that {self.table} has not taken, the newest {_MOST_FILES} were searched."
            )
        for entry, status in reversed(newest[:_MOST_FILES]):
            try:
                lines = self._lines_in(entry)
            except (RowcallError, OSError) as error:
                self.notes.append(f"{entry.file} is {status}, and was not searched: {str(error).rstrip('.')}.")
                continue
            note = f"Its file is {status}" + (f": {unredacted(entry.reason)}" if entry.reason else ".")
            yield from (self._step(status, entry.file, line, note) for line in lines)

    def _lines_in(self, entry: FileEntry) -> list[int]:
        assert self._files
        with self._files.rows(entry) as (rows, columns), local_session() as db:
            every = {**columns, FILE: "text", LINE: "integer"}
            with db.temp_table(rows, every) as read:
                query = f"select {LINE} from {read} where {self._condition(db, every)} order by 1 limit {MOST_LINES}"
                return [line for (line,) in db.rows(query)]

    def _erased(self) -> Iterator[Step]:
        """Only a hash of the value by which rows were erased is kept, so they are found by that value alone."""
        db, kinds = self.db, {name: self._columns[name] for name, _ in self.values if name in self._columns}
        if is_erased := is_erased_sql(db, self.table, {name: kinds[name] for name in data_columns(kinds)}):
            values = {name: db.literal(text) for name, text in self.values if name in kinds}
            typed = (
                f"{v if kinds[n] == 'text' else db.cast(v, kinds[n], or_null=True)} as {db.quote(n)}"
                for n, v in values.items()
            )
            if db.rows(f"select 1 from (select {', '.join(typed)}) as given where {is_erased}"):
                yield self._step(
                    "erased", None, None, "`rowcall erase` has removed the rows with that value, and keeps them out."
                )


def _is_same(found: str, asked: str, kind: ColumnType) -> bool:
    with suppress(InvalidOperation):
        if is_number(kind) and Decimal(found) == Decimal(asked):
            return True
    return found == asked if kind == "text" else found.strip().lower() == asked.strip().lower()
