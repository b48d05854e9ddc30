"""No table holds up the others, and none is missed without a word."""

import re

import pytest

from rowcall.core.errors import RowcallError, unredacted
from rowcall.raw.write import Write
from rowcall.scaffold.add import add_source
from rowcall.sources.postgres import connection, sync
from rowcall.sources.postgres.snapshot import Snapshot
from rowcall.warehouse.interface import WarehouseError
from tests.support.project import eventually

pytestmark = pytest.mark.extended


@pytest.fixture
def impatient(monkeypatch):
    """A sync that would wait for ever fails the test."""
    monkeypatch.setitem(connection._SESSION, "lock_timeout", "100ms")
    monkeypatch.setattr("rowcall.core.progress.say", lambda what: what.startswith("Waiting") and pytest.fail(what))


def test_an_open_transaction_on_a_new_table_holds_up_nothing_and_its_rows_arrive(simple, impatient):
    simple.run("create table u (id int primary key); insert into u values (1)")
    with simple.database.connect() as slow, simple.watcher() as watcher:
        slow.execute("savepoint s; insert into u values (2); release s")
        simple.follow("delete from t where id > 1")
        assert (simple.live(), simple.live("u")) == ([(1, "a")], [(1,)])
        assert [load.rows_read for load in simple.follow("insert into u values (3)").tables] == [1]
        assert not watcher.poll().is_due
        slow.commit()
        assert watcher.poll().is_due
    assert "before it was published" in simple.sync().notes[0]
    assert simple.live("u") == [(1,), (2,), (3,)]
    assert not simple.sync().tables


def test_an_open_transaction_on_a_table_that_has_just_gained_its_identity_loses_no_row(simple, impatient):
    simple.run("create table u (id int primary key); alter table u replica identity nothing")
    simple.sync()
    simple.run("alter table u replica identity default")
    with simple.database.connect() as slow:
        slow.execute("insert into u values (1)")
        simple.sync()
    simple.sync()
    assert simple.live("u") == [(1,)]


@pytest.mark.parametrize(
    ("definition", "is_synced_before"),
    [
        ("(id int primary key)", False),
        ("(id int)", True),
        ("(id int primary key) partition by list (id)", True),
    ],
)
def test_a_locked_table_holds_up_no_other(simple, impatient, definition, is_synced_before):
    simple.run(f"create table u {definition}")
    if is_synced_before:
        simple.sync()
    if "partition" in definition:  # The log is followed, but a new partition's rows are counted.
        simple.run("create table p partition of u default")
    simple.run("insert into u values (1); delete from t where id > 1")
    with simple.database.connect() as migration, simple.watcher() as watcher:
        migration.execute("lock table u")
        assert re.fullmatch(r"public\.u .* keeps it locked.*", simple.problems())
        assert simple.live() == [(1, "a")]
        assert "keeps it locked" in simple.status().attention[0]
        assert not watcher.poll().is_due
        migration.rollback()
        assert watcher.poll().is_due
    simple.sync()
    assert (simple.live("u", "id"), simple.status().attention) == ([(1,)], [])


def test_a_table_that_is_truncated_at_every_try_holds_up_no_other(simple, monkeypatch):
    simple.run("create table scratch (n int)")
    simple.sync()
    simple.run("delete from t where id > 1")
    fingerprint = Snapshot.fingerprint
    monkeypatch.setattr(Snapshot, "fingerprint", lambda *given: simple.run("truncate scratch") and fingerprint(*given))
    assert "public.scratch was not read. It keeps being altered" in simple.problems()
    assert simple.live() == [(1, "a")]


def test_a_table_that_the_warehouse_refuses_holds_up_no_other(simple, monkeypatch):
    simple.run("create table u (id int primary key)")
    simple.sync()
    simple.run("insert into u values (1); delete from t where id > 1; create table w as select 1 as id")
    apply = Write.apply

    def refuse(write, synced):
        if write.table.name != "t":
            raise WarehouseError("It is too long.")
        return apply(write, synced)

    with monkeypatch.context() as patch:
        patch.setattr(Write, "apply", refuse)
        assert simple.problems().splitlines() == [f"raw_app.{name} was not written. It is too long." for name in "uw"]
    assert simple.live() == [(1, "a")]
    with pytest.raises(WarehouseError):  # No model may find it empty.
        simple.live("w")
    simple.sync()
    assert simple.live("u") == simple.live("w", "id") == [(1,)]


