"""`verify` finds what differs from Postgres and nothing else, and fetches few rows for it."""

import random
import threading
from contextlib import suppress

import pytest

from rowcall.core.errors import SettingsError
from rowcall.core.relation import Relation
from rowcall.ledger.pauses import set_paused
from rowcall.ledger.tables import read_tables
from rowcall.operations.verify import verify
from rowcall.warehouse.duckdb.session import DuckDBSession
from tests.sources.postgres.test_values import CASES, UNFIT, create
from tests.support import forks
from tests.support.postgres import new_database
from tests.support.project import eventually
from tests.support.snowflake import snowflake  # noqa: F401
from tests.support.verify import by_hand, differing, erase, verified

KEYS = {
    "number": "primary key (id)",
    "text": "primary key (name)",
    "two": "primary key (name, id)",
    "none": "check (true)",
}
MORE_CASES = [
    ("numeric(4,4)", "-0.5"),
    ("float8", "'NaN'"),
    ("float8", "1.7976931348623157e308"),
    ("float8", "0"),
    ("timestamp", "'0001-01-01 00:00:10'"),
    ("timestamptz", "'2024-01-01 00:00:00.12+00'"),
    ("timestamp[]", "'{2024-01-01}'"),
    ("numeric[]", "'{1.50}'"),
    ("inet", "'10.0.0.1'"),
    ("json", """'{"b":  1, "a": 2}'"""),
    ("text", "repeat('é', 3000)"),
]


@pytest.fixture(autouse=True)
def _small_ranges(monkeypatch):
    monkeypatch.setattr("rowcall.sources.postgres.checksums.VALUES_IN_RANGE", 40)
    monkeypatch.setattr("rowcall.sources.postgres.checksums._RANGES_AT_ONCE", 16)


@pytest.fixture(params=["duckdb", pytest.param("snowflake", marks=pytest.mark.snowflake)])
def anywhere(request, app):
    if request.param == "snowflake":
        request.getfixturevalue("snowflake").use(app.project)
    return app


snowflake_is_slow = pytest.mark.parametrize(
    "anywhere", ["duckdb", pytest.param("snowflake", marks=[pytest.mark.snowflake, pytest.mark.slow])], indirect=True
)


def with_every_key(app, rows=200, names=KEYS):
    for table in names:
        app.run(
            f"""create table "{table}" (id bigint, name text collate "en-x-icu", a text, b text, secret text,
                {KEYS[table]});
            insert into "{table}" select n * n * n - 99, md5(n::text), 'a' || n, 'b', 's'
            from generate_series(1, {rows}) n"""
        )
    app.configure(tables={table: {"exclude_columns": ["secret"]} for table in names})
    app.sync()


@snowflake_is_slow
def test_rows_that_differ_are_counted_and_repaired_under_every_kind_of_key(anywhere):
    with_every_key(app := anywhere)
    project = app.project
    assert {(t.rows, t.rows_read, bool(t.differences)) for t in verified(project, "app").values()} == {(200, 0, False)}
    for name in KEYS:
        table, row_id = f"raw_app.{name}", ", _fivetran_id" * (name == "none")
        by_hand(
            project,
            f"delete from {table} where a = 'a1'",
            f"update {table} set _fivetran_deleted = true where a = 'a20'",
            f"update {table} set b = null where a = 'a130'",
            f"insert into {table} (id, name, _fivetran_deleted{row_id}) values (-5000, 'new', false{row_id and ', 1'})",
        )
    [(before,)] = project.rows("select max(loaded_at) from rowcall.loads")
    found = verified(project, "app", repair=True)
    assert {str(t.differences) for t in found.values()} == {"2 rows missing, 1 extra and 1 different (in b)"}
    assert all(t.is_repaired and t.rows == 200 and 0 < t.rows_read < 120 for t in found.values())
    assert not differing(project, "app")
    for name in KEYS:
        touched = project.rows(f"select a, b from raw_app.{name} where _fivetran_synced > '{before}' order by id")
        assert touched == [(None, None), ("a1", "b"), ("a20", "b"), ("a130", "b")]
    with project.warehouse.read() as db:
        assert read_tables(db)[Relation("raw_app", "two")].changed_at > before
    assert project.value("select count(*) from rowcall.commands where command = 'verify app --mend'") == 4


