"""A session on DuckDB: it loads raw tables here, and leaves versions and publishing to their modules."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from uuid import uuid4

import duckdb

from rowcall.core.column_types import ColumnType
from rowcall.core.names import DELETED, MODIFIED, SYNCED
from rowcall.core.relation import Relation
from rowcall.warehouse.duckdb import publish as publishing
from rowcall.warehouse.duckdb import version_store
from rowcall.warehouse.duckdb.sql import DuckDBSql
from rowcall.warehouse.interface import WholeSession
from rowcall.warehouse.spool import Spool


class DuckDBSession(DuckDBSql, WholeSession):
    describe = publishing.describe
    publish = publishing.publish
    restore = publishing.restore
    create_version = version_store.create_version
    version_storage = version_store.version_storage
    unshare_versions = version_store.unshare_versions
    redefine_versions = version_store.redefine_versions
    edit_version = version_store.edit_version
    prune_versions = version_store.prune_versions

    @contextmanager
    def temp_table(self, rows: Spool, columns: Mapping[str, ColumnType]) -> Iterator[str]:
        self.require_no_transaction()
        self.limit_memory(len(columns))
        prefix = f"rowcall_{uuid4().hex}"
        parts = {f"{prefix}_{index}": part for index, part in enumerate(rows.parts())}
        selects = []
        for name, part in parts.items():
            self.connection.register(name, part)
            selects.append(f"select {self._typed(columns, part.schema.names)} from {name}")
        try:
            yield f"({' union all '.join(selects) or f'select {self._typed(columns, [])} where false'})"
        finally:
            with suppress(duckdb.Error):  # After a fatal error, that one is the one to report.
                for name in parts:
                    self.connection.unregister(name)

    def _typed(self, columns: Mapping[str, ColumnType], present: Sequence[str]) -> str:
        return ", ".join(
            f"{self.cast(self.quote(name) if name in present else 'null', column_type)} as {self.quote(name)}"
            for name, column_type in columns.items()
        )

    def column_sql(self, name: str, column_type: ColumnType) -> str:
        """A load gives its rows one value of these. Told so, DuckDB does not try every way to compress them."""
        hint = " using compression rle" if name in (MODIFIED, SYNCED, DELETED) else ""
        return super().column_sql(name, column_type) + hint

    def rebuild(self, table: Relation, select: str) -> None:
        self.ddl(f"create or replace table {self.name(table)} as {select}")

    def move(self, table: Relation, to: Relation) -> None:
        """DuckDB renames a table only within its schema."""
        if table.schema == to.schema:
            self.ddl(f"alter table {self.name(table)} rename to {self.quote(to.name)}")
            return
        with self.transaction():
            self.execute(f"create schema if not exists {self.schema_name(to)}")
            self.execute(f"create table {self.name(to)} as from {self.name(table)}")
            self.execute(f"drop table {self.name(table)}")
