"""Hands out sessions on Snowflake.

Snowflake promises that a session sees other sessions' commits only if it began after them. So a write session
begins after the lease is taken, and anew after dbt has worked.
"""

import time
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import pairwise
from uuid import uuid4

import pyarrow as pa

from rowcall.config.project import Project
from rowcall.config.warehouse import SnowflakeSettings
from rowcall.core.errors import Message, RowcallError, SettingsError
from rowcall.core.names import LEDGER
from rowcall.core.relation import Relation
from rowcall.core.wording import counted
from rowcall.dbt_project.profile import DbtProfile
from rowcall.dbt_project.snowflake_adapter import before_each_statement
from rowcall.warehouse.damage import Salvage
from rowcall.warehouse.interface import LedgerHooks, Purge, Session, Warehouse, WarehouseError
from rowcall.warehouse.scratch import Scratch
from rowcall.warehouse.snowflake.connection import Connection
from rowcall.warehouse.snowflake.declared import Declarations
from rowcall.warehouse.snowflake.lease import CREATE_LEASE, LEASE, Lease
from rowcall.warehouse.snowflake.sandbox import SnowflakeSandboxes
from rowcall.warehouse.snowflake.scratch import scratch_database
from rowcall.warehouse.snowflake.session import SnowflakeSession
from rowcall.warehouse.snowflake.sign_in import SignIn, read_sign_in
from rowcall.warehouse.snowflake.swap import Swapper
from rowcall.warehouse.spool import Spool

_IDLE_SECONDS = 60
_FAIL_SAFE_DAYS = 7
_READING = {"select", "with", "show", "describe", "desc", "explain", "list", "ls", "values"}


class SnowflakeWarehouse(Warehouse):
    dialect, capabilities = SnowflakeSession.dialect, SnowflakeSession.capabilities

    def __init__(self, project: Project, settings: SnowflakeSettings, ledger: LedgerHooks) -> None:
        self._project, self._settings, self._ledger = project, settings, ledger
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

    @staticmethod
    def only_reads(sql: str) -> bool:
        """Snowflake has no read-only connection, so each statement, also of a chain with `->>`, must start as a query.

        WITH can start a procedure's call too.
        """
        import sqlglot
        from sqlglot.errors import TokenError

        with suppress(TokenError):
            tokens = sqlglot.tokenize(sql, "snowflake")
            words = [sql[token.start : token.end + 1].lower() for token in tokens]
            words = [word for word in words if word != "("]
            starts = [word for last, word in pairwise([";", *words]) if last in (";", "->>")]
            is_procedure = ("as", "procedure") in pairwise(words)
            return not is_procedure and all(word in _READING or word == ";" for word in starts)
        return False

    def query(self, sql: str) -> pa.Table:
        with self.read() as session:
            session.enter_dbt_schema()
            return session.arrow(sql)

    def check(self) -> list[str]:
        try:
            with self._session(self._connect()) as session:
                problems = _find_problems(session, self._settings)
            if not problems:
                self._open_ledger()
                self.dbt_profile()
        except RowcallError as error:
            return [Message.of(error)]
        return problems

    def scratch(self) -> AbstractContextManager[Scratch]:
        return scratch_database(self._settings, self._project.root)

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

    @property
    def sandboxes(self) -> SnowflakeSandboxes:
        return SnowflakeSandboxes(self._project, self._settings, self)

    def purge(self, changed: Collection[Relation]) -> Purge:
        with self.read() as db:
            databases = sorted({"", *(table.database for table in changed)})
            views = (db.name(Relation("information_schema", "tables", name)) for name in databases)
            days = max(int(db.value(f"select max(retention_time) from {view}") or 0) for view in views)
        end = datetime.now(UTC) + timedelta(days=days + _FAIL_SAFE_DAYS)
        retention = (
            f"Snowflake keeps what was deleted: Time Travel for up to {counted(days, 'day')}, and Fail-safe for "
            f"{_FAIL_SAFE_DAYS} days more, so until {end:%Y-%m-%d %H:%M} UTC."
        )
        return Purge([retention])

    def salvage(self, reconcile: Callable[[Session, Salvage], None]) -> Salvage | None:
        raise SettingsError(
            f"The target {self._project.target} is on Snowflake, which looks after its own storage: there is no file "
            "to repair. `rowcall resync SOURCE` reads a source again, and `rowcall build --full-refresh` builds anew."
        )

    @cached_property
    def _sign_in(self) -> SignIn:
        return read_sign_in(self._settings, self._project.root)

    def _connect(self) -> Connection:
        return Connection.open(self._sign_in, self._settings.network_timeout)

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


def _find_problems(db: Session, settings: SnowflakeSettings) -> list[str]:
    """Tries what Rowcall needs of an account, and leaves nothing behind.

    Snowflake lets a user sign in with a database or a warehouse that is not theirs, and leaves it unset.
    """
    [(role, database, warehouse)] = db.rows("select current_role(), current_database(), current_warehouse()")
    if not (warehouse or settings.warehouse):
        return ["The user has no default warehouse that the role may use. Name one in `warehouse`."]
    needed = (("database", settings.database, database), ("warehouse", settings.warehouse, warehouse))
    if problems := [
        f"The {kind} {name} does not exist, or the role {role} may not use it. Check `{kind}`, or run: "
        f"grant usage on {kind} {name} to role {role};"
        for kind, name, current in needed
        if not current
    ]:
        return problems
    probe = f"rowcall_check_{uuid4().hex}"
    try:
        db.ddl(f"create schema {probe}")
    except WarehouseError as error:
        grant = f"grant create schema on database {settings.database} to role {role};"
        return [Message.of(error, f"The role {role} cannot create a schema. Run: {grant} ")]
    db.ddl(f"drop schema {probe}")
    try:
        db.ddl(f"create schema if not exists {LEDGER}")
        with db.temp_table(Spool(pa.table({"n": [1]})), {"n": "integer"}):
            return []
    except WarehouseError as error:
        return [Message.of(error, f"The role {role} cannot load rows through the schema {LEDGER}, which it must own. ")]


def _close(idle: list[tuple[Connection, float]]) -> None:
    while idle:
        idle.pop()[0].close()
