"""Loads a Python source. Safe to kill, and to run beside another run.

Nothing tells whether a function moves its cursor before or after it yields the rows, or in which order its API gives
them. So rows and state commit only where the function says that they agree: when it ends, and when it yields its state.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace

from rowcall.config.project import Project
from rowcall.config.python import PythonSource
from rowcall.core import progress
from rowcall.core.errors import Message, RowcallError, SettingsError
from rowcall.core.locks import file_lock
from rowcall.core.names import LINE, ROW_ID, snake_case
from rowcall.core.relation import Relation
from rowcall.core.retries import retried
from rowcall.core.wording import counted
from rowcall.ledger.connect import open_landing
from rowcall.ledger.loads import LoadReport, TableLoad
from rowcall.ledger.python_sources import KnownTable, Progress
from rowcall.ledger.state import utc_now
from rowcall.raw.masking.masker import Masker, mask_of
from rowcall.sources.python.collector import Batch, Collector
from rowcall.sources.python.commit import Update, commit, record_failure
from rowcall.sources.python.function import read_source
from rowcall.sources.python.guards import too_many_bad_rows, unmatched_masks
from rowcall.sources.python.items import Checkpoint, Hints, Rows
from rowcall.sources.python.start import Start, follow_settings
from rowcall.sources.python.table import Table

PAUSE_FOR_A_COMMIT = 4
"""A checkpoint commits if so many times the last commit's duration has passed since that one."""


@dataclass
class _Result:
    """What the attempts of one load have committed."""

    loads: dict[Relation, TableLoad] = field(default_factory=dict)
    refused: list[tuple[Table, Batch]] = field(default_factory=list)
    is_resync: bool = False
    """Whether one is still to be done."""


def load_python(project: Project, name: str, *, is_resync: bool = False) -> LoadReport:
    settings, warehouse = project.source_of(name, PythonSource), open_landing(project)
    if not settings.is_on:
        return LoadReport(name, notes=("Switched off: its `python` is empty.",))
    result, problems = _Result(is_resync=is_resync), []
    # The lock only spares the API a second reading. The ledger's version is what keeps two runs apart.
    with file_lock(project.state_dir / f"load-{project.target}-{name}.lock", f"Waiting for another load of {name}"):
        notes = follow_settings(warehouse, name, settings)
        try:
            retried(lambda: _Attempt(project, name, result).run())()
        except RowcallError as error:
            with warehouse.write() as db:
                record_failure(db, name, str(error), result.refused)
            if isinstance(error, SettingsError):
                raise
            problems.append(Message.of(error))
    notes += [
        f"{load.table.name}: {counted(load.rows_overruled, 'row')} gave way to a later one with the same key."
        for load in result.loads.values()
        if load.rows_overruled
    ]
    return LoadReport(name, tuple(result.loads.values()), tuple(problems), tuple(notes))


def table_name(spelled: str, spellings: dict[str, str]) -> str:
    """Gives the raw table's name. `spellings` remembers those of one load."""
    if not (name := snake_case(spelled)):
        raise RowcallError(f"The table's name {spelled!r} has no letter or digit.")
    if spellings.setdefault(name, spelled) != spelled:
        raise RowcallError(f"The tables {spellings[name]!r} and {spelled!r} would both be named {name}. Rename one.")
    return name