@pytest.mark.extended
def test_every_type_has_the_checksum_that_postgres_gives_it(anywhere, request):
    app = anywhere
    cases = [case[:2] for case in CASES] + MORE_CASES + [(kind, f"'{value}'") for kind, _, value in UNFIT]
    create(app, [kind for kind, _ in cases])
    app.run(f"insert into t values ({', '.join(value for _, value in cases)}, 1); insert into t (id) values (2)")
    app.run("create table documents as table t")
    if "snowflake" in request.node.name:  # It spells a JSON document in its own way, so those rows are fetched.
        respelled = [n for n, (kind, _) in enumerate(cases) if kind.startswith(("json", "float8[]", "price[]"))]
        app.run(f"update t set {', '.join(f'c{n} = null' for n in respelled)}")
    app.sync()
    found = verified(app.project, "app")
    assert not any(table.differences for table in found.values())
    assert (found["t"].rows, found["t"].rows_read) == (2, 0)


@pytest.mark.extended
@snowflake_is_slow
def test_the_smallest_change_of_each_type_is_found(anywhere):
    app = anywhere
    changes = [
        ("text", "''", "null"),
        ("text", "null", "''"),
        ("text", "'a'", "'a '"),
        ("text", "'a'", "'A'"),
        ("text", "repeat('x', 500)", "repeat('x', 499) || 'y'"),
        ("int", "0", "null"),
        ("boolean", "false", "null"),
        ("float8", "0.3", "cast('0.30000000000000004' as double)"),
        ("real", "0.1", "cast('0.10000000149011612' as double)"),
        ("float8", "'NaN'", "cast('inf' as double)"),
        ("numeric(20,10)", "1", "1.0000000001"),
        ("date", "'2024-01-01'", "'2024-01-02'"),
        ("time", "'01:00'", "'01:00:00.000001'"),
        ("timestamp", "'2024-01-01 00:00:10'", "'2024-01-01 00:00:01'"),
        ("timestamptz", "'2024-01-01 00:00+00'", "'2024-01-01 00:00:00.000001+00'"),
        ("bytea", "''", "null"),
        ("jsonb", "'null'", "null"),
        ("int[]", "'{1}'", "'[2]'"),
    ]
    create(app, [kind for kind, _, _ in changes])
    values = ", ".join(value for _, value, _ in changes)
    app.run("; ".join(f"insert into t values ({values}, {n})" for n in range(3 * len(changes))))
    app.sync()
    by_hand(
        app.project, *(f"update raw_app.t set c{n} = {new} where id = {3 * n}" for n, (*_, new) in enumerate(changes))
    )
    assert differing(app.project, "app", repair=True) == {"t": (0, 0, len(changes))}
    assert not differing(app.project, "app")


@pytest.mark.extended
def test_no_checksum_hides_moved_values_repeated_rows_or_a_changed_table(app):
    with_every_key(app, rows=30, names=(names := ["number", "two", "none"]))
    before = {name: app.live(name, "id, name, a, b") for name in names}
    for statements, counts in [
        (["update T set a = 'a', b = '7b' where a = 'a7'"], (0, 0, 1)),
        (["update T set a = if(a = 'a7', 'a8', 'a7') where a in ('a7', 'a8')"], (0, 0, 2)),
        (["insert into T from T where a = 'a10'"] * 2, (0, 3, 0)),
        (["insert into T select * replace ('other' as b) from T where a = 'a10'"], (0, 1, 0)),
        (["insert into T (a, _fivetran_deleted) values ('no key', false)"], (0, 1, 0)),
        (["alter table T drop column b"], (0, 0, 30)),
        (["drop table T"], (30, 0, 0)),
    ]:
        by_hand(app.project, *(sql.replace("T", f"raw_app.{name}") for name in names for sql in statements))
        assert differing(app.project, "app", repair=True) == dict.fromkeys(names, counts), statements
        assert {name: app.live(name, "id, name, a, b") for name in names} == before, statements
    assert not app.sync().changed


