"""A table's Parquet files. Each holds one range of the rows, and its name says where that starts and what it holds.

So the warehouse can tell, by one query, which files still are what it has in their ranges, and only the others are
written again. That needs no key and no record of changes, and the ranges need not be right for the result to be.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil
from secrets import token_hex
from typing import Self

FILE_ROWS = 100_000
FILE_BYTES = 64 << 20
"""In memory."""
TAIL_ROWS = 2_000
"""New rows mostly sort last, so the last file is kept small."""
_MOST_FILES = 1_000
_SMALL_FILES_IN_A_ROW = 8
_NAME = re.compile(r"part-(\d+)-([0-9a-f]+)-(\d+)-([0-9a-f]+)-[0-9a-f]{8}\.parquet")


@dataclass(frozen=True)
class Checksum:
    rows: int = 0
    total: int = 0
    """The sum of the rows' digests."""

    def __add__(self, other: "Checksum") -> "Checksum":
        return Checksum(self.rows + other.rows, self.total + other.total)


@dataclass(frozen=True)
class Part:
    version: int
    """The Delta version that it was written for. Once another commit has that number, it can never be added."""
    start: int
    """The least position that it may hold. Its range ends where the next file's starts."""
    checksum: Checksum
    name: str = field(compare=False)

    @classmethod
    def new(cls, version: int, start: int, checksum: Checksum) -> Self:
        name = f"part-{version}-{start:x}-{checksum.rows}-{checksum.total:x}-{token_hex(4)}.parquet"
        return cls(version, start, checksum, name)

    @classmethod
    def named(cls, name: str) -> Self | None:
        """None for a file that another program wrote."""
        match = _NAME.fullmatch(name)
        return match and cls(int(match[1]), int(match[2], 16), Checksum(int(match[3]), int(match[4], 16)), name)


@dataclass(frozen=True)
class Range:
    """Positions whose rows are written again."""

    start: int
    end: int | None
    sizes: list[int]
    """How many rows each of its new files should get."""


def rows_for_a_file(rows: int, row_bytes: int) -> int:
    return max(min(FILE_ROWS, FILE_BYTES // row_bytes), ceil(rows / _MOST_FILES), 1)


def plan(parts: Sequence[Part], found: Sequence[Checksum], most: int) -> tuple[list[Part], list[Range]]:
    """The files that stay, and the ranges to write. `found` is what the warehouse has in the range of each."""
    if not parts:
        return [], [Range(0, None, _sizes(found[0].rows, most, is_last=True))]
    is_stale = [part.checksum != checksum for part, checksum in zip(parts, found, strict=True)]
    for run in _runs([checksum.rows < most // 4 for checksum in found]):
        if len(run) >= _SMALL_FILES_IN_A_ROW:
            is_stale[run.start : run.stop] = [True] * len(run)
    ranges = []
    for run in _runs(is_stale):
        is_last = run.stop == len(parts)
        sizes = _sizes(sum(found[index].rows for index in run), most, is_last=is_last)
        start, end = parts[run.start].start if run.start else 0, None if is_last else parts[run.stop].start
        ranges.append(Range(start, end, sizes))
    return [part for part, stale in zip(parts, is_stale, strict=True) if not stale], ranges


def boundary(before: int, after: int) -> int:
    """The roundest position above one row's and not above the next's. It is in a file's name, which outlives a row."""
    low_bits = (before ^ after).bit_length() - 1
    return after >> low_bits << low_bits


def _sizes(rows: int, most: int, *, is_last: bool) -> list[int]:
    tail = TAIL_ROWS // 4 if is_last and rows > TAIL_ROWS and most > TAIL_ROWS else 0
    files = ceil((rows - tail) / most)
    return [(rows - tail + index) // files for index in range(files)] + ([tail] if tail else [])


def _runs(flags: Sequence[bool]) -> list[range]:
    text = "".join("x" if flag else " " for flag in flags)
    return [range(*match.span()) for match in re.finditer("x+", text)]
