"""Sorts rows through a file, in bounded memory. DuckDB's own sort runs out of it on rows of some kilobytes."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

RUN_BYTES = 32 << 20
_PIECES_OF_A_RUN = 64


class SortedRows:
    """By their first column. Each run is sorted and stored in pieces, which are read in the order of their starts."""

    def __init__(self, batches: Iterable[pa.RecordBatch], schema: pa.Schema, file: Path) -> None:
        self._file, self._key = file, schema.names[0]
        self._starts: list[Any] = []
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with pa.ipc.new_file(file, schema, options=options) as writer:
            for run in _gathered(batches):
                rows = pa.Table.from_batches(run).sort_by(self._key)
                for piece in rows.to_batches(max(rows.num_rows // _PIECES_OF_A_RUN, 1)):
                    writer.write_batch(piece)
                    self._starts.append(piece[0][0].as_py())

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        order = sorted(range(len(self._starts)), key=self._starts.__getitem__)
        held: list[pa.RecordBatch] = []
        with pa.OSFile(str(self._file)) as source:
            for pieces in _gathered(map(pa.ipc.open_file(source).get_batch, order.copy())):
                del order[: len(pieces)]
                rows = pa.Table.from_batches([*held, *pieces]).sort_by(self._key)
                ready = rows.num_rows
                if order:  # A piece that is still to be read may have rows that go between the others.
                    next_start = pa.scalar(self._starts[order[0]], rows.schema.types[0])
                    ready = pc.sum(pc.less_equal(rows[0], next_start)).as_py()
                yield from rows.slice(0, ready).to_batches()
                held = rows.slice(ready).to_batches()


def _gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    run, size = [], 0
    for batch in batches:
        run.append(batch)
        if (size := size + batch.nbytes) >= RUN_BYTES:
            yield run
            run, size = [], 0
    if run:
        yield run
