"""Arrow rows on their way to the warehouse, in bounded memory."""

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Self

import pyarrow as pa
import pyarrow.compute as pc

from rowcall.core.errors import RowcallError

_MEMORY_BYTES = 16 << 20
_BATCH_ROWS = 122_880  # DuckDB's row group


@contextmanager
def needing_room() -> Iterator[None]:
    """For work that writes only to the temporary folder. The system's own error would not name it."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise RowcallError(
            f"{error.strerror} in {tempfile.gettempdir()}, where rows wait for their commit. Make room, or set TMPDIR."
        ) from None


@dataclass(eq=False)
class Segment:
    """Rows of one schema in a file that has no name, so that not even a kill leaves it behind.

    Numbers are stored in as few bytes as its first rows need, which about halves a typical file.
    """

    given_schema: pa.Schema
    schema: pa.Schema
    file: IO[bytes]
    _writer: pa.ipc.RecordBatchStreamWriter

    @classmethod
    def begin(cls, first: pa.Table) -> Self:
        schema = pa.schema(zip(first.column_names, map(_narrow_type, first.columns), strict=True))
        file = tempfile.TemporaryFile(prefix="rowcall-", buffering=0)  # noqa: SIM115
        segment = cls(first.schema, schema, file, pa.ipc.new_stream(file, schema))
        segment.write(first)
        return segment

    def write(self, table: pa.Table) -> bool:
        """False when the rows do not fit this segment."""
        if table.schema != self.given_schema:
            return False
        try:
            narrow = table.cast(self.schema)
        except pa.ArrowInvalid:
            return False
        self._writer.write_table(narrow, max_chunksize=_BATCH_ROWS)
        return True

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """A new pass over the rows at every call."""
        return self.reader().__arrow_c_stream__(requested_schema)

    def reader(self) -> pa.RecordBatchReader:
        file = pa.OSFile(f"/dev/fd/{self.file.fileno()}")
        return pa.ipc.open_stream(file.get_stream(0, file.size()))


def _narrow_type(column: pa.ChunkedArray) -> pa.DataType:
    kind = column.type
    if kind == pa.int64() and all(abs(end or 0) < 2**31 for end in pc.min_max(column).as_py().values()):
        return pa.int32()
    if pa.types.is_decimal128(kind) and kind.precision <= 18:
        return (pa.decimal32 if kind.precision <= 9 else pa.decimal64)(kind.precision, kind.scale)
    return kind


class Spool:
    """Collects tables, in memory at first and then on disk. They may differ in which columns they have."""

    def __init__(self, *tables: pa.Table) -> None:
        self.row_count = 0
        self._tables: list[pa.Table] = []
        self._bytes = 0
        self._segments: list[Segment] = []
        for table in tables:
            self.append(table)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def append(self, table: pa.Table) -> None:
        if table.num_rows:
            self.row_count += table.num_rows
            self._hold([table], table.get_total_buffer_size())

    def _hold(self, tables: list[pa.Table], size: int) -> None:
        self._tables += tables
        self._bytes += size
        if self._bytes > _MEMORY_BYTES:
            held = self._held()
            with needing_room():
                if not (self._segments and self._segments[-1].write(held)):
                    self._segments.append(Segment.begin(held))
            self._tables, self._bytes = [], 0

    def take(self, other: "Spool") -> None:
        """Moves all of another spool's rows into this one."""
        self.row_count += other.row_count
        self._segments += other._segments
        other._segments = []
        self._hold(other._tables, other._bytes)
        other.close()

    @property
    def open_files(self) -> int:
        return len(self._segments)

    def parts(self) -> list[Segment | pa.Table]:
        """Arrow streams that together hold the rows. Each can be read many times."""
        return [*self._segments, *([self._held()] if self._tables else [])]

    def batches(self) -> Iterator[pa.RecordBatch]:
        for part in self.parts():
            yield from part.reader().cast(part.given_schema) if isinstance(part, Segment) else part.to_batches()

    def close(self) -> None:
        for segment in self._segments:
            segment.file.close()
        self.row_count, self._tables, self._bytes, self._segments = 0, [], 0, []

    def _held(self) -> pa.Table:
        held = pa.concat_tables(self._tables, promote_options="default")
        return held.combine_chunks() if len(self._tables) > 8 else held
