"""A session on DuckDB."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, ClassVar
from uuid import uuid4

import duckdb
import pyarrow as pa

from rowcall.core.column_types import ColumnType
from rowcall.core.errors import TransientError
from rowcall.core.names import DELETED, MODIFIED, SYNCED, quoted
from rowcall.core.redact import shows_damage, without_values
from rowcall.core.relation import Relation
from rowcall.warehouse.damage import WarehouseDamaged
from rowcall.warehouse.duckdb import version_store
from rowcall.warehouse.duckdb.publish import describe, place
from rowcall.warehouse.interface import (
    Capabilities,
    CatalogEntry,
    DeltaBase,
    Parameters,
    Placement,
    Session,
    WarehouseError,
)
from rowcall.warehouse.row_digest import Summary, summarise
from rowcall.warehouse.spool import Spool

_SQL_TYPES = {"text": "VARCHAR", "integer": "BIGINT", "float": "DOUBLE", "binary": "BLOB"}
_COLUMN_TYPES = {sql: ours for ours, sql in _SQL_TYPES.items()} | {"TIMESTAMP WITH TIME ZONE": "timestamptz"}
_MB_FOR_A_COLUMN = 0.55  # An insert holds two blocks of each, which cannot spill.
_RELATIONS = (
    "select database_name as db, schema_name as sc, table_name as name, false as is_view from duckdb_tables()"
    " union all select database_name, schema_name, view_name, true from duckdb_views() where not internal"
)


class DuckDBSession(Session):
    dialect = "duckdb"
    capabilities = Capabilities(exact_copies=True)
    load_memory: ClassVar[int | None] = 500
    """In MB. Beyond it, work on a load's rows spills to disk. It is lifted where spilling is not enough."""
    _widest = 0
    _limited_by = ""
    """The statement that last set the memory limit."""
    change_token: str | None = None
    """For a session on a file."""
    _spellings: Mapping[str, str] = {}
    """Of the names that `catalog` has seen. DuckDB ignores the case of a to z alone."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection
        self._list_databases()

    @cached_property
    def _summaries(self) -> dict[str, Summary]:
        return {}

    def _list_databases(self) -> None:
        """The session's own comes first."""
        query = "select lower(database_name) from duckdb_databases() order by database_name <> current_database()"
        self._databases: list[str] = [name for (name,) in self.rows(query)]

    def before_statement(self) -> None:
        """For a session on a file."""

    def execute(self, sql: str, parameters: Parameters = ()) -> int:
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows and isinstance(rows[0][0], int) else 0

    def rows(self, sql: str, parameters: Parameters = ()) -> list[tuple[Any, ...]]:
        with _translated():
            self.before_statement()
            return self.connection.execute(sql, parameters).fetchall()

    def arrow(self, sql: str, parameters: Parameters = ()) -> pa.Table:
        with _translated():
            self.before_statement()
            result = self.connection.sql(sql, params=parameters or None)
            table = pa.table({}) if result is None else result.to_arrow_table()
        return table.rename_columns([name.lower() for name in table.column_names])

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        with _translated():
            yield from self.connection.sql(sql).to_arrow_reader(100_000)

    def batches(self, sql: str, schema: pa.Schema, size: int) -> Iterator[pa.RecordBatch]:
        with _translated():
            for batch in self.connection.sql(sql).to_arrow_reader(size):
                yield batch.rename_columns(schema.names).cast(schema)

    def types(self, table: Relation) -> list[tuple[str, Any]]:
        """Each column's name as it is stored, with DuckDB's own type."""
        with _translated():
            found = self.connection.sql(f"from {self.name(table)}")
            return list(zip(found.columns, found.types, strict=True))

    def keep_order(self) -> None:
        """A session begins without: a large load would take twice the memory, and a rewrite at the checkpoint."""
        self.execute("set preserve_insertion_order = true")

    def quote(self, name: str) -> str:
        return quoted(name)

    def type_sql(self, column_type: ColumnType) -> str:
        return _SQL_TYPES.get(column_type, column_type.upper())

    def column_sql(self, name: str, column_type: ColumnType) -> str:
        """A load gives its rows one value of these. Told so, DuckDB does not try every way to compress them."""
        hint = " using compression rle" if name in (MODIFIED, SYNCED, DELETED) else ""
        return super().column_sql(name, column_type) + hint

    def cast(self, expression: str, column_type: ColumnType, *, or_null: bool = False) -> str:
        return f"{'try_cast' if or_null else 'cast'}({expression} as {self.type_sql(column_type)})"

    def add_microseconds(self, time: str, count: str) -> str:
        return f"make_timestamp(epoch_us({time}) + {count})"

    def uncollated(self, text: str) -> str:
        return f"decode(encode({text}))"

    def sha256(self, text: str) -> str:
        return f"sha256({text})"

    def relations(self) -> set[Relation]:
        rows = self.rows(f"select sc, name from ({_RELATIONS}) where db = current_database()")
        return {Relation(schema.lower(), name.lower()) for schema, name in rows}

    def columns(self, table: Relation) -> dict[str, ColumnType]:
        return self._columns_where(table, "true")

    def columns_of(self, tables: Collection[Relation]) -> dict[Relation, dict[str, ColumnType]]:
        """One question takes as long as the database has tables, so all are asked for at once."""
        if len(tables) < 2:
            return super().columns_of(tables)
        found: dict[Relation, dict[str, ColumnType]] = {table: {} for table in tables}
        for schema, table, name, sql_type in self.rows(
            "select lower(schema_name), lower(table_name), column_name, data_type from duckdb_columns()"
            " where database_name = current_database() and lower(table_name) in (select unnest(?))"
            " order by column_index",
            [[table.name for table in tables]],
        ):
            found.get(Relation(schema, table), {})[name.lower()] = _COLUMN_TYPES.get(sql_type, sql_type.lower())
        return found

    def required_columns(self, table: Relation) -> dict[str, ColumnType]:
        return self._columns_where(table, "not is_nullable")

    def _columns_where(self, table: Relation, condition: str) -> dict[str, ColumnType]:
        rows = self.rows(
            f"select column_name, data_type from duckdb_columns() where {condition}"
            " and lower(database_name) = coalesce(nullif(?, ''), lower(current_database()))"
            " and lower(schema_name) = ? and lower(table_name) = ? order by column_index",
            [table.database, table.schema, table.name],
        )
        return {name.lower(): _COLUMN_TYPES.get(sql_type, sql_type.lower()) for name, sql_type in rows}

    def insert(self, table: Relation, rows: Sequence[Mapping[str, object]]) -> None:
        if rows:
            self.connection.register("rowcall_entries", pa.Table.from_pylist(rows))
            self.execute(f"insert into {self.name(table)} by name select * from rowcall_entries")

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

    def limit_memory(self, columns: int) -> None:
        """For work on a table that is so wide. Left alone, DuckDB would keep all that it reads."""
        self._widest = max(self._widest, columns)
        limit = self.load_memory and max(self.load_memory, int(self._widest * _MB_FOR_A_COLUMN))
        if (statement := f"set memory_limit = '{limit}MB'" if limit else "reset memory_limit") != self._limited_by:
            self.execute(statement)
        self._limited_by = statement

    @contextmanager
    def scratch_table(self, definition: str) -> Iterator[str]:
        name = f"rowcall_{uuid4().hex}"
        self.ddl(f"create temp table {name} {definition}")
        try:
            yield name
        finally:
            with suppress(duckdb.Error):
                self.connection.execute(f"drop table {name}")

    def _typed(self, columns: Mapping[str, ColumnType], present: Sequence[str]) -> str:
        return ", ".join(
            f"{self.cast(self.quote(name) if name in present else 'null', column_type)} as {self.quote(name)}"
            for name, column_type in columns.items()
        )

    def rebuild(self, table: Relation, select: str) -> None:
        self.ddl(f"create or replace table {self.name(table)} as {select}")

    def catalog(self, databases: Collection[str] = ()) -> dict[Relation, CatalogEntry]:
        schemas = "select database_name, schema_name, null, null from duckdb_schemas()"
        rows = self.rows(
            "select if(db = current_database(), '', lower(db)), lower(sc), lower(name), sc, name, is_view"
            f" from ({_RELATIONS} union all {schemas})"
        )
        names = (pair for _, *lower, schema, name, _ in rows for pair in zip(lower, (schema, name), strict=True))
        self._spellings = {lower: name for lower, name in names if name and not name.isascii()}
        return {
            Relation(schema, name, other): CatalogEntry(is_view, None if other else self.change_token)
            for other, schema, name, _, _, is_view in rows
            if name is not None and (not other or other in databases)
        }

    def checksum(self, rows: str) -> tuple[int, str]:
        summary = self.summary(rows)
        return summary.count, summary.checksum

    def query_types(self, rows: str) -> dict[str, str]:
        return {name: kind for name, kind, *_ in self.rows(f"describe from {rows}")}

    def summary(self, rows: str, checksum: str | None = None) -> Summary:
        """Given their checksum, rows that the session has read are not read again."""
        summary = self._summaries.get(checksum or "") or summarise(self, rows)
        self._summaries[summary.checksum] = summary
        return summary

    def describe(self, relation: Relation, schemas: Mapping[str, str] | None = None, *, as_table: bool = False) -> str:
        return describe(self, relation, schemas or {}, as_table=as_table)

    def create_version(self, copy: Relation, origin: Relation, since: DeltaBase | None = None) -> None:
        if not (since and version_store.keep_changes(self, copy, origin, since)):
            version_store.keep_whole(self, copy, origin)

    def version_storage(self) -> dict[Relation, set[Relation]]:
        return version_store.parts(self)

    def unshare_versions(self, copies: Collection[Relation]) -> None:
        version_store.make_whole(self, copies)

    def edit_version(self, copy: Relation, edit: Callable[[Relation], None]) -> dict[Relation, tuple[int, str]]:
        return version_store.edit_rows(self, copy, edit)

    def prune_versions(self, copies: Collection[Relation]) -> None:
        version_store.drop_others(self, copies)

    def publish(self, placements: Sequence[Placement], dropped: Sequence[Relation] = (), *, together: bool) -> None:
        place(self, placements, dropped, keeps_references=True)

    def restore(self, placements: Sequence[Placement], dropped: Sequence[Relation] = ()) -> None:
        place(self, placements, dropped, keeps_references=False)

    def name(self, relation: Relation) -> str:
        """DuckDB cannot tell a schema from a database of the same name, unless both are named."""
        own = self._databases[0] if relation.schema in self._databases else ""
        parts = (relation.database or own, relation.schema, relation.name)
        return ".".join(self.quote(self._spellings.get(part, part)) for part in parts if part)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        if shows_damage(str(error)):
            raise WarehouseDamaged(str(error)) from None
        if DuckDBSession.load_memory and re.search(
            r"Out of Memory Error|(failed to|could not) (pin|allocate)", str(error)
        ):
            DuckDBSession.load_memory = None
            raise TransientError("DuckDB ran out of memory. Another try may use all that there is.") from None
        raise WarehouseError(f"DuckDB: {without_values(str(error))}", detail=str(error)) from None
