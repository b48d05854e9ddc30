"""What Rowcall asks of a server, what it says of the slot, and how it leaves."""

import re

import pytest

from rowcall.config.postgres import PostgresSource
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.demo.postgres_server import postgres_server
from rowcall.sources.postgres.catalog import list_tables
from rowcall.sources.postgres.connection import connect
from rowcall.sources.postgres.poll import SlotPoller
from rowcall.sources.postgres.prerequisites import check_source
from rowcall.sources.postgres.removal import remove_slot
from rowcall.sources.postgres.slot import Slot
from rowcall.sources.postgres.status import slot_statuses
from tests.support.postgres import Database, new_database, sync
from tests.support.project import TestProject, eventually

pytestmark = pytest.mark.extended
FILLER = "create table other.filler as select repeat('x', 1000) from generate_series(1, 2000)"


def status(app):
    with app.project.warehouse.read() as db:
        (only,) = slot_statuses(db, app.project.settings)
    return only


def check(app):
    return check_source(app.project.settings.sources["app"])


def test_a_plain_server_is_told_what_it_lacks_and_gets_no_slot(new_app):
    with postgres_server(wal_level="replica", max_slot_wal_keep_size="-1") as server:
        app = new_app(Database(server, "postgres"))
        app.run("create table t (id int primary key)")
        wal_level, unbounded = check(app)
        assert "ALTER SYSTEM SET wal_level = logical" in wal_level and "rds.logical_replication" in wal_level
        assert "ALTER SYSTEM SET max_slot_wal_keep_size" in unbounded
        with pytest.raises(RowcallError, match="wal_level"):
            app.sync()
        app.database.disconnect()
        server.stop()
        assert "Cannot connect" in status(app).problem

        server.settings["wal_level"] = "logical"
        server.start()
        with pytest.raises(RowcallError, match="allow_unbounded_wal"):
            app.sync()
        assert (app.database.slots(), app.database.rows("select * from pg_publication")) == ([], [])
        app.configure(allow_unbounded_wal=True)
        app.sync()

        app.database.disconnect()
        server.stop()
        server.settings["max_slot_wal_keep_size"] = "1MB"
        server.start()
        for id in range(3):
            app.run(f"insert into t values ({id}); select pg_switch_wal()")
        app.run("checkpoint")
        assert status(app).summary == "slot lost"
        assert "given up" in app.sync().notes[0]
        assert app.live() == [(0,), (1,), (2,)]
        app.database.disconnect()


def test_azure_is_not_told_to_set_what_it_cannot(new_app):
    with postgres_server(max_slot_wal_keep_size="-1") as server:
        app = new_app(Database(server, "postgres"))
        app.run("create role azure_pg_admin; create table t (id int primary key)")
        (problem,) = check(app)
        assert "allow_unbounded_wal" in problem and "ALTER SYSTEM" not in problem
        app.database.disconnect()


def test_the_sql_in_each_message_mends_a_missing_privilege(app):
    user = f"reader_{app.database.name}"
    app.run(f"create role {user} login password 'pw'; create role owner_{user}")
    app.run(f"create table t (id int primary key); insert into t values (1); alter table t owner to owner_{user}")
    app.run("create table u (id int); insert into u values (1); alter table u enable row level security")
    app.as_user(user)
    with pytest.raises(RowcallError, match=r"REPLICATION.*rds_replication"):
        app.sync()
    mended = []
    while problems := check(app):
        mended.append(re.search(r"Run: (.*?;)( GRANT .*;)?", problems[0])[0].removeprefix("Run: "))
        assert mended[-1] not in mended[:-1]
        app.run(mended[-1])
    assert len(mended) == 6
    app.sync()
    assert app.live() == app.live("u", "id") == [(1,)]


@pytest.mark.parametrize("password", ["s3cret", "a@s3cret", "a/s3cret", "s3cret/a", "s3cret%zz"])
def test_a_wrong_password_is_never_repeated(postgres, password):
    (problem,) = check_source(PostgresSource(url=re.sub(r":\w+@", f":{password}@", postgres.url)))
    assert "url" in problem and "s3cret" not in problem


