"""Runs statements on Databricks, and reads its catalog. What it has read of a table is kept until that is written."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from itertools import groupby
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from rowcall.core.column_types import ColumnType, decimal_size
from rowcall.core.errors import RowcallError
from rowcall.core.names import LEDGER
from rowcall.core.relation import Relation
from rowcall.warehouse.databricks.connection import Connection
from rowcall.warehouse.databricks.dialect import DatabricksDialect, column_type, stored_type
from rowcall.warehouse.databricks.ownership import Ownership
from rowcall.warehouse.interface import (
    LARGE_TABLE_ROWS,
    Capabilities,
    CatalogEntry,
    Loading,
    Parameters,
    Sql,
    WarehouseError,
)
from rowcall.warehouse.row_digest import Summary, summarise
from rowcall.warehouse.spool import Spool

SCRATCH = "rowcall_scratch"
TABLES_AT_ONCE = 100
_END = "rowcall__end"
_FETCHED_AS_THEY_ARE = ("text", "integer", "float", "boolean", "date", "timestamp", "timestamptz", "binary")


@dataclass(frozen=True)
class Listed:
    kind: str
    """Unity Catalog's `table_type`."""
    is_delta: bool = True
    path: str | None = None
    altered: str | None = None
    """When its definition was changed last. A write need not move it."""

    @property
    def is_view(self) -> bool:
        return self.kind.endswith("VIEW")

    @property
    def has_history(self) -> bool:
        return self.is_delta and self.kind.startswith(("MANAGED", "EXTERNAL", "STREAMING"))


