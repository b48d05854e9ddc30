"""A session on Snowflake: it loads raw tables here, and leaves versions and publishing to their modules."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rowcall.core.column_types import ColumnType
from rowcall.core.errors import RowcallError
from rowcall.core.relation import Relation
from rowcall.warehouse.interface import WarehouseError, WholeSession
from rowcall.warehouse.local import local_session
from rowcall.warehouse.snowflake import csv_lines, description, protection
from rowcall.warehouse.snowflake import publish as publishing
from rowcall.warehouse.snowflake.catalog import TABLE
from rowcall.warehouse.snowflake.dialect import MOST_BYTES
from rowcall.warehouse.snowflake.policies import PolicyError, schema_tags
from rowcall.warehouse.snowflake.replace import rebuild
from rowcall.warehouse.snowflake.sql import SnowflakeSql, scratch_name
from rowcall.warehouse.spool import Spool

_FILE_BYTES = 32 << 20  # Snowflake loads files side by side, so several of this size beat one large one.
_PARAMETERS_AT_ONCE = 10_000  # Well inside the limits on a VALUES list and on a statement's length.
_CHARACTERS_AT_ONCE = 1 << 20
_SHORTEST_DEFAULT = 8 << 20  # The length of a BINARY that was given none.
# Left alone, Snowflake would read the text \N as NULL, bytes as text and times as numbers.
_PARQUET = "type = parquet use_logical_type = true binary_as_text = false null_if = ()"
_SENT_AS_TEXT = ("json", "timestamptz")  # From Parquet, a time would get the offset of the session's zone.


class SnowflakeSession(SnowflakeSql, WholeSession):
    copy_lines = csv_lines.copy_lines
    protected = protection.protected
    hiding_rows = protection.hiding_rows
    describe = description.describe
    create_version = publishing.create_version
    prune_versions = publishing.prune_versions
    read_ahead = publishing.read_ahead
    track_changes = publishing.track_changes
    written_rows = publishing.written_rows
    publish = publishing.publish
    restore = publishing.restore

    def insert(self, table: Relation, rows: Sequence[Mapping[str, object]]) -> None:
        """Not `executemany`, which creates a stage for a large batch: that is DDL."""
        names = list(rows[0]) if rows else []
        into = f"insert into {self.name(table)} ({', '.join(map(self.quote, names))}) values "
        size = sum(len(value) for row in rows for value in row.values() if isinstance(value, str))
        step = max(min(_PARAMETERS_AT_ONCE // max(len(names), 1), len(rows) * _CHARACTERS_AT_ONCE // max(size, 1)), 1)
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            places = ", ".join([f"({', '.join('?' * len(names))})"] * len(some))
            self.execute(into + places, [row[name] for row in some for name in names])

    @contextmanager
    def temp_table(self, rows: Spool, columns: Mapping[str, ColumnType]) -> Iterator[str]:
        carried = {name: "text" if kind in _SENT_AS_TEXT else kind for name, kind in columns.items()}
        definitions = ", ".join(f"{self.quote(name)} {self.type_sql(kind)}" for name, kind in carried.items())
        with self.scratch_table(f"({definitions})") as table:
            if rows.row_count:
                self._copy(rows, columns, table)
            parsed = ", ".join(
                f"{self.from_text(name, kind) if kind in _SENT_AS_TEXT else name} as {name}"
                for name, kind in zip(map(self.quote, columns), columns.values(), strict=True)
            )
            yield table if carried == columns else f"(select {parsed} from {table})"

    def _copy(self, rows: Spool, columns: Mapping[str, ColumnType], table: str) -> None:
        if self._uploads is None:
            self.execute(f"create temporary stage {(uploads := scratch_name())}")
            self._uploads = uploads
        folder = f"@{self._uploads}/{uuid4().hex}/"
        for number, file in enumerate(_parquet_files(rows, columns)):
            with self.connection.run(f"put 'file://{number}.parquet' {folder} auto_compress = false", upload=file):
                pass
        # By a SELECT, since MATCH_BY_COLUMN_NAME takes an empty text for an error.
        kinds = ("text" if kind in _SENT_AS_TEXT else kind for kind in columns.values())
        select = ", ".join(f"$1:c{place}::{self.type_sql(kind)}" for place, kind in enumerate(kinds))
        result = self.arrow(
            f"copy into {table} from (select {select} from {folder}) file_format = ({_PARQUET})"
            " on_error = abort_statement purge = true"
        )
        loaded = sum(result["rows_loaded"].to_pylist()) if "rows_loaded" in result.column_names else 0
        if loaded != rows.row_count:
            raise RowcallError(f"Snowflake took {loaded:,} of the {rows.row_count:,} rows sent, so none was loaded.")

    def make_room(self, table: Relation, rows: Spool, columns: Mapping[str, ColumnType]) -> None:
        """A column that was made without a length is short. Only a value that needs it changes that."""
        longest = _longest_values(rows, columns)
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

    def make_permanent(self, table: Relation) -> None:
        self.require_no_transaction()
        with _changing(table):
            rebuild(self, table, f"select * from {self.name(table)}", is_alike=True)


@contextmanager
def _changing(table: Relation) -> Iterator[None]:
    try:
        yield
    except (PolicyError, WarehouseError) as error:
        prefix = f"{table} must be changed, and was left as it is. "
        raise WarehouseError(f"{prefix}{error}", f"{prefix}{error.detail}") from None


def _parquet_files(rows: Spool, columns: Mapping[str, ColumnType]) -> Iterator[BytesIO]:
    """Makes files for PUT in memory, so that not even a kill leaves one on the worker.

    The columns are named c0, c1, ... DuckDB gives them their types, so both warehouses get the same values.
    """
    columns = {name: "text" if kind == "json" else kind for name, kind in columns.items()}
    with local_session() as local, local.temp_table(rows, columns) as batch:
        values = (local.quote(name) + "::varchar" * (kind in _SENT_AS_TEXT) for name, kind in columns.items())
        select = ", ".join(f"{value} as c{place}" for place, value in enumerate(values))
        batches = local.stream(f"select {select} from {batch}")
        while (part := next(batches, None)) is not None:
            file = BytesIO()
            with pq.ParquetWriter(file, part.schema, compression="snappy", store_schema=False) as writer:
                writer.write_batch(part)
                while file.tell() < _FILE_BYTES and (part := next(batches, None)) is not None:
                    writer.write_batch(part)
            file.seek(0)
            yield file


def _longest_values(rows: Spool, columns: Mapping[str, ColumnType]) -> Counter[str]:
    """Finds the bytes of the longest value in each column whose length Snowflake limits."""
    longest: Counter[str] = Counter()
    for batch in rows.batches():
        for name, values in zip(batch.schema.names, batch.columns, strict=True):
            if columns.get(name) in MOST_BYTES:
                longest[name] = max(longest[name], _longest(values))
    return longest


def _longest(values: pa.Array) -> int:
    if isinstance(values, pa.ExtensionArray):
        return _longest(values.storage)
    if isinstance(values, pa.DictionaryArray):
        return _longest(values.dictionary)
    if values.type in (pa.string_view(), pa.binary_view()):
        return _longest(values.cast(pa.large_binary()))
    if values.type not in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return 0  # A number or a date, on its way to a text column.
    return int(pc.max(pc.binary_length(values)).as_py() or 0)
