"""Compares a Postgres source's raw tables with one snapshot of it.

The raw tables lag behind any snapshot. So the changes in between are read from the log, as a sync would read them, and
laid over the stored rows. Nothing is loaded and the slot does not move. Syncs of the source wait meanwhile.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import psycopg

from rowcall.config.postgres import PostgresSource
from rowcall.config.project import Project
from rowcall.core import progress
from rowcall.core.errors import RowcallError
from rowcall.core.names import DELETED
from rowcall.core.relation import Relation
from rowcall.ledger import postgres as ledger
from rowcall.ledger.connect import open_landing
from rowcall.raw.compare import Comparison, expected_rows, same_key, stored_rows, unfit_columns
from rowcall.raw.erased import without_erased
from rowcall.raw.history import history_key, history_table
from rowcall.raw.history.table import ByReading
from rowcall.sources.postgres.catalog import SourceTable, describe, missing_tables
from rowcall.sources.postgres.changes import TableChanges
from rowcall.sources.postgres.checksums import Suspects, find_suspects
from rowcall.sources.postgres.clock import CommitClock
from rowcall.sources.postgres.commit import SUPERSEDED
from rowcall.sources.postgres.connection import connect, is_disconnection, translated
from rowcall.sources.postgres.continuity import Gap, find_gap, moved_problem, read_origin
from rowcall.sources.postgres.log import read_log
from rowcall.sources.postgres.reading import (
    kept_as_text,
    new_columns,
    no_change,
    read_rows,
    renamed_secret,
    why_not_followed,
    why_read,
)
from rowcall.sources.postgres.slot import Slot
from rowcall.sources.postgres.snapshot import Altered, RestartSync, Snapshot
from rowcall.sources.postgres.sync import misplaced_tables
from rowcall.sources.postgres.values import Unfit
from rowcall.sources.verification import TableVerification, VerifyReport
from rowcall.warehouse.change import Change, unchanged_flag
from rowcall.warehouse.interface import Landing, Loading


def verify_source(project: Project, name: str, *, repair: bool = False) -> VerifyReport:
    source, warehouse = project.source_of(name, PostgresSource), open_landing(project)
    with warehouse.read() as db:
        slot_name = ledger.slot_name(db, name)
    with connect(source) as connection, connect(source) as reader, connect(source) as helper, ExitStack() as spools:
        slot = Slot(connection, slot_name)
        slot.lock()
        with warehouse.read() as db:
            state = ledger.read_state(db, name)
        if problem := moved_problem(name, source, slot, state):
            raise RowcallError(problem)
        if not state.tables:
            return VerifyReport(name, notes=(f"{name} has not been loaded yet, so there is nothing to compare.",))
        if not state.position or misplaced_tables(name, source, state):
            raise _needs_sync(name, "it has no slot, or its `schema` has changed")
        if gap := find_gap(slot, state, read_origin(connection, source)):
            raise _needs_sync(name, gap)
        snapshot = Snapshot.begin(reader, name, source, slot)
        tables = [table.with_masker(warehouse) for table in describe(reader, name, source, slot_name)]
        snapshots = (snapshot, snapshot.twin(helper))
        checks = [_TableCheck(name, snapshots, state, table, spools) for table in tables]
        try:
            followed = [check.changes for check in checks if check.is_followed]
            read_log(slot, state.position, snapshot, followed, CommitClock())
        except Gap as error:
            raise _needs_sync(name, error.reason) from None
        found = [check.run(warehouse, repair) for check in checks]
    left = state.tables.keys() - {table.relation for table in tables}
    why = "it is gone from the source, or from the settings"
    found += [TableVerification(table, not_compared=[why]) for table in sorted(left) if state.tables[table].types]
    return VerifyReport(name, tuple(found), tuple(missing_tables(source, tables)))


def read_keys(name: str, source: PostgresSource) -> dict[Relation, tuple[str, ...]]:
    with connect(source) as connection:
        tables = describe(connection, name, source)
    histories = {history_table(t.relation): history_key(t.key) for t in tables if t.keeps_history}
    return {table.relation: table.key for table in tables} | histories


def _needs_sync(name: str, reason: str) -> RowcallError:
    return RowcallError(f"It needs a sync first, because {reason}. Run `rowcall load {name}`.")


class _ReadAgain(Exception):
    """The log does not tell all that a table has had since the last sync, so no moment is common to both sides."""


class _TableCheck:
    def __init__(
        self, source: str, snapshots: Sequence[Snapshot], state: ledger.SyncState, table: SourceTable, spools: ExitStack
    ) -> None:
        self._source, self._version, self._spools = source, state.version, spools
        self._snapshot, self._snapshots = snapshots[0], snapshots
        self._known = known = state.tables.get(table.relation)
        self._table = table.with_text(kept_as_text(table, known))
        self._problem = table.problem or renamed_secret(table, known)
        self._reason = why_read(table, known, self._snapshot) if known else "it is new"
        if known and not self._reason and new_columns(table, known):
            self._reason = "it has a new column"
        self.is_followed = table.is_logged and not (self._problem or self._reason)
        self._dating = ByReading(state.clock) if table.keeps_history and state.clock else None
        self.changes = TableChanges(self._table, trusts_only_keys=bool(known and known.shape != table.shape))
        spools.callback(self.changes.close)

    def run(self, warehouse: Landing, repair: bool) -> TableVerification:
        found = TableVerification(self._table.relation, problem=self._problem)
        if self._problem:
            return found
        progress.say(f"Comparing {self._table}")
        with found.alone():
            try:
                pending = self._pending()
                with warehouse.write() if repair else warehouse.read() as db:
                    self._compare(db, pending, found, repair)
            except (_ReadAgain, Altered) as reason:
                why = "it was altered meanwhile" if isinstance(reason, Altered) else reason
                found.not_compared.append(f"{why}, so it can be compared only after the next sync")
            except Unfit as unfit:
                raise RowcallError(
                    f"The source has a value in {min(unfit.names)} that the log never told, and that its type cannot "
                    f"hold. Run `rowcall resync {self._source}.{self._table.name}`."
                ) from None
            except psycopg.Error as error:
                if is_disconnection(error) or self._snapshot.connection.closed:
                    raise
                refusal = translated(error)
                raise RowcallError(str(refusal), refusal.detail) from None
        return found

    def _pending(self) -> Change:
        """What the next sync would write, if it had this snapshot."""
        table, changes, known = self._table, self.changes, self._known
        if self._reason or not known:
            raise _ReadAgain(self._reason)
        if not table.is_logged and self._snapshot.fingerprint(table) != known.fingerprint:
            raise _ReadAgain("it has changed since the last sync and has no key that the log may follow")
        if table.is_logged and (reason := why_not_followed(changes, known, self._snapshot)):
            raise _ReadAgain(reason)
        if not changes.count:
            return no_change(self._source, table)
        try:
            change = changes.reduce(self._source, self._snapshot)
        except Unfit:
            raise _ReadAgain("a value does not fit its column's type") from None
        self._spools.enter_context(change.rows)
        return change

    def _compare(self, db: Loading, pending: Change, found: TableVerification, repair: bool) -> None:
        table, unfit = self._table, unfit_columns(db, pending)
        with _after(db, pending) as copy:
            suspects = Suspects() if unfit else find_suspects(db, self._snapshots, table, copy)
            change = read_rows(self._source, self._snapshot, table, suspects.in_source)
            if SUPERSEDED in db.columns(table.relation):
                change = replace(change, frozen_flag=SUPERSEDED)
            with change.rows, expected_rows(db, change) as expected:
                stored = f"(select * from {copy} as copied where {suspects.in_copy})"
                comparison = Comparison(db, change, expected, stored, unfit)
                differences = comparison.count()
                # A restart of Postgres frees a run's lock without ending the run.
                if ledger.read_version(db, self._source) != self._version:
                    raise RestartSync("Another run has synced this source meanwhile. Run this again.")
                found.differences, found.rows_read = differences, change.rows.row_count
                found.rows = suspects.others + found.rows_read
                if repair and differences:
                    comparison.repair(differences, self._dating)
                    found.is_repaired = True


@contextmanager
def _after(db: Loading, pending: Change) -> Iterator[str]:
    """SQL for the table's live rows as the change would leave them. Runs DDL."""
    live = stored_rows(db, pending)
    if not (pending.rows.row_count or pending.is_complete):
        yield live
        return
    values = {name: f"s.{db.quote(name)}" for name in pending.columns}
    for name in pending.partial:
        flag = db.quote(unchanged_flag(name))
        values[name] = f"case when s.{flag} then t.{db.quote(name)} else {values[name]} end"
    select = ", ".join(f"{value} as {db.quote(name)}" for name, value in values.items())
    on = same_key(db, pending.key)
    with db.temp_table(pending.rows, pending.batch_columns) as batch:
        earlier = f" left join {live} as t on {on}" if pending.partial else ""
        is_live = f"not s.{db.quote(DELETED)}" if pending.has_deletes else "true"
        rows = f"select {select} from {batch} as s{earlier} where {is_live}"
        if not pending.is_complete:
            rows += f" union all select * from {live} as t where not exists (select 1 from {batch} as s where {on})"
        yield without_erased(db, pending.table, f"({rows})", pending.columns)
