"""Asks about many tables at once, and keeps the answers until the session changes something."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pyarrow as pa

from rowcall.warehouse.interface import Sql, WarehouseError
from rowcall.warehouse.row_digest import Summary, summarise_all
from rowcall.warehouse.snowflake import dialect
from rowcall.warehouse.snowflake.change_streams import ChangeStreams
from rowcall.warehouse.snowflake.dialect import Address

T = TypeVar("T")
_TABLES_AT_ONCE = 50
_THREADS = 8


@dataclass
class ReadAhead:
    _db: Sql
    _streams: ChangeStreams
    values: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pa.Table] = field(default_factory=dict)
    """These two are by their statements."""
    summaries: dict[str, Summary] = field(default_factory=dict)
    types: dict[str, dict[str, str]] = field(default_factory=dict)
    """These two are by the tables' names in SQL."""

    def read_each(self, queries: Sequence[str]) -> None:
        """For statements such as SHOW, which cannot be joined into one."""
        with suppress(WarehouseError):
            self.tables |= zip(queries, in_threads(self._db.arrow, queries), strict=True)

    def ddl_of(self, table: Address) -> str:
        if (query := _ddl_query(table)) not in self.values:
            self.values[query] = self._db.value(query)
        return str(self.values[query])

    def has_tags(self, schema: Address) -> bool:
        if (query := _tags_query(schema)) not in self.values:
            try:
                self.values[query] = self._db.value(query)
            except WarehouseError as error:
                if "Unsupported feature" not in error.detail:
                    raise
                self.values[query] = 0  # An edition without tags.
        return bool(self.values[query])

    def read_ddl(self, tables: Collection[Address], schemas: Collection[Address] = ()) -> None:
        """Also counts the tags of `schemas`."""
        queries = dict.fromkeys([*map(_ddl_query, tables), *map(_tags_query, schemas)])
        for some in in_parts([query for query in queries if query not in self.values]):
            with suppress(WarehouseError):  # Each is then read by itself, and only the one at fault fails.
                found = self._db.rows("select " + ", ".join(query.removeprefix("select ") for query in some))[0]
                self.values |= zip(some, found, strict=True)

    def note_clone(self, clone: Address, origin: Address) -> None:
        if (query := _ddl_query(origin)) in self.values:
            self.values[_ddl_query(clone)] = self.values[query]

    def summarise(self, tables: Collection[str]) -> None:
        """Takes their checksums by one statement, whose parts Snowflake runs side by side."""
        for some in in_parts([table for table in tables if table not in self.summaries]):
            with suppress(WarehouseError):  # Each is then read by itself, and only the one at fault fails.
                columns = dict(zip(some, self._db.query_types_of(some), strict=True))
                self.summaries |= {t: summary for t in some if (summary := self._streams.summary(t, columns[t]))}
                if unknown := {table: columns[table] for table in some if table not in self.summaries}:
                    self.summaries |= summarise_all(self._db, unknown)


def in_parts(tables: Sequence[str]) -> list[Sequence[str]]:
    """Splits them into as many as one statement asks about."""
    return [tables[start : start + _TABLES_AT_ONCE] for start in range(0, len(tables), _TABLES_AT_ONCE)]


def in_threads(run: Callable[[str], T], statements: Sequence[str]) -> list[T]:
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(run, statements))


def _ddl_query(table: Address) -> str:
    return f"select get_ddl('table', {dialect.literal(table.sql)})"


def _tags_query(schema: Address) -> str:
    return f"select {dialect.count_tags(schema)}"
