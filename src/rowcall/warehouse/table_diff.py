"""The one diff of two sets of rows, for `diff`, `sandbox`, drift, `verify` and `erase`. The warehouse does the work."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rowcall.warehouse.interface import Sql

GAIN, GAINED, LOST = "rowcall_gain", "rowcall_gained", "rowcall_lost"


class DiffCounts(NamedTuple):
    added: int
    removed: int
    changed: int


@dataclass(frozen=True)
class TableDiff:
    """Rows count as often as they stand. Under one key, a row that is gained and one that is lost are one change.

    Without a key, a changed row is one that is removed and one that is added.
    """

    db: Sql
    old: str
    new: str
    """Both are queries, with the same columns in the same order."""
    columns: Sequence[str]
    """SQL for those that are compared."""
    key: Sequence[str] = ()
    by_digest: bool = True
    """Tells apart all that a reader can, also 'a' and 'A' under a collation. Otherwise rows are equal as by `=`."""

    def counts(self) -> DiffCounts:
        keys = f"select {GAINED}, {LOST} from {self.differing()} as differing"
        if self.key:
            keys += f" qualify row_number() over (partition by {', '.join(self.key)} order by {GAIN}) = 1"
        [counts] = self.db.rows(
            f"select sum({GAINED}), sum({LOST}), sum(least({GAINED}, {LOST})) from ({keys}) as each_key"
        )
        gained, lost, changed = (int(count or 0) for count in counts)
        return DiffCounts(gained - changed, lost - changed, changed)

    def differing(self, shown: Sequence[str] = ()) -> str:
        """SQL for each row of which the two sides have different numbers, with its key and the `shown` columns.

        GAIN is how many more the new side has. GAINED and LOST sum up the gains and the losses under its key.
        """
        sides = (
            f"select *, -1 as {GAIN} from ({self.old}) as old_rows union all select *, 1 from ({self.new}) as new_rows"
        )
        kept, identity = list(dict.fromkeys([*self.key, *shown])), self.columns
        if self.by_digest and self.columns:
            compared = f"(select {', '.join(self.columns)} from ({sides}) as sides) as compared"
            identity = [self.db.row_digest(self.db.query_types(compared))]
        groups = ", ".join(dict.fromkeys([*kept, *identity]))
        counted = (
            f"select {', '.join([*kept, f'sum({GAIN}) as rowcall_sum'])} from ({sides}) as sides"
            f"{groups and f' group by {groups}'} having sum({GAIN}) <> 0"
        )
        under_key = f"sum({{}}) over (partition by {', '.join(self.key)})" if self.key else "{}"
        gained, lost = (under_key.replace("{}", f"greatest({sign}rowcall_sum, 0)", 1) for sign in ("", "-"))
        sums = [f"rowcall_sum as {GAIN}", f"{gained} as {GAINED}", f"{lost} as {LOST}"]
        return f"(select {', '.join([*kept, *sums])} from ({counted}) as counted)"