def test_a_new_partition_needs_no_grant_of_its_own(app):
    user = f"reader_{app.database.name}"
    app.run(
        f"""create role {user} login replication password 'pw'; grant create on database {app.database.name} to {user};
        create table t (id int primary key) partition by range (id); alter table t owner to {user};
        create table low partition of t for values from (0) to (10)"""
    )
    app.as_user(user)
    app.sync()
    app.follow("create table high partition of t for values from (10) to (20); insert into t values (1), (11)")
    app.run("create table rest (like t including all); insert into rest values (21)")
    app.run("alter table t attach partition rest default")
    assert "attached with its rows" in app.sync().notes[0]
    assert app.live() == [(1,), (11,), (21,)]


def test_a_backlog_above_temp_file_limit_is_got_past(simple):
    simple.run(f"alter database {simple.database.name} set temp_file_limit = '1MB'")
    simple.run("insert into t select n, repeat('x', 200) from generate_series(4, 40000) as n")
    with simple.watcher() as watcher:
        assert watcher.poll().is_due
    assert "temp_file_limit" in simple.sync().notes[0]
    assert len(simple.live()) == 40000
    assert simple.follow("delete from t where id = 1").changed


def test_children_outside_the_source_count_as_their_parents_rows(app):
    app.run(
        """create table t (id int primary key); create table near () inherits (t); create schema chunks;
        create table chunks.one () inherits (t); create table chunks.below_near () inherits (near);
        insert into t values (1); insert into chunks.one values (1), (2); insert into near values (7);
        insert into chunks.below_near values (8)"""
    )
    assert "has child tables outside the source" in app.sync().notes[0]
    assert (app.live(columns="id"), app.live("near", "id")) == ([(1,), (1,), (2,)], [(7,), (8,)])
    app.run("create table chunks.two () inherits (t); insert into chunks.two values (3); drop table chunks.one")
    app.sync()
    assert app.live(columns="id") == [(1,), (3,)]
    assert app.database.rows("select * from pg_publication_tables") == []


def test_a_table_that_gains_a_child_after_it_was_synced_gains_its_rows(simple):
    simple.run("create schema chunks; create table chunks.one () inherits (t); insert into chunks.one values (4, 'd')")
    simple.sync()
    assert simple.live(columns="id") == [(1,), (2,), (3,), (4,)]


def test_a_foreign_partition_is_compared_by_its_values(app):
    file = f"{app.database.value('show data_directory')}/{app.database.name}.csv"
    app.run(
        f"""create extension file_fdw; create server files foreign data wrapper file_fdw; copy (select 1) to '{file}';
        create table t (id int) partition by list (id);
        create foreign table far partition of t default server files options (filename '{file}')"""
    )
    app.sync()
    app.follow(f"copy (select 2) to '{file}'")
    assert app.live(columns="id") == [(2,)]

    app.run(f"copy (select 'private') to '{file}'")
    (problem,) = sync.sync_source(app.project.settings, "app").failures
    assert "private" not in problem and "private" in unredacted(problem)


def test_words_that_a_function_raises_stay_on_the_terminal(app):
    with pytest.raises(RowcallError) as caught, connection.connect(app.project.settings.sources["app"]) as session:
        session.execute("do $$ begin raise 'private' using errcode = '55000'; end $$")
    assert "private" not in str(caught.value) and "private" in caught.value.detail


def test_a_table_that_is_created_after_add_shows_as_left_out(postgres, project):
    postgres.run("create table t (id int primary key)")
    add_source(project.settings, "shop", postgres.url)
    postgres.run("create table later (id int primary key)")
    assert re.search(r"left out.*\n +shop: public\.later", project.cli("status").stdout)


def test_an_extensions_table_is_left_out_unless_it_is_named(simple):
    simple.run("create table spatial_ref_sys (srid int primary key); insert into spatial_ref_sys values (4326)")
    simple.run("alter extension plpgsql add table spatial_ref_sys")
    assert not simple.sync().tables
    simple.configure(tables={"t": None, "spatial_ref_sys": None})
    simple.sync()
    simple.configure()
    simple.sync()
    assert simple.live("spatial_ref_sys") == [(4326,)]  # It has not gone, so its rows stay.
    assert simple.status().slots[0].left_out == ()


def test_the_watcher_does_not_decode_what_an_old_transaction_makes_the_slot_keep(simple):
    def spilled():
        return simple.database.rows("select total_bytes, spill_bytes from pg_stat_replication_slots")

    simple.run("create schema other; create table other.filler (v text); select pg_stat_force_next_flush()")
    with simple.database.connect() as old, simple.watcher() as watcher:
        old.execute("insert into other.filler select repeat('x', 1000) from generate_series(1, 80000)")
        simple.sync()
        watcher.poll()
        before = spilled()
        for _ in range(3):
            simple.run("insert into other.filler values ('x')")
            assert not watcher.poll().is_due
        assert spilled() == before
        simple.run("delete from t; select pg_stat_force_next_flush()")
        eventually(lambda: watcher.poll().has_changes)
        assert spilled() == before
