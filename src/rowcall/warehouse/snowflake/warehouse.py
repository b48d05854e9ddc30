"""Hands out sessions on Snowflake.

Snowflake promises that a session sees other sessions' commits only if it began after them. So a write session
begins after the lease is taken, and anew after dbt has worked.
"""

import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from rowcall.config.warehouse import SnowflakeSettings
from rowcall.core.errors import Message, RowcallError
from rowcall.core.names import LEDGER
from rowcall.dbt_project.profile import DbtProfile
from rowcall.dbt_project.snowflake_adapter import before_each_statement
from rowcall.warehouse.interface import LedgerHooks, Session, Warehouse
from rowcall.warehouse.snowflake.check import find_problems
from rowcall.warehouse.snowflake.connection import Connection
from rowcall.warehouse.snowflake.declared import Declarations
from rowcall.warehouse.snowflake.lease import CREATE_LEASE, LEASE, Lease
from rowcall.warehouse.snowflake.session import SnowflakeSession
from rowcall.warehouse.snowflake.sign_in import SignIn, read_sign_in
from rowcall.warehouse.snowflake.statements import only_reads
from rowcall.warehouse.snowflake.swap import Swapper

_IDLE_SECONDS = 60


class SnowflakeWarehouse(Warehouse):
    capabilities = SnowflakeSession.capabilities

    def __init__(self, settings: SnowflakeSettings, root: Path, ledger: LedgerHooks) -> None:
        self._settings, self._root, self._ledger = settings, root, ledger
        self._has_ledger = False
        self._idle: list[tuple[Connection, float]] = []
        """The connection that was last in use, and since when it has not been."""
        weakref.finalize(self, _close, self._idle)

    @contextmanager
    def read(self) -> Iterator[Session]:
        self._open_ledger()
        with self._session(self._reuse()) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        self._open_ledger()
        with self._leased() as session:
            self._ledger.check_format(session)
            yield session

    def only_reads(self, sql: str) -> bool:
        return only_reads(sql)

    def query(self, sql: str) -> pa.Table:
        with self.read() as session:
            return session.arrow(sql)

    def check(self) -> list[str]:
        try:
            with self._session(self._connect()) as session:
                problems = find_problems(session, self._settings)
            if not problems:
                self._open_ledger()
                self.dbt_profile()
        except RowcallError as error:
            return [Message.of(error)]
        return problems

    def dbt_profile(self) -> DbtProfile:
        return self._sign_in.dbt_profile(self._settings)

    @contextmanager
    def lend_to_dbt(self, session: Session) -> Iterator[None]:
        """dbt knows nothing of the lease, so each of its statements is held to it here."""
        assert isinstance(session, SnowflakeSession) and session.lease
        lease = session.lease
        try:
            with before_each_statement(lease.check):
                yield
        finally:
            lease.check()  # dbt reports a lost lease as an error of its own, which no retry would follow.
        session.move_to(self._connect())
        session.future_grants.close_private_schemas()

    @cached_property
    def _sign_in(self) -> SignIn:
        return read_sign_in(self._settings, self._root)

    def _connect(self) -> Connection:
        return Connection(self._sign_in, self._settings.network_timeout)

    def _reuse(self) -> Connection:
        if self._idle and time.monotonic() - self._idle[-1][1] < _IDLE_SECONDS:
            return self._idle.pop()[0]
        return self._connect()

    @contextmanager
    def _session(self, connection: Connection, lease: Lease | None = None) -> Iterator[SnowflakeSession]:
        session = SnowflakeSession(connection, self._ledger, lease)
        try:
            yield session
        except BaseException:
            session.connection.close()  # It may hold a transaction that could not be rolled back.
            raise
        _close(self._idle)
        self._idle.append((session.connection, 0 if session.connection.is_broken else time.monotonic()))

    @contextmanager
    def _leased(self) -> Iterator[SnowflakeSession]:
        lease = Lease(self._reuse(), self._connect, self._settings.lease_timeout)
        with lease.held() as was_abandoned, self._session(self._connect(), lease) as session:
            if was_abandoned:
                Swapper(session, lease, Declarations(session)).tidy_up()
            yield session

    def _open_ledger(self) -> None:
        """Only a ledger that is not whole makes a reader take the lease."""
        if self._has_ledger:
            return
        with self._session(self._reuse()) as session:
            existing = session.relations()
            if LEASE not in existing:
                session.ddl(f"create schema if not exists {LEDGER}")
                session.ddl(CREATE_LEASE)
            is_ready = self._ledger.is_current(session, existing)
        if not is_ready:
            with self._leased() as session:
                session.future_grants.close_private_schemas()  # Before the ledger's schema holds anything.
                self._ledger.open(session)
        self._has_ledger = True


def _close(idle: list[tuple[Connection, float]]) -> None:
    while idle:
        idle.pop()[0].close()
