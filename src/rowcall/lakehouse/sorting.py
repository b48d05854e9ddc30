"""Sorts rows through a file, in bounded memory. DuckDB's own sort runs out of it on rows of some kilobytes."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

RUN_BYTES = 32 << 20
_PIECES_OF_A_RUN = 64


def sort_rows(batches: Iterable[pa.RecordBatch], schema: pa.Schema, file: Path) -> Iterator[pa.RecordBatch]:
    """Takes all the rows now, and gives them in the order of their first column as they are asked for.

    Each run is sorted and stored in pieces, which are read in the order of their starts.
    """
    starts: list[Any] = []
    with pa.ipc.new_file(file, schema, options=pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)) as writer:
        for run in _gathered(batches):
            rows = pa.Table.from_batches(run).sort_by(schema.names[0])
            for piece in rows.to_batches(max(rows.num_rows // _PIECES_OF_A_RUN, 1)):
                writer.write_batch(piece)
                starts.append(piece[0][0].as_py())
    return _merged(file, schema.names[0], starts)


def _merged(file: Path, key: str, starts: list[Any]) -> Iterator[pa.RecordBatch]:
    order = sorted(range(len(starts)), key=starts.__getitem__)
    held: list[pa.RecordBatch] = []
    with pa.OSFile(str(file)) as source:
        for pieces in _gathered(map(pa.ipc.open_file(source).get_batch, order.copy())):
            del order[: len(pieces)]
            rows = pa.Table.from_batches([*held, *pieces]).sort_by(key)
            ready = rows.num_rows
            if order:  # A piece that is still to be read may have rows that go between the others.
                next_start = pa.scalar(starts[order[0]], rows.schema.types[0])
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
