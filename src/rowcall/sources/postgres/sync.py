"""Syncs a Postgres source. Safe to run at any moment, to kill, and beside another run.

A sync takes a snapshot of the source and brings all raw tables to it: by the log where that can tell, and
by reading the table where it cannot. The rows and the log's position commit together, and only then does
the slot move on.
"""

from collections.abc import Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from rowcall.config.postgres import PostgresSource
from rowcall.config.project import Project
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.core.relation import Relation
from rowcall.core.retries import attempts
from rowcall.ledger import postgres as ledger
from rowcall.ledger.connect import open_landing
from rowcall.ledger.loads import LoadReport
from rowcall.ledger.masks import make_hash_key, read_hash_key
from rowcall.ledger.tables import external_tables, not_ours, read_table, read_tables
from rowcall.raw.history import history_table, lacking_history
from rowcall.raw.loading import loading_table
from rowcall.raw.move import move_tables
from rowcall.sources.postgres import prerequisites, publication
from rowcall.sources.postgres.catalog import SourceTable, describe, missing_tables
from rowcall.sources.postgres.commit import commit, finish_first_syncs
from rowcall.sources.postgres.connection import Connection, connect
from rowcall.sources.postgres.continuity import Gap, find_gap, moved_problem, read_origin
from rowcall.sources.postgres.log import read_log
from rowcall.sources.postgres.pgoutput import DamagedMessage
from rowcall.sources.postgres.round import Round, SyncResult
from rowcall.sources.postgres.slot import Slot
from rowcall.sources.postgres.snapshot import RestartSync, Snapshot
from rowcall.warehouse.interface import Landing

_ATTEMPTS = 5
_PATIENT_ATTEMPTS = 2
"""In these, a table that is altered meanwhile makes the round start over. Later it is set aside."""


def sync_source(project: Project, name: str, *, resync: Collection[str] | None = None) -> LoadReport:
    """`resync` names tables to read again; an empty collection names them all."""
    source = project.source_of(name, PostgresSource)
    if not source.is_on:
        return LoadReport(name, notes=("Switched off: its url is empty.",))
    warehouse = open_landing(project)
    with warehouse.read() as db:
        slot_name, synced = ledger.slot_name(db, name), ledger.read_state(db, name)
        lacks_key = source.has_hashes and not read_hash_key(db)
    if lacks_key:
        with warehouse.write() as db:
            make_hash_key(db)
    with connect(source) as connection:
        prerequisites.require(prerequisites.server_problems(connection))
        slot = Slot(connection, slot_name)
        slot.lock()
        sync = _Sync(name, source, warehouse, slot, resync)
        if misplaced_tables(name, source, synced):
            with warehouse.write() as db:
                moves = misplaced_tables(name, source, ledger.read_state(db, name))
                # Histories go first: once a table has moved, nothing tells that its history has not.
                histories = {history_table(old): history_table(new) for old, new in moves.items()}
                histories = {old: new for old, new in histories.items() if read_table(db, old)}
                sync.result.notes += move_tables(db, name, histories | moves)
        if resync is not None and not resync and synced.position and source.has_history:
            sync.empty_the_log()
        sync.run()
    result = sync.result
    return LoadReport(name, tuple(result.loads.values()), tuple(dict.fromkeys(result.problems)), tuple(result.notes))


def misplaced_tables(name: str, source: PostgresSource, state: ledger.SyncState) -> dict[Relation, Relation]:
    """The raw tables that are not where `schema` puts them, each with that place."""
    places = {old: replace(old, schema=source.raw_schema(name, entry.schema)) for old, entry in state.tables.items()}
    return {old: new for old, new in places.items() if old != new}


