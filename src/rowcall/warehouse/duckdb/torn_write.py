"""Mends a DuckDB file that a kill during a checkpoint left unopenable.

A checkpoint rewrites a block of metadata in place, and the system may end a killed process's write half way. The
rewrite changes only slots that the last checkpoint does not use, and the block's checksum. So what the file needs is
intact, and only the checksum is wrong.
"""

import re
import struct
from functools import reduce
from operator import xor
from pathlib import Path

import duckdb

_MISMATCH = re.compile(r"computed checksum (\d+) does not match stored checksum \d+ in block at location (\d+)")
_HEADER_BYTES = 4096
_FIRST_BLOCK = 3 * _HEADER_BYTES


def mend_torn_write(path: Path) -> None:
    """Call it only after a process died with the file open. A kill tears one write, so more damage is left alone."""
    try:
        with duckdb.connect(path, read_only=True) as connection:
            [(size,)] = connection.execute("select block_size from pragma_database_size()").fetchall()
            blocks = connection.execute("select block_id from pragma_metadata_info()").fetchall()
    except duckdb.Error as error:
        if torn := _MISMATCH.search(str(error)):
            _seal(path, int(torn[2]), int(torn[1]))
        return
    # DuckDB reads some metadata only when a table is first used.
    if _right_checksum(path, _HEADER_BYTES, _HEADER_BYTES) is None:  # Or else this is not how the format sums.
        places = [_FIRST_BLOCK + block * size for (block,) in blocks]
        wrong = {place: right for place in places if (right := _right_checksum(path, place, size)) is not None}
        if len(wrong) == 1:
            _seal(path, *wrong.popitem())


def _right_checksum(path: Path, place: int, size: int) -> int | None:
    """None when the block holds it already."""
    with path.open("rb") as file:
        file.seek(place)
        content = file.read(size)
    if len(content) < size:
        return None
    stored, *words = struct.unpack(f"<{size // 8}Q", content)
    computed: int = reduce(xor, (word * 0xBF58476D1CE4E5B9 for word in words), 5381) % 2**64
    return None if computed == stored else computed


def _seal(path: Path, place: int, checksum: int) -> None:
    with path.open("r+b") as file:
        file.seek(place)
        file.write(struct.pack("<Q", checksum))
