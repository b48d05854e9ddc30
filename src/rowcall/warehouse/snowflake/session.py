"""A session on Snowflake. One that holds the lease proves so with every write."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import uuid4

import pyarrow as pa
from snowflake.connector.constants import FIELD_ID_TO_NAME

from rowcall.core.column_types import ColumnType
from rowcall.core.digest import digest
from rowcall.core.errors import RowcallError
from rowcall.core.names import LEDGER
from rowcall.core.relation import Relation
from rowcall.warehouse.arrow_types import arrow_type
from rowcall.warehouse.external_stage import CopiedLines
from rowcall.warehouse.interface import (
    Capabilities,
    CatalogEntry,
    DeltaBase,
    LedgerHooks,
    Parameters,
    Placement,
    Session,
    WarehouseError,
)
from rowcall.warehouse.row_digest import summarise
from rowcall.warehouse.snowflake import dialect
from rowcall.warehouse.snowflake.catalog import TABLE, VIEW, Catalog
from rowcall.warehouse.snowflake.column_names import ColumnNames
from rowcall.warehouse.snowflake.connection import Connection
from rowcall.warehouse.snowflake.csv_lines import copy_lines
from rowcall.warehouse.snowflake.description import describe
from rowcall.warehouse.snowflake.dialect import MOST_BYTES, Address
from rowcall.warehouse.snowflake.grants import FutureGrants
from rowcall.warehouse.snowflake.lease import Lease
from rowcall.warehouse.snowflake.lengths import longest_values
from rowcall.warehouse.snowflake.parquet import parquet_files
from rowcall.warehouse.snowflake.policies import PolicyError, schema_tags
from rowcall.warehouse.snowflake.publish import create_version, publish, restore
from rowcall.warehouse.snowflake.replace import rebuild
from rowcall.warehouse.spool import Spool

_CHANGES_ROWS = re.compile(r"\s*(insert|update|delete|merge|truncate)\b", re.IGNORECASE)
_ENTERS_A_DATABASE = re.compile(r"\s*create\s+(or\s+replace\s+)?(transient\s+)?schema\s[^.]*\.", re.IGNORECASE)
"""A new schema becomes the current one, and so does its database."""
_MAKES_OWN_SCHEMA = re.compile(rf'create schema if not exists (\S+\.)?"?{LEDGER}_', re.IGNORECASE)
_PARAMETERS_AT_ONCE = 10_000  # Well inside the limits on a VALUES list and on a statement's length.
_SHORTEST_DEFAULT = 8 << 20  # The length of a BINARY that was given none.
# Left alone, Snowflake would read the text \N as NULL, bytes as text and times as numbers.
_PARQUET = "type = parquet use_logical_type = true binary_as_text = false null_if = ()"


@dataclass(frozen=True)
class _Column:
    stored_name: str
    type: ColumnType
    length: int | None


class SnowflakeSession(Session):
    dialect = "snowflake"
    capabilities = Capabilities(external_stages=True)

    def __init__(self, connection: Connection, ledger: LedgerHooks, lease: Lease | None = None) -> None:
        self.connection, self.lease = connection, lease
        self._uploads: str | None = None
        self._columns: dict[Relation, dict[str, _Column]] = {}
        self.ledger, self.column_names = ledger, ColumnNames(self, ledger)
        self.objects, self.future_grants = Catalog(self), FutureGrants(self)

    @cached_property
    def database(self) -> str:
        """As Snowflake stores its name."""
        return str(self.value("select current_database()"))

    def move_to(self, connection: Connection) -> None:
        """After dbt has worked."""
        self.connection.close()
        self.connection, self._uploads, self._columns = connection, None, {}
        self.objects.outdate()

    def execute(self, sql: str, parameters: Parameters = ()) -> int:
        changes_rows = _CHANGES_ROWS.match(sql)
        if changes_rows and self.lease and not self.in_transaction:
            with self.transaction():
                return self.execute(sql, parameters)
        database = self.database if _ENTERS_A_DATABASE.match(sql) else None
        with self.connection.run(sql, parameters) as cursor:
            count = (cursor.rowcount or 0) if changes_rows else 0
        if database:
            self.execute(f"use database {dialect.identifier(database)}")
        return count

    def commit(self) -> None:
        if self.lease:
            self.lease.renew(inside=self.connection)
        super().commit()

    def ddl(self, sql: str) -> None:
        self.require_no_transaction()
        if self.lease:
            self.column_names.save()
            self.lease.renew()
        self._columns = {}
        self.execute(sql)
        if self.lease and _MAKES_OWN_SCHEMA.match(sql):
            self.future_grants.close_private_schemas()

    def rows(self, sql: str, parameters: Parameters = ()) -> list[tuple[Any, ...]]:
        with self.connection.run(sql, parameters) as cursor:
            return list(cursor.fetchall())

    def arrow(self, sql: str, parameters: Parameters = ()) -> pa.Table:
        """The connector's own Arrow tables vary in type with the values, and hold decimals as floats."""
        with self.connection.run(sql, parameters) as cursor:
            rows, fields = cursor.fetchall(), cursor.description
        kinds = [dialect.column_type(FIELD_ID_TO_NAME[f.type_code], f.precision, f.scale) for f in fields]
        arrays = [_array([row[place] for row in rows], kind) for place, kind in enumerate(kinds)]
        return pa.table(arrays, names=[field.name.lower() for field in fields])

    def batches(self, sql: str, schema: pa.Schema, size: int) -> Iterator[pa.RecordBatch]:
        with self.connection.run(sql) as cursor:
            while rows := cursor.fetchmany(size):
                arrays = map(pa.array, zip(*rows, strict=True), schema.types)
                yield pa.record_batch(list(arrays), schema=schema)

    def quote(self, name: str) -> str:
        return dialect.identifier(self.column_names.stored(name))

    def address(self, table: Relation) -> Address:
        return self.objects.address(table)

    def name(self, relation: Relation) -> str:
        return self.address(relation).sql

    def schema_name(self, relation: Relation) -> str:
        return self.address(relation).parent.sql

    def column(self, table: Relation, name: str) -> str:
        return dialect.identifier(self._read_columns(table)[name].stored_name)

    def type_sql(self, column_type: ColumnType) -> str:
        return dialect.type_sql(column_type)

    def cast(self, expression: str, column_type: ColumnType, *, or_null: bool = False) -> str:
        return dialect.cast(expression, column_type, or_null=or_null)

    def as_text(self, expression: str, column_type: ColumnType) -> str:
        return f"to_json({expression})" if column_type == "json" else super().as_text(expression, column_type)

    def same_type(self, one: ColumnType, other: ColumnType) -> bool:
        return one == other or {one, other} == {"integer", "decimal(38,0)"}

    def relations(self) -> set[Relation]:
        return set(self.objects.relations())

    def transient_tables(self) -> set[Relation]:
        """In a transient schema or database, every table is transient, whatever it asks for."""
        found = set()
        for database in self.objects.listed:
            entries = self.objects.relations(database)
            schemas = self.objects.schemas(database) if entries else {}
            permanent = {name for name, schema in schemas.items() if not schema.is_transient}
            found |= {
                relation
                for relation, entry in entries.items()
                if entry.kind == TABLE and entry.is_transient and relation.schema in permanent
            }
        return found

    def columns(self, table: Relation) -> dict[str, ColumnType]:
        return {name: column.type for name, column in self._read_columns(table).items()}

    def _read_columns(self, table: Relation) -> dict[str, _Column]:
        """The information schema is slow, and while the lease is held no other run changes a table."""
        if not (self.lease and table in self._columns):
            address = self.address(table)
            rows = self.rows(
                "select column_name, character_maximum_length, data_type, numeric_precision, numeric_scale"
                f" from {dialect.information_schema(address.parent.parent)}.columns"
                " where table_schema = ? and table_name = ? order by ordinal_position",
                address[-2:],
            )
            if not rows and not self.objects.is_listed(table.database) and table in self.relations():
                return self._read_columns(table)
            self._columns[table] = {
                self.column_names.own(name): _Column(name, dialect.column_type(*kind), length)
                for name, length, *kind in rows
            }
        return self._columns[table]

    def make_room(self, table: Relation, rows: Spool, columns: Mapping[str, ColumnType]) -> None:
        """A column that was made without a length is short. Only a value that needs it changes that."""
        longest = longest_values(rows, columns)
        for name, size in longest.items():
            if size > (most := MOST_BYTES[columns[name]]):
                raise RowcallError(
                    f"A value in the column {name} of {table} has {size:,} bytes, and Snowflake holds at most "
                    f"{most >> 20} MB. Shorten it at its source, or leave the column out."
                )
        stored = self._read_columns(table) if max(longest.values(), default=0) > _SHORTEST_DEFAULT else {}
        short = [
            name
            for name, column in stored.items()
            if column.type in ("text", "binary") and longest[name] > (column.length or _SHORTEST_DEFAULT)
        ]
        if any(stored[name].type == "binary" for name in short):  # ALTER cannot lengthen it.
            values = {n: self.cast(self.quote(n), c.type) if n in short else self.quote(n) for n, c in stored.items()}
            select = ", ".join(f"{value} as {self.quote(name)}" for name, value in values.items())
            self.rebuild(table, f"select {select} from {self.name(table)}")
        elif short:
            changes = ", ".join(f"column {self.quote(name)} set data type {self.type_sql('text')}" for name in short)
            with _changing(table):
                self.ddl(f"alter table {self.name(table)} alter {changes}")

    def insert(self, table: Relation, rows: Sequence[Mapping[str, object]]) -> None:
        """Not `executemany`, which creates a stage for a large batch: that is DDL."""
        names = list(rows[0]) if rows else []
        into = f"insert into {self.name(table)} ({', '.join(map(self.quote, names))}) values "
        step = _PARAMETERS_AT_ONCE // max(len(names), 1)
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            places = ", ".join([f"({', '.join('?' * len(names))})"] * len(some))
            self.execute(into + places, [row[name] for row in some for name in names])

    @contextmanager
    def scratch_table(self, definition: str) -> Iterator[str]:
        """Temporary, so that Snowflake drops it even if the worker dies. Runs DDL."""
        self.require_no_transaction()
        name = _scratch_name()
        self.execute(f"create temporary table {name} {definition}")
        try:
            yield name
        finally:
            if not self.in_transaction:  # The drop would commit it.
                with suppress(RowcallError):
                    self.execute(f"drop table if exists {name}")

    @contextmanager
    def temp_table(self, rows: Spool, columns: Mapping[str, ColumnType]) -> Iterator[str]:
        carried = {name: "text" if kind == "json" else kind for name, kind in columns.items()}
        definitions = ", ".join(f"{self.quote(name)} {self.type_sql(kind)}" for name, kind in carried.items())
        with self.scratch_table(f"({definitions})") as table:
            if rows.row_count:
                self._copy(rows, carried, table)
            parsed = ", ".join(
                f"{self.cast(name, kind) if kind == 'json' else name} as {name}"
                for name, kind in zip(map(self.quote, columns), columns.values(), strict=True)
            )
            yield table if carried == columns else f"(select {parsed} from {table})"

    def _copy(self, rows: Spool, columns: Mapping[str, ColumnType], table: str) -> None:
        if self._uploads is None:
            self.execute(f"create temporary stage {(uploads := _scratch_name())}")
            self._uploads = uploads
        folder = f"@{self._uploads}/{uuid4().hex}/"
        for number, file in enumerate(parquet_files(rows, columns)):
            with self.connection.run(f"put 'file://{number}.parquet' {folder} auto_compress = false", upload=file):
                pass
        # By a SELECT, since MATCH_BY_COLUMN_NAME takes an empty text for an error.
        select = ", ".join(f"$1:c{place}::{self.type_sql(kind)}" for place, kind in enumerate(columns.values()))
        result = self.arrow(
            f"copy into {table} from (select {select} from {folder}) file_format = ({_PARQUET})"
            " on_error = abort_statement purge = true"
        )
        loaded = sum(result["rows_loaded"].to_pylist()) if "rows_loaded" in result.column_names else 0
        if loaded != rows.row_count:
            raise RowcallError(f"Snowflake took {loaded:,} of the {rows.row_count:,} rows sent, so none was loaded.")

    def copy_lines(self, stage: str, paths: Sequence[str]) -> AbstractContextManager[CopiedLines]:
        return copy_lines(self, stage, paths)

    def rebuild(self, table: Relation, select: str) -> None:
        self.require_no_transaction()
        with _changing(table):
            rebuild(self, table, select)

    def move(self, table: Relation, to: Relation) -> None:
        old, new = self.address(table), self.address(to)
        self.ddl(f"create schema if not exists {new.parent.sql}")
        if lost := schema_tags(self, old.parent)[0] - schema_tags(self, new.parent)[0]:
            raise PolicyError(
                f"{table} has the {min(lost)} through its schema, and would lose it in {to.schema}. Set it there too."
            )
        self.ddl(f"alter table {old.sql} rename to {new.sql}")

    def make_permanent(self, table: Relation) -> None:
        self.require_no_transaction()
        with _changing(table):
            rebuild(self, table, f"select * from {self.name(table)}", is_alike=True)

    def catalog(self, databases: Collection[str] = ()) -> dict[Relation, CatalogEntry]:
        return {
            relation: CatalogEntry(entry.kind == VIEW, entry.change_token)
            for database in {"", *databases}
            for relation, entry in self.objects.relations(database).items()
        }

    def checksum(self, rows: str) -> tuple[int, str]:
        try:
            summary = summarise(self, rows)
            return summary.count, summary.checksum
        except WarehouseError as error:
            if not re.search(r"(projection|aggregation|join) policy", error.detail, re.IGNORECASE):
                raise
        # Such a policy refuses the query, so the table is known by its last change instead.
        changed_at = self.value(f"select system$last_change_commit_time({dialect.literal(rows)})")
        return self.value(f"select count(*) from {rows}") or 0, digest(changed_at)

    def query_types(self, rows: str) -> dict[str, str]:
        with self.connection.run(f"select * from {rows} limit 0") as cursor:
            fields = cursor.description
        return {f.name: dialect.result_type(FIELD_ID_TO_NAME[f.type_code], f.precision, f.scale) for f in fields}

    def describe(self, relation: Relation, schemas: Mapping[str, str] | None = None, *, as_table: bool = False) -> str:
        return describe(self, relation, schemas, as_table=as_table)

    def create_version(self, copy: Relation, origin: Relation, since: DeltaBase | None = None) -> None:
        create_version(self, copy, origin)

    def publish(self, placements: Sequence[Placement], dropped: Sequence[Relation] = (), *, together: bool) -> None:
        self.require_no_transaction()
        assert self.lease, "Only a write session publishes."
        self._columns = {}
        publish(self, self.lease, placements, dropped, together)

    def restore(self, placements: Sequence[Placement], dropped: Sequence[Relation] = ()) -> None:
        self.require_no_transaction()
        restore(self, placements, dropped)


@contextmanager
def _changing(table: Relation) -> Iterator[None]:
    try:
        yield
    except (PolicyError, WarehouseError) as error:
        prefix = f"{table} must be changed, and was left as it is. "
        raise WarehouseError(f"{prefix}{error}", f"{prefix}{error.detail}") from None


def _scratch_name() -> str:
    return f"{LEDGER}.scratch_{uuid4().hex}"


def _array(values: list[Any], kind: ColumnType) -> pa.Array:
    try:
        return pa.array(values, arrow_type(kind))
    except OverflowError:
        return pa.array(values, arrow_type("decimal(38,0)"))
    except KeyError:  # A type that only Snowflake has, such as GEOGRAPHY.
        return pa.array(values)
