"""Hands out sessions on Snowflake.

Snowflake promises that a session sees other sessions' commits only if it began after them. So a write session
begins after the lease is taken, and anew after dbt has worked.
"""

import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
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
from rowcall.warehouse.interface import LedgerHooks, Purge, Session, Warehouse, WarehouseError, WholeSession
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
from rowcall.warehouse.words import words_of

_IDLE_SECONDS = 60
_FAIL_SAFE_DAYS = 7
_READING = {"select", "with", "show", "describe", "desc", "explain", "list", "ls", "values"}
_SHARED: ContextVar[dict[str, SnowflakeSession] | None] = ContextVar("shared", default=None)
"""Within `sharing_reads`: the read session of each target."""


class SnowflakeWarehouse(Warehouse):
    dialect, capabilities = SnowflakeSession.dialect, SnowflakeSession.capabilities

    def __init__(self, project: Project, settings: SnowflakeSettings, ledger: LedgerHooks) -> None:
        self._project, self._settings, self._ledger = project, settings, ledger
        self._idle: list[tuple[Connection, float]] = []
        """The connection that was last in use, and since when it has not been."""
        weakref.finalize(self, _close, self._idle)

    @property
    def landing(self) -> "SnowflakeWarehouse":
        return self

    @contextmanager
    def read(self) -> Iterator[WholeSession]:
        """Only a ledger that is not whole makes a reader take the lease."""
        shared = _SHARED.get()
        if shared and (session := shared.get(self._project.target)):
            yield session
            return
        with self._session(self._reuse(), is_kept=shared is not None) as session:
            if not session.read_ledger():
                with self.write():
                    pass
                session.move_to(self._connect())
                session.read_ledger()
            if shared is not None:
                shared[self._project.target], session.answers = session, {}
            yield session

    def write_for_build(self) -> AbstractContextManager[WholeSession]:
        return self.write(reads_all=True)

    @contextmanager
    def write(self, *, reads_all: bool = False) -> Iterator[SnowflakeSession]:
        _end_sharing()
        with ExitStack() as stack:
            try:
                lease, was_abandoned = stack.enter_context(self._leased())
            except WarehouseError:
                self._create_lease()
                lease, was_abandoned = stack.enter_context(self._leased())
            session = stack.enter_context(self._session(self._connect(), lease))
            if not session.read_ledger(reads_all=reads_all):
                self._open_ledger(session)
            if was_abandoned:
                Swapper(session, lease, Declarations(session)).tidy_up()
            try:
                yield session
            except BaseException:
                with suppress(RowcallError):  # Then the next holder goes on from the journal.
                    _finish(session)
                raise
            _finish(session)

    @contextmanager
    def write_by_hand(self) -> Iterator[WholeSession]:
        with self.write() as session:
            session.write_ledger()
            session.stop_caching()
            yield session

    @contextmanager
    def sharing_reads(self) -> Iterator[None]:
        token = _SHARED.set({})
        try:
            yield
        finally:
            _end_sharing()
            _SHARED.reset(token)

    @staticmethod
    def only_reads(sql: str) -> bool:
        """Snowflake has no read-only connection, so each statement, also of a chain with `->>`, must start as a query.

        WITH can start a procedure's call too.
        """
        words = words_of(sql, "snowflake")
        starts = [word for last, word in pairwise([";", *words]) if last in (";", "->>")]
        is_procedure = ("as", "procedure") in pairwise(words)
        return bool(words) and not is_procedure and all(word in _READING or word == ";" for word in starts)

    def query(self, sql: str) -> pa.Table:
        with self.read() as session:
            session.enter_dbt_schema()
            return session.arrow(sql)

    def check(self) -> list[str]:
        try:
            with self._session(self._connect()) as session:
                problems = _find_problems(session, self._settings)
            if not problems:
                with self.read():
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
        lease, has_worked, lock = session.lease, threading.Event(), threading.Lock()

        def prepare() -> None:
            lease.check()
            with lock:
                if not has_worked.is_set():
                    session.save_journal()
                    has_worked.set()

        try:
            with before_each_statement(prepare):
                yield
        finally:
            lease.check()  # dbt reports a lost lease as an error of its own, which no retry would follow.
        if has_worked.is_set():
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
            "to repair. `rowcall resync SOURCE` reads a source again, and `rowcall build --full-refresh` rebuilds."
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
    def _session(
        self, connection: Connection, lease: Lease | None = None, *, is_kept: bool = False
    ) -> Iterator[SnowflakeSession]:
        session = SnowflakeSession(connection, self._ledger, lease)
        try:
            yield session
        except BaseException:
            _end_sharing()
            _end(session)  # It may hold a transaction that could not be rolled back.
            raise
        if session.scratch:
            _end(session)
        elif not is_kept:
            session.stop_caching()
            _close(self._idle)
            self._idle.append((session.connection, 0 if session.connection.is_broken else time.monotonic()))

    @contextmanager
    def _leased(self) -> Iterator[tuple[Lease, bool]]:
        """Also gives whether the last holder never let go."""
        lease = Lease(self._reuse(), self._connect, self._settings.lease_timeout)
        with lease.held() as was_abandoned:
            yield lease, was_abandoned

    def _create_lease(self) -> None:
        with self._session(self._reuse()) as session:
            if LEASE not in session.relations():
                session.ddl(f"create schema if not exists {LEDGER}")
                session.ddl(CREATE_LEASE)

    def _open_ledger(self, session: SnowflakeSession) -> None:
        session.future_grants.close_private_schemas()  # Before the ledger's schema holds anything.
        if "journal" not in session.columns(LEASE):
            session.ddl(f"alter table {LEASE} add column journal varchar")
        self._ledger.open(session)
        if not session.read_ledger():
            raise RowcallError(f"The role cannot read every table of the schema {LEDGER}, which it must own.")


def _finish(session: SnowflakeSession) -> None:
    session.streams.close()
    session.write_ledger(releases=True)


def _end(session: SnowflakeSession) -> None:
    session.stop_caching()
    session.connection.close()


def _end_sharing() -> None:
    shared = _SHARED.get() or {}
    while shared:
        _end(shared.popitem()[1])


def _find_problems(db: WholeSession, settings: SnowflakeSettings) -> list[str]:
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
