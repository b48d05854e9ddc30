"""Knows rows by a hash. Sums of the hashes tell whether two tables differ, and in which buckets."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rowcall.core.digest import digest

if TYPE_CHECKING:
    from rowcall.warehouse.duckdb.session import DuckDBSession

BUCKETS = 4096
_PLAIN = re.compile(
    r"BOOLEAN|U?(TINY|SMALL|BIG)INT|U?INTEGER|DECIMAL\((\d|1[0-8]),\d+\)|DATE|TIME|TIMESTAMP( WITH TIME ZONE|_\w+)?"
    r"|UUID|BLOB|JSON|ENUM\(.*\)"
)
_WIDE = re.compile(r"HUGEINT|DECIMAL\(\d+,\d+\)")

Columns = Mapping[str, str]
"""DuckDB's own types, by the names as they are spelled."""


@dataclass(frozen=True)
class Summary:
    columns: Columns
    buckets: Mapping[int, tuple[int, int]]
    """The number of rows and the sum of their hashes."""

    @property
    def count(self) -> int:
        return sum(count for count, _ in self.buckets.values())

    @property
    def stamp(self) -> str:
        total = sum(total for _, total in self.buckets.values()) if self.buckets else None
        return digest(list(self.columns.items()), self.count, total)


def summarise(db: "DuckDBSession", rows: str) -> Summary:
    """Of what follows FROM. It reads every row once."""
    columns = columns_of(db, rows)
    hashes = f"select {row_hash(db, columns)} as h from {rows}"
    found = db.rows(f"select {bucket('h')}, count(*), sum(h) from ({hashes}) group by 1")
    return Summary(columns, {number: (count, total) for number, count, total in found})


def columns_of(db: "DuckDBSession", rows: str) -> Columns:
    return {name: kind for name, kind, *_ in db.rows(f"describe from {rows}")}


def row_hash(db: "DuckDBSession", columns: Columns) -> str:
    """SQL. Hashed twice: the first only combines the columns' hashes, which a sum could undo."""
    return f"hash(hash({', '.join(_exactly(db.quote(name), kind) for name, kind in columns.items())}))"


def bucket(hashed: str) -> str:
    return f"({hashed} & {BUCKETS - 1})::smallint"


def is_plain(kind: str) -> bool:
    """Whether `=` finds its values, and fast."""
    return kind == "VARCHAR" or bool(_PLAIN.fullmatch(kind) or _WIDE.fullmatch(kind))


def _exactly(column: str, kind: str) -> str:
    """What to hash of a column. DuckDB gives one hash to values that a reader can tell apart: 'a' and 'A' under a
    collation, 0 and -1 in 128 bits, 0.0 and -0.0, a month and 30 days, an empty list and NULL."""
    if _PLAIN.fullmatch(kind):
        return column
    if kind == "VARCHAR":
        return f'{column} collate "binary"'
    if _WIDE.fullmatch(kind):
        return f"{column}, {column} < 0"
    if kind in ("FLOAT", "DOUBLE"):
        return f"{column}, {column} = 0 and signbit({column})"
    if "TIMESTAMP WITH TIME ZONE" in kind:  # Its text depends on the session.
        return f"{column}, create_sort_key({column}, 'asc nulls last')"
    return f'{column}, {column}::varchar collate "binary"'
