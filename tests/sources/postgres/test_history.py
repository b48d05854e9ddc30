"""Every version of a row, dated by its commit. Postgres says what it held, and when."""

import random
from decimal import Decimal

import psycopg
import pytest

from rowcall.operations.drop import drop_leftovers
from rowcall.sources.kinds import open_source
from rowcall.sources.postgres import log
from rowcall.sources.postgres.pgoutput import Begin, decode
from tests.support.history import TICK, as_of, check_history
from tests.support.project import seeds
from tests.support.snowflake import snowflake  # noqa: F401

WAREHOUSES = ["duckdb", pytest.param("snowflake", marks=pytest.mark.snowflake)]


def versions(app, columns="id, v", table="t", key="id"):
    """Each with `?` if it is inferred, and `.` if it is active."""
    with app.project.warehouse.read() as db:
        rows = db.rows(
            f"select {columns}, _rowcall_inferred, _fivetran_active from raw_app.{table}__history"
            f" order by {key}, _fivetran_start"
        )
    return [(*row, "?" * is_inferred + "." * is_active) for *row, is_inferred, is_active in rows]


def commit(app, statements):
    """Gives the time of their commit."""
    xid = app.run(f"select pg_current_xact_id()::text; begin; {statements}; commit").fetchone()[0]
    return app.database.value(f"select pg_xact_commit_timestamp('{xid}') at time zone 'UTC'")


@pytest.fixture
def kept(app):
    app.configure(history=True)
    app.run("create table t (id int primary key, v text); insert into t values (1, 'a'), (2, 'b')")
    app.sync()
    return app


def random_write(rng, table):
    id, other = rng.randrange(6), rng.randrange(6)
    text = rng.choice(["null", f"'{other % 2}'", f"repeat('{other}', 5000)", f"repeat('{other}', 5000)"])
    rows = f"select i, {other % 2}, {text} from generate_series({id}, {id + 2}) i"
    statements = {
        f"insert into {table} {rows} on conflict do nothing": 25,
        f"update {table} set big = {text} where id = {id}": 10,
        f"update {table} set n = {other % 2} where id % 2 = {id % 2}": 20,
        f"update {table} set id = {other} where id = {id}": 30,
        f"delete from {table} where id = {id}": 15,
        f"savepoint s; delete from {table}; rollback to s": 2,
        f"truncate {table}": 3,
    }
    return rng.choices(list(statements), list(statements.values()))[0]


@pytest.mark.extended
@pytest.mark.parametrize("seed", seeds(12))
@pytest.mark.parametrize("kind", WAREHOUSES)
def test_history_at_any_commit_equals_what_postgres_held_then(kind, seed, app, request):
    rng, tables = random.Random(seed), ["plain", "whole", "parts"]
    if kind == "snowflake":
        request.getfixturevalue("snowflake").use(app.project)
        tables = tables[:1]
    app.configure(history=True, tables=dict.fromkeys(tables))
    app.run(
        """create table plain (id int primary key, n int, big text); alter table plain alter big set storage external;
        create table whole (like plain including all); alter table whole replica identity full;
        create table parts (like plain including all) partition by range (id);
        create table low partition of parts for values from (0) to (3); create table rest partition of parts default"""
    )
    app.sync()
    held = []
    for _ in range(5 if seed else 2):
        for _ in range(rng.randint(10, 60)):
            table = rng.choice(tables)
            try:
                time = commit(app, "; ".join(random_write(rng, table) for _ in range(rng.randint(1, 4))))
            except psycopg.errors.UniqueViolation:
                app.run("rollback")
                continue
            held.append((table, time, sorted(app.database.rows(f"select * from {table}"), key=repr)))
        app.sync(resync=rng.choice([None, None, [], tables[:1]]))
    with app.project.warehouse.read() as db:
        for table in tables:
            check_history(db, f"raw_app.{table}", "id", "id, n, big")
            stored = db.rows(
                f"select _fivetran_start, _fivetran_end, _rowcall_inferred, id, n, big from raw_app.{table}__history"
            )
            before, changed = [], 0
            for time, rows in [(time, rows) for name, time, rows in held if name == table]:
                for at, wanted in ((time - TICK, before), (time, rows)):
                    assert sorted((v[3:] for v in stored if v[0] <= at <= v[1]), key=repr) == wanted, table
                changed, before = changed + len({*rows} - {*before}), rows
            assert (len(stored), any(version[2] for version in stored)) == (changed, False)
            assert as_of(db, f"raw_app.{table}", "id, n, big", time) == before


