"""Brings every raw table of a source to one snapshot.

The tables that exist move together, in one commit. New ones follow in further commits, a large one in pieces, so
an interrupted first sync keeps what it finished. Either way, all the raw tables that there are show the same moment.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

import psycopg

from rowcall.config.postgres import PostgresSource
from rowcall.core.errors import Message, RowcallError, StopsTheRun
from rowcall.core.names import DELETED
from rowcall.core.relation import Relation
from rowcall.ledger.loads import TableLoad
from rowcall.ledger.postgres import Origin, Position, SyncedTable, SyncState
from rowcall.raw.history.table import ByReading
from rowcall.sources.postgres import pieces
from rowcall.sources.postgres.catalog import SourceTable, left_out
from rowcall.sources.postgres.changes import TableChanges
from rowcall.sources.postgres.clock import CommitClock
from rowcall.sources.postgres.commit import NotWritten, TableUpdate, commit, drop_if_empty
from rowcall.sources.postgres.connection import is_disconnection, translated
from rowcall.sources.postgres.reading import (
    entry_of,
    kept_as_text,
    new_columns,
    no_change,
    read_table,
    renamed_secret,
    shape_notes,
    versions_of,
    why_not_followed,
    why_read,
)
from rowcall.sources.postgres.snapshot import Altered, PartSize, Snapshot
from rowcall.sources.postgres.values import Unfit
from rowcall.sources.postgres.versions import TableVersions
from rowcall.warehouse.change import Change
from rowcall.warehouse.interface import Landing
from rowcall.warehouse.spool import Spool

_TABLES_AT_ONCE = 250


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
    warehouse: Landing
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
    loading: dict[Relation, SyncedTable] = field(default_factory=dict)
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
                    reason, changes = self._why_read(table, known), self._collector(table, known)
                    if table.is_logged and not reason and table.relation not in again:
                        followed.append(changes)
                    else:
                        unfollowed.append((table, reason))
                        changes.give_up("it is read again")
                    logged += [changes] if changes.versions or not changes.reread_because else []
            resumed = [*filter(None, (self._resume(table) for table in new if table.relation not in again))]
            logged += [changes for changes in resumed if changes.table.is_logged]
            position = read_log(logged, self.clock)
            self._let_go({table.relation for table in tables})
            by_relation = {table.relation: table for table in sound}
            for changes in followed:
                with self._alone(changes.table):
                    if reason := self._follow(changes):
                        unfollowed.append((by_relation[changes.table.relation], reason))
            for table, reason in unfollowed:
                with self._alone(table):
                    self._read(table, reason, is_forced=table.relation in again)
            for changes in resumed:
                with self._alone(changes.table):
                    self._follow_pieces(changes)
            self._read_new(new, position)
            self.snapshot.end()
            self._commit(position, is_last=True)

    def _read_new(self, tables: Sequence[SourceTable], position: Position) -> None:
        """Small tables share a commit, and more of them the more are done."""
        waiting, waiting_bytes = len(tables), 0
        for done, table in enumerate(tables):
            with self._alone(table):
                sizes = self.snapshot.sizes(table)
                size = sum(part.bytes for part in sizes)
                is_in_pieces = table.relation in self.loading or pieces.is_large(table, sizes)
                is_full = waiting >= min(done / 2, _TABLES_AT_ONCE) or waiting_bytes + size > pieces.SMALLEST_PIECE
                if is_full or is_in_pieces:
                    self._commit(position, is_last=False)
                    waiting = waiting_bytes = 0
                if is_in_pieces and drop_if_empty(self.warehouse, self.name, table.relation):
                    self._read_in_pieces(table, sizes, position)
                else:
                    self.loading.pop(table.relation, None)
                    self._read(table, None, is_forced=True)
                    waiting, waiting_bytes = waiting + 1, waiting_bytes + size

    def _resume(self, table: SourceTable) -> TableChanges | None:
        """For a table whose first sync can go on."""
        if known := self.state.loading.get(table.relation):
            with self._alone(table):
                if pieces.can_go_on(table, known, self.snapshot) and not renamed_secret(table, known):
                    changes = TableChanges(table.with_text(known.text_columns), trusts_only_keys=True)
                    self._spools.callback(changes.close)
                    return changes
        return None

    def _follow_pieces(self, changes: TableChanges) -> None:
        """Brings the pieces that are there to the snapshot. Where the log cannot, they are given up."""
        relation = changes.table.relation
        if changes.reread_because:
            return
        if changes.count:
            try:
                self._add_update(TableUpdate(changes.reduce(self.name, self.snapshot), changes.count, is_piece=True))
            except Unfit:
                return
        self.loading[relation] = self.state.loading[relation]

    def _read_in_pieces(self, table: SourceTable, sizes: Sequence[PartSize], position: Position) -> None:
        """A value that turns its column into text starts it over, since the warehouse prints values otherwise."""
        relation = table.relation
        first = replace(entry_of(table), pages_read=0, open_writers=self._still_open(table))
        known = self.loading.get(relation, first)
        if known.pages_read:
            self.result.notes.append(f"The first sync of {table} went on where it had stopped.")
        while True:
            try:
                for update, entry in pieces.read_pieces(self.name, self.snapshot, table, known, sizes):
                    self._add_update(update)
                    self.loading.pop(relation, None)
                    (self.entries if entry.pages_read is None else self.loading)[relation] = entry
                    self._commit(position, is_last=False)
                    if relation not in self.entries and relation not in self.loading:  # The warehouse refused it.
                        return
                break
            except Unfit as unfit:
                known = replace(first, text_columns=known.text_columns | unfit.names)
                self.loading.pop(relation, None)
                self._commit(position, is_last=False)
        self.result.notes += shape_notes(table, None, entry)
        if table.keeps_history:
            change = no_change(self.name, table.with_text(entry.text_columns))
            self._add_update(TableUpdate(change, dating=ByReading(self.clock.now)))

    def _why_read(self, table: SourceTable, known: SyncedTable) -> str | None:
        if not (reason := why_read(table, known, self.snapshot)) and (names := new_columns(table, known)):
            with self.warehouse.read() as db:
                if db.columns(table.relation).keys() & names:
                    return "a new column has the name of one that was dropped"
        return reason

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
        changes = TableChanges(
            table, versions := versions_of(table, known), trusts_only_keys=known.shape != table.shape
        )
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
            if self.may_start_over if isinstance(error, Altered) else isinstance(error, StopsTheRun):
                raise
            self._set_aside(table.relation, Message.of(error, f"{table} was not read. "))

    def _set_aside(self, relation: Relation, problem: str) -> None:
        """It holds up no other table, and is read anew once it is fixed."""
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
            versions, may_differ = changes.versions, changes.trusts_only_keys
            dating = versions.finish(table, self.clock, was_read=False, may_differ=may_differ) if versions else None
            self._add_update(TableUpdate(change, changes.count, dating=dating))
        self._keep(table, known, is_written=bool(changes.count))
        return None

    def _read(self, table: SourceTable, reason: str | None, *, is_forced: bool) -> None:
        known = self.entries.get(table.relation)
        fingerprint = None if table.is_logged else self.snapshot.fingerprint(table)
        if known and fingerprint == known.fingerprint and not (reason or is_forced or table.is_logged):
            self._keep(table.with_text(kept_as_text(table, known)), known, is_written=False)
            return
        update, entry = read_table(self.name, self.snapshot, table, known, fingerprint)
        if versions := self._versions.get(table.relation):
            dating = versions.finish(table.with_text(entry.text_columns), self.clock, was_read=True)
            update = replace(update, dating=dating)
        elif table.keeps_history:
            update = replace(update, dating=ByReading(self.clock.now))
        self._add_update(update)
        self.entries[table.relation] = replace(entry, open_writers=self._still_open(table))
        notes = [f"{table} was read again, because {reason}."] if reason and not is_forced else []
        self._notes[table.relation] = notes + shape_notes(table, known, entry)

    def _still_open(self, table: SourceTable) -> frozenset[int]:
        return frozenset(xid for xid in self.open_writers.get(table.oid, ()) if not self.snapshot.sees(xid))

    def _keep(self, table: SourceTable, known: SyncedTable, *, is_written: bool) -> None:
        """For a table that is not read. Even with no change to its rows, it may need a column or its history."""
        lacks_history = table.keeps_history and table.relation in self.lacking_history
        if not is_written and (lacks_history or new_columns(table, known)):
            dating = ByReading(self.clock.since) if table.keeps_history else None
            self._add_update(TableUpdate(no_change(self.name, table), dating=dating))
        entry = entry_of(table, kept_as_text(table, known), known.fingerprint)
        self.entries[table.relation] = replace(entry, open_writers=known.open_writers)

    def _add_update(self, update: TableUpdate) -> None:
        self._spools.enter_context(update.change.rows)
        self._updates.append(update)

    def _commit(self, position: Position, *, is_last: bool) -> None:
        while True:
            after = replace(self.state, position=position, origin=self.origin, clock=self.clock.now)
            after = replace(after, tables=dict(self.entries), loading=dict(self.loading))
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
        self.loading.pop(refusal.table, None)
        self._set_aside(refusal.table, Message.of(refusal.error, f"{refusal.table} was not written. "))
        if refusal.table not in self.entries:
            drop_if_empty(self.warehouse, self.name, refusal.table)
