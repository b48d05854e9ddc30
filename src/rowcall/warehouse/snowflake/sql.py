"""Runs statements on Snowflake, and reads its catalog. A session that holds the lease proves so with every write."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import pyarrow as pa
from snowflake.connector.constants import FIELD_ID_TO_NAME

from rowcall.core.column_types import ColumnType
from rowcall.core.digest import digest
from rowcall.core.errors import RowcallError
from rowcall.core.names import LEDGER, LONGEST_NAME, own_column, quoted, snowflake_column, stored_name
from rowcall.core.relation import Relation
from rowcall.warehouse.arrow_types import arrow_type
from rowcall.warehouse.interface import (
    Capabilities,
    CatalogEntry,
    ExportColumn,
    LedgerHooks,
    Parameters,
    Sql,
    WarehouseError,
)
from rowcall.warehouse.row_digest import summarise
from rowcall.warehouse.snowflake import dialect
from rowcall.warehouse.snowflake.catalog import VIEW, Catalog
from rowcall.warehouse.snowflake.connection import Connection
from rowcall.warehouse.snowflake.dialect import Address, SnowflakeDialect
from rowcall.warehouse.snowflake.grants import FutureGrants
from rowcall.warehouse.snowflake.lease import Lease

_CHANGES_ROWS = re.compile(r"\s*(insert|update|delete|merge|truncate)\b", re.IGNORECASE)
_ENTERS_A_DATABASE = re.compile(r"\s*create\s+(or\s+replace\s+)?(transient\s+)?schema\s[^.]*\.", re.IGNORECASE)
"""A new schema becomes the current one, and so does its database."""
_MAKES_OWN_SCHEMA = re.compile(rf'create schema if not exists (\S+\.)?"?{LEDGER}_', re.IGNORECASE)


@dataclass(frozen=True)
class _Column:
    stored_name: str
    type: ColumnType
    length: int | None


class SnowflakeSql(SnowflakeDialect, Sql):
    capabilities = Capabilities(external_stages=True, cortex=True, functions_beside_views=True, is_remote=True)

    def __init__(self, connection: Connection, ledger: LedgerHooks, lease: Lease | None = None) -> None:
        self.connection, self.lease = connection, lease
        self._uploads: str | None = None
        self._columns: dict[Relation, dict[str, _Column]] = {}
        self.ledger, self.column_names = ledger, ColumnNames(self, ledger)
        self.objects = Catalog(self)
        self.future_grants = FutureGrants(self, self.objects)

    def forget_columns(self) -> None:
        self._columns = {}

    def move_to(self, connection: Connection) -> None:
        """Goes on in a new connection, after dbt has worked."""
        self.connection.close()
        self.connection, self._uploads, self._columns = connection, None, {}
        self.objects.outdate()

    def execute(self, sql: str, parameters: Parameters = ()) -> int:
        changes_rows = _CHANGES_ROWS.match(sql)
        if changes_rows and self.lease and not self.in_transaction:
            with self.transaction():
                return self.execute(sql, parameters)
        database = self.objects.database if _ENTERS_A_DATABASE.match(sql) else None
        with self.connection.run(sql, parameters) as cursor:
            count = (cursor.rowcount or 0) if changes_rows else 0
        if database:
            self.execute(f"use database {quoted(database)}")
        return count

    def enter_dbt_schema(self) -> None:
        self.connection.return_to_schema()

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
                with suppress(RowcallError):
                    self.execute(f"drop table if exists {name}")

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

    def catalog(self, databases: Collection[str] = ()) -> dict[Relation, CatalogEntry]:
        return {
            relation: CatalogEntry(entry.kind == VIEW, entry.change_token)
            for database in {"", *databases}
            for relation, entry in self.objects.relations(database).items()
        }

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

    def query_types(self, rows: str) -> dict[str, str]:
        with self.connection.run(f"select * from {rows} limit 0") as cursor:
            fields = cursor.description
        return {f.name: dialect.result_type(FIELD_ID_TO_NAME[f.type_code], f.precision, f.scale) for f in fields}

    def user_functions(self, names: Collection[str]) -> set[str]:
        return {row["name"].lower() for row in self.arrow("show user functions in account").to_pylist()} & set(names)

    def export_columns(self, table: Relation) -> list[ExportColumn]:
        columns = self.columns(table).items()
        return [dialect.export_column(self, name, self.column(table, name), kind) for name, kind in columns]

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


class ColumnNames:
    """Remembers the columns whose names were cut to Snowflake's length, so that Rowcall knows them by their own."""

    def __init__(self, db: Sql, ledger: LedgerHooks) -> None:
        self._db, self._ledger = db, ledger
        self._long: dict[str, str] = {}
        """Each long name, by its short one."""
        self._unsaved: set[str] = set()

    def stored(self, name: str) -> str:
        short = snowflake_column(name)
        if len(name) > LONGEST_NAME and short not in self._long:
            self._long[short] = name
            self._unsaved.add(short)
        return stored_name(short)

    def own(self, stored: str) -> str:
        short = stored.lower()
        if len(short) == LONGEST_NAME and short not in self._long:
            self._long[short] = self._ledger.get_state(self._db, f"column:{short}") or short
        return self._long.get(short) or own_column(short)

    def save(self) -> None:
        """Enters the long names in the ledger. Call it before the DDL that may create their columns."""
        for short in sorted(self._unsaved):
            self._ledger.set_state(self._db, f"column:{short}", self._long[short])
        self._unsaved.clear()


def scratch_name() -> str:
    return f"{LEDGER}.scratch_{uuid4().hex}"


def _array(values: list[Any], kind: ColumnType) -> pa.Array:
    try:
        return pa.array(values, arrow_type(kind))
    except OverflowError:
        return pa.array(values, arrow_type("decimal(38,0)"))
    except KeyError:  # A type that only Snowflake has, such as GEOGRAPHY.
        return pa.array(values)