@pytest.mark.extended
@snowflake_is_slow
def test_changes_that_are_not_synced_yet_are_no_difference_and_stay_unloaded(anywhere):
    app = anywhere
    app.run(
        """create table t (id int primary key, v text, big text); alter table t alter big set storage external;
        insert into t select n, 'v', repeat('x', 3000) from generate_series(1, 6) n;
        create table emptied (id int primary key); insert into emptied values (1), (2);
        create table keyless as select 1 as n; create table altered (id int primary key)"""
    )
    app.sync()
    app.run(
        """update t set v = 'new' where id = 1; delete from t where id = 2; update t set id = 30 where id = 3;
        insert into t values (7); truncate emptied; insert into emptied values (3);
        insert into keyless values (2); alter table altered add v text; create table later (id int)"""
    )
    found = verified(app.project, "app")
    assert {name for name, table in found.items() if table.not_compared} == {"keyless", "altered", "later"}
    assert [(found[name].rows, found[name].rows_read) for name in ("t", "emptied")] == [(6, 0), (1, 0)]
    by_hand(app.project, "update raw_app.t set v = 'wrong' where id = 4")
    assert differing(app.project, "app", repair=True) == {"t": (0, 0, 1)}
    assert app.project.rows("select id, v from raw_app.t order by id") == [(n, "v") for n in range(1, 7)]
    app.sync()
    assert not any(table.differences or table.not_compared for table in verified(app.project, "app").values())


@pytest.mark.extended
def test_beside_a_busy_application_only_the_wrong_value_is_found(app):
    app.run("create table t (id int primary key, v int); insert into t select n, 0 from generate_series(0, 200) n")
    app.sync()
    by_hand(app.project, "update raw_app.t set v = -1 where id = 0")
    done, chance = threading.Event(), random.Random(1)

    def work():
        with app.database.connect(autocommit=True) as connection:
            while not done.wait(0.002):
                one, other = chance.randint(1, 300), chance.randint(1, 300)
                connection.execute(
                    f"delete from t where id = {one};"
                    f"insert into t values ({other}, 1) on conflict (id) do update set v = t.v + 1"
                )

    worker = threading.Thread(target=work)
    worker.start()
    try:
        with app.database.connect() as uncommitted:
            uncommitted.execute("insert into t values (999, 1)")
            for _ in range(3):
                assert differing(app.project, "app") == {"t": (0, 0, 1)}
                assert app.sync().changed
    finally:
        done.set()
        worker.join()


@pytest.mark.extended
def test_text_in_another_encoding_has_the_same_checksum(postgres_cluster, new_app):
    with new_database(postgres_cluster, "encoding 'WIN1252' template template0") as database:
        app = new_app(database)
        app.run(
            """create table t (id int primary key, "grö%s{}" text);
            insert into t values (1, '€'), (2, repeat('é', 200))"""
        )
        app.sync()
        found = verified(app.project, "app")["t"]
        assert (found.rows, found.rows_read) == (2, 0)


@pytest.mark.extended
def test_a_paused_source_is_compared_but_not_repaired(simple):
    by_hand(simple.project, "delete from raw_app.t where id = 1")
    simple.run("insert into t values (4, 'd')")
    with simple.project.warehouse.write() as db:
        set_paused(db, "source", "app", True)
    report = verify(simple.project.settings, "app", repair=True)
    assert report.failures == ["raw_app.t differs from its source: 1 row missing, 0 extra and 0 different."]
    assert "is paused" in report.notes[0]
    assert simple.live(columns="id") == [(2,), (3,)]


@pytest.mark.extended
def test_without_its_slot_a_source_fails_and_is_not_called_equal(simple):
    simple.run("select pg_drop_replication_slot(%s)", simple.database.slots())
    [failure] = verify(simple.project.settings, "app").failures
    assert "the replication slot was gone. Run `rowcall load app`" in failure