@pytest.mark.extended
def test_commits_whose_times_tie_or_go_back_keep_their_order(kept, monkeypatch):
    def with_a_bad_clock(messages):
        for event in decode(messages):
            if isinstance(event, Begin):
                event.commit_time = 1000 - event.xid // 2
            yield event

    kept.configure()  # The marker of the last sync has its true time.
    monkeypatch.setattr(log, "_marker", lambda begin: log.Marker(begin.commit_lsn, begin.xid, 0))
    kept.sync()
    kept.configure(history=True)
    monkeypatch.setattr(log, "decode", with_a_bad_clock)
    for values in ("cde", "fg"):
        for value in values:
            kept.run(f"update t set v = '{value}' where id = 1")
        kept.sync()
    assert versions(kept)[:-1] == [(1, "a", "?"), *((1, v, "") for v in "cdef"), (1, "g", ".")]
    with kept.project.warehouse.read() as db:
        check_history(db, "raw_app.t", "id", "id, v")


def test_it_starts_at_the_last_sync_and_a_time_without_it_is_inferred(simple):
    simple.run("update t set v = 'x' where id = 1")
    simple.configure(tables={"t": {"history": True}})
    source = open_source(simple.project.settings, "app")
    assert [str(load.table) for load in source.due_loads()] == ["raw_app.t", "raw_app.t__history"]
    simple.sync()
    assert versions(simple) == [(1, "a", "?"), (1, "x", "."), (2, "b", "?."), (3, "c", "?.")]
    simple.configure(history=True, tables={"t": {"history": False}})
    simple.follow("update t set v = 'y' where id = 1; delete from t where id = 2")
    simple.configure(history=True)
    assert list(map(str, simple.sync().changed)) == ["raw_app.t__history"]
    assert versions(simple) == [(1, "a", "?"), (1, "x", ""), (1, "y", "?."), (2, "b", "?"), (3, "c", "?.")]
    assert not simple.sync().changed
    simple.run("update t set v = 'z' where id = 1")
    simple.run("select pg_drop_replication_slot(%s)", simple.database.slots())
    simple.sync()
    assert versions(simple)[2:4] == [(1, "y", "?"), (1, "z", "?.")]


@pytest.mark.extended
@pytest.mark.parametrize("kind", ["duckdb", pytest.param("snowflake", marks=[pytest.mark.snowflake, pytest.mark.slow])])
def test_versions_on_both_sides_of_ddl_have_the_columns_of_their_time(kind, app, request):
    if kind == "snowflake":
        request.getfixturevalue("snowflake").use(app.project)
    app.configure(history=True, tables={"t": {"exclude_columns": ["secret"]}})
    app.run("create table t (id int primary key, v text, n int, seen timestamp, secret text, doc jsonb, raw bytea)")
    app.run("insert into t values (1, 'a', 1, '2024-07-01', 's', '[1]', 'x'); insert into t values (2, 'b', 1)")
    app.sync()
    for statement in (
        "update t set v = 'b' where id = 1",
        "update t set secret = 'other'",
        "alter table t alter n type numeric(5,1), alter seen type timestamptz, drop v",
        "update t set n = 2.5 where id = 1",
        "alter table t add w text default 'd'",
        "update t set w = 'e', seen = 'infinity' where id = 1",
        "update t set seen = null where id = 1",
    ):
        app.run(statement)
    app.sync()
    assert versions(app, "id, v, n, w, year(seen), seen__text") == [
        (1, "a", 1, None, 2024, None, "?"),
        (1, "b", 1, None, 2024, None, ""),
        (1, None, Decimal("2.5"), None, 2024, None, ""),
        (1, None, Decimal("2.5"), "e", None, "infinity", ""),
        (1, None, Decimal("2.5"), "e", None, None, "."),
        (2, "b", 1, None, None, None, "?"),
        (2, None, 1, "d", None, None, "?."),
    ]
    with app.project.warehouse.read() as db:
        assert "secret" not in db.arrow("select * from raw_app.t__history").column_names


