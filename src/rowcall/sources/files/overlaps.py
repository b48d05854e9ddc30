"""Counts the rows that deliveries share. Rows are equal only if their digests are; a fast hash only picks a sample."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rowcall.core.names import MODIFIED
from rowcall.sources.files.periods import delivery_sql, newest_first
from rowcall.sources.files.plan import Table
from rowcall.warehouse.interface import Loading

IS_NEW = "__is_new"
_SAMPLE_ROWS = 500_000
_FEW_ROWS = 10


@dataclass(frozen=True)
class Overlap:
    delivery: str
    earlier: str
    shared: int
    """The rows that both have, and as many times."""
    rows: int
    earlier_rows: int
    doubles: int
    """The rows that stand twice within either. They show how likely rows are to be equal by chance."""

    def reversed(self) -> "Overlap":
        return Overlap(self.earlier, self.delivery, self.shared, self.earlier_rows, self.rows, self.doubles)

    @property
    def is_repeat(self) -> bool:
        """Whether they share half of the smaller one, or a tenth of it if that is more than a few and no chance."""
        smaller = min(self.rows, self.earlier_rows)
        is_most = self.shared * 2 >= smaller if self.shared > 2 else self.shared == 2 and smaller < 4
        return is_most or (self.shared > max(_FEW_ROWS, 3 * self.doubles) and self.shared * 10 > smaller)

    @property
    def share(self) -> str:
        """Says how much they share, as in `it repeats 80% of the rows of a.csv`."""
        if self.rows < self.earlier_rows:
            return f"{self.shared / self.rows:.0%} of its rows are those of {self.earlier}"
        return f"it repeats {self.shared / self.earlier_rows:.0%} of the rows of {self.earlier}"


def find_overlaps(db: Loading, table: Table, rows: str, columns: Sequence[str], count: int) -> list[Overlap]:
    """Compares each row with the last delivery before its own that has it.

    `rows` is SQL for about `count` rows with these columns, `_file`, `_modified` and `IS_NEW`, which is 0 or 1.
    """
    values = ", ".join(map(db.quote, columns))
    digest = db.row_digest(db.query_types(f"(select {values} from {rows} as r) as typed"))
    sample = f" where hash({values}) % {step} = 0" if (step := count // _SAMPLE_ROWS) > 1 else ""
    each = (
        f"select {delivery_sql(db, table, 'r')} as d, {digest} as id, {IS_NEW}, {db.quote(MODIFIED)} as t from "
        f"{rows} as r"
    )
    counted = (
        f"select d, id, max({IS_NEW}) as is_new, max(t) as t, count(*) as n from ({each}{sample}) as e group by d, id"
    )
    before = f"over (partition by id order by is_new desc, {newest_first(table, 't', 'd')})"
    found = db.rows(
        "select d, earlier, sum(case when n = earlier_n then n else 0 end), sum(n), count(*)"
        f" from (select d, n, lead(d) {before} as earlier, lead(n) {before} as earlier_n from ({counted}) as c) as p"
        " group by d, earlier order by d, earlier"
    )
    totals, doubles = Counter[str](), Counter[str]()
    for delivery, _, _, total, distinct in found:
        totals[delivery] += int(total)
        doubles[delivery] += int(total) - distinct
    return [
        Overlap(delivery, earlier, int(shared), totals[delivery], totals[earlier], doubles[delivery] + doubles[earlier])
        for delivery, earlier, shared, _, _ in found
        if earlier is not None and shared
    ]
