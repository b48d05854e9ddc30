"""Finds the rows in which two tables differ, and applies them. It needs no key.

A change is a row with the number of copies of it that there were, and that there are to be.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING
from uuid import uuid4

from rowcall.warehouse.duckdb.row_hashes import BUCKETS, Columns, Summary, bucket, is_plain, row_hash
from rowcall.warehouse.interface import WarehouseError

if TYPE_CHECKING:
    from rowcall.warehouse.duckdb.session import DuckDBSession

OWN = "_rowcall_change_"
"""How the columns that are not a table's own begin."""
HAD, HAS, _HASH = f"{OWN}had", f"{OWN}has", f"{OWN}hash"
FEWEST_ROWS = 100_000
"""A smaller table is copied faster than it is compared."""
LARGEST_SHARE = 0.25
"""Of a table's rows. Beyond it, changes cost more than a copy."""


def are_comparable(old: Summary, new: Summary) -> bool:
    names_are_free = not any(name.lower().startswith(OWN) for name in new.columns)
    return names_are_free and list(old.columns.items()) == list(new.columns.items())


@contextmanager
def finding_changes(
    db: "DuckDBSession", old: str, new: str, before: Summary, after: Summary, most: float
) -> Iterator[str | None]:
    """Gives a table of the changes for the length of the block, or None if they are more than `most`."""
    names, hashed = names_of(db, after.columns), row_hash(db, after.columns)
    differing = [number for number in range(BUCKETS) if before.buckets.get(number) != after.buckets.get(number)]
    with ExitStack() as stack:

        def candidates(rows: str) -> str:
            select = f"select {names}, {hashed} as {_HASH} from {rows}"
            if len(differing) > BUCKETS // 8:
                return f"({select})"
            where = f"{bucket(_HASH)} in (select unnest({differing}::smallint[]))"
            return stack.enter_context(_temporary(db, f"from ({select}) where {where}"))

        old, new = candidates(old), candidates(new)
        sides = f"select {_HASH}, 1 as was, 0 as now from {old} union all select {_HASH}, 0, 1 from {new}"
        numbers = f"sum(was)::bigint as {HAD}, sum(now)::bigint as {HAS}"
        counts = stack.enter_context(
            _temporary(db, f"select {_HASH}, {numbers} from ({sides}) group by 1 having {HAD} <> {HAS}")
        )
        if db.value(f"select count(*) from {counts}") > most:
            yield None
            return
        found = " union all ".join(
            f"from {rows} join (from {counts} where {HAS} {test}) using ({_HASH})"
            for rows, test in ((new, "> 0"), (old, "= 0"))
        )
        yield stack.enter_context(_temporary(db, f"select distinct on ({_HASH}) {names}, {HAD}, {HAS} from ({found})"))


def apply_changes(db: "DuckDBSession", table: str, changes: str, columns: Columns) -> bool:
    """False if the table lacks rows that are to go. It is then half changed, and must be replaced."""
    hashed, going = row_hash(db, columns), f"(from {changes} where {HAD} > 0)"
    if expected := db.value(f"select sum({HAD}) from {going}"):
        conditions = [f"{hashed} in (select {hashed} from {going})"]
        # The first column is often a key, by which DuckDB passes over most of the table.
        first = next((db.quote(name) for name, kind in columns.items() if is_plain(kind)), None)
        if first and not db.value(f"select count(*) from {going} where {first} is null"):
            conditions.insert(0, f"{first} in (select {first} from {going})")
        if db.execute(f"delete from {table} where {' and '.join(conditions)}") != expected:
            return False
    db.execute(f"insert into {table} {copies_of(db, changes, columns)}")
    return True


def copies_of(db: "DuckDBSession", changes: str, columns: Columns) -> str:
    """A query of the rows that changes leave."""
    return f"select {names_of(db, columns)} from (select *, unnest(range({HAS})) as {OWN}copy from {changes})"


def names_of(db: "DuckDBSession", columns: Columns) -> str:
    return ", ".join(map(db.quote, columns))


@contextmanager
def _temporary(db: "DuckDBSession", select: str) -> Iterator[str]:
    name = f"rowcall_{uuid4().hex}"
    db.execute(f"create temp table {name} as {select}")
    try:
        yield name
    finally:
        with suppress(WarehouseError):  # After an error, that one is the one to report.
            db.execute(f"drop table {name}")
