"""Keeps the rows that files lose to other files, so that `rowcall unload` can bring them back.

They lie in `rowcall_overruled.<source>__<table>`, which has the raw table's columns and the two below.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from rowcall.core.digest import digest
from rowcall.core.names import DELETED, OVERRULED
from rowcall.core.relation import Relation
from rowcall.raw.shape import reshape
from rowcall.warehouse.interface import Loading, Parameters
from rowcall.warehouse.merge import DELETED_IN_FILE

OVERRULED_AT = "__overruled_at"
"""The commit that put the row here."""
OVERWRITTEN_AT = "__overwritten_at"
"""The first commit since then that gave the row's path other bytes. It tells apart versions that have one time."""

KEPT_FOR = timedelta(days=30)
KEPT_ROWS = 1_000_000
KEPT_TIMES_THE_TABLE = 2


def overruled_table(source: str, table: str) -> Relation:
    """It exists once a load may have overruled a row."""
    return Relation(OVERRULED, f"{source}__{table}" + (f"__{digest(source)[:8]}" if "__" in source else ""))


@dataclass(frozen=True)
class OverruledRows:
    db: Loading
    raw: Relation
    relation: Relation
    columns: tuple[str, ...]
    """Those of the raw table."""

    @classmethod
    def open(cls, db: Loading, source: str, raw: Relation) -> "OverruledRows":
        """Makes the table, or gives it the columns and types that the raw table now has. Runs DDL."""
        relation, wanted = overruled_table(source, raw.name), db.columns(raw)
        if stored := db.columns(relation):
            reshape(db, relation, stored, wanted)
        else:
            own = ", ".join(f"{db.cast('null', 'timestamp')} as {db.quote(c)}" for c in (OVERRULED_AT, OVERWRITTEN_AT))
            db.ddl(f"create schema if not exists {db.quote(OVERRULED)}")
            db.ddl(f"create table {db.name(relation)} as select *, {own} from {db.name(raw)} where false")
        return cls(db, raw, relation, tuple(wanted))

    @property
    def name(self) -> str:
        return self.db.name(self.relation)

    def add(self, values: dict[str, str], rows: str, at: datetime, parameters: Parameters = ()) -> int:
        """`values` are SQL by column, and `rows` is what follows FROM."""
        values = values | {OVERRULED_AT: self.db.timestamp(at)}
        names = ", ".join(map(self.db.quote, values))
        select = f"select {', '.join(values.values())} from {rows}"
        return self.db.execute(f"insert into {self.name} ({names}) {select}", parameters)

    def add_stored(self, rows: str, at: datetime) -> int:
        """Copies rows of the raw table, which `rows` calls `t`."""
        return self.add({name: f"t.{self.db.quote(name)}" for name in self.columns}, rows, at)

    def prune(self, now: datetime) -> None:
        """Drops whole commits, the oldest first, and never the last one."""
        db, at = self.db, self.db.quote(OVERRULED_AT)
        most = max(KEPT_ROWS, KEPT_TIMES_THE_TABLE * db.value(f"select count(*) from {db.name(self.raw)}"))
        commits = f"select {at} as kept_at, count(*) as found from {self.name} group by 1"
        totals = f"select kept_at, sum(found) over (order by kept_at desc) as total from ({commits}) as c"
        too_much = f"select max(kept_at) from ({totals}) as t where kept_at < ? and (total > {most} or kept_at < ?)"
        if last := db.value(too_much, [now, now - KEPT_FOR]):
            db.execute(f"delete from {self.name} where {at} <= ?", [last])


def is_marked_sql(db: Loading, row: str, columns: Collection[str]) -> str:
    """Gives SQL for whether the row's own file marks it as deleted."""
    return f"{row}.{db.quote(DELETED_IN_FILE)} is not null" if DELETED_IN_FILE in columns else "false"


def is_delivered(db: Loading, row: str, columns: Collection[str]) -> str:
    """Gives SQL for whether a row stands as its file gave it, and was not deleted for its absence from another."""
    return f"(not {row}.{db.quote(DELETED)} or {is_marked_sql(db, row, columns)})"
