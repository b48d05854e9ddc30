"""Tells a listener, from Postgres alone, when a source is worth a sync. It never disturbs a running one.

Each look at the log makes the server decode all the WAL that the slot retains. So the log is asked only while that
is little, and only for a small share of the time. Otherwise the server's counters of written rows tell, a few
seconds later.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Self

import psycopg
from psycopg import sql

from rowcall.config.postgres import PostgresSource
from rowcall.config.project import Project
from rowcall.ledger.connect import open_landing
from rowcall.ledger.pauses import paused
from rowcall.ledger.postgres import slot_name
from rowcall.sources.interface import SlotStatus
from rowcall.sources.postgres.catalog import SourceTable, describe
from rowcall.sources.postgres.connection import Connection, connect, is_disconnection, one_row, translated
from rowcall.sources.postgres.slot import Slot, SlotState
from rowcall.sources.postgres.status import status_of
from rowcall.sources.watching import Inbox, Watcher

_IDLE_BYTES = 32 << 20
_DECODED_BYTES = 32 << 20  # Half of what the server decodes in memory by default, so nothing spills to its disk.
_SHARE_OF_TIME = 0.015
_SAVED_SECONDS = 0.5
_WRITES = """
select sum(pg_stat_get_tuples_inserted(oid) + pg_stat_get_tuples_updated(oid) + pg_stat_get_tuples_deleted(oid)),
    current_setting('track_counts')::boolean
from unnest(%s::oid[]) as oid
"""
# What keeps a sync from reading or publishing a table, and transactions that wrote to one before it was published.
_OBSTACLES = """
with locks as materialized (select * from pg_locks where granted)
select l.virtualtransaction
from locks l join unnest(%(parts)s::oid[], %(tables)s::oid[], %(is_logged)s::boolean[]) as t (part, oid, is_logged)
    on l.relation in (t.part, t.oid) and l.database = (select oid from pg_database where datname = current_database())
left join pg_publication_rel r on r.prrelid = t.oid
    and r.prpubid = (select oid from pg_publication where pubname = %(publication)s)
