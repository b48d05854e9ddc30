"""Runs statements on Snowflake, and reads its catalog. A session that holds the lease proves so with every write."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeVar
from uuid import uuid4

import pyarrow as pa
from snowflake.connector.constants import FIELD_ID_TO_NAME

from rowcall.core.column_types import ColumnType
from rowcall.core.digest import digest
from rowcall.core.errors import RowcallError, TransientError
from rowcall.core.names import LEDGER, LONGEST_NAME, own_column, quoted, snowflake_column, stored_name
from rowcall.core.relation import Relation
from rowcall.warehouse.arrow_types import arrow_type
from rowcall.warehouse.interface import (
    LARGE_TABLE_ROWS,
    Capabilities,
    CatalogEntry,
    ExportColumn,
    LedgerHooks,
    Parameters,
    Sql,
    WarehouseError,
)
from rowcall.warehouse.row_digest import Summary, summarise, summarise_all
from rowcall.warehouse.snowflake import dialect
from rowcall.warehouse.snowflake.catalog import VIEW, Catalog
from rowcall.warehouse.snowflake.change_streams import ChangeStreams
from rowcall.warehouse.snowflake.connection import Connection
from rowcall.warehouse.snowflake.dialect import Address, SnowflakeDialect
from rowcall.warehouse.snowflake.grants import FutureGrants
from rowcall.warehouse.snowflake.lease import Lease
from rowcall.warehouse.snowflake.ledger_cache import LedgerCache

_CHANGES_ROWS = re.compile(r"\s*(insert|update|delete|merge|truncate)\b", re.IGNORECASE)
_ENTERS_A_DATABASE = re.compile(r"\s*create\s+(or\s+replace\s+)?(transient\s+)?schema\s[^.]*\.", re.IGNORECASE)
"""A new schema becomes the current one, and so does its database."""
_IS_SESSIONS_OWN = re.compile(rf"create temporary |drop table if exists {LEDGER}\.scratch_")
_LONGEST_JOURNAL = 1 << 19
_TABLES_AT_ONCE = 50
_SCRATCH_TABLES = 4
_THREADS = 8
T = TypeVar("T")
_NEXT_TABLE = "rowcall: next table"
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
        self.streams = ChangeStreams(self, ledger, self.unseen_ddl)
        self.cache: LedgerCache | None = None
        self.known: dict[str, Any] = {}
        """Answers that were read ahead, by their statements. They hold until the session changes something."""
        self._tables: dict[str, pa.Table] = {}
        """The same, for answers of many rows."""
        self._waiting: list[str] | None = None
        self.answers: dict[tuple[object, ...], list[Any]] | None = None
        """In a read session that several readers share: the rows of each query, which is sent only once."""
        self._summaries: dict[str, Summary] = {}
        """Those that were read ahead, by the tables' names in SQL."""
        self._journal: str | None = None
        """What the lease's row has."""
        self._role: str | None = None
        self.scratch: list[str] = []
        """The temporary tables that are done with. A write session's go with its connection."""
        self._has_begun = self._is_in_doubt = self._is_last = False

    def forget_columns(self) -> None:
        self._columns = {}

    def move_to(self, connection: Connection) -> None:
        """Goes on in a new connection, after dbt has worked."""
        self.connection.close()
        self.connection, self._uploads, self._columns = connection, None, {}
        self.scratch = []
        self._forget_readings()
        self.objects.outdate()

    def read_ledger(self) -> bool:
        """Starts to keep the ledger's small tables in memory. False if the ledger is not whole, or not current."""
        self.cache = cache = LedgerCache(self.ledger)
        core = [name for name, table in self.ledger.cached.items() if table.is_core]
        try:
            facts = cache.read(self, self._fetch, core, with_journal=True)
        except WarehouseError:
            facts = None
        if not (facts and facts.database and self.ledger.is_current(self, set(self.ledger.tables))):
            self.stop_caching()
            return False
        self.objects.database, self._role, self._journal = facts.database, facts.role, facts.journal
        if facts.journal and self.lease:  # The last holder was cut off.
            cache.read(self, self._fetch, self.ledger.cached.keys() - core, with_journal=True)
        return True

    def stop_caching(self) -> None:
        if self.cache:
            self.cache.close()
        self.cache = None

    def cached(self, table: str) -> Sql:
        if not (self.cache and table in (tables := self.ledger.cached)):
            return self
        if not self.cache.has(table):
            alike = [n for n, each in tables.items() if each.is_core == tables[table].is_core and not self.cache.has(n)]
            self.cache.read(self, self._fetch, alike, with_journal=not self.lease)
        return self.cache.local

    def save_journal(self) -> bool:
        """Makes the commits that are only in memory durable. Gives whether there were any."""
        if self.in_transaction or not (self.cache and self.lease) or (journal := self.cache.journal) == self._journal:
            return False
        if len(journal or "") > _LONGEST_JOURNAL:
            self.write_ledger()
        else:
            self.lease.renew(journal=journal)
            self._journal = journal
        return True

    def write_ledger(self, *, releases: bool = False) -> None:
        """Brings the ledger's tables to what is in memory. With `releases`, the same commit gives up the lease."""
        if self.cache and self.lease and not self._is_in_doubt and (self.cache.changes or self._journal):
            self._is_last = releases
            with self.joined_transaction():
                self._merge()
            self.lease.is_released = releases

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Snowflake's own begins with the first statement that writes there."""
        self.require_no_transaction()
        if self._is_in_doubt:
            raise TransientError("It is not known whether the last commit has reached Snowflake.")
        self.in_transaction, cache = True, self.cache
        if cache:
            cache.begin()
        try:
            yield
            self.commit()
        except BaseException:
            if cache and not self._is_in_doubt:
                cache.roll_back()
            if self._has_begun:
                with suppress(RowcallError):  # A lost connection has rolled back already.
                    self._send("rollback")
                self._forget_readings()
            raise
        finally:
            self.in_transaction = self._has_begun = False

    def commit(self) -> None:
        if self._has_begun:
            if self.cache and (self.cache.local.has_written or len(self.cache.journal or "") > _LONGEST_JOURNAL):
                self._merge()
            journal = self.cache.journal if self.cache else self._journal
            if self.lease:
                columns = {"journal": journal} if journal != self._journal else {}
                self.lease.renew(self.connection, **columns, **dict.fromkeys(("holder", "machine") * self._is_last))
            self._is_in_doubt = True
            try:
                self._send("commit")
            except WarehouseError:
                self._is_in_doubt = False
                raise
            self._journal = journal
        if self.cache:
            self.cache.commit()
        self._is_in_doubt = False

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
        _in_threads(self.unseen_ddl, waiting)

    def read_each_ahead(self, queries: Sequence[str]) -> None:
        """For statements such as SHOW, which cannot be joined into one."""
        with suppress(WarehouseError):
            self._tables |= zip(queries, _in_threads(self.arrow, queries), strict=True)

    def last_write(self, rows: str) -> str | None:
        return str(self.value(f"select system$last_change_commit_time({dialect.literal(rows)})") or "") or None

    def rows(self, sql: str, parameters: Parameters = ()) -> list[tuple[Any, ...]]:
        if sql == "select current_role()" and self._role:
            return [(self._role,)]
        if sql in self.known:
            return [(self.known[sql],)]
        self._before(sql)
        if self.answers is None:
            return self._fetch(sql, parameters)
        if (key := (sql, *parameters)) not in self.answers:
            self.answers[key] = self._fetch(sql, parameters)
        return list(self.answers[key])

    def ddl_of(self, table: Address) -> str:
        if (query := _ddl_query(table)) not in self.known:
            self.known[query] = self.value(query)
        return str(self.known[query])

    def has_tags(self, schema: Address) -> bool:
        if (query := _tags_query(schema)) not in self.known:
            try:
                self.known[query] = self.value(query)
            except WarehouseError as error:
                if "Unsupported feature" not in error.detail:
                    raise
                self.known[query] = 0  # An edition without tags.
        return bool(self.known[query])

    def read_ddl_ahead(self, tables: Collection[Address], schemas: Collection[Address] = ()) -> None:
        """Also counts the tags of `schemas`."""
        queries = dict.fromkeys([*map(_ddl_query, tables), *map(_tags_query, schemas)])
        lacking = [query for query in queries if query not in self.known]
        for start in range(0, len(lacking), _TABLES_AT_ONCE):
            some = lacking[start : start + _TABLES_AT_ONCE]
            with suppress(WarehouseError):  # Each is then read by itself, and only the one at fault fails.
                found = self._fetch("select " + ", ".join(query.removeprefix("select ") for query in some))[0]
                self.known |= zip(some, found, strict=True)

    def note_clone(self, clone: Address, origin: Address) -> None:
        if (query := _ddl_query(origin)) in self.known:
            self.known[_ddl_query(clone)] = self.known[query]

    def summarise_ahead(self, tables: Collection[str]) -> None:
        """Takes their checksums by one statement, whose parts Snowflake runs side by side."""
        lacking = [table for table in tables if table not in self._summaries]
        for some in (lacking[start : start + _TABLES_AT_ONCE] for start in range(0, len(lacking), _TABLES_AT_ONCE)):
            with suppress(WarehouseError):  # Each is then read by itself, and only the one at fault fails.
                columns = dict(zip(some, self._query_types(some), strict=True))
                self._summaries |= {t: summary for t in some if (summary := self.streams.summary(t, columns[t]))}
                if unknown := {table: columns[table] for table in some if table not in self._summaries}:
                    self._summaries |= summarise_all(self, unknown)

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

    def _before(self, sql: str) -> bool:
        """A statement that names a table which is kept in memory must find Snowflake's as that is."""
        if names_the_ledger := bool(self.cache and self.lease and self.cache.named_in(sql)):
            self.write_ledger()
        return names_the_ledger

    def _merge(self) -> None:
        assert self.cache
        self._begin()
        for merge, parameters in self.cache.merges(self):
            self._send(merge, parameters)
        self.cache.note_merged()

    def _begin(self) -> None:
        if not self._has_begun:
            self._send("begin")
            self._has_begun = True

    def _forget_readings(self) -> None:
        self.known, self._tables, self._summaries = {}, {}, {}
        self.objects.forget_listings()

    def _send(self, sql: str, parameters: Parameters = ()) -> int:
        with self.connection.run(sql, parameters) as cursor:
            return cursor.rowcount or 0

    def _fetch(self, sql: str, parameters: Parameters = ()) -> list[tuple[Any, ...]]:
        with self.connection.run(sql, parameters) as cursor:
            return list(cursor.fetchall())

    def arrow(self, sql: str, parameters: Parameters = ()) -> pa.Table:
        """The connector's own Arrow tables vary in type with the values, and hold decimals as floats."""
        if sql in self._tables:
            return self._tables[sql]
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

    def catalog(self, databases: Collection[str] = ()) -> dict[Relation, CatalogEntry]:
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
        return self._query_types([rows])[0]

    def _query_types(self, every: Sequence[str]) -> list[dict[str, str]]:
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
            summary = self._summaries.get(rows) or summarise(self, rows)
            self.streams.note(rows, summary)
            return summary.count, summary.checksum
        except WarehouseError as error:
            if not re.search(r"(projection|aggregation|join) policy", error.detail, re.IGNORECASE):
                raise
        # Such a policy refuses the query, so the table is known by its last change instead.
        return self.value(f"select count(*) from {rows}") or 0, digest(self.last_write(rows))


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


def _in_threads(run: Callable[[str], T], statements: Sequence[str]) -> list[T]:
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(run, statements))


def _ddl_query(table: Address) -> str:
    return f"select get_ddl('table', {dialect.literal(table.sql)})"


def _tags_query(schema: Address) -> str:
    return f"select {dialect.count_tags(schema)}"


def scratch_name() -> str:
    return f"{LEDGER}.scratch_{uuid4().hex}"


def _array(values: list[Any], kind: ColumnType) -> pa.Array:
    try:
        return pa.array(values, arrow_type(kind))
    except OverflowError:
        return pa.array(values, arrow_type("decimal(38,0)"))
    except KeyError:  # A type that only Snowflake has, such as GEOGRAPHY.
        return pa.array(values)
