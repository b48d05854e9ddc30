"""Hands out sessions on Databricks. Each holds one on the landing's DuckDB file, and with it that file's lock."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from uuid import uuid4

import pyarrow as pa

from rowcall.config.project import Project
from rowcall.config.warehouse import DatabricksSettings, DuckDBSettings
from rowcall.core.errors import Message, RowcallError
from rowcall.core.relation import Relation
from rowcall.dbt_project.profile import DbtProfile, without_secrets
from rowcall.warehouse.damage import Salvage
from rowcall.warehouse.databricks.connection import Connection
from rowcall.warehouse.databricks.ownership import Ownership
from rowcall.warehouse.databricks.sandbox import DatabricksSandboxes, create_catalog, drop_catalog
from rowcall.warehouse.databricks.session import DatabricksSession
from rowcall.warehouse.databricks.sql import SCRATCH
from rowcall.warehouse.duckdb import DuckDBWarehouse
from rowcall.warehouse.interface import LedgerHooks, Loading, Purge, Session, Warehouse, WarehouseError
from rowcall.warehouse.scratch import Scratch
from rowcall.warehouse.words import words_of

_READING = {"select", "with", "from", "values", "table", "show", "describe", "desc", "explain", "list"}
_WRITING = {"insert", "update", "delete", "merge"}
_RETENTION = (
    "Databricks keeps what was deleted in each table's earlier versions until VACUUM has run after its retention, "
    "which is 7 days by default. It keeps a dropped table for 7 days, and deletes its files within 30."
)


class DatabricksWarehouse(Warehouse):
    dialect, capabilities = DatabricksSession.dialect, DatabricksSession.capabilities

    def __init__(self, project: Project, settings: DatabricksSettings, ledger: LedgerHooks) -> None:
        self._project, self._settings, self._ledger = project, settings, ledger
        local = DuckDBSettings(type="duckdb", path=settings.file)
        self._landing = DuckDBWarehouse.of(replace(project, warehouse=local), ledger)

    @property
    def database(self) -> str:
        return self._settings.database_name

    @property
    def landing(self) -> DuckDBWarehouse:
        return self._landing

    @contextmanager
    def read(self) -> Iterator[DatabricksSession]:
        with self._landing.read() as local, self._session(local) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[DatabricksSession]:
        with self._landing.write() as local, self._session(local) as session:
            yield session

    @contextmanager
    def write_for_build(self) -> Iterator[DatabricksSession]:
        with self.write() as session:
            session.claim()
            yield session

    @contextmanager
    def _session(self, landing: Loading) -> Iterator[DatabricksSession]:
        with ExitStack() as stack:
            ownership = Ownership(landing, self._ledger, self.database, self._settings.host)
            connection = stack.enter_context(closing(Connection(self._settings.dbt_output)))
            session = DatabricksSession(connection, self.database, ownership, stack)
            session.sees_all_rows = self._settings.sees_all_rows
            yield session

    def delay(self) -> str | None:
        return self._landing.delay()

    def only_reads(self, sql: str) -> bool:
        """Each statement must start as a query. WITH and FROM can start a write too."""
        words = words_of(sql, self.dialect)
        starts = (word for last, word in pairwise([";", *words]) if last == ";")
        return bool(words) and _WRITING.isdisjoint(words) and all(word in _READING or word == ";" for word in starts)

    def query(self, sql: str) -> pa.Table:
        with self.read() as session:
            return session.arrow(sql)

    def check(self) -> list[str]:
        if problems := self._landing.check():
            return problems
        try:
            with self.read() as db:
                db.listed()
                probe = db.schema_name(Relation(f"rowcall_check_{uuid4().hex}", ""))
                try:
                    db.ddl(f"create schema {probe}")
                except WarehouseError as error:
                    grant = f"grant use catalog, create schema on catalog {db.quote(self.database)} to `<principal>`;"
                    return [Message.of(error, f"No schema can be created. Check `catalog`, or run: {grant} ")]
                db.ddl(f"drop schema {probe}")
        except RowcallError as error:
            return [Message.of(error)]
        return []

    @contextmanager
    def scratch(self) -> Iterator[Scratch]:
        own, name = self._settings, f"{self.database}_trial_{uuid4().hex[:8]}"
        settings = own.model_copy(update={"catalog": name, "schema_name": "trial", "path": None, "folder": Path()})
        secrets = self.dbt_profile().environment.values()
        private = {own.host: "<host>", own.http_path: "<http_path>", name: "<catalog>", own.catalog: "<catalog>"}
        private |= {own.client_id or "": "<client_id>"} | dict.fromkeys(secrets, "<secret>")
        create_catalog(own, name)
        try:
            yield Scratch(settings, f"dbt-databricks {version('dbt-databricks')}", private)
        finally:
            drop_catalog(own, name)

    def dbt_profile(self) -> DbtProfile:
        return without_secrets(self._settings.dbt_output)

    @contextmanager
    def lend_to_dbt(self, session: Session) -> Iterator[None]:
        assert isinstance(session, DatabricksSession)
        try:
            yield
        finally:
            session.forget()

    @property
    def sandboxes(self) -> DatabricksSandboxes:
        return DatabricksSandboxes(self._project, self._settings)

    def purge(self, changed: Collection[Relation]) -> Purge:
        """A deletion vector only marks a row, so its file is written anew."""
        purge = self._landing.purge(())
        with self.write() as db:
            db.ddl(f"drop schema if exists {db.schema_name(Relation(SCRATCH, ''))} cascade")
            for table in sorted(db.catalog({each.database for each in changed} - {""}).keys() & {*changed}):
                if table not in db.landing.relations():
                    try:
                        db.connection.run(f"reorg table {db.name(table)} apply (purge)")
                    except WarehouseError as error:
                        purge.left.append(f"The files of {table} may still have the rows. Run REORG on it. {error}")
        purge.done.append(_RETENTION)
        return purge

    def storage_files(self) -> set[Path]:
        return self._landing.storage_files()

    def storage_copies(self) -> list[Path]:
        return self._landing.storage_copies()

    def salvage(self, reconcile: Callable[[Session, Salvage], None]) -> Salvage | None:
        def on_both(local: Session, found: Salvage) -> None:
            with self._session(local.landing) as session:
                reconcile(session, found)

        return self._landing.salvage(on_both)
