"""Tells a listener, from Postgres alone, when a source is worth a sync. It never disturbs a running one."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

import psycopg
from psycopg import sql

from rowcall.config.postgres import PostgresSource
from rowcall.postgres.catalog import describe
from rowcall.postgres.connection import connect, one_row, translated
from rowcall.postgres.slot import Slot, SlotState
from rowcall.postgres.status import SlotStatus, status_of

_IDLE_BYTES = 32 << 20
_SKIPS_EMPTY_TRANSACTIONS = 150_000
_WRITES = "select sum(n_tup_ins + n_tup_upd + n_tup_del) from pg_stat_all_tables where relid = any(%s::oid[])"


@dataclass(frozen=True)
class Sighting:
    status: SlotStatus
    has_changes: bool = False
    """Changes wait in the log, which holds until a sync takes them. Or, said once: a table was created or
    altered, or one that is not published was written to."""
    needs_upkeep: bool = False
    """There is no usable slot, or others have written so much WAL that a sync should move the slot past it."""

    @property
    def is_due(self) -> bool:
        return self.has_changes or self.needs_upkeep


class Watcher:
    """Keeps one connection. `slot` comes from `rowcall.ledger.postgres.slot_name`, and never changes."""

    def __init__(self, name: str, source: PostgresSource, slot: str, *, catalog_seconds: float = 10) -> None:
        self._name, self._source, self._slot_name, self._catalog_seconds = name, source, slot, catalog_seconds
        self._stack = ExitStack()
        self._slot: Slot | None = None
        self._quiet_until = 0
        self._changes_after: int | None = None
        self._catalog: object = None
        self._catalog_due = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()
        self._slot, self._quiet_until, self._changes_after = None, 0, None

    def poll(self) -> Sighting:
        """While a sync runs, nothing is due. After a RowcallError, the next call connects again."""
        slot = self._slot = self._slot or Slot(self._stack.enter_context(connect(self._source)), self._slot_name)
        try:
            has_turn = slot.try_turn()
            state = slot.state()
            status = status_of(self._name, self._source, slot.name, state)
            if not has_turn:
                return Sighting(status)
            is_usable = state is not None and state.is_usable
            has_changes = state is not None and is_usable and self._has_logged_changes(slot, state)
            slot.end_turn()
            has_changes |= self._has_unlogged_changes(slot)
            return Sighting(status, has_changes, not is_usable or (status.lag_bytes or 0) > _IDLE_BYTES)
        except psycopg.Error as error:
            self.close()
            raise translated(error) from None

    def _has_logged_changes(self, slot: Slot, state: SlotState) -> bool:
        """The log is decoded only if it has grown since the last look, and only up to the first change."""
        if self._changes_after != state.position and state.end_of_log > max(state.position, self._quiet_until):
            at_least = 1 if slot.connection.info.server_version >= _SKIPS_EMPTY_TRANSACTIONS else None
            query = sql.SQL("select exists (select from {} where chr(get_byte(data, 0)) in ('I', 'U', 'D', 'T'))")
            try:
                (found,) = one_row(slot.connection, query.format(slot.peek(until=state.end_of_log, at_least=at_least)))
            except psycopg.errors.UndefinedObject:  # The publication is gone, which a sync mends.
                found = True
            if found:
                self._changes_after = state.position
            else:
                self._quiet_until = state.end_of_log
        return self._changes_after == state.position

    def _has_unlogged_changes(self, slot: Slot) -> bool:
        if time.monotonic() < self._catalog_due:
            return False
        self._catalog_due = time.monotonic() + self._catalog_seconds
        with slot.connection.transaction():
            slot.connection.execute("set transaction isolation level repeatable read")
            tables = describe(slot.connection, self._name, self._source)
            compared = [table for table in tables if not table.is_logged]
            writes = one_row(slot.connection, _WRITES, [oid for table in compared for oid in table.parts])
        before = self._catalog
        self._catalog = [(str(t), t.shape, t.parts, t.is_logged) for t in tables], [t.files for t in compared], writes
        return before is not None and before != self._catalog
