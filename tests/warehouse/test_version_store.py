"""Versions that share a copy and a log of changes. Each must read, and publish, exactly as a whole copy would."""

import random
from dataclasses import replace

import duckdb
import pytest

from rowcall.core.relation import Relation
from rowcall.warehouse.duckdb import DuckDBSession, changes
from rowcall.warehouse.interface import DeltaBase, Placement
from tests.support.project import seeds

WORK, ADDRESS = Relation("main", "work"), Relation("shop", "work")


class History:
    """Keeps and publishes the states of a table, beside their rows as text."""

    def __init__(self, db):
        self.db, self.states, self.published = db, [], None

    def rows(self, table):
        kinds = self.db.rows(f"select column_name, column_type from (describe {table})")
        return kinds, self.db.rows(f'select columns(*)::varchar collate "binary" from {table} order by all')

    def keep(self):
        db, copy = self.db, Relation("rowcall_kept", f"work_{len(self.states)}")
        count, checksum = db.checksum("work")
        last = self.states[-1][0] if self.states else None
        db.create_version(copy, WORK, last and DeltaBase(last.rows, last.checksum, checksum, count))
        self.states.append((Placement(ADDRESS, copy, db.describe(WORK), checksum), self.rows(WORK)))
        return copy in db.version_storage()

    def publish(self, number):
        """Whether the table stayed, and only its rows changed."""
        placement, rows = self.states[number]
        identity = "select table_oid from duckdb_tables() where schema_name = 'shop' and table_name = 'work'"
        before = self.db.value(identity)
        self.db.publish([replace(placement, target_checksum=self.published)], together=True)
        self.published = placement.checksum
        assert self.rows(ADDRESS) == self.rows(placement.rows) == rows
        return before == self.db.value(identity)


@pytest.fixture
def history(monkeypatch):
    monkeypatch.setattr(changes, "FEWEST_ROWS", 0)
    with duckdb.connect() as connection:
        yield History(DuckDBSession(connection))


@pytest.mark.parametrize("seed", seeds(20))
def test_any_version_is_reached_from_any_other_by_its_changes(history, seed):
    chance, db = random.Random(seed), history.db
    db.execute("create table work as select nullif(n % 50, 7) as id, nullif(n % 4, 3)::text as v from range(900) t(n)")
    history.keep()
    for _ in range(8):
        for _ in range(chance.randint(0, 3)):
            id, v = chance.choice(["null", 1, 2, 99]), chance.choice(["null", "'0'", "'1'"])
            some = f"rowid in (select rowid from work where id is not distinct from {id} limit {chance.randint(1, 20)})"
            edits = (f"insert into work values ({id}, {v})", f"update work set v = {v} where {some}")
            db.execute(chance.choice([*edits, f"delete from work where {some}"]))
        assert history.keep()
    history.publish(0)
    assert all(history.publish(number) for number in chance.choices(range(9), k=10))
    kept = [placement.rows for placement, _ in history.states]
    db.prune_versions(kept[-2:])
    assert {r.name for r in db.relations() if r.schema == "rowcall_kept"} == {
        "work_0",
        "work_0_changes",
        "work_7",
        "work_8",
    }
    db.unshare_versions(kept[-1:])
    db.prune_versions(kept[-2:])
    assert {r for r in db.relations() if r.schema == "rowcall_kept"} == {*kept[-2:]}
    assert [history.rows(copy) for copy in kept[-2:]] == [rows for _, rows in history.states[-2:]]


def test_every_type_comes_back_exactly(history):
    db = history.db
    every = "select * exclude (large_enum) from test_all_types()"
    db.execute(f"create table work as select n, t.* from range(10) r(n), ({every}) t")
    history.keep()
    db.execute(f"delete from work where n = 3; insert into work select 11, * from ({every})")
    assert history.keep()
    assert [history.publish(number) for number in (0, 1, 0)] == [False, True, True]


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("hugeint", "0", "-1"),
        ("decimal(38, 2)", "0", "-0.01"),
        ("double", "0", "'-0.0'"),
        ("text collate nocase", "'a'", "'A'"),
        ("interval", "'1 month'", "'30 days'"),
        ("int[]", "[]", "null"),
        ("timestamptz[]", "[]", "[null]"),
        ("struct(a int)", "{'a': null}", "null"),
    ],
)
def test_a_change_between_values_that_duckdb_hashes_alike_is_seen(history, kind, old, new):
    history.db.execute(f"create table work (v {kind}, id int); insert into work select {old}, * from range(20)")
    history.keep()
    history.db.execute(f"delete from work where id = 3; insert into work values ({new}, 3)")
    assert history.keep()
    assert history.states[0][0].checksum != history.states[1][0].checksum
    assert [history.publish(number) for number in (0, 1)] == [False, True]


def test_a_key_and_an_index_stay_in_force(history):
    db = history.db
    db.execute("create table work (id int primary key, v int); insert into work select range, 0 from range(20)")
    db.execute("create index by_v on work (v)")
    history.keep()
    db.execute("update work set v = 1 where id = 3")
    history.keep()
    assert [history.publish(number) for number in (0, 1)] == [False, True]
    with pytest.raises(duckdb.ConstraintException):
        db.connection.execute("insert into shop.work values (3, 2)")


@pytest.mark.parametrize(
    "by_hand",
    [
        "update shop.work set n = -1 where n = 15",
        "delete from shop.work where n = 3",
        "alter table shop.work add column mine int",
        "create index mine on shop.work (n)",
    ],
)
def test_an_address_that_is_not_as_it_was_thought_to_be_is_replaced(history, by_hand):
    history.db.execute("create table work as from range(20) t(n)")
    history.keep()
    history.publish(0)
    history.db.execute(f"delete from work where n = 3; {by_hand}")
    assert history.keep() and not history.publish(1)


@pytest.mark.parametrize(
    "change",
    [
        "update work set n = n + 100 where n < 1000",
        "alter table work alter n type int",
        "delete from rowcall_kept.work_0 where n = 7",
    ],
)
def test_a_large_change_a_new_type_or_a_copy_that_was_tampered_with_gives_a_whole_copy(history, change):
    history.db.execute("create table work as select range * 7 as n from range(200)")
    history.keep()
    history.db.execute(change)
    assert not history.keep()
    history.publish(1)


@pytest.mark.parametrize(
    "change",
    [
        "delete from work where n = 5; insert into work values (5, 1)",
        "update work set v = 1 where n = 5; insert into work values (8000, 1)",
        "update work set v = 1 where n % 10 = 1",
    ],
)
def test_changes_are_found_at_the_end_far_from_it_and_in_most_buckets(history, change):
    history.db.execute("create table work as select n, 0 as v from range(8000) t(n)")
    history.keep()
    history.db.execute(change)
    assert history.keep()
    assert [history.publish(number) for number in (0, 1)] == [False, True]