class DatabricksSql(DatabricksDialect, Sql):
    capabilities = Capabilities(star_replace=False, is_remote=True, separate_landing=True)

    def __init__(self, connection: Connection, database: str, ownership: Ownership, stack: ExitStack) -> None:
        """`stack` ends with the session."""
        self.connection, self.database, self.ownership, self._stack = connection, database, ownership, stack
        self._listed: dict[str, dict[Relation, Listed]] = {}
        self._entries: dict[Relation, CatalogEntry] = {}
        self._types: dict[str, dict[str, str]] = {}
        self._summaries: dict[str, Summary] = {}
        self._fetched: dict[object, Relation] = {}
        self.scratch_tables: set[Relation] = set()
        """Its own. Any other in their schema was left by a kill."""

    @property
    def landing(self) -> Loading:
        return self.ownership.landing

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.landing.transaction():
            yield

    def joined_transaction(self) -> AbstractContextManager[None]:
        return self.landing.joined_transaction()

    def forget(self) -> None:
        """Anything may have been written."""
        for kept in (self._listed, self._entries, self._types, self._summaries, self._fetched):
            kept.clear()

    def forget_rows_of(self, table: Relation) -> None:
        self._entries.pop(table, None)
        self._types.pop(self.name(table), None)
        self._summaries.pop(self.name(table), None)
        self._fetched.clear()

    def write(self, table: Relation, sql: str, result: Listed | None) -> None:
        """Runs a statement that changes this one table or view, after which it is `result`."""
        listed = self.listed(table.database)
        try:
            if result and not any(other.schema == table.schema for other in listed):
                self.connection.run(f"create schema if not exists {self.schema_name(table)}")
            self.connection.run(sql)
        except RowcallError:
            self.forget()
            raise
        self.forget_rows_of(table)
        listed.pop(table, None)
        listed |= {table: result} if result else {}

    def execute(self, sql: str, parameters: Parameters = ()) -> int:
        self.forget()
        result = self.connection.run(sql, parameters).to_pylist()
        return int(result[0].get("num_affected_rows") or 0) if result else 0

    def rows(self, sql: str, parameters: Parameters = ()) -> list[tuple[Any, ...]]:
        return list(zip(*(column.to_pylist() for column in self.connection.run(sql, parameters).columns), strict=True))

    def arrow(self, sql: str, parameters: Parameters = ()) -> pa.Table:
        table = self.connection.run(sql, parameters)
        return table.rename_columns([name.lower() for name in table.column_names])

    def own_database(self) -> str:
        return self.database

    def name(self, relation: Relation) -> str:
        return ".".join(
            map(self.quote, filter(None, (relation.database or self.database, relation.schema, relation.name)))
        )

    @contextmanager
    def scratch_table(self, definition: str) -> Iterator[str]:
        name = self.name(table := Relation(SCRATCH, f"t_{uuid4().hex}"))
        self.scratch_tables.add(table)
        self.write(table, f"create table {name} {definition}", Listed("MANAGED"))
        try:
            yield name
        finally:
            with suppress(RowcallError):  # Then the next build drops it.
                self.write(table, f"drop table if exists {name}", None)

    @contextmanager
    def temp_table(self, rows: Spool, columns: Mapping[str, ColumnType]) -> Iterator[str]:
        """The rows travel as a file, since the history of queries would keep a literal or a parameter."""
        volume, file = Relation(SCRATCH, "uploads"), BytesIO()
        pq.write_table(pa.Table.from_batches(list(rows.batches())), file)
        self.connection.run(f"create schema if not exists {self.schema_name(volume)}")
        self.connection.run(f"create volume if not exists {self.name(volume)}")
        path = f"/Volumes/{self.database}/{volume.schema}/{volume.name}/{uuid4().hex}.parquet"
        typed = ", ".join(f"{self.cast(self.quote(n), kind)} as {self.quote(n)}" for n, kind in columns.items())
        with ExitStack() as stack:
            self.connection.put(BytesIO(file.getvalue()), self.literal(path))
            try:
                name = stack.enter_context(self.scratch_table(f"as select {typed} from parquet.{self.quote(path)}"))
            finally:
                self.connection.remove(self.literal(path))
            yield name

    def fetch(self, table: Relation, columns: Collection[str] = ()) -> Relation:
        if table in self.landing.relations():
            return table
        if (key := (table, frozenset(columns))) not in self._fetched:
            every = self.columns(table)
            self._fetched[key] = self._download(table, {n: every[n] for n in every if n in columns} or every)
        return self._fetched[key]

    def _download(self, table: Relation, columns: Mapping[str, ColumnType]) -> Relation:
        kinds = {n: k if k in _FETCHED_AS_THEY_ARE or decimal_size(k) else "text" for n, k in columns.items()}
        values = (
            f"to_json({self.quote(n)})" if k == "json" else self.cast(self.quote(n), kinds[n])
            for n, k in columns.items()
        )
        with Spool() as rows:
            for part in self.connection.stream(f"select {', '.join(values) or '*'} from {self.name(table)}"):
                rows.append(part.rename_columns(list(kinds)))
            with self.landing.temp_table(rows, kinds) as given:
                name = self._stack.enter_context(self.landing.scratch_table(f"as select * from {given}"))
        return Relation("main", name, "temp")

    def listed(self, database: str = "") -> dict[Relation, Listed]:
        """Every table and view of a catalog, with Rowcall's marker and scratch tables. Empty if it is out of reach."""
        if database not in self._listed:
            found = {
                Relation(schema.lower(), name.lower(), database): Listed(kind, form == "DELTA", path, altered)
                for schema, name, kind, form, path, altered in self.rows(
                    "select table_schema, table_name, table_type, data_source_format, storage_path,"
                    " cast(last_altered as string) from system.information_schema.tables"
                    f" where table_catalog = {self.literal(database or self.database)}"
                    " and table_schema <> 'information_schema'"
                )
            }
            if not database:
                self.ownership.check(found)
            self._listed[database] = found
        return self._listed[database]

    def relations(self) -> set[Relation]:
        return set(self.catalog())

    def catalog(
        self, databases: Collection[str] = (), watched: Collection[Relation] = ()
    ) -> dict[Relation, CatalogEntry]:
        listed = {
            relation: each
            for database in ("", *databases)
            for relation, each in self.listed(database).items()
            if relation.schema not in (LEDGER, SCRATCH)
        }
        unknown = sorted(t for t in watched if t in listed and listed[t].has_history and t not in self._entries)
        for start in range(0, len(unknown), TABLES_AT_ONCE):
            self._read_last_commits(unknown[start : start + TABLES_AT_ONCE])
        return {
            relation: self._entries.get(relation) or CatalogEntry(each.is_view, each.altered if each.is_view else None)
            for relation, each in listed.items()
        }

    def _read_last_commits(self, tables: Sequence[Relation]) -> None:
        """A table's change token is its last commit. Delta counts rows by its log, and reads none."""
        selects = (
            f"select {place}, concat(cast(version as string), ' ', cast(unix_millis(timestamp) as string)),"
            f" (select count(*) from {name}) from (describe history {name} limit 1)"
            for place, name in enumerate(map(self.name, tables))
        )
        try:
            for place, token, count in self.rows(" union all ".join(selects)):
                self._entries[tables[place]] = CatalogEntry(False, token, count >= LARGE_TABLE_ROWS)
        except WarehouseError:  # One that may not be read holds up no other.
            if len(tables) == 1:
                self._entries[tables[0]] = CatalogEntry(False, None)
                return
            self._read_last_commits(tables[: len(tables) // 2])
            self._read_last_commits(tables[len(tables) // 2 :])

    def columns(self, table: Relation) -> dict[str, ColumnType]:
        types = self.query_types(self.name(table)) if table in self.listed(table.database) else {}
        return {name.lower(): column_type(kind) for name, kind in types.items()}

    def columns_of(self, tables: Collection[Relation]) -> dict[Relation, dict[str, ColumnType]]:
        self.query_types_of([self.name(table) for table in tables if table in self.listed()])
        return super().columns_of(tables)

    def query_types(self, rows: str) -> dict[str, str]:
        return self.query_types_of([rows])[0]

    def query_types_of(self, every: Sequence[str]) -> list[dict[str, str]]:
        """One query is described, and never run. It has the columns of each table, and one that marks their end."""
        unknown = [rows for rows in dict.fromkeys(every) if rows not in self._types]
        found: dict[str, dict[str, str]] = {}
        for start in range(0, len(unknown), TABLES_AT_ONCE):
            some = unknown[start : start + TABLES_AT_ONCE]
            query = ", ".join(f"(select *, 0 as {_END} from {rows}) as t{place}" for place, rows in enumerate(some))
            runs = groupby(self.rows(f"describe query select * from {query}"), key=lambda column: column[0] == _END)
            types = ({name: stored_type(kind) for name, kind, *_ in run} for is_end, run in runs if not is_end)
            found |= dict(zip(some, types, strict=True))
        self._types |= {rows: types for rows, types in found.items() if rows.startswith(self.quote_mark)}
        return [found.get(rows) or self._types[rows] for rows in every]

    def user_functions(self, names: Collection[str]) -> set[str]:
        return set(names) - {name.lower() for (name,) in self.rows("show system functions")}

    def checksum(self, rows: str) -> tuple[int, str]:
        summary = self._summaries.get(rows) or summarise(self, rows)
        return summary.count, summary.checksum