@pytest.mark.extended
def test_a_repair_that_is_cut_off_after_any_write_is_finished_by_the_next(simple, monkeypatch):
    class Killed(BaseException):
        pass

    execute, left = DuckDBSession.execute, [0]

    def until_killed(db, sql, parameters=()):
        count = execute(db, sql, parameters)
        left[0] -= sql.startswith(("insert", "update", "delete", "commit"))
        if left[0] == 0:
            left[0] = -1
            raise Killed
        return count

    by_hand(simple.project, "update raw_app.t set id = 1 where id = 2", "update raw_app.t set id = 9 where id = 3")
    spoiled, writes = simple.live(), 0
    while simple.live() == spoiled:
        left[0] = writes = writes + 1
        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(DuckDBSession, "execute", until_killed)
            verify(simple.project.settings, "app", repair=True)
    assert writes > 4
    assert simple.live() == [(1, "a"), (2, "b"), (3, "c")]


@pytest.mark.extended
def test_the_command_exits_1_while_rows_differ(simple):
    by_hand(simple.project, "update raw_app.t set v = 'private' where id = 1")
    [found] = simple.project.cli_json("verify", exits=1)
    assert found.items() >= {"table": "raw_app.t", "missing": 0, "extra": 0, "different": 1}.items()
    printed = simple.project.cli("verify", "app", "--mend").stdout
    assert "1 different (in v). It is repaired." in printed
    assert "private" not in printed


@pytest.mark.extended
def test_a_table_is_compared_with_the_copy_that_fivetran_loads(anywhere):
    app = anywhere
    app.run(
        """create table orders (id int primary key, address1 text, total numeric, rate real, paid timestamptz, own int);
        insert into orders select n, 'a', 1.5, 0.25, '2024-01-02 03:04:05+00' from generate_series(1, 4) n;
        create table visits as select 'x' as page from generate_series(1, 3); create table only_ours (n int)"""
    )
    app.sync()
    by_hand(
        app.project,
        "create schema fivetran",
        """create table fivetran.orders as select id, address1 as address_1, cast(1.5 as decimal(38, 6)) as total, rate,
        cast('2024-01-02 03:04:05' as timestamp) as paid, false as _fivetran_deleted from raw_app.orders""",
        "insert into fivetran.orders (id, _fivetran_deleted) values (8, true)",
        "create table fivetran.visits as select page, 'theirs' as _fivetran_id from raw_app.visits",
    )
    found = verified(app.project, "app", against="fivetran")
    assert {name: (table.rows, bool(table.differences), table.not_compared) for name, table in found.items()} == {
        "orders": (4, False, ["own, which only raw_app.orders has"]),
        "visits": (3, False, []),
        "only_ours": (0, False, ["there is no fivetran.only_ours"]),
    }
    by_hand(
        app.project,
        "update fivetran.orders set total = 1.500001 where id = 1",
        "update fivetran.orders set id = 9 where id = 2",
        "insert into fivetran.visits values ('x', 'again')",
    )
    assert differing(app.project, "app", against="FIVETRAN") == {"orders": (1, 1, 1), "visits": (1, 0, 0)}
    for schema in ("raw_app", "misspelled"):
        with pytest.raises(SettingsError, match=schema):
            verify(app.project.settings, "app", against=schema)


@pytest.mark.extended
def test_erased_rows_are_no_difference_and_no_repair_brings_them_back(simple):
    by_hand(simple.project, "create schema other", "create table other.t as from raw_app.t")
    erase(simple.project, "app.t", "v=b")
    assert not differing(simple.project, "app", against="other")
    simple.run("insert into t values (4, 'b')")
    by_hand(simple.project, "update raw_app.t set v = 'wrong' where id = 1")
    assert differing(simple.project, "app", repair=True) == {"t": (0, 0, 1)}
    assert simple.live() == [(1, "a"), (3, "c")]
    assert not simple.project.rows("from raw_app.t where v = 'b'")


@pytest.mark.extended
def test_the_flow_raises_an_alert_for_a_postgres_table_that_differs(simple, prefect):
    by_hand(simple.project, "update raw_app.t set v = 'private' where id = 1")
    wanted = {"event": {"name": ["rowcall.alert.rows-differ"]}}
    done = forks.python("flows/verify.py", cwd=simple.project.root)
    assert done.returncode == 1
    [event] = eventually(lambda: prefect.post("/events/filter", json={"filter": wanted}).json()["events"])
    assert event["payload"] == {
        "message": "raw_app.t differs from its source: 0 rows missing, 0 extra and 1 different (in v).",
        "missing": 0,
        "extra": 0,
        "different": 1,
    }
