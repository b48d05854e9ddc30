"""The replication slot, which makes Postgres keep its log for us. A position in the log is a number of bytes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from psycopg import sql

from rowcall.config.postgres import PostgresSource
from rowcall.core import progress
from rowcall.ledger.postgres import lsn_text
from rowcall.sources.postgres.connection import Connection, connect, one_row

_LET_GO_SECONDS = 10
_MARKER = "pg_logical_emit_message(true, 'rowcall', ''::text)"
_STATE = """
select (confirmed_flush_lsn - '0/0')::int8, (pg_current_wal_flush_lsn() - '0/0')::int8,
    (pg_current_wal_lsn() - restart_lsn)::int8, nullif(pg_size_bytes(current_setting('max_slot_wal_keep_size')), -1),
    (wal_status <> 'lost' and plugin = 'pgoutput' and database = current_database()
        and confirmed_flush_lsn is not null) is true,
    active, (database = current_database()) is true
from pg_replication_slots where slot_name = %s
"""


@dataclass(frozen=True)
class SlotState:
    position: int
    end_of_log: int
    retained_bytes: int
    limit_bytes: int | None
    is_usable: bool
    is_active: bool
    is_in_this_database: bool

    @property
    def lag_bytes(self) -> int:
        return max(0, self.end_of_log - self.position)


class Slot:
    """Its publication has the same name."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.connection, self.name = connection, name

    def state(self) -> SlotState | None:
        if row := self.connection.execute(_STATE, [self.name]).fetchone():
            position, end, retained, *rest = row
            return SlotState(position or 0, end, retained or 0, *rest)
        return None

    def try_lock(self) -> bool:
        """A slot has one reader at a time. The server frees the lock when its connection ends, even by a kill."""
        return bool(one_row(self.connection, "select pg_try_advisory_lock(hashtextextended(%s, 0))", self.name)[0])

    def lock(self) -> None:
        while not self.try_lock():
            progress.say("Waiting for another sync of this source")
            time.sleep(0.1)

    def unlock(self) -> None:
        self.connection.execute("select pg_advisory_unlock(hashtextextended(%s, 0))", [self.name])

    @contextmanager
    def create(self, source: PostgresSource) -> Iterator[tuple[int, str]]:
        """Gives its position, and the name of a snapshot of that very moment, which lasts as long as the block."""
        progress.say("Creating the replication slot, which waits for open transactions to end")
        with connect(source, replication=True) as connection:
            command = sql.SQL("CREATE_REPLICATION_SLOT {} LOGICAL pgoutput EXPORT_SNAPSHOT")
            _, start, snapshot, _ = one_row(connection, command.format(sql.Identifier(self.name)))
            high, low = start.split("/")
            yield int(high, 16) << 32 | int(low, 16), snapshot

    def drop(self) -> bool:
        """False if there was none. The server may take a moment to notice that a killed run has let go of it."""
        deadline = time.monotonic() + _LET_GO_SECONDS
        while (state := self.state()) and state.is_active and time.monotonic() < deadline:
            time.sleep(0.1)
        if state:
            self.connection.execute("select pg_drop_replication_slot(%s)", [self.name])
        return state is not None

    def advance(self, position: int) -> None:
        """Only to where the ledger is already: a slot ahead of the ledger is a gap."""
        for _ in range(2):  # Postgres frees the WAL that it has passed only on its next pass.
            self.connection.execute(
                "select pg_replication_slot_advance(%s, %s::pg_lsn)", [self.name, lsn_text(position)]
            )

    def write_marker(self) -> tuple[int, int]:
        """Commits a transaction that changes nothing. Returns its id, and a position past it that can be read up to."""
        xid, _ = one_row(self.connection, "select pg_current_xact_id()::xid::text, " + _MARKER)
        (end,) = one_row(self.connection, "select (pg_current_wal_flush_lsn() - '0/0')::int8")
        return int(xid), int(end)

    @property
    def skips_empty_transactions(self) -> bool:
        return self.connection.info.server_version >= 150_000

    def peek(self, *, until: int, at_least: int | None = None, with_markers: bool = False) -> sql.Composed:
        """SQL for the messages that wait, in the column `data`. Reading them consumes nothing."""
        options = ["proto_version", "1", "publication_names", self.name]
        if with_markers and self.skips_empty_transactions:
            options += ["messages", "true"]
        return sql.SQL("pg_logical_slot_peek_binary_changes({}, {}, {}, {})").format(
            self.name, lsn_text(until), at_least, sql.SQL(", ").join(map(sql.Literal, options))
        )
