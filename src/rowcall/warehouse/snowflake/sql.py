"""Runs statements on Snowflake, and reads its catalog."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any
from uuid import uuid4

import pyarrow as pa
from snowflake.connector.constants import FIELD_ID_TO_NAME

from rowcall.core.column_types import ColumnType
from rowcall.core.digest import digest
from rowcall.core.errors import RowcallError
from rowcall.core.names import LEDGER, quoted
from rowcall.core.relation import Relation
from rowcall.warehouse.arrow_types import arrow_type
from rowcall.warehouse.interface import (
    LARGE_TABLE_ROWS,
    Capabilities,
    CatalogEntry,
    ExportColumn,
    LedgerHooks,
    Parameters,
    WarehouseError,
)
from rowcall.warehouse.row_digest import summarise
from rowcall.warehouse.snowflake import dialect
from rowcall.warehouse.snowflake.catalog import VIEW, Catalog
from rowcall.warehouse.snowflake.change_streams import ChangeStreams
from rowcall.warehouse.snowflake.column_names import ColumnNames
from rowcall.warehouse.snowflake.connection import Connection
from rowcall.warehouse.snowflake.dialect import Address
from rowcall.warehouse.snowflake.grants import FutureGrants
from rowcall.warehouse.snowflake.lease import Lease
from rowcall.warehouse.snowflake.read_ahead import ReadAhead, in_parts, in_threads
from rowcall.warehouse.snowflake.transactions import Transactions

_CHANGES_ROWS = re.compile(r"\s*(insert|update|delete|merge|truncate)\b", re.IGNORECASE)
_ENTERS_A_DATABASE = re.compile(r"\s*create\s+(or\s+replace\s+)?(transient\s+)?schema\s[^.]*\.", re.IGNORECASE)
"""A new schema becomes the current one, and so does its database."""
_IS_SESSIONS_OWN = re.compile(rf"create temporary |drop table if exists {LEDGER}\.scratch_")
_SCRATCH_TABLES = 4
_NEXT_TABLE = "rowcall: next table"
_MAKES_OWN_SCHEMA = re.compile(rf'create schema if not exists (\S+\.)?"?{LEDGER}_', re.IGNORECASE)


@dataclass(frozen=True)
class _Column:
    stored_name: str
    type: ColumnType
    length: int | None


class SnowflakeSql(Transactions):
    capabilities = Capabilities(external_stages=True, cortex=True, functions_beside_views=True, is_remote=True)

    def __init__(self, connection: Connection, ledger: LedgerHooks, lease: Lease | None = None) -> None:
        super().__init__(connection, ledger, lease)
        self._uploads: str | None = None
        self._columns: dict[Relation, dict[str, _Column]] = {}
        self.column_names = ColumnNames(self, ledger)
        self.objects = Catalog(self)
        self.future_grants = FutureGrants(self, self.objects)
        self.streams = ChangeStreams(self, ledger, self.unseen_ddl)
        self.ahead = ReadAhead(self, self.streams)
        self._waiting: list[str] | None = None
        self.answers: dict[tuple[object, ...], list[Any]] | None = None
        """In a read session that several readers share: the rows of each query, which is sent only once."""
        self.scratch: list[str] = []
        """The temporary tables that are done with. A write session's go with its connection."""

    def read_ledger(self, *, reads_all: bool = False) -> bool:
        if (is_current := super().read_ledger(reads_all=reads_all)) and self.facts:
            self.objects.database = self.facts.database
        return is_current

    def forget_columns(self) -> None:
        self._columns = {}

    def move_to(self, connection: Connection) -> None:
        """Goes on in a new connection, after dbt has worked."""
        self.connection.close()
        self.connection, self._uploads, self._columns = connection, None, {}
        self.scratch = []
        self._forget_readings()
        self.objects.outdate()

    def execute(self, sql: str, parameters: Parameters = ()) -> int:
        changes_rows = _CHANGES_ROWS.match(sql)
        if changes_rows and self.lease and not self.in_transaction:
            with self.transaction():
                return self.execute(sql, parameters)
        names_the_ledger = self._before(sql)
        if self.in_transaction:
            self._begin()
        if not _IS_SESSIONS_OWN.match(sql):
            self.save_journal()
            self._forget_readings()
        database = self.objects.database if _ENTERS_A_DATABASE.match(sql) else None
        count = self._send(sql, parameters)
        if database:
            self._send(f"use database {quoted(database)}")
        if names_the_ledger and self.cache:
            self.cache.forget()
        return count if changes_rows else 0

    def enter_dbt_schema(self) -> None:
        self.connection.return_to_schema()

    def ddl(self, sql: str) -> None:
        self.require_no_transaction()
        if self.lease:
            self.column_names.save()
            if not self.save_journal():
                self.lease.renew()
        self._columns = {}
        self.execute(sql)
        if self.lease and _MAKES_OWN_SCHEMA.match(sql):
            self.future_grants.close_private_schemas()

    def unseen_ddl(self, sql: str, *, may_wait: bool = False) -> None:
        """Makes or drops something that nobody reads and the ledger does not name, so no commit must come first.

        With `may_wait`, it runs when the block of `side_by_side` ends.
        """
        self.require_no_transaction()
        if may_wait and self._waiting is not None:
            self._waiting.append(sql)
            return
        if self.lease:
            self.lease.check()
        self._send(sql)

    @contextmanager
    def side_by_side(self) -> Iterator[None]:
        self._waiting = waiting = list[str]()
        try:
            yield
        finally:
            self._waiting = None
        in_threads(self.unseen_ddl, waiting)

    def last_write(self, rows: str) -> str | None:
        return str(self.value(f"select system$last_change_commit_time({dialect.literal(rows)})") or "") or None

    def rows(self, sql: str, parameters: Parameters = ()) -> list[tuple[Any, ...]]:
        if sql == "select current_role()" and self.facts:
            return [(self.facts.role,)]
        if sql in self.ahead.values:
            return [(self.ahead.values[sql],)]
        self._before(sql)
        if self.answers is None:
            return self._fetch(sql, parameters)
        if (key := (sql, *parameters)) not in self.answers:
            self.answers[key] = self._fetch(sql, parameters)
        return list(self.answers[key])

    @contextmanager
    def computing_as(self, compute: str | None) -> Iterator[None]:
        own = compute and self.value("select current_warehouse()")
        if not own or str(compute).upper() == own:
            yield
            return
        self._send(f"use warehouse identifier({dialect.literal(str(compute))})")
        try:
            yield
        finally:
            self._send(f"use warehouse {quoted(own)}")

    def _forget_readings(self) -> None:
        self.ahead = ReadAhead(self, self.streams)
        self.objects.forget_listings()

    def arrow(self, sql: str, parameters: Parameters = ()) -> pa.Table:
        """The connector's own Arrow tables vary in type with the values, and hold decimals as floats."""
        if sql in self.ahead.tables:
            return self.ahead.tables[sql]
        self._before(sql)
        with self.connection.run(sql, parameters) as cursor:
            rows, fields = cursor.fetchall(), cursor.description
        kinds = [dialect.column_type(FIELD_ID_TO_NAME[f.type_code], f.precision, f.scale) for f in fields]
        arrays = [_array([row[place] for row in rows], kind) for place, kind in enumerate(kinds)]
        return pa.table(arrays, names=[field.name.lower() for field in fields])

    def batches(self, sql: str, schema: pa.Schema, size: int) -> Iterator[pa.RecordBatch]:
        self._before(sql)
        return self.connection.batches(sql, schema, size)

    @contextmanager
    def scratch_table(self, definition: str) -> Iterator[str]:
        """Temporary, so that Snowflake drops it even if the worker dies. Runs DDL."""
        self.require_no_transaction()
        name = scratch_name()
        self.execute(f"create temporary table {name} {definition}")
        try:
            yield name
        finally:
            if not self.in_transaction:  # The drop would commit it.
                self.scratch.append(name)
                while len(self.scratch) > _SCRATCH_TABLES or (self.scratch and not self.lease):
                    with suppress(RowcallError):
                        self.execute(f"drop table if exists {self.scratch.pop()}")

    def quote(self, name: str) -> str:
        return quoted(self.column_names.stored(name))

    def address(self, table: Relation) -> Address:
        return self.objects.address(table)

    def name(self, relation: Relation) -> str:
        return self.address(relation).sql

    def schema_name(self, relation: Relation) -> str:
        return self.address(relation).parent.sql

    def column(self, table: Relation, name: str) -> str:
        return quoted(self._read_columns(table)[name].stored_name)

    def relations(self) -> set[Relation]:
        return set(self.objects.relations())

    def catalog(
        self, databases: Collection[str] = (), watched: Collection[Relation] = ()
    ) -> dict[Relation, CatalogEntry]:
        return {
            relation: CatalogEntry(entry.kind == VIEW, entry.change_token, entry.row_count >= LARGE_TABLE_ROWS)
            for database in {"", *databases}
            for relation, entry in self.objects.relations(database).items()
        }

    def unlisted(self, databases: Collection[str] = ()) -> set[Relation]:
        found = set()
        for database in sorted({"", *databases}):
            name = self.objects.prefix(database).sql or quoted(self.objects.database)
            with suppress(WarehouseError):
                rows = self.arrow(f"show streams in database {name}").to_pylist()
                found |= {Relation(row["schema_name"].lower(), row["name"].lower(), database) for row in rows}
        return found

    def columns(self, table: Relation) -> dict[str, ColumnType]:
        return {name: column.type for name, column in self._read_columns(table).items()}

    def _read_columns(self, table: Relation) -> dict[str, _Column]:
        return self._read_all_columns([table])[table]

    def columns_of(self, tables: Collection[Relation]) -> dict[Relation, dict[str, ColumnType]]:
        return {table: {n: c.type for n, c in some.items()} for table, some in self._read_all_columns(tables).items()}

    def _read_all_columns(self, tables: Collection[Relation]) -> dict[Relation, dict[str, _Column]]:
        """The information schema is slow, and while the lease is held no other run changes a table."""
        if lacking := {table: self.address(table) for table in tables if not (self.lease and table in self._columns)}:
            rows = self.rows(
                " union all ".join(
                    f"select {place}, ordinal_position, column_name, character_maximum_length, data_type,"
                    f" numeric_precision, numeric_scale from {dialect.information_schema(address.parent.parent)}"
                    ".columns where table_schema = ? and table_name = ?"
                    for place, address in enumerate(lacking.values())
                ),
                [name for address in lacking.values() for name in address[-2:]],
            )
            found: list[dict[str, _Column]] = [{} for _ in lacking]
            for place, _, name, length, *kind in sorted(rows):
                found[place][self.column_names.own(name)] = _Column(name, dialect.column_type(*kind), length)
            for table, columns in zip(lacking, found, strict=True):
                is_misspelt = not (columns or self.objects.is_listed(table.database)) and table in self.relations()
                self._columns[table] = self._read_columns(table) if is_misspelt else columns
        return {table: self._columns[table] for table in tables}

    def query_types(self, rows: str) -> dict[str, str]:
        return self._read_types([rows])[0]

    def query_types_of(self, every: Sequence[str]) -> list[dict[str, str]]:
        for some in in_parts([rows for rows in every if rows not in self.ahead.types]):
            self.ahead.types |= zip(some, self._read_types(some), strict=True)
        return [self.ahead.types[rows] for rows in every]

    def _read_types(self, every: Sequence[str]) -> list[dict[str, str]]:
        if len(every) == 1:
            query = f"select * from {every[0]} limit 0"
        else:
            select = f", 0 as {quoted(_NEXT_TABLE)}, ".join(f"t{place}.*" for place in range(len(every)))
            query = f"select {select} from {', '.join(f'{rows} as t{n}' for n, rows in enumerate(every))} limit 0"
        with self.connection.run(query) as cursor:
            fields = cursor.description
        return [
            {f.name: dialect.result_type(FIELD_ID_TO_NAME[f.type_code], f.precision, f.scale) for f in some}
            for is_divider, some in groupby(fields, lambda field: field.name == _NEXT_TABLE)
            if not is_divider
        ]

    def user_functions(self, names: Collection[str]) -> set[str]:
        return {row["name"].lower() for row in self.arrow("show user functions in account").to_pylist()} & set(names)

    def export_columns(self, table: Relation) -> list[ExportColumn]:
        columns = self.columns(table).items()
        return [dialect.export_column(self, name, self.column(table, name), kind) for name, kind in columns]

    def checksum(self, rows: str) -> tuple[int, str]:
        try:
            summary = self.ahead.summaries.get(rows) or summarise(self, rows)
            self.streams.note(rows, summary)
            return summary.count, summary.checksum
        except WarehouseError as error:
            if not re.search(r"(projection|aggregation|join) policy", error.detail, re.IGNORECASE):
                raise
        # Such a policy refuses the query, so the table is known by its last change instead.
        return self.value(f"select count(*) from {rows}") or 0, digest(self.last_write(rows))


def scratch_name() -> str:
    return f"{LEDGER}.scratch_{uuid4().hex}"


def _array(values: list[Any], kind: ColumnType) -> pa.Array:
    try:
        return pa.array(values, arrow_type(kind))
    except OverflowError:
        return pa.array(values, arrow_type("decimal(38,0)"))
    except KeyError:  # A type that only Snowflake has, such as GEOGRAPHY.
        return pa.array(values)