def test_tables_are_listed_with_their_types_and_keys(postgres):
    postgres.run("""create table "Users" ("userId" int primary key, pay numeric(8,2)); create view v as select 1""")
    (table,) = list_tables("shop", postgres.url)
    assert (str(table), str(table.relation), table.key) == ("public.Users", "raw_shop.users", ("user_id",))
    assert table.column_types == {"user_id": "integer", "pay": "decimal(8,2)"}


def test_the_slot_moves_on_while_its_tables_are_idle(simple):
    simple.run("checkpoint")
    simple.run(f"create schema other; {FILLER}")
    simple.configure(max_retained_wal="1MB")
    behind = status(simple)
    assert behind.lag_bytes > 2e6 and behind.retains_too_much and "rowcall load app" in behind.problem
    simple.run("checkpoint")  # A point that decoding can start from, such as Postgres makes every 15 seconds.
    assert not simple.sync().tables
    assert status(simple).retained_bytes < 1e6 and status(simple).problem is None


def test_two_warehouses_never_share_a_slot(simple, tmp_path):
    second = TestProject(tmp_path / "second")
    second.configure(sources={"app": {"url": simple.database.url}})
    sync(second)
    simple.follow("delete from t")
    assert [load.counts.deleted for load in sync(second).tables] == [3]
    assert len(simple.database.slots()) == 2


def test_the_watcher_fires_for_our_tables_only_and_yields_to_a_sync(simple, postgres_cluster):
    source, (slot,) = simple.project.settings.sources["app"], simple.database.slots()
    simple.run("create table keyless (n int)")
    simple.sync()
    with SlotPoller("app", source, slot, catalog_seconds=0) as watcher:
        assert not watcher.poll().is_due
        simple.run(f"create schema other; {FILLER}")
        with new_database(postgres_cluster) as elsewhere:
            elsewhere.run("create table t (id int primary key); insert into t values (1)")
        assert not watcher.poll().has_changes and watcher.poll().status.retained_bytes > 2e6
        simple.run("delete from t where id = 1")
        assert watcher.poll().has_changes and watcher.poll().has_changes
        with connect(source) as connection:
            Slot(connection, slot).lock()
            assert not watcher.poll().is_due
        simple.sync()
        assert not watcher.poll().is_due
        for unlogged in ("alter table t add n int default 1", "insert into keyless values (1)"):
            simple.run(unlogged)
            simple.database.disconnect()  # Which sends its statistics at once.
            eventually(lambda: watcher.poll().has_changes)
        simple.run("select pg_drop_replication_slot(%s)", [slot])
        assert watcher.poll().needs_upkeep


def test_a_source_that_left_the_settings_is_reported_until_it_is_forgotten(simple):
    simple.project.configure(sources={})
    assert "drop-slot app" in status(simple).problem
    with pytest.raises(SettingsError, match="pg_drop_replication_slot"):
        remove_slot(simple.project.settings, "app")
    remove_slot(simple.project.settings, "app", only_forget=True)
    with simple.project.warehouse.read() as db:
        assert slot_statuses(db, simple.project.settings) == []


def test_the_commands_load_resync_and_leave(simple, prefect):
    simple.run("insert into t values (4, 'private')")
    assert re.search(r"t +1 +1 +0 +1 +0 +0", simple.project.cli("load").stdout)
    assert re.search(r"t +4 +4 +0 +0 +0 +0", simple.project.cli("resync", "app.t").stdout)
    assert "Removed the slot" in simple.project.cli("drop-slot", "app").stdout
    assert (simple.database.slots(), simple.database.rows("select * from pg_publication")) == ([], [])
    assert status(simple).problem is None
    told = "".join(prefect.post(f"/{what}/filter", json={}).text for what in ("flow_runs", "logs", "artifacts"))
    assert "sync app" in told and "private" not in told and simple.database.url not in told
    simple.run("delete from t where id = 4")
    assert [load.counts.changed for load in simple.sync().tables] == [1]
