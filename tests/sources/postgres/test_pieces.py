"""A large table's first sync goes on where it stopped, whatever the application has done since."""

import random
from itertools import count

import pytest

from rowcall.core.relation import Relation
from rowcall.operations.drop import drop_leftovers
from rowcall.operations.erase import run as erasing
from rowcall.sources.postgres import commit, pieces
from rowcall.sources.postgres import round as rounds
from tests.support.cut_off import Killed, cut_off
from tests.support.history import check_history
from tests.support.project import seeds
from tests.support.snowflake import snowflake  # noqa: F401

pytestmark = pytest.mark.extended
ROWS = 3000
TABLES = {
    "keyed": "create table t (id int primary key, v text, big text)",
    "keyless": "create table t (id int, v text, big text)",
    "partitioned": """create table t (id int primary key, v text, big text) partition by range (id);
        create table low partition of t for values from (0) to (500); create table rest partition of t default""",
}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "SMALLEST_PIECE", 40_000)


def fill(app, kind="keyed"):
    id = "n % 2000" if kind == "keyless" else "n"
    app.run(f"{TABLES[kind]}; alter table t alter big set storage external")
    app.run(
        f"""insert into t select {id}, 'a', case when n % 300 = 0 then repeat('x', 2500) end
        from generate_series(1, {ROWS}) as n"""
    )


def stop_after(app, wanted):
    """Kills a sync once it has committed so many pieces. False if it ended first."""
    done = count(1)

    def commit_and_die(warehouse, source, before, after, updates):
        result = commit.commit(warehouse, source, before, after, updates)
        if after.loading and after.loading != before.loading and next(done) == wanted:
            raise Killed
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rounds, "commit", commit_and_die)
        try:
            app.sync()
        except Killed:
            return True
    return False


def tables(app):
    with app.project.warehouse.read() as db:
        return {table.name for table in db.relations() if table.schema == "raw_app"}


def check(app):
    columns = "id, v, big"
    source = app.database.rows(f"select {columns} from t")
    stored = app.project.rows(f"select {columns} from raw_app.t where not _fivetran_deleted")
    assert sorted(stored, key=repr) == sorted(source, key=repr)
    assert tables(app) - {"t__history"} == {"t"}


@pytest.mark.parametrize("seed", seeds(6))
@pytest.mark.parametrize("kind", ["keyed", pytest.param("partitioned", marks=pytest.mark.slow)])
def test_no_piece_is_read_twice_while_the_application_writes(app, kind, seed):
    rng, changes = random.Random(seed), 0
    app.configure(history=True)
    fill(app, kind)
    while stop_after(app, rng.randint(1, 2)):
        assert "t" not in tables(app)
        assert not app.project.value("select count(loaded_at) from rowcall.source_tables")  # So models wait.
        for statement in (  # The vacuum lets rows move to pages that were read.
            f"delete from t where id % 11 = {rng.randrange(11)}",
            "vacuum t",
            f"update t set v = v || 'b' where id % 300 = 0 or id % 50 = {rng.randrange(50)}",
            f"update t set id = id + {ROWS * 10} + {changes} where id in (600, 2700, {rng.randrange(ROWS)})",
            "alter table t alter v set default 'c'",
        ):
            changes += max(app.run(statement).rowcount, 0)
    check(app)
    assert changes
    assert app.project.value("select sum(rows_read) from rowcall.loads") <= ROWS + 2 * changes
    with app.project.warehouse.read() as db:
        check_history(db, "raw_app.t", "id", "id, v, big")


@pytest.mark.parametrize(
    "warehouse", ["duckdb", pytest.param("snowflake", marks=[pytest.mark.snowflake, pytest.mark.slow])]
)
def test_a_table_without_a_key_goes_on_if_it_has_only_grown(app, warehouse, request, monkeypatch):
    if warehouse == "snowflake":
        request.getfixturevalue("snowflake").use(app.project)
    fill(app, "keyless")
    said = []
    monkeypatch.setattr("rowcall.core.progress.say", said.append)
    assert stop_after(app, 1)
    app.run("insert into t select id, v, repeat('y', 1500) from t where id = 1")
    assert "went on where it had stopped" in app.sync().notes[0]
    check(app)
    assert app.project.value("select sum(rows_read) from rowcall.loads") == ROWS + 2
    assert any(line.startswith("Reading public.t: ") and "%" in line for line in said)
    assert not app.sync(resync=["t"]).changed  # Each row has the id that a whole reading gives it.


@pytest.mark.parametrize(
    ("kind", "statement"),
    [
        ("keyless", "delete from t where id = 1"),
        ("keyed", "delete from t where id < 900; commit; vacuum full t"),
        ("keyed", "alter table t alter v type text using v || 'b'"),
        ("keyed", "update t set v = 'b'; commit; select pg_drop_replication_slot(slot_name) from pg_replication_slots"),
    ],
)
def test_it_starts_over_where_the_log_cannot_account_for_the_pieces(app, kind, statement):
    fill(app, kind)
    assert stop_after(app, 1)
    for part in statement.split("; commit; "):
        app.run(part + (" where database = current_database()" if "slot" in part else ""))
    assert not any("went on" in note for note in app.sync().notes)
    check(app)


def test_a_late_value_that_turns_its_column_into_text_does_so_in_every_piece(app):
    app.run(
        f"""create table t (id int primary key, seen timestamptz);
        insert into t select n, '2024-01-01Z' from generate_series(1, {ROWS}) as n;
        insert into t values (0, 'infinity')"""
    )
    assert "kept as text" in app.sync().notes[0]
    assert app.live(columns="distinct seen") == [("2024-01-01 00:00:00+00",), ("infinity",)]


def test_erase_and_drop_reach_the_pieces_and_status_names_them(app):
    fill(app)
    app.run("create table u (id int primary key)")
    assert stop_after(app, 1)
    settings = app.project.settings
    assert "t is partly read" in app.status().slots[0].summary
    assert not erasing.erase(settings, erasing.prepare(settings, "app.t", "id=1")).left
    assert app.project.value("select min(id) from raw_app.t__rowcall_loading") == 2
    app.configure(tables={"u": None})
    drop_leftovers(app.project.settings, "app.t", keep_tables=False)
    app.sync()
    assert tables(app) == {"u"}


@pytest.mark.slow
def test_a_cut_after_any_write_leaves_no_half_table_under_its_name(app):
    app.configure(history=True)
    fill(app, "keyless")
    for statements in count(1):
        if not cut_off(app.sync, statements // 2 + 1):
            break
        with app.project.warehouse.read() as db:
            assert not db.columns(Relation("raw_app", "t")) or db.value("select count(*) from raw_app.t") == ROWS
    check(app)
    assert app.project.value("select count(distinct _fivetran_id) from raw_app.t__history") == ROWS