@dataclass
class _Sync:
    name: str
    source: PostgresSource
    warehouse: Landing
    slot: Slot
    resync: Collection[str] | None
    result: SyncResult = field(default_factory=SyncResult)
    _foreign: dict[Relation, str] = field(default_factory=dict)
    """Why it may not write to each."""
    _lacking_history: set[Relation] = field(default_factory=set)
    _gap_in_log: str | None = None
    _is_patient: bool = True

    def run(self) -> None:
        for attempt in attempts(RestartSync, _ATTEMPTS):
            self._is_patient = attempt.retry_state.attempt_number <= _PATIENT_ATTEMPTS
            has_log_failed = bool(self._gap_in_log)
            with attempt:
                try:
                    # After a first sync, what the application wrote meanwhile. Had the log failed, it could well again.
                    if self._round() and not has_log_failed:
                        self._round()
                except Gap as gap:
                    self._gap_in_log = gap.reason
                    raise

    def empty_the_log(self) -> None:
        """Takes the versions that would go with the slot. A log that cannot be read is why one asks for a new slot."""
        wanted, self.resync = self.resync, None
        with suppress(DamagedMessage, RestartSync):
            if self._round():
                wanted = None
        self.resync = wanted

    def _round(self) -> bool:
        """True if it made a new slot."""
        self.result.problems.clear()
        connection, state = self.slot.connection, self._read_ledger()
        if problem := moved_problem(self.name, self.source, self.slot, state):
            raise RowcallError(problem)
        publication.reset_options(connection, self.slot.name)
        tables = self._describe(connection)
        self.result.problems += publication.withdraw(connection, self.slot.name, tables)
        missing = missing_tables(self.source, tables)
        if not tables:  # More likely a mistake than a database whose every row has gone.
            raise RowcallError("\n".join(missing))
        self.result.problems += missing
        again, origin = self._asked_for(tables), read_origin(connection, self.source)
        gap = self._gap_in_log or find_gap(self.slot, state, origin)
        is_new_slot = bool(gap) or state.position is None or (self.resync is not None and not self.resync)
        if is_new_slot:
            self._clear_the_way()
        unpublished = publication.publish(connection, self.slot.name, tables)
        writers = {} if is_new_slot else self._open_writers(tables, state)  # Making a slot waits for them all.
        with connect(self.source) as reader, ExitStack() as export:
            start, exported = state.position or ledger.Position(0), None
            if is_new_slot:
                lsn, exported = export.enter_context(self.slot.create(self.source))
                start = ledger.Position(lsn)
            snapshot = Snapshot.begin(reader, self.name, self.source, self.slot, exported)
            export.close()
            tables = self._as_published(self._describe(reader), tables, unpublished)
            round = Round(
                self.name,
                self.source,
                self.warehouse,
                snapshot,
                state,
                origin,
                self.result,
                writers,
                self._is_patient,
                self._lacking_history,
            )
            round.run(
                [table.with_masker(self.warehouse) for table in tables],
                {table.relation for table in tables} if is_new_slot else again,
                partial(read_log, self.slot, start, snapshot),
            )
        if gap:
            self.result.notes.append(f"Every table was read again, because {gap}.")
        self.resync = self._gap_in_log = None
        assert round.state.position
        self.slot.advance(round.state.position.lsn)
        return is_new_slot

    def _read_ledger(self) -> ledger.SyncState:
        """A raw table that somebody dropped counts as new."""
        with self.warehouse.read() as db:
            state, existing, owners = ledger.read_state(db, self.name), db.relations(), read_tables(db)
            watched, self._lacking_history = external_tables(db), lacking_history(db, state.tables, existing)
        ours = {table for table, own in owners.items() if own.source == self.name}
        if any(loading_table(table) in existing for table in ours - state.loading.keys()):
            with self.warehouse.write() as db:
                finish_first_syncs(db, self.name)
            return self._read_ledger()
        loaded = {relation: table.source for relation, table in owners.items() if relation not in watched}
        self._foreign = {relation: not_ours(relation) for relation in existing - loaded.keys()} | {
            relation: f"the source {owner} loads {relation}. Change `schema`, or leave the table out with `tables`."
            for relation, owner in loaded.items()
            if owner != self.name
        }
        left = replace(
            state,
            tables={table: entry for table, entry in state.tables.items() if table in existing},
            loading={table: entry for table, entry in state.loading.items() if loading_table(table) in existing},
        )
        # Entered now: after a kill, the table could be there again, empty.
        return state if left == state else commit(self.warehouse, self.name, state, left)[0]

    def _describe(self, connection: Connection) -> list[SourceTable]:
        return [
            replace(table, problem=f"{table} is not synced: {why}")
            if (why := self._foreign.get(table.relation))
            else table
            for table in describe(connection, self.name, self.source, self.slot.name)
        ]

    def _asked_for(self, tables: list[SourceTable]) -> set[Relation]:
        found = set()
        for name in self.resync or ():
            if not (named := {t.relation for t in tables if name in (t.name, str(t), t.relation.name)}):
                raise SettingsError(f"The source {self.name} has no table {name}.")
            found |= named
        return found

    def _clear_the_way(self) -> None:
        """The publication must be older than the slot, which looks it up as of each change."""
        connection, name = self.slot.connection, self.slot.name
        is_there = publication.has_publication(connection, name)
        problems = prerequisites.new_slot_problems(connection, self.source, name)
        prerequisites.require(problems + ([] if is_there else prerequisites.new_publication_problems(connection)))
        self.slot.drop()
        if not is_there:
            publication.create_publication(connection, name)

    def _open_writers(self, tables: list[SourceTable], state: ledger.SyncState) -> dict[int, set[int]]:
        """Those that the ledger knows, and those of the tables that may have been published just now."""
        entries = {**state.tables, **state.loading}
        known = {table.oid: entry for table in tables if (entry := entries.get(table.relation))}
        logged = [table for table in tables if table.is_logged and not table.problem]
        unchanged = {t.oid for t in logged if t.membership and t.oid in known and known[t.oid].shape == t.shape}
        found = publication.open_writers(self.slot.connection, [t for t in logged if t.oid not in unchanged])
        return {oid: set(entry.open_writers) for oid, entry in known.items()} | found

    def _as_published(
        self, tables: list[SourceTable], before: list[SourceTable], unpublished: dict[int, str]
    ) -> list[SourceTable]:
        """The snapshot's tables, which must be those that the publication was arranged for."""
        arranged = {table.oid for table in before if table.is_logged and not table.problem}
        checked = []
        for table in tables:
            problem = table.problem or unpublished.get(table.oid)
            if table.is_logged and not problem and not (table.membership and table.oid in arranged):
                problem = f"{table} was created or altered as the sync began. The next sync reads it."
                if self._is_patient:
                    raise RestartSync(problem)
            checked.append(replace(table, problem=problem))
        return checked
