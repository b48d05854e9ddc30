"""One moment of the source. A sync reads the catalog and tables as of it, and applies the commits that it sees."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import psycopg
import pyarrow as pa
import pyarrow.csv as csv
from psycopg import sql

from rowcall.config.postgres import PostgresSource
from rowcall.core.errors import TransientError
from rowcall.sources.postgres.catalog import SourceTable, is_altered
from rowcall.sources.postgres.connection import Connection, copy_out, one_row
from rowcall.sources.postgres.slot import Slot
from rowcall.sources.postgres.values import typed

_XIDS = 1 << 32


class RestartSync(TransientError):
    """What this round of a sync stands on has changed. Nothing of it was applied."""


class Altered(RestartSync):
    """One table is no longer what the snapshot knows."""


class PartSize(NamedTuple):
    pages: int
    bytes: int
    """With its large values, which lie elsewhere."""


@dataclass(frozen=True)
class Snapshot:
    """It lasts until its connection ends the transaction."""

    connection: Connection
    _is_altered: Callable[[SourceTable], bool]
    """Compares a table with the present catalog."""
    _first_unseen: int
    _running: set[int]

    @classmethod
    def begin(
        cls, reader: Connection, name: str, source: PostgresSource, slot: Slot, exported: str | None = None
    ) -> Self:
        """Begins a transaction of `reader`: now, or at the moment that was `exported`."""
        _begin(reader, exported)
        _, first_unseen, running = one_row(reader, "select pg_current_snapshot()::text")[0].split(":")
        xids = {int(xid) % _XIDS for xid in running.split(",") if xid}
        return cls(reader, partial(is_altered, slot.connection, name, source, slot.name), int(first_unseen), xids)

    def sees(self, xid: int) -> bool:
        """Whether the transaction had ended. The log gives 32 bits of its id, which wrap around."""
        return (xid - self._first_unseen) % _XIDS >= _XIDS // 2 and xid not in self._running

    def twin(self, connection: Connection) -> "Snapshot":
        """The same moment, on another connection."""
        _begin(connection, one_row(self.connection, "select pg_export_snapshot()")[0])
        return replace(self, connection=connection)

    def end(self) -> None:
        """Lets the server vacuum again."""
        self.connection.rollback()

    def rows(
        self, table: SourceTable, keys: Sequence[list[str]] | None = None, *, where: str = "true"
    ) -> Generator[pa.Table, None, None]:
        """Those for which `where` holds. With `keys`, a list of texts for each key column, only those that have one."""
        statement = sql.SQL("copy (select {} from {} where {} and ({})) to stdout (format csv)").format(
            _columns(table), table.identifier, table.own_rows if keys is None else _has_key(table, keys), sql.SQL(where)
        )
        with self._holding(table), closing(copy_out(self.connection, statement)) as blocks:
            for block in blocks:
                yield typed(table.columns, _fields(block, len(table.columns)))

    def ask(self, table: SourceTable, query: str) -> list[tuple[Any, ...]]:
        """The result of a query that reads this table."""
        with self._holding(table):
            return self.connection.execute(sql.SQL(query)).fetchall()

    def fingerprint(self, table: SourceTable, where: str = "true") -> str:
        """Changes whenever a row is written. The server scans the table, but sends none of it."""
        version: sql.Composable = sql.SQL("concat(tableoid, ctid, xmin)")
        if table.has_foreign_parts:  # Their rows have no version.
            version = sql.SQL("row({})::text").format(_columns(table))
        query = sql.SQL("select count(*), sum(hashtextextended({}, 0)) from {} where {} and {}")
        statement = query.format(version, table.identifier, table.own_rows, sql.SQL(where))
        with self._holding(table):
            count, total = one_row(self.connection, statement)
        return f"{count}:{total}"

    def sizes(self, table: SourceTable) -> list[PartSize]:
        """Of its parts, at present."""
        pages = "pg_relation_size(oid) / current_setting('block_size')::int"
        query = f"select {pages}, pg_table_size(oid) from unnest('{{{','.join(map(str, table.parts))}}}'::oid[]) as oid"
        with self._savepoint():
            return [PartSize(*row) for row in self.connection.execute(query) if row[0]]

    def count(self, table: SourceTable, part: int) -> int:
        """Through the parent, on which alone the user may have SELECT. The bounds spare the other partitions a scan."""
        query = sql.SQL("select count(*) from {} where tableoid = {}::oid and {}")
        with self._holding(table):
            (bounds,) = one_row(self.connection, "select pg_get_partition_constraintdef(%s::oid)", part)
            return int(one_row(self.connection, query.format(table.identifier, part, sql.SQL(bounds or "true")))[0])

    @contextmanager
    def _holding(self, table: SourceTable) -> Iterator[None]:
        """A table that was truncated or rewritten since the snapshot would read as empty, so that is checked.

        The lock is that of any SELECT, and the savepoint gives it back.
        """
        moved = Altered("It keeps being altered while it is read. The next sync tries again.")
        with self._savepoint():
            try:
                self.connection.execute(sql.SQL("select from {} limit 0").format(table.identifier))
            except (psycopg.errors.UndefinedTable, psycopg.errors.InvalidSchemaName):
                raise moved from None
            if self._is_altered(table):
                raise moved
            yield

    @contextmanager
    def _savepoint(self) -> Iterator[None]:
        self.connection.execute("savepoint reading")
        try:
            yield
        finally:
            if not self.connection.closed:
                self.connection.execute("rollback to reading; release reading")


def _begin(connection: Connection, exported: str | None) -> None:
    connection.execute("begin isolation level repeatable read read only")
    if exported:
        connection.execute(sql.SQL("set transaction snapshot {}").format(exported))


def _columns(table: SourceTable) -> sql.Composed:
    return sql.SQL(", ").join(sql.Identifier(column.name) for column in table.columns)


def _has_key(table: SourceTable, keys: Sequence[list[str]]) -> sql.Composed:
    columns, commas = table.key_columns, sql.SQL(", ").join
    names = [sql.Identifier(column.name) for column in columns]
    return sql.SQL("({names}) in (select {casts} from unnest({lists}) as wanted ({names}))").format(
        names=commas(names),
        casts=commas(
            sql.SQL("{}::{}").format(n, sql.SQL(c.postgres_type)) for n, c in zip(names, columns, strict=True)
        ),
        lists=commas(sql.SQL("{}::text[]").format(texts) for texts in keys),
    )


def _fields(block: bytearray, width: int) -> list[pa.Array]:
    """In Postgres's CSV an empty field is NULL, and an empty text has quotes."""
    names = [str(index) for index in range(width)]
    block[:0] = b"\n"  # At the very start, a value's byte order mark would be taken for the file's.
    table = csv.read_csv(
        pa.py_buffer(block),
        csv.ReadOptions(column_names=names, skip_rows=1, block_size=len(block) + 1, use_threads=False),
        csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return [column.combine_chunks() for column in table.columns]
