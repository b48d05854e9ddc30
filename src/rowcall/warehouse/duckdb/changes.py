"""Finds the rows in which two tables differ, and applies them. It needs no key.

A change is a row with the number of copies of it that there were, and that there are to be. Rows are matched by their
values. DuckDB's fast hash only narrows the search, which can therefore miss a change: callers prove what it finds.
"""

import re
from collections.abc import Collection
from contextlib import ExitStack, suppress
from functools import cached_property
from uuid import uuid4

from rowcall.core.names import quoted
from rowcall.warehouse.damage import WarehouseDamaged
from rowcall.warehouse.dialect import Columns
from rowcall.warehouse.duckdb.dialect import row_key
from rowcall.warehouse.duckdb.sql import DuckDBSql
from rowcall.warehouse.interface import WarehouseError
from rowcall.warehouse.row_digest import Summary

OWN = "_rowcall_change_"
"""How the columns that are not a table's own begin."""
HAD, HAS, _KEY = f"{OWN}had", f"{OWN}has", f"{OWN}key"
FEWEST_ROWS = 100_000
"""A smaller table is copied faster than it is compared."""
LARGEST_SHARE = 0.25
"""The share of a table's rows beyond which changes cost more than a copy."""
_BUCKETS = 4096
_NEWEST_ROWS, _MOST_CANDIDATES = 2048, 200_000
_PLAIN = re.compile(
    r"VARCHAR|BOOLEAN|U?(TINY|SMALL|BIG)INT|U?INTEGER|HUGEINT|DECIMAL\(\d+,\d+\)|DATE|TIME|UUID|BLOB|JSON|ENUM\(.*\)"
    r"|TIMESTAMP( WITH TIME ZONE|_\w+)?"
)
"""The types whose values `=` finds, and fast."""


