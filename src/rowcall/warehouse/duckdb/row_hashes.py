"""Knows rows by a hash. The sum of the hashes tells whether two tables differ."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rowcall.core.digest import digest

if TYPE_CHECKING:
    from rowcall.warehouse.duckdb.session import DuckDBSession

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
    count: int
    total: int
    """The sum of the rows' hashes."""

    @property
    def stamp(self) -> str:
        return digest(list(self.columns.items()), self.count, self.total if self.count else None)


def summarise(db: "DuckDBSession", rows: str) -> Summary:
    """Of what follows FROM. It reads every row once."""
    columns = columns_of(db, rows)
    [(count, total)] = db.rows(f"select count(*), sum({row_hash(db, columns)}) from {rows}")
    return Summary(columns, count, total or 0)


def columns_of(db: "DuckDBSession", rows: str) -> Columns:
    return {name: kind for name, kind, *_ in db.rows(f"describe from {rows}")}


def row_hash(db: "DuckDBSession", columns: Columns) -> str:
    """SQL. Hashed twice: the first only combines the columns' hashes, which a sum could undo."""
    return f"hash(hash({', '.join(_exactly(db.quote(name), kind) for name, kind in columns.items())}))"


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
