"""Different rows are never taken to be the same. The oracle counts values as Python has them, and hashes nothing."""

import random
from collections import Counter
from dataclasses import replace

import duckdb
import pytest

from rowcall.core.relation import Relation
from rowcall.transform.diff import compare
from rowcall.warehouse.duckdb import DuckDBSession
from rowcall.warehouse.interface import DeltaBase, Placement
from tests.support.project import seeds
from tests.support.values import ALIKE, DATED_KEYS, ORDER_NUMBERS

WORK, ADDRESS = Relation("main", "work"), Relation("shop", "work")
ROWS = 104_000
"""Versions of 100,000 rows or more are logs."""


@pytest.fixture
def db():
    with duckdb.connect() as connection:
        yield DuckDBSession(connection)


def counted(db, table):
    return Counter(db.rows(f"select columns(*)::varchar from {table}"))


@pytest.mark.parametrize("kind", ALIKE)
def test_tables_that_differ_in_one_value_have_different_checksums_and_a_diff(db, kind):
    for number, value in enumerate(ALIKE[kind]):
        db.execute(f"create table t{number} (id int, v {kind}); insert into t{number} values (1, {value})")
    tables = [Relation("main", f"t{number}") for number in range(len(ALIKE[kind]))]
    assert len({db.checksum(str(table)) for table in tables}) == len(tables)
    assert all(compare(db, tables[0], other).changed == 1 for other in tables[1:])


def test_a_checksum_tells_which_value_is_in_which_column_and_row_and_how_often(warehouse):
    one, other = ORDER_NUMBERS[:2]
    tables = [
        [(one, "null")],
        [(other, "null")],
        [("null", one)],
        [(one, "''")],
        [("'a'", "'bc'")],
        [("'ab'", "'c'")],
        [("'a'", "'b'"), ("'c'", "'d'")],
        [("'a'", "'d'"), ("'c'", "'b'")],
        [("'a'", "'b'")] * 2 + [("'c'", "'d'")],
        [("'a'", "'b'")] + [("'c'", "'d'")] * 2,
    ]

    def checksum(rows):
        selects = (f"select cast({a} as varchar) as a, cast({b} as varchar) as b" for a, b in rows)
        return db.checksum(f"({' union all '.join(selects)}) as t")

    with warehouse.write() as db:
        assert len(set(map(checksum, tables))) == len(tables)
        assert checksum(tables[-1]) == checksum(reversed(tables[-1]))


def make_table(db, chance):
    kinds = ["text", "hugeint", "text collate nocase", chance.choice(list(ALIKE))]
    columns = {f"v{place}": kind for place, kind in enumerate(kinds)}
    db.execute(f"create table work (k text, {', '.join(f'{name} {kind}' for name, kind in columns.items())})")
    firsts = ", ".join(ALIKE[kind][0] for kind in kinds)
    db.execute(f"insert into work select {DATED_KEYS}, {firsts} from range({ROWS}) t(n)")
    return columns


def change(db, chance, columns):
    """Some keys of one day: as dbt does it, in place, to a key that DuckDB hashes alike, or once more."""
    day, (name, kind) = f"202401{chance.randint(10, 19)}", chance.choice(list(columns.items()))
    some, value = f"k like '{day}-0000{chance.choice(['00_', '0__', '___'])}'", chance.choice(ALIKE[kind])
    edits = [
        f"create or replace temp table new as from work where {some}; update new set {name} = {value};"
        f" delete from work where {some}; insert into work from new",
        f"update work set {name} = {value} where {some}",
        f"update work set k = {ORDER_NUMBERS[1]} where k = {ORDER_NUMBERS[0]}",
        f"insert into work from work where {some} limit 50",
        f"delete from work where rowid in (select rowid from work where {some} limit 70)",
        f"insert into work (k, {name}) values ({chance.choice(ORDER_NUMBERS)}, {value})",
    ]
    for edit in chance.sample(edits, chance.randint(1, 3)):
        db.execute(edit)


def keep_versions(db, chance, columns, count):
    """Each as it is to be published, with its rows."""
    versions = []
    for number in range(count):
        copy, (rows, checksum) = Relation("rowcall_kept", f"work_{number}"), db.checksum("work")
        last = versions[-1][0] if versions else None
        db.create_version(copy, WORK, last and DeltaBase(last.rows, last.checksum, checksum, rows, ["k"]))
        versions.append((Placement(ADDRESS, copy, db.describe(WORK), checksum), counted(db, WORK)))
        change(db, chance, columns)
    return versions


def assert_each_is_whole(db, chance, versions):
    published = None
    for placement, rows in chance.sample(versions, len(versions)):
        assert counted(db, placement.rows) == rows
        db.publish([replace(placement, target_checksum=published)], together=True)
        assert counted(db, ADDRESS) == rows
        published = placement.checksum


@pytest.mark.extended
@pytest.mark.parametrize("seed", seeds(12))
def test_every_version_of_a_large_table_has_exactly_its_rows(db, seed):
    chance = random.Random(seed)
    versions = keep_versions(db, chance, make_table(db, chance), 6)
    assert db.version_storage()
    assert len({placement.checksum for placement, _ in versions}) == len(
        {frozenset(rows.items()) for _, rows in versions}
    )
    assert_each_is_whole(db, chance, versions)


@pytest.mark.parametrize("seed", seeds(8))
def test_rows_are_erased_from_versions_that_share_their_storage(db, seed):
    chance = random.Random(seed)
    versions = keep_versions(db, chance, make_table(db, chance), 4)
    gone, blanked = f"202401{chance.randint(10, 19)}-000000", "202401"

    def edit(table):  # Blanking the key makes many rows the same.
        db.execute(f"delete from {table} where starts_with(k, '{gone}')")
        db.execute(f"update {table} set k = null where starts_with(k, '{blanked}')")

    def edited(rows):
        left = (row for row in rows.elements() if not row[0].startswith(gone))
        return Counter((None, *row[1:]) if row[0].startswith(blanked) else row for row in left)

    checksums = {}
    for placement, _ in versions:
        checksums |= {} if placement.rows in checksums else db.edit_version(placement.rows, edit)
    assert db.version_storage()
    assert checksums == {placement.rows: db.checksum(str(placement.rows)) for placement, _ in versions}
    assert_each_is_whole(
        db, chance, [(replace(p, checksum=checksums[p.rows][1]), edited(rows)) for p, rows in versions]
    )
