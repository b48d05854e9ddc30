"""The one digest by which rows, and whole tables, are known to be equal.

A warehouse's own `hash()` cannot show that: DuckDB's is the same for `20240113-0000000` and `20240118-0000005`. Here a
row becomes a key that no other row has, and its digest is the first 80 bits of that key's MD5. A table's checksum has
the sum of its rows' digests, so it does not depend on their order. Checksums are stored, so the recipe must stay.
"""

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
    columns = db.query_types(rows)
    [(count, total)] = db.rows(f"select count(*), sum({db.row_digest(columns)}) from {rows}")
    return Summary(columns, count, int(total or 0))
