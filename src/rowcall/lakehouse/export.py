"""Compares a table with its files, in the warehouse, and makes the files that it needs in a local folder."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rowcall.core.names import SYNCED
from rowcall.core.ranges import place_among
from rowcall.core.relation import Relation
from rowcall.lakehouse.names import column_names
from rowcall.lakehouse.parts import Checksum, Part, Range, boundary, plan, rows_for_a_file
from rowcall.lakehouse.sorting import sort_rows
from rowcall.warehouse.export import export_columns, row_bytes
from rowcall.warehouse.interface import ExportColumn, Loading

_WIDE_INTEGER = "decimal(38,0)"
_TIME_BITS, _NUMBER_BITS, _HASH_BITS = 39, 64, 20
_BATCH_ROWS, _BATCH_BYTES = 50_000, 16 << 20
_BYTES_OF_A_VALUE = 8
_NEAR_A_CUT = 1_000

Order = tuple[str | None, str | None]
"""The names of a column of times and of one of integers."""


@dataclass(frozen=True)
class Export:
    """What has been read of a table. It needs the warehouse no more."""

    schema: pa.Schema
    order: Order
    kept: list[Part]
    ranges: list[Range]
    rows: Iterable[pa.RecordBatch]
    folder: Path
    size: int
    """About how many bytes its rows take in the folder."""

    def write_files(self, version: int) -> list[Part]:
        if not self.ranges:
            return []
        writer = _PartWriter(self.schema, self.ranges, version, self.folder)
        for batch in self.rows:
            writer.write(batch)
        return writer.finish()


class TableExport:
    """A row's position is made of a time, an integer and bits of its digest, so that rows of one age share files."""

    def __init__(self, db: Loading, table: Relation) -> None:
        self._db, self._from = db, db.name(table)
        self._columns = export_columns(db, table)
        self._selected = [ExportColumn(c.name, f"c{place}", c.type) for place, c in enumerate(self._columns)]
        names = column_names([column.name for column in self._columns])
        self.schema = pa.schema(zip(names, (column.type for column in self._columns), strict=True))

    def read(self, parts: Sequence[Part], order: Order | None, folder: Path) -> Export:
        """`parts` are the files that may stay, and `order` is what they were sorted by."""
        parts = sorted(parts, key=lambda part: part.start)
        if not order or len(parts) <= 2:  # A small table says little of what it will become.
            order = self._choose_order()
        rows = self._rows(order)
        found, width = self._checksums(rows, parts)
        kept, ranges = plan(parts, found, rows_for_a_file(sum(checksum.rows for checksum in found), width))
        ranges = [each for each in ranges if each.sizes]
        changed = self._fetch(rows, ranges, width, folder / "rows") if ranges else ()
        size = sum(file.stat().st_size for file in folder.iterdir())
        to_download = sum(sum(each.sizes) for each in ranges) * width if self._db.capabilities.is_remote else 0
        return Export(self.schema, order, kept, ranges, changed, folder, size + to_download)

    def _choose_order(self) -> Order:
        """The first integer that is nearly as varied as any, after a time unless it is varied enough by itself."""
        columns = [column for column in self._columns if column.order]
        counts = "".join(f", approx_count_distinct({column.sql})" for column in columns)
        [(rows, *counted)] = self._db.rows(f"select count(*){counts} from {self._from}")
        times = {c.name: count for c, count in zip(columns, counted, strict=True) if c.order == "time"}
        numbers = {c.name: count for c, count in zip(columns, counted, strict=True) if c.order == "number"}
        number = next((name for name, count in numbers.items() if 2 * count >= max(numbers.values())), None)
        if SYNCED in times:
            return SYNCED, number
        if number and 2 * numbers[number] >= rows:
            return None, number
        return max(times, key=times.__getitem__, default=None), number

    def _rows(self, order: Order) -> str:
        """A subquery of each row's position `p`, its digest `h`, and its values."""
        db, (time, number) = self._db, order
        terms = [db.cast(f"h % {2**_HASH_BITS}", _WIDE_INTEGER)]
        for column in self._selected:
            if (column.name, column.order) == (time, "time"):
                terms.append(self._digits(db.epoch_seconds(column.sql), _TIME_BITS, _NUMBER_BITS + _HASH_BITS))
            elif (column.name, column.order) == (number, "number"):
                terms.append(self._digits(column.sql, _NUMBER_BITS, _HASH_BITS))
        values = ", ".join(f"{column.sql} as c{place}" for place, column in enumerate(self._columns))
        plain = f"(select {values} from {self._from}) t"
        digest = db.cast(db.row_digest(db.query_types(plain), ignores_nulls=True), _WIDE_INTEGER)
        hashed = f"select {digest} as h, t.* from {plain}"
        return f"(select {db.cast(' + '.join(terms), _WIDE_INTEGER)} as p, u.* from ({hashed}) u) r"

    def _digits(self, integer: str, bits: int, shift: int) -> str:
        half = 2 ** (bits - 1)
        within = f"least(greatest(coalesce({integer}, 0), {1 - half}), {half - 1})"
        return f"({self._db.cast(within, _WIDE_INTEGER)} + {half}) * {self._db.cast(str(2**shift), _WIDE_INTEGER)}"

    def _checksums(self, rows: str, parts: Sequence[Part]) -> tuple[list[Checksum], int]:
        """One for the range of each file, or else one of all rows; and about how many bytes a row has."""
        lengths = "".join(f", sum({term})" for term in row_bytes(self._db, self._selected))
        place = place_among("p", [part.start for part in parts])
        found, size = [Checksum()] * max(len(parts), 1), 0
        query = f"select place, count(*), sum(h){lengths} from (select {place} as place, r.* from {rows}) group by 1"
        for index, count, total, *sizes in self._db.rows(query):
            found[index] += Checksum(count, int(total))
            size += sum(int(each or 0) for each in sizes)
        return found, len(self._columns) * _BYTES_OF_A_VALUE + size // max(sum(each.rows for each in found), 1)

    def _fetch(self, rows: str, ranges: Sequence[Range], width: int, file: Path) -> Iterable[pa.RecordBatch]:
        edges = [0, *(edge for each in ranges for edge in (each.start, each.end) if edge is not None)]
        fields = [("p", pa.decimal128(38, 0)), ("h", pa.decimal128(38, 0))]
        schema = pa.schema([*fields, *((f"c{place}", kind) for place, kind in enumerate(self.schema.types))])
        query = f"select * from {rows} where {place_among('p', edges)} % 2 = 1"
        size = min(_BATCH_ROWS, _BATCH_BYTES // width)
        batches = self._db.batches(query, schema, max(size, 1))

        def once_the_lock_is_free() -> Iterator[pa.RecordBatch]:
            yield from sort_rows(batches, schema, file)

        return once_the_lock_is_free() if self._db.capabilities.is_remote else sort_rows(batches, schema, file)


class _PartWriter:
    """Cuts rows that come in order into files. Rows with one position stay together."""

    def __init__(self, schema: pa.Schema, ranges: Sequence[Range], version: int, folder: Path) -> None:
        self._schema, self._version, self._folder = schema, version, folder
        self._ranges = iter(ranges)
        self._parts: list[Part] = []
        self._file: pq.ParquetWriter | None = None
        self._checksum, self._last = Checksum(), 0
        self._end: int | None
        self._sizes: list[int]
        self._next_range()

    def write(self, batch: pa.RecordBatch) -> None:
        while batch.num_rows:
            positions = batch["p"]
            if self._end is not None and _at(positions, 0) >= self._end:
                self._close()
                self._next_range()
                continue
            count = batch.num_rows if self._end is None else bisect_left(positions, self._end, key=_number)
            cut = self._cut(positions.slice(0, count))
            self._append(batch.slice(0, cut))
            if cut < count:
                self._close()
                self._start, self._sizes = boundary(self._last, _at(positions, cut)), self._sizes[1:]
            batch = batch.slice(cut)

    def finish(self) -> list[Part]:
        self._close()
        return self._parts

    def _cut(self, positions: pa.Array) -> int:
        """How many of these rows the open file takes. Between rows that differ in more than their digest, if it can."""
        room = max(self._sizes[0] - self._checksum.rows, 0)
        if len(self._sizes) == 1 or room >= len(positions):
            return len(positions)
        before = _at(positions, room - 1) if room else self._last
        cut = bisect_right(positions, before | (2**_HASH_BITS - 1), key=_number)
        if self._checksum.rows + cut <= self._sizes[0] + _NEAR_A_CUT:
            return cut
        return bisect_right(positions, before, key=_number)

    def _next_range(self) -> None:
        following = next(self._ranges)
        self._start, self._end, self._sizes = following.start, following.end, following.sizes

    def _append(self, batch: pa.RecordBatch) -> None:
        if not batch.num_rows:
            return
        self._file = self._file or pq.ParquetWriter(self._folder / "open", self._schema, store_schema=False)
        self._file.write_batch(pa.record_batch(batch.columns[2:], schema=self._schema))
        self._checksum += Checksum(batch.num_rows, _number(pc.sum(batch["h"])))
        self._last = _at(batch["p"], batch.num_rows - 1)

    def _close(self) -> None:
        if self._file:
            self._file.close()
            self._parts.append(Part.new(self._version, self._start, self._checksum))
            (self._folder / "open").rename(self._folder / self._parts[-1].name)
        self._file, self._checksum = None, Checksum()


def _number(decimal: pa.Scalar) -> int:
    return int(decimal.as_py())


def _at(positions: pa.Array, index: int) -> int:
    return _number(positions[index])