@pytest.mark.extended
def test_an_excluded_column_under_a_stored_name_or_excluded_later_is_in_no_version(app):
    app.configure(history=True, tables={"t": {"exclude_columns": ["secret"]}})
    app.run("create table t (id int primary key, v text, secret text, later text); insert into t values (1, 'a', 's')")
    app.sync()
    swap = "alter table t rename v to x; alter table t rename secret to v; alter table t rename x to secret"
    app.run(f"{swap}; update t set later = 'l'; insert into t values (2, 'b', 's'); delete from t where id = 2; {swap}")
    app.sync()
    assert app.deleted(columns="v") == [(None,)]
    assert versions(app, "v, later") == [("a", None, "?"), ("a", "l", "?.")]
    app.configure(tables={"t": {"exclude_columns": ["secret", "later"]}})
    app.sync()
    with app.project.warehouse.read() as db:
        assert "later" not in db.arrow("select * from raw_app.t__history").column_names


@pytest.mark.extended
def test_what_the_log_cannot_tell_is_inferred(app):
    app.configure(history=True)
    app.run(
        """create table t (id int primary key, v text, big text);
        insert into t select 1, 'a', 'x' || string_agg(md5(n::text), '') from generate_series(1, 200) as n;
        create table keyless (v text); insert into keyless values ('a'), ('a');
        create table derived (id int primary key, n int, g int generated always as (n + 1) stored)"""
    )
    app.sync()
    app.run("insert into derived values (1, 1); delete from keyless where ctid = '(0,1)'")
    app.run("update derived set n = 2; insert into keyless values ('b')")
    app.run("update derived set n = 2; alter table t alter big type text using upper(big)")
    app.run("update t set v = 'b'")
    app.sync()
    assert versions(app, "n, g", "derived") == [(1, None, "?"), (2, 3, "?.")]
    assert sorted(versions(app, "v", "keyless", "v")) == [("a", "?"), ("a", "?."), ("b", "?.")]
    assert versions(app, "v, left(big, 1)") == [("a", "x", "?"), ("b", "x", "?"), ("b", "X", "?.")]


@pytest.mark.extended
def test_a_new_key_a_new_schema_a_repair_and_a_dropped_table(kept):
    kept.run("insert into t values (3, 'b')")
    kept.sync()
    kept.run("delete from t where id = 2; alter table t drop constraint t_pkey, add primary key (v); create table u ()")
    kept.run("alter table u add id int primary key")
    kept.sync()
    assert [v for v in versions(kept) if "." in v[-1]] == [(1, "a", "?."), (3, "b", "?.")]
    with kept.project.warehouse.write() as db:
        db.execute("update raw_app.t set id = 7 where v = 'a'; update raw_app.t__history set id = 7 where v = 'a'")
    assert open_source(kept.project.settings, "app").verify(repair=True).tables[0].is_repaired
    assert [v for v in versions(kept) if v[1] == "a"] == [(1, "a", "?."), (7, "a", "?")]
    before = versions(kept)
    kept.configure(history=True, schema="moved")
    kept.run("drop table t")
    kept.sync()
    active = "select count(*), count(*) filter (_fivetran_active) from moved.t__history"
    assert kept.project.rows(active) == [(len(before), 0)]
    assert "moved.t, moved.t__history" in drop_leftovers(kept.project.settings, "app.t", keep_tables=False).replace(
        " and ", ", "
    )


def test_another_tools_table_of_that_name_is_left_alone(simple):
    with simple.project.warehouse.write() as db:
        db.ddl("create table raw_app.t__history as select 1 as theirs")
    simple.run("create table u__history (id int primary key); create table u (id int primary key)")
    simple.configure(history=True)
    assert "raw_app.t__history exists, and Rowcall did not create it" in simple.problems()
    assert simple.project.rows("select * from raw_app.t__history") == [(1,)]
    assert simple.live("u_history") == versions(simple, "id", "u") == []