where l.mode = 'AccessExclusiveLock' or t.is_logged and (
    r.oid is null and l.mode not in ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock')
    or l.mode = 'RowExclusiveLock' and exists (
        select from locks own
        where own.virtualtransaction = l.virtualtransaction and age(own.transactionid) > age(r.xmin)
    )
)
"""
_POLL_SECONDS = 1
_ALERT_SECONDS = 3600
_PAUSE_SECONDS = 15


@dataclass(frozen=True)
class PollResult:
    status: SlotStatus
    has_changes: bool = False
    """Changes wait in the log, which holds until a sync takes them. Or, said once: a table was created, altered,
    unlocked or written to, or the server is back."""
    needs_upkeep: bool = False
    """There is no usable slot, or others have written so much WAL that a sync should move the slot past it."""

    @property
    def is_due(self) -> bool:
        return self.has_changes or self.needs_upkeep


class _Budget:
    """The time that one kind of query may take of the server."""

    def __init__(self) -> None:
        self._seconds, self._as_of = _SAVED_SECONDS, time.monotonic()

    def has_time(self) -> bool:
        now = time.monotonic()
        self._seconds, self._as_of = min(self._seconds + (now - self._as_of) * _SHARE_OF_TIME, _SAVED_SECONDS), now
        return self._seconds > 0

    @contextmanager
    def spending(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self._seconds -= time.monotonic() - started


class SlotPoller:
    """Keeps one connection. `slot` comes from `rowcall.ledger.postgres.slot_name`, and never changes."""

    def __init__(self, name: str, source: PostgresSource, slot: str, *, catalog_seconds: float = 10) -> None:
        self._name, self._source, self._slot_name, self._catalog_seconds = name, source, slot, catalog_seconds
        self._stack = ExitStack()
        self._slot: Slot | None = None
        self._was_cut_off = False
        self._log_budget, self._catalog_budget = _Budget(), _Budget()
        self._quiet_until = 0
        self._changes_after: int | None = None
        self._writes: object = None
        self._tables: list[SourceTable] = []
        self._catalog: object = None
        self._obstacles: set[object] = set()
        self._catalog_due = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()
        self._slot, self._quiet_until, self._changes_after = None, 0, None

    def poll(self) -> PollResult:
        """While a sync runs, nothing is due. After a RowcallError, the next call connects again."""
        slot = self._slot = self._slot or Slot(self._stack.enter_context(connect(self._source)), self._slot_name)
        try:
            has_lock = slot.try_lock()
            state = slot.state()
            status = status_of(self._name, self._source, slot.name, state)
            if not has_lock:
                return PollResult(status)
            # A server that was away may have come back from a backup, with nothing new in its log.
            has_changes, self._was_cut_off = self._was_cut_off, False
            has_changes |= self._has_unlogged_changes(slot.connection)
            is_usable = state is not None and state.is_usable
            has_changes |= state is not None and is_usable and self._has_logged_changes(slot, state)
            slot.unlock()
            return PollResult(status, has_changes, not is_usable or (status.lag_bytes or 0) > _IDLE_BYTES)
        except psycopg.Error as error:
            self.close()
            self._was_cut_off = True
            raise translated(error) from None

    def _has_logged_changes(self, slot: Slot, state: SlotState) -> bool:
        """The log is decoded only if it has grown since the last look, and only up to the first change."""
        before = self._writes
        self._writes, is_counted = _count_writes(slot.connection, [t for t in self._tables if t.is_logged])
        if self._changes_after == state.position:
            return True
        if state.end_of_log <= max(state.position, self._quiet_until):
            return False
        if (is_counted and state.retained_bytes > _DECODED_BYTES) or not self._log_budget.has_time():
            return before != self._writes
        with self._log_budget.spending():
            found = _peek(slot, state.end_of_log)
        if found:
            self._changes_after = state.position
        else:
            self._quiet_until = state.end_of_log
        return found

    def _has_unlogged_changes(self, connection: Connection) -> bool:
        if time.monotonic() < self._catalog_due or not self._catalog_budget.has_time():
            return False
        self._catalog_due = time.monotonic() + self._catalog_seconds
        with self._catalog_budget.spending(), connection.transaction():
            connection.execute("set transaction isolation level repeatable read")
            tables = self._tables = describe(connection, self._name, self._source, self._slot_name)
            writes = _count_writes(connection, [table for table in tables if not table.is_logged])
            obstacles = _find_obstacles(connection, self._slot_name, tables)
        catalog = [(str(t), t.shape, t.parts, t.files, t.is_logged, t.problem) for t in tables], writes
        has_changed = self._catalog not in (None, catalog) or bool(self._obstacles - obstacles)
        self._catalog, self._obstacles = catalog, obstacles
        return has_changed


def _peek(slot: Slot, until: int) -> bool:
    query = sql.SQL("select exists (select from {} where chr(get_byte(data, 0)) in ('I', 'U', 'D', 'T'))")
    messages = slot.peek(until=until, at_least=1 if slot.skips_empty_transactions else None)
    try:
        return bool(one_row(slot.connection, query.format(messages))[0])
    except psycopg.Error as error:
        if is_disconnection(error):
            raise
        return True  # A sync gets past a log that cannot be decoded.


def _count_writes(connection: Connection, tables: list[SourceTable]) -> tuple[object, bool]:
    """A number that changes when a row is written, and whether the server keeps it."""
    writes, is_counted = one_row(connection, _WRITES, [oid for table in tables for oid in table.parts])
    return writes or 0, is_counted


def _find_obstacles(connection: Connection, publication: str, tables: list[SourceTable]) -> set[object]:
    owners = {part: table for table in tables for part in table.parts}
    parameters = {
        "parts": list(owners),
        "tables": [table.oid for table in owners.values()],
        "is_logged": [table.is_logged for table in owners.values()],
        "publication": publication,
    }
    return set(connection.execute(_OBSTACLES, parameters))


class SlotWatcher(Watcher):
    def __init__(self, project: Project, name: str, inbox: Inbox) -> None:
        self.name, self._project, self._inbox = name, project, inbox
        self._next_alert = 0.0
        self._was_paused, self._pause_known_until = False, time.monotonic() + _PAUSE_SECONDS

    @cached_property
    def _slot(self) -> SlotPoller:
        with open_landing(self._project).read() as db:
            return SlotPoller(self.name, self._project.source_of(self.name, PostgresSource), slot_name(db, self.name))

    def _is_paused(self) -> bool:
        """Its news would start run after run. Where `min_interval` spaces those, the warehouse is left asleep."""
        interval = self._project.sources[self.name].min_interval or timedelta()
        if interval.total_seconds() < _PAUSE_SECONDS and time.monotonic() > self._pause_known_until:
            with open_landing(self._project).read() as db:
                self._was_paused = self.name in paused(db, "source")
            self._pause_known_until = time.monotonic() + _PAUSE_SECONDS
        return self._was_paused

    def look(self) -> float:
        if self._inbox.is_busy:  # The run on its way will take what waits in the log.
            return _POLL_SECONDS
        result = self._slot.poll()
        if result.is_due and not self._is_paused():
            self._inbox.pending.add(None)
        for item in result.status.attention:
            if item.alert and time.monotonic() > self._next_alert:
                self._inbox.alert(item)
                self._next_alert = time.monotonic() + _ALERT_SECONDS
        return _POLL_SECONDS
