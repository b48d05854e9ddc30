"""Parquet. Columns keep their types, nested ones become JSON, and a row's line is its position."""

from collections.abc import Iterator
from functools import partial
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from rowcall.core.column_types import MAX_PRECISION
from rowcall.sources.files.formats.block import (
    Block,
    Reading,
    Refused,
    check_lengths,
    check_width,
    numbered,
)
from rowcall.sources.files.formats.streams import CHUNK_BYTES
from rowcall.warehouse.arrow_types import JSON
from rowcall.warehouse.local import compute

_FIRST_BATCH_ROWS = 16
_MAX_BATCH_ROWS = 100_000
_DICTIONARY_ALLOWANCE = 10


def read_parquet(file: IO[bytes], reading: Reading) -> Iterator[Block]:
    try:
        parquet = pq.ParquetFile(file, coerce_int96_timestamp_unit="us", buffer_size=1 << 20, pre_buffer=False)
        check_width(len(parquet.schema_arrow))
        groups = [parquet.metadata.row_group(index) for index in range(parquet.num_row_groups)]
        reading.expand(sum(group.total_byte_size for group in groups))
        names = reading.names.of_header(parquet.schema_arrow.names)
        batches = parquet.iter_batches(_batch_rows(parquet)) if parquet.metadata.num_rows else None
        line = 1
        for batch in batches or [parquet.schema_arrow.empty_table()]:
            rows = pa.table([plain_column(column, line) for column in batch.columns], names=names)
            # Repeated text takes no room in the file. Repeated numbers are too ordinary to count.
            text = sum(column.nbytes for column in rows.columns if column.nbytes > 64 * rows.num_rows)
            reading.expand(text // _DICTIONARY_ALLOWANCE)
            yield Block(rows, numbered(line, rows.num_rows), partial(_as_json, rows))
            line += rows.num_rows
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise Refused("it is cut off, damaged or not a Parquet file. Upload it again.") from None


def _batch_rows(parquet: pq.ParquetFile) -> int:
    """By the size of real rows: a dictionary can make huge ones look small in the metadata."""
    sample = next(parquet.iter_batches(_FIRST_BATCH_ROWS))
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    row_bytes = max(sample.nbytes / sample.num_rows, *(g.total_byte_size / max(g.num_rows, 1) for g in groups), 1)
    return max(1, min(_MAX_BATCH_ROWS, int(4 * CHUNK_BYTES / row_bytes)))


def plain_column(column: pa.Array, line: int) -> pa.Array:
    """The column in the Arrow type of one of Rowcall's own."""
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        return plain_column(column.cast(kind.value_type), line)
    if types.is_integer(kind):
        return column.cast(pa.decimal128(20, 0) if kind == pa.uint64() else pa.int64())
    if types.is_floating(kind):  # By way of text, or a 32-bit 1.1 would become 1.100000023841858.
        return column if kind == pa.float64() else column.cast(pa.string()).cast(pa.float64())
    if types.is_decimal(kind):
        fits = kind.precision <= MAX_PRECISION
        return column.cast(pa.decimal128(kind.precision, kind.scale) if fits else pa.string())
    if types.is_timestamp(kind):
        return column.cast(pa.timestamp(kind.unit)).cast(pa.timestamp("us"), safe=kind.unit != "ns")
    if types.is_date(kind):
        return column.cast(pa.date32())
    if types.is_time(kind):
        return column.cast(pa.time64("us"), safe=False)
    if types.is_boolean(kind) or types.is_null(kind):
        return column
    if types.is_nested(kind) or kind == JSON:
        return compute("to_json(v)" if kind != JSON else "v", v=column).cast(pa.string()).cast(JSON)
    if types.is_duration(kind) or isinstance(kind, pa.BaseExtensionType):
        return compute("cast(v as varchar)", v=column).cast(pa.string())
    column = column.cast(pa.string() if "string" in str(kind) else pa.binary())
    check_lengths(column, line)
    return column


def _as_json(rows: pa.Table, indices: pa.Array) -> pa.Array:
    return compute("to_json(v)", v=rows.take(indices).to_struct_array()).cast(pa.string())