class _Attempt:
    """One call of the function, from the state that is committed."""

    def __init__(self, project: Project, name: str, result: _Result) -> None:
        self._project, self._name, self._result = project, name, result
        self._settings, self._warehouse = project.source_of(name, PythonSource), open_landing(project)
        with self._warehouse.read() as db:
            self._start = Start.read(db, name, is_resync=result.is_resync)
        self._committed, self._started = self._start.progress, utc_now()
        self._collectors: dict[str, Collector] = {}
        self._spellings: dict[str, str] = {}
        self._uncommitted: tuple[Checkpoint, dict[str, int]] | None = None
        """The last checkpoint, with the last line of each table, while it waits for its commit."""
        self._next_commit = self._next_word = 0.0

    def run(self) -> None:
        progress.say(f"Reading {self._name}")
        try:
            with closing(read_source(self._project.root, self._name, self._settings, self._start.state)) as items:
                for item in self._until_it_fails(items):
                    if isinstance(item, Rows):
                        self._add(item)
                    elif item.is_last or self._may_commit_early:
                        self._uncommitted = item, {name: rows.last_line for name, rows in self._collectors.items()}
                        if item.is_last or time.monotonic() >= self._next_commit:
                            self._commit()
        finally:
            for rows in self._collectors.values():
                rows.batch.close()

    def _until_it_fails(self, items: Iterator[Rows | Checkpoint]) -> Iterator[Rows | Checkpoint]:
        try:
            yield from items
        except RowcallError:
            self._commit()
            raise

    def _add(self, rows: Rows) -> None:
        name = table_name(rows.table, self._spellings)
        if name not in self._collectors:
            table = Table.of(self._name, self._settings, name, rows.hints)
            masker = Masker.open(self._warehouse, table.relation, mask_of(table.settings))
            self._collectors[name] = Collector(table, self._start.tables.get(name, KnownTable()), masker, self._started)
        self._collectors[name].add(rows.data)
        if time.monotonic() >= self._next_word:
            self._next_word = time.monotonic() + 0.5
            progress.say(f"Reading {self._name}: {counted(sum(c.rows_read for c in self._collectors.values()), 'row')}")

    def _is_whole_table(self, table: Table) -> bool:
        """Read from the start, rows take the place of those that are stored, unless a key finds them."""
        is_read_again = table.name in self._start.filled and (self._result.is_resync or not table.key)
        return table.mode == "replace" or is_read_again

    @property
    def _may_commit_early(self) -> bool:
        """A load that went on from there would take a part of a table for the whole, or add to what it replaces."""
        return not (self._start.filled or any(rows.table.mode == "replace" for rows in self._collectors.values()))

    def _commit(self) -> None:
        """A checkpoint that is refused waits, since later rows may yet bring the share of bad ones down."""
        if not self._uncommitted:
            return
        (checkpoint, lines), self._uncommitted = self._uncommitted, None
        collectors = [self._collectors[name] for name in lines]
        if refusal := self._refusal(collectors, is_last=checkpoint.is_last):
            if checkpoint.is_last:
                raise refusal
            return
        updates = [
            Update(rows.table, rows.known, rows.take(lines[rows.table.name]), self._is_whole_table(rows.table))
            for rows in collectors
        ]
        if checkpoint.is_last:
            updates += self._not_yielded()
        try:
            self._write(checkpoint, lines, [update for update in updates if self._is_needed(update)])
        finally:
            for update in updates:
                update.batch.close()

    def _refusal(self, collectors: list[Collector], *, is_last: bool) -> RowcallError | None:
        for rows in collectors:
            rows.flush()
        if refusal := next(filter(None, (unmatched_masks(self._settings, rows) for rows in collectors)), None):
            return refusal
        found = (too_many_bad_rows(rows, is_whole_table=self._is_whole_table(rows.table)) for rows in collectors)
        if (refusal := next(filter(None, found), None)) and is_last:
            self._result.refused = [(rows.table, rows.take(rows.last_line)) for rows in collectors]
        return refusal

    def _not_yielded(self) -> Iterator[Update]:
        """Gives an update without rows for each other table, which may have yet to be made or get its history."""
        for name in sorted({*self._settings.tables, *self._start.tables} - self._collectors.keys()):
            known, own = self._start.tables.get(name), self._settings.table(name)
            key = known.key if known and known.key not in ((LINE,), (ROW_ID,)) else ()
            if key or own.key or not (own.history or own.mode == "merge"):  # Otherwise only its hints tell its key.
                table = Table.of(self._name, self._settings, name, Hints("merge" if key else None, key))
                yield Update(table, known or KnownTable(), Batch())

    def _is_needed(self, update: Update) -> bool:
        """A new table is made without rows only if its types are declared, so that its models build."""
        table, batch = update.table, update.batch
        if batch.rows.row_count or batch.bad.row_count:
            return True
        if table.name in self._start.tables or table.name in self._committed.tables:
            return update.is_whole_table or (table.keeps_history and table.name in self._start.lacking_history)
        return bool(table.declared) and table.declared.keys() >= {*table.key, *table.merge_key}

    def _write(self, checkpoint: Checkpoint, lines: Mapping[str, int], updates: list[Update]) -> None:
        before, began = self._committed, time.monotonic()
        tables = dict(self._start.tables if before is self._start.progress else before.tables)
        for update in updates:
            name, known = update.table.name, update.known
            if (last := lines.get(name, 0)) > known.last_line:
                columns = tuple(dict.fromkeys([*known.columns, *self._collectors[name].seen]))
                known = replace(known, columns=columns, first_line=known.last_line + 1, last_line=last)
            tables[name] = replace(known, key=update.table.identity)
        after = Progress(before.version, checkpoint.state, tables, before.is_whole or checkpoint.is_last)
        if updates or after != before:
            after = replace(after, version=before.version + 1)
            progress.say(f"Writing {counted(sum(u.batch.rows.row_count for u in updates), 'row')} of {self._name}")
            with self._warehouse.write() as db:
                loads = commit(db, self._name, before, after, updates)
            for load in loads:
                self._result.loads[load.table] = self._result.loads.get(load.table, TableLoad(load.table)) + load
            self._committed, self._result.is_resync = after, False
            self._next_commit = (now := time.monotonic()) + PAUSE_FOR_A_COMMIT * (now - began)
