"""Brings every raw table of a source to one snapshot.

The tables that exist move together, in one commit. New ones follow, a commit each, so an interrupted first
sync keeps what it finished. Either way, all the raw tables that there are show the same moment.
"""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import psycopg

from rowcall.config.postgres import PostgresSource
from rowcall.errors import PassingError
from rowcall.ledger.loads import TableLoad
from rowcall.ledger.postgres import Position, SyncedTable, SyncState
from rowcall.names import DELETED
from rowcall.postgres.catalog import SourceTable
from rowcall.postgres.changes import TableChanges
from rowcall.postgres.commit import Delivery, commit
from rowcall.postgres.connection import translated
from rowcall.postgres.reading import kept_as_text, read_table, renamed_secret, shape_notes, why_read
from rowcall.postgres.snapshot import Snapshot
from rowcall.postgres.values import Unfit
from rowcall.warehouse.interface import Relation, Warehouse
from rowcall.warehouse.spool import Spool
from rowcall.warehouse.write import Change


@dataclass
class Outcome:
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
    outcome: Outcome
    entries: dict[Relation, SyncedTable] = field(default_factory=dict)
    _deliveries: list[Delivery] = field(default_factory=list)
    _notes: list[str] = field(default_factory=list)
    _spools: ExitStack = field(default_factory=ExitStack)

    def run(
        self,
        tables: Collection[SourceTable],
        again: Collection[Relation],
        read_log: Callable[[Collection[TableChanges]], Position],
    ) -> None:
        """`again` are the tables whose changes the log does not have, or that the user wants read."""
        self.entries = dict(self.state.tables)
        with self._spools:
            self._let_go({table.relation for table in tables})
            sound = [table for table in tables if self._is_sound(table)]
            new = [table for table in sound if table.relation not in self.entries]
            followed, unfollowed = [], []
            for table in sound:
                if known := self.entries.get(table.relation):
                    reason = why_read(table, known)
                    if table.is_logged and not reason and table.relation not in again:
                        followed.append(TableChanges(table.with_text(kept_as_text(table, known))))
                        self._spools.callback(followed[-1].close)
                    else:
                        unfollowed.append((table, reason))
            position = read_log(followed)
            by_relation = {table.relation: table for table in sound}
            for changes in followed:
                if reason := self._follow(changes):
                    unfollowed.append((by_relation[changes.table.relation], reason))
            for table, reason in unfollowed:
                self._read(table, reason, is_forced=table.relation in again)
            for table in new:
                self._commit(position, is_last=False)
                self._read(table, None, is_forced=True)
            self.snapshot.end()
            self._commit(position, is_last=True)

    def _let_go(self, present: set[Relation]) -> None:
        """A dropped table's rows are deleted. One that the settings no longer name, or still ask for, stays."""
        for relation, known in self.state.tables.items():
            if relation in present:
                continue
            self.entries[relation] = replace(known, shape=None)
            if known.types and not self.source.tables and known.schema in self.source.schemas:
                self.entries[relation] = replace(known, shape=None, types={}, text_columns=frozenset())
                change = Change(self.name, relation, {}, Spool(), (DELETED,), has_deletes=True, delete_missing="true")
                self._deliveries.append(Delivery(change))
                self._notes.append(
                    f"{known.schema}.{known.name} is gone, so the rows of {relation} are marked deleted."
                )

    def _is_sound(self, table: SourceTable) -> bool:
        if problem := table.problem or renamed_secret(table, self.entries.get(table.relation)):
            self._set_aside(table, problem)
        return not problem

    def _set_aside(self, table: SourceTable, problem: str) -> None:
        """It holds up no other table, and is read anew once it is mended."""
        self.outcome.problems.append(problem)
        if known := self.entries.get(table.relation):
            self.entries[table.relation] = replace(known, shape=None)

    def _follow(self, changes: TableChanges) -> str | None:
        """Returns the reason, if the table must be read after all."""
        table, known = changes.table, self.entries[changes.table.relation]
        changes.flush()
        if changes.reread_because:
            return changes.reread_because
        if any(self.snapshot.count(table, oid) != changes.growth[oid] for oid in table.parts.keys() - known.parts):
            return "a partition was attached with its rows"
        if changes.count:
            try:
                self._deliver(Delivery(changes.reduce(self.name, self.snapshot), changes.count))
            except Unfit:
                return "a value does not fit its column's type"
        self.entries[table.relation] = replace(known, parts=dict(table.parts), excluded=dict(table.excluded))
        return None

    def _read(self, table: SourceTable, reason: str | None, *, is_forced: bool) -> None:
        known = self.entries.get(table.relation)
        try:
            fingerprint = None if table.is_logged else self.snapshot.fingerprint(table)
            if known and fingerprint == known.fingerprint and not (reason or is_forced or table.is_logged):
                return
            delivery, entry = read_table(self.name, self.snapshot, table, known, fingerprint)
        except psycopg.Error as error:
            if isinstance(failure := translated(error), PassingError):
                raise
            self._set_aside(table, f"{table} was not read. {failure}")
            return
        self._deliver(delivery)
        self.entries[table.relation] = entry
        if reason and not is_forced:
            self._notes.append(f"{table} was read again, because {reason}.")
        self._notes += shape_notes(table, known, entry)

    def _deliver(self, delivery: Delivery) -> None:
        self._spools.enter_context(delivery.change.rows)
        self._deliveries.append(delivery)

    def _commit(self, position: Position, *, is_last: bool) -> None:
        after = replace(
            self.state, position=position, tables=dict(self.entries), is_whole=self.state.is_whole or is_last
        )
        if after == self.state and not self._deliveries:
            return
        self.state, loads = commit(self.warehouse, self.name, self.state, after, self._deliveries)
        for load in loads:
            self.outcome.loads[load.table] = self.outcome.loads.get(load.table, TableLoad(load.table)) + load
        self.outcome.notes += self._notes
        self._deliveries, self._notes = [], []
        self._spools.close()