class Comparison(ExitStack):
    """Compares two tables or views. What it gives are temporary tables, which last until it is closed."""

    def __init__(self, db: DuckDBSql, old: str, new: str) -> None:
        super().__init__()
        self._db, self._old, self._new = db, old, new

    @cached_property
    def columns(self) -> Columns:
        return self._db.query_types(self._new)

    def is_possible(self) -> bool:
        names_are_free = not any(name.lower().startswith(OWN) for name in self.columns)
        return names_are_free and list(self._db.query_types(self._old).items()) == list(self.columns.items())

    def among_newest(self, key: Collection[str]) -> str | None:
        """The changes to rows that share their key with the new table's last rows, which is where dbt puts its own.

        It reads little, and misses all other changes.
        """
        plain = [name for name, kind in self.columns.items() if _PLAIN.fullmatch(kind)]
        names = [name for name in plain if name.lower() in key] or plain[:1]
        if not names or "rowid" in map(str.lower, self.columns):
            return None
        db, by = self._db, ", ".join(map(self._db.quote, names))
        last = db.value(f"select coalesce(max(rowid), 0) from {self._new}")
        keys = self._table(f"select distinct {by} from {self._new} where rowid > {last - _NEWEST_ROWS}")
        old, new = (
            self._table(f"from {self._keyed_rows(f'{rows} semi join {keys} using ({by})')} limit {_MOST_CANDIDATES}")
            for rows in (self._old, self._new)
        )
        is_cut_short = any(db.value(f"select count(*) from {rows}") == _MOST_CANDIDATES for rows in (old, new))
        return None if is_cut_short else self._changes(old, new, _MOST_CANDIDATES)

    def in_full(self, most: float) -> str | None:
        """The changes anywhere, or None if they are more than `most`. Sums of hashes tell in which buckets they are."""
        db, old, new, hashed = self._db, self._keyed_rows(self._old), self._keyed_rows(self._new), f"hash({_KEY})"
        bucket = f"({hashed} & {_BUCKETS - 1})"
        sums = [f"select {bucket}::smallint, count(*), sum({hashed}) from {rows} group by 1" for rows in (old, new)]
        differing = sorted({row[0] for row in set(db.rows(sums[0])) ^ set(db.rows(sums[1]))})
        where = f"{bucket} in (select unnest({differing}::ubigint[]))"
        if len(differing) > _BUCKETS // 8:  # Those would hold too many rows that have not changed.
            sides = f"select {hashed} as h, -1 as gain from {old} union all select {hashed}, 1 from {new}"
            hashes = self._table(f"select h from ({sides}) group by 1 having sum(gain) <> 0")
            if db.value(f"select count(*) from {hashes}") > most:
                return None
            where = f"{hashed} in (from {hashes})"
        old, new = (self._table(f"from {rows} where {where}") for rows in (old, new))
        return self._changes(old, new, most)

    def before(self, after: Summary, changes: str) -> Summary:
        """What these changes start from, if they end in `after`."""
        [(count, total)] = self._db.rows(f"select {gains(self._db, self.columns)} from {changes}")
        return Summary(after.columns, after.count - (count or 0), after.total - (total or 0))

    def _keyed_rows(self, rows: str) -> str:
        return f"(select {names_of(self.columns)}, {row_key(self.columns)} as {_KEY} from {rows})"

    def _changes(self, old: str, new: str, most: float) -> str | None:
        sides = f"select {_KEY}, 1 as was, 0 as now from {old} union all select {_KEY}, 0, 1 from {new}"
        numbers = f"sum(was)::bigint as {HAD}, sum(now)::bigint as {HAS}"
        counts = self._table(f"select {_KEY}, {numbers} from ({sides}) group by 1 having {HAD} <> {HAS}")
        if self._db.value(f"select count(*) from {counts}") > most:
            return None
        found = " union all ".join(
            f"from {rows} join (from {counts} where {HAS} {test}) using ({_KEY})"
            for rows, test in ((new, "> 0"), (old, "= 0"))
        )
        return self._table(f"select distinct on ({_KEY}) {names_of(self.columns)}, {HAD}, {HAS} from ({found})")

    def _table(self, select: str) -> str:
        name = f"rowcall_{uuid4().hex}"
        self._db.execute(f"create temp table {name} as {select}")
        self.callback(self._drop, name)
        return name

    def _drop(self, name: str) -> None:
        with suppress(WarehouseDamaged, WarehouseError):  # After an error, that one is the one to report.
            self._db.execute(f"drop table {name}")


def apply_changes(db: DuckDBSql, table: str, changes: str, columns: Columns) -> bool:
    """False if the table lacks rows that are to go. It is then half changed, and must be replaced."""
    key, going = row_key(columns), f"(from {changes} where {HAD} > 0)"
    if expected := db.value(f"select sum({HAD}) from {going}"):
        conditions = [f"{key} in (select {key} from {going})"]
        # The first column is often a key, by which DuckDB passes over most of the table.
        first = next((db.quote(name) for name, kind in columns.items() if _PLAIN.fullmatch(kind)), None)
        if first and not db.value(f"select count(*) from {going} where {first} is null"):
            conditions.insert(0, f"{first} in (select {first} from {going})")
        if db.execute(f"delete from {table} where {' and '.join(conditions)}") != expected:
            return False
    db.execute(f"insert into {table} {copies_of(changes, columns)}")
    return True


def gains(db: DuckDBSql, columns: Columns) -> str:
    """Two aggregates over changes: what they add to the number of rows, and to the sum of the rows' digests."""
    gain = f"({HAS} - {HAD})::hugeint"
    return f"sum({gain}), sum({gain} * {db.row_digest(columns)})"


def copies_of(changes: str, columns: Columns) -> str:
    """A query of the rows that changes leave."""
    return f"select {names_of(columns)} from (select *, unnest(range({HAS})) as {OWN}copy from {changes})"


def names_of(columns: Columns) -> str:
    return ", ".join(map(quoted, columns))
