"""Brings every raw table of a source to one snapshot.

The tables that exist move together, in one commit. New ones follow, a commit each, so an interrupted first
sync keeps what it finished. Either way, all the raw tables that there are show the same moment.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

import psycopg

from rowcall.config.postgres import PostgresSource
from rowcall.core.errors import Message, RowcallError, TransientError
from rowcall.core.names import DELETED
from rowcall.ledger.loads import TableLoad
from rowcall.ledger.postgres import Origin, Position, SyncedTable, SyncState
from rowcall.raw.history.table import ByReading
from rowcall.sources.postgres.catalog import SourceTable, left_out
from rowcall.sources.postgres.changes import TableChanges
from rowcall.sources.postgres.clock import CommitClock
from rowcall.sources.postgres.commit import NotWritten, TableUpdate, commit, drop_if_empty
from rowcall.sources.postgres.connection import is_disconnection, translated
from rowcall.sources.postgres.reading import (
    kept_as_text,
    no_change,
    outline_of,
    read_table,
    renamed_secret,
    shape_notes,
    versions_of,
    why_not_followed,
    why_read,
)
from rowcall.sources.postgres.snapshot import Altered, Snapshot
from rowcall.sources.postgres.values import Unfit
from rowcall.sources.postgres.versions import TableVersions
from rowcall.warehouse.change import Change
from rowcall.warehouse.interface import Relation, Warehouse
from rowcall.warehouse.spool import Spool


@dataclass
class SyncResult:
    """What the rounds of one sync have committed."""

    loads: dict[Relation, TableLoad] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class Round:
    name: str
    source: PostgresSource
    warehouse: Warehouse
    snapshot: Snapshot
    state: SyncState
    origin: Origin
    result: SyncResult
    open_writers: Mapping[int, set[int]]
    """By a table's OID, the transactions that may have written to it before it was published."""
    may_start_over: bool
    """Otherwise a table that is altered while it is read is set aside."""
    lacking_history: Collection[Relation]
    """The raw tables whose history is missing or behind."""
    entries: dict[Relation, SyncedTable] = field(default_factory=dict)
    _updates: list[TableUpdate] = field(default_factory=list)
    _notes: dict[Relation, list[str]] = field(default_factory=dict)
    _versions: dict[Relation, TableVersions] = field(default_factory=dict)
    _spools: ExitStack = field(default_factory=ExitStack)

    @cached_property
    def clock(self) -> CommitClock:
        return CommitClock(self.state.clock)

    def run(
        self,
        tables: Collection[SourceTable],
        again: Collection[Relation],
        read_log: Callable[[Collection[TableChanges], CommitClock], Position],
    ) -> None:
        """`again` are the tables whose changes the log does not have, or that the user wants read."""
        self.entries = dict(self.state.tables)
        with self._spools:
            sound = [table for table in tables if self._is_sound(table)]
            new = [table for table in sound if table.relation not in self.entries]
            followed, unfollowed, logged = [], [], []
            for table in sound:
                if known := self.entries.get(table.relation):
                    reason, changes = why_read(table, known, self.snapshot), self._collector(table, known)
                    if table.is_logged and not reason and table.relation not in again:
                        followed.append(changes)
                    else:
                        unfollowed.append((table, reason))
                        changes.give_up("it is read again")
                    logged += [changes] if changes.versions or not changes.reread_because else []
            position = read_log(logged, self.clock)
            self._let_go({table.relation for table in tables})
            for changes in logged:
                changes.flush()
            by_relation = {table.relation: table for table in sound}
            for changes in followed:
                with self._alone(changes.table):
                    if reason := self._follow(changes):
                        unfollowed.append((by_relation[changes.table.relation], reason))
            for table, reason in unfollowed:
                with self._alone(table):
                    self._read(table, reason, is_forced=table.relation in again)
            for table in new:
                self._commit(position, is_last=False)
                with self._alone(table):
                    self._read(table, None, is_forced=True)
            self.snapshot.end()
            self._commit(position, is_last=True)

    def _let_go(self, present: set[Relation]) -> None:
        """A dropped table's rows are deleted. One that the settings no longer name, or still ask for, stays."""
        for relation, known in self.state.tables.items():
            if relation in present:
                continue
            self.entries[relation] = replace(known, shape=None)
            is_wanted = known.types and not self.source.tables and known.schema in self.source.schemas
            if is_wanted and f"{known.schema}.{known.name}" not in left_out(self.snapshot.connection, self.source):
                self.entries[relation] = replace(known, shape=None, types={}, text_columns=frozenset())
                change = Change(self.name, relation, {}, Spool(), (DELETED,), has_deletes=True, is_complete=True)
                dating = ByReading(self.clock.now) if self.source.history else None
                self._updates.append(TableUpdate(change, dating=dating))
                note = f"{known.schema}.{known.name} is gone, so the rows of {relation} are marked deleted."
                self._notes[relation] = [note]

    def _collector(self, table: SourceTable, known: SyncedTable) -> TableChanges:
        table = table.with_text(kept_as_text(table, known))
        changes = TableChanges(table, versions := versions_of(table, known))
        self._spools.callback(changes.close)
        if versions:
            self._versions[table.relation] = versions
            self._spools.callback(versions.close)
        return changes

    def _is_sound(self, table: SourceTable) -> bool:
        if problem := table.problem or renamed_secret(table, self.entries.get(table.relation)):
            self._set_aside(table.relation, problem)
        return not problem

    @contextmanager
    def _alone(self, table: SourceTable) -> Iterator[None]:
        """What goes wrong in reading one table is its problem, unless a connection is lost."""
        try:
            yield
        except psycopg.Error as error:
            if is_disconnection(error) or self.snapshot.connection.closed:
                raise
            self._set_aside(table.relation, Message.of(translated(error), f"{table} was not read. "))
        except RowcallError as error:
            if self.may_start_over if isinstance(error, Altered) else isinstance(error, TransientError):
                raise
            self._set_aside(table.relation, Message.of(error, f"{table} was not read. "))

    def _set_aside(self, relation: Relation, problem: str) -> None:
        """It holds up no other table, and is read anew once it is mended."""
        self.result.problems.append(problem)
        self._notes.pop(relation, None)
        self.entries.pop(relation, None)
        if known := self.state.tables.get(relation):
            self.entries[relation] = replace(known, shape=None)

    def _follow(self, changes: TableChanges) -> str | None:
        """Returns the reason, if the table must be read after all."""
        table, known = changes.table, self.entries[changes.table.relation]
        if reason := why_not_followed(changes, known, self.snapshot):
            return reason
        if changes.count:
            try:
                change = changes.reduce(self.name, self.snapshot)
            except Unfit:
                return "a value does not fit its column's type"
            dating = changes.versions.finish(table, self.clock, was_read=False) if changes.versions else None
            self._add_update(TableUpdate(change, changes.count, dating=dating))
        else:
            self._catch_up_history(table)
        now = replace(known, parts=dict(table.parts), excluded=dict(table.excluded), outline=outline_of(table))
        self.entries[table.relation] = now
        return None

    def _read(self, table: SourceTable, reason: str | None, *, is_forced: bool) -> None:
        known = self.entries.get(table.relation)
        fingerprint = None if table.is_logged else self.snapshot.fingerprint(table)
        if known and fingerprint == known.fingerprint and not (reason or is_forced or table.is_logged):
            self._catch_up_history(table.with_text(kept_as_text(table, known)))
            return
        update, entry = read_table(self.name, self.snapshot, table, known, fingerprint)
        if versions := self._versions.get(table.relation):
            dating = versions.finish(table.with_text(entry.text_columns), self.clock, was_read=True)
            update = replace(update, dating=dating)
        elif table.keeps_history:
            update = replace(update, dating=ByReading(self.clock.now))
        self._add_update(update)
        still_open = frozenset(xid for xid in self.open_writers.get(table.oid, ()) if not self.snapshot.sees(xid))
        self.entries[table.relation] = replace(entry, open_writers=still_open)
        notes = [f"{table} was read again, because {reason}."] if reason and not is_forced else []
        self._notes[table.relation] = notes + shape_notes(table, known, entry)

    def _catch_up_history(self, table: SourceTable) -> None:
        """For a table that has not changed since the last sync."""
        if table.keeps_history and table.relation in self.lacking_history:
            self._add_update(TableUpdate(no_change(self.name, table), dating=ByReading(self.clock.since)))

    def _add_update(self, update: TableUpdate) -> None:
        self._spools.enter_context(update.change.rows)
        self._updates.append(update)

    def _commit(self, position: Position, *, is_last: bool) -> None:
        while True:
            after = replace(
                self.state, position=position, origin=self.origin, tables=dict(self.entries), clock=self.clock.now
            )
            if is_last:
                after = replace(after, is_first_sync_done=True, problems=tuple(dict.fromkeys(self.result.problems)))
            if after == self.state and not self._updates:
                return
            try:
                self.state, loads = commit(self.warehouse, self.name, self.state, after, self._updates)
                break
            except NotWritten as refusal:
                self._withhold(refusal)
        for load in loads:
            self.result.loads[load.table] = self.result.loads.get(load.table, TableLoad(load.table)) + load
        self.result.notes += [note for notes in self._notes.values() for note in notes]
        self._updates, self._notes = [], {}
        self._spools.close()

    def _withhold(self, refusal: NotWritten) -> None:
        self._updates = [update for update in self._updates if update.change.table != refusal.table]
        self._set_aside(refusal.table, Message.of(refusal.error, f"{refusal.table} was not written. "))
        if refusal.table not in self.entries:
            drop_if_empty(self.warehouse, self.name, refusal.table)
