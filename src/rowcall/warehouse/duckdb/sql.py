"""Runs statements on DuckDB, and reads its catalog."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, ClassVar
from uuid import uuid4

import duckdb
import pyarrow as pa

from rowcall.core.column_types import ColumnType
from rowcall.core.errors import TransientError
from rowcall.core.redact import shows_damage, without_values
from rowcall.core.relation import Relation
from rowcall.warehouse.damage import WarehouseDamaged
from rowcall.warehouse.duckdb.dialect import DuckDBDialect, column_type
from rowcall.warehouse.duckdb.export import export_column
from rowcall.warehouse.interface import Capabilities, CatalogEntry, ExportColumn, Loading, Parameters, WarehouseError
from rowcall.warehouse.row_digest import Summary, summarise

_MB_FOR_A_COLUMN = 0.55  # An insert holds two blocks of each, which cannot spill.
IN_DATABASE = "lower(database_name) = coalesce(nullif(?, ''), lower(current_database()))"
_RELATIONS = (
    "select database_name as db, schema_name as sc, table_name as name, false as is_view from duckdb_tables()"
    " union all select database_name, schema_name, view_name, true from duckdb_views() where not internal"
)


class DuckDBSql(DuckDBDialect, Loading):
    capabilities = Capabilities(exact_copies=True)
    load_memory: ClassVar[int | None] = 500
    """In MB. Beyond it, work on a load's rows spills to disk. It is lifted where spilling is not enough."""
    _widest = 0
    _limited_by = ""
    """The statement that last set the memory limit."""
    change_token: str | None = None
    """On a file, it stays the same for as long as only Rowcall's write sessions change that."""
    _spellings: Mapping[str, str] = {}
    """The spellings of the names that `catalog` has seen. DuckDB ignores the case of a to z alone."""
    _listings: dict[tuple[str, str], dict[tuple[str, ...], list[Any]]] | None = None
    """What the catalog functions gave, while `same_definitions` lasts."""
    _changing_schema = ""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection

    @cached_property
    def _summaries(self) -> dict[str, Summary]:
        return {}

    @cached_property
    def _databases(self) -> list[str]:
        return self._list_databases()

    def _list_databases(self) -> list[str]:
        """The session's own comes first."""
        query = "select lower(database_name) from duckdb_databases() order by database_name <> current_database()"
        return [name for (name,) in self.rows(query)]

    def before_statement(self) -> None:
        """A session on a file prepares for a checkpoint here."""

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

    def insert(self, table: Relation, rows: Sequence[Mapping[str, object]]) -> None:
        if rows:
            self.connection.register("rowcall_entries", pa.Table.from_pylist(rows))
            self.execute(f"insert into {self.name(table)} by name select * from rowcall_entries")

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        with _translated():
            yield from self.connection.sql(sql).to_arrow_reader(100_000)

    def batches(self, sql: str, schema: pa.Schema, size: int) -> Iterator[pa.RecordBatch]:
        with _translated():
            for batch in self.connection.sql(sql).to_arrow_reader(size):
                yield batch.rename_columns(schema.names).cast(schema)

    @contextmanager
    def scratch_table(self, definition: str) -> Iterator[str]:
        name = f"rowcall_{uuid4().hex}"
        self.ddl(f"create temp table {name} {definition}")
        try:
            yield name
        finally:
            with suppress(duckdb.Error):
                self.connection.execute(f"drop table {name}")

    def keep_order(self) -> None:
        """A session begins without: a large load would take twice the memory, and a rewrite at the checkpoint."""
        self.execute("set preserve_insertion_order = true")

    def limit_memory(self, columns: int) -> None:
        """For work on a table that is so wide. Left alone, DuckDB would keep all that it reads."""
        self._widest = max(self._widest, columns)
        limit = self.load_memory and max(self.load_memory, int(self._widest * _MB_FOR_A_COLUMN))
        if (statement := f"set memory_limit = '{limit}MB'" if limit else "reset memory_limit") != self._limited_by:
            self.execute(statement)
        self._limited_by = statement

    def name(self, relation: Relation) -> str:
        """DuckDB cannot tell a schema from a database of the same name, unless both are named."""
        own = self._databases[0] if relation.schema in self._databases else ""
        parts = (relation.database or own, relation.schema, relation.name)
        return ".".join(self.quote(self._spellings.get(part, part)) for part in parts if part)

    def relations(self) -> set[Relation]:
        rows = self.rows(f"select sc, name from ({_RELATIONS}) where db = current_database()")
        return {Relation(schema.lower(), name.lower()) for schema, name in rows}

    def catalog(
        self, databases: Collection[str] = (), watched: Collection[Relation] = ()
    ) -> dict[Relation, CatalogEntry]:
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
            found.get(Relation(schema, table), {})[name.lower()] = column_type(sql_type)
        return found

    def required_columns(self, table: Relation) -> dict[str, ColumnType]:
        return self._columns_where(table, "not is_nullable")

    def _columns_where(self, table: Relation, condition: str) -> dict[str, ColumnType]:
        rows = sorted(self.listed(table, "duckdb_columns", f"column_index, column_name, data_type, {condition}"))
        return {name.lower(): column_type(sql_type) for _, name, sql_type, is_wanted in rows if is_wanted}

    def listed(self, relation: Relation, function: str, columns: str, name: str = "table_name") -> list[Any]:
        """The rows that a catalog function has about a relation. Each call takes as long as the database has tables."""
        query = f"select lower(schema_name), lower({name}), {columns} from {function}() where {IN_DATABASE}"
        if self._listings is None or relation.schema == self._changing_schema:
            names = [relation.database, relation.schema, relation.name]
            return [row[2:] for row in self.rows(f"{query} and lower(schema_name) = ? and lower({name}) = ?", names)]
        if (key := (query, relation.database)) not in self._listings:
            listing = defaultdict(list)
            for row in self.rows(f"{query} and schema_name <> ?", [relation.database, self._changing_schema]):
                listing[row[:2]].append(row[2:])
            self._listings[key] = listing
        return self._listings[key][relation.schema, relation.name]

    @contextmanager
    def same_definitions(self, *, but_for: str = "") -> Iterator[None]:
        outer = self._listings, self._changing_schema
        self._listings, self._changing_schema = {}, but_for
        try:
            yield
        finally:
            self._listings, self._changing_schema = outer

    def own_database(self) -> str:
        return self._databases[0]

    def query_types(self, rows: str) -> dict[str, str]:
        return {name: kind for name, kind, *_ in self.rows(f"describe from {rows}")}

    def user_functions(self, names: Collection[str]) -> set[str]:
        """A temporary macro or a plugin's function is known only to dbt's connection."""
        built_in = self.rows("select distinct function_name from duckdb_functions() where internal")
        return set(names) - {name.lower() for (name,) in built_in}

    def export_columns(self, table: Relation) -> list[ExportColumn]:
        with _translated():
            found = self.connection.sql(f"from {self.name(table)}")
            types = list(zip(found.columns, found.types, strict=True))
        self.limit_memory(len(types))
        return [export_column(self, name, kind) for name, kind in types]

    def checksum(self, rows: str) -> tuple[int, str]:
        summary = self.summary(rows)
        return summary.count, summary.checksum

    def summary(self, rows: str, checksum: str | None = None) -> Summary:
        """Given their checksum, rows that the session has read are not read again."""
        summary = self._summaries.get(checksum or "") or summarise(self, rows)
        self._summaries[summary.checksum] = summary
        return summary


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        if shows_damage(str(error)):
            raise WarehouseDamaged(str(error)) from None
        if DuckDBSql.load_memory and re.search(r"Out of Memory Error|(failed to|could not) (pin|allocate)", str(error)):
            DuckDBSql.load_memory = None
            raise TransientError("DuckDB ran out of memory. Another try may use all that there is.") from None
        raise WarehouseError(f"DuckDB: {without_values(str(error))}", detail=str(error)) from None
