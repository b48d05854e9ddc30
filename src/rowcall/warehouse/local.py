"""A DuckDB in memory, for work on rows before they reach any warehouse."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from uuid import uuid4

import duckdb
import pyarrow as pa

from rowcall.core.column_types import ColumnType
from rowcall.core.names import ROW_ID, SYSTEM_COLUMNS
from rowcall.warehouse.duckdb import DuckDBSession
from rowcall.warehouse.spool import Spool

LocalSession = DuckDBSession


@cache
def _database() -> duckdb.DuckDBPyConnection:
    spill = f"{tempfile.gettempdir()}/rowcall-{uuid4().hex}"  # DuckDB makes it only if it needs it.
    connection = duckdb.connect(config={"temp_directory": spill})
    connection.execute("set global TimeZone = 'UTC'")
    return connection


@contextmanager
def local_session() -> Iterator[LocalSession]:
    with _database().cursor() as connection:
        connection.execute("set enable_progress_bar = false")
        yield LocalSession(connection)


def compute(expression: str, **arrays: pa.Array) -> pa.Array:
    """A SQL expression over arrays of one length, in their order."""
    with local_session() as db:
        db.connection.register("arrays", pa.table(arrays))
        return db.arrow(f"select {expression} from arrays").column(0).combine_chunks()


def with_row_ids(rows: Spool, columns: Mapping[str, ColumnType], order_by: str | None = None) -> Spool:
    """Adds `_fivetran_id`, the key of a table that has none: a hash of the values, and a count of equal rows.

    A NULL adds nothing to the hash, so a new, empty column leaves every id as it was.
    """
    with local_session() as db, db.temp_table(rows, columns) as batch:
        parts = [
            f"md5('{name}=' || cast({db.quote(name)} as varchar))" for name in sorted(columns.keys() - SYSTEM_COLUMNS)
        ]
        order = f"order by {db.quote(order_by)}" if order_by else ""
        query = (
            f"select * exclude (__hash), __hash || '-' || row_number() over (partition by __hash {order}) as {ROW_ID}"
            f" from (select *, md5(concat('', {', '.join(parts)})) as __hash from {batch})"
        )
        numbered = Spool()
        for part in db.stream(query):
            numbered.append(pa.table(part))
        return numbered
