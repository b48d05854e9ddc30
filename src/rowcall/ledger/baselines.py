"""The ledger's record of what the audit found in the models that were adopted from plain dbt."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from rowcall.core.relation import Relation
from rowcall.warehouse.interface import Sql


@dataclass(frozen=True)
class Extent:
    rows: int
    total: int

    @property
    def share(self) -> float:
        return self.rows / self.total if self.total else 0


Baseline: TypeAlias = Mapping[tuple[str, str], Extent]
"""One model's, by check and join. It is empty for a model in which nothing was found."""


def read_baselines(db: Sql) -> dict[str, Baseline]:
    found: dict[str, dict[tuple[str, str], Extent]] = {}
    query = "select node_id, check_name, join_name, row_count, total_rows from rowcall.baselines"
    for id, check, join, rows, total in db.cached("baselines").rows(query):
        found.setdefault(id, {}).update({(check, join): Extent(rows, total)} if check else {})
    return dict(found)


def write_baselines(db: Sql, baselines: Mapping[str, Baseline]) -> None:
    entries = [
        {"node_id": id, "check_name": check, "join_name": join, "row_count": extent.rows, "total_rows": extent.total}
        for id, baseline in baselines.items()
        for (check, join), extent in (baseline or {("", ""): Extent(0, 0)}).items()
    ]
    with db.transaction():
        db.cached("baselines").execute("delete from rowcall.baselines")
        db.cached("baselines").insert(Relation("rowcall", "baselines"), entries)
