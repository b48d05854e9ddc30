"""The one digest by which rows, and whole tables, are known to be equal.

A warehouse's own `hash()` cannot show that: DuckDB's is the same for `20240113-0000000` and `20240118-0000005`. Here a
row becomes a key that no other row has, and its digest is the first 80 bits of that key's MD5. A table's checksum has
the sum of its rows' digests, so it does not depend on their order. Checksums are stored, so the recipe must stay.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from rowcall.core.digest import digest
from rowcall.warehouse.dialect import Columns
from rowcall.warehouse.interface import Sql


@dataclass(frozen=True)
class Summary:
    columns: Columns
    count: int
    total: int
    """The sum of the rows' digests."""

    @property
    def checksum(self) -> str:
        return digest(list(self.columns.items()), self.count, self.total)


def summarise(db: Sql, rows: str) -> Summary:
    """Reads every row of what follows FROM, once."""
    return summarise_all(db, {rows: db.query_types(rows)})[rows]


def summarise_all(db: Sql, tables: Mapping[str, Columns]) -> dict[str, Summary]:
    """As `summarise`, by one statement. `tables` has the columns of each."""
    parts = (f"select {n}, count(*), sum({db.row_digest(tables[rows])}) from {rows}" for n, rows in enumerate(tables))
    found = zip(tables.items(), sorted(db.rows(" union all ".join(parts))), strict=True)
    return {rows: Summary(columns, count, int(total or 0)) for (rows, columns), (_, count, total) in found}
