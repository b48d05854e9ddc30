"""The ledger's position holds for one database and one history of it."""

import pytest

from rowcall.core.errors import RowcallError
from rowcall.operations.check import run_checks
from rowcall.sources.postgres import removal
from rowcall.sources.postgres.slot import Slot
from tests.support.postgres import Backup, new_database, stopped

pytestmark = pytest.mark.extended
MUCH = "insert into t select n, repeat('x', 100) from generate_series(100, 2100) as n"


def ids(app):
    return [id for (id,) in app.live(columns="id") if id < 100]


@pytest.mark.parametrize("mishap", [Backup.restore, Backup.fail_over])
def test_another_history_is_noticed_and_every_table_is_read_again(alone, mishap):
    backup, synced = Backup(alone.database), alone.synced()
    alone.follow("insert into t values (4, 'undone'); delete from t where id = 1")
    mishap(backup)
    alone.run("insert into t values (5, 'e')")
    alone.run(MUCH)  # So that the log is again longer than the ledger's position.
    assert "Every table was read again" in alone.sync().notes[0]
    assert (ids(alone), alone.deleted()) == ([1, 2, 3, 5], [(4, "undone")])
    assert alone.synced()[2] == synced[2]
    assert alone.follow("delete from t").changed


def test_a_server_that_refuses_pg_walfile_name_as_aurora_does_still_syncs_and_shows_a_failover(alone):
    alone.run(
        "create function pg_walfile_name(pg_lsn) returns text language plpgsql as"
        " $$begin raise feature_not_supported; end$$;"
        f" alter database {alone.database.name} set search_path = public, pg_catalog"
    )
    assert not next(result for result in run_checks(alone.project.settings) if result.subject == "app").problems
    backup = Backup(alone.database)
    assert not alone.follow("insert into t values (4, 'undone')").notes
    backup.fail_over()
    assert "on another timeline" in alone.sync().notes[0]


def test_a_restore_that_only_a_compared_table_shows_is_noticed(alone):
    """The new row gets the place and the transaction id of the undone one."""
    alone.run("create table keyless (v text)")
    alone.sync()
    backup = Backup(alone.database)
    alone.follow("insert into keyless values ('undone')")
    backup.restore()
    alone.run("insert into keyless values ('kept')")
    alone.run("select pg_switch_wal()")
    alone.sync()
    assert alone.live("keyless", "v") == [("kept",)]


def test_a_crash_that_sets_the_slot_back_costs_no_reading(alone):
    alone.run("create table keyless (v text); insert into keyless values ('a')")
    alone.sync()
    position = "select confirmed_flush_lsn - '0/0' from pg_replication_slots"
    for id in (4, 5):
        alone.follow(f"insert into t values ({id})")
    before = alone.database.value(position)
    with stopped(alone.database):
        pass
    assert alone.database.value(position) < before
    assert [(load.table.name, load.rows_read) for load in alone.follow("insert into t values (6)").tables] == [("t", 1)]


def test_a_backup_from_after_the_last_sync_is_the_same_history(alone):
    alone.run("insert into t values (4)")
    Backup(alone.database).restore()
    assert [load.rows_read for load in alone.follow("insert into t values (5)").tables] == [2]


def test_the_watcher_asks_for_a_sync_when_the_server_is_back(alone):
    with alone.watcher() as watcher:
        assert not watcher.poll().is_due
        with stopped(alone.database), pytest.raises(RowcallError):
            watcher.poll()
        assert watcher.poll().is_due and not watcher.poll().is_due


def test_other_programs_messages_in_the_log_are_passed_over(simple):
    simple.run("select pg_logical_emit_message(false, 'outbox', 'a')")
    simple.follow("select pg_logical_emit_message(true, 'rowcall', 'b'); delete from t where id = 1")
    assert ids(simple) == [2, 3]


def test_another_database_stops_the_sync_until_the_move_is_accepted(simple, postgres_cluster, prefect):
    with new_database(postgres_cluster) as other:
        other.run("create table t (id int primary key, v text); insert into t values (3, 'c'), (9, 'z')")
        simple.configure(url=other.url)
        for options in ({}, {"resync": []}):
            with pytest.raises(RowcallError, match=f"but {simple.database.name} was synced.*resync app --moved"):
                simple.sync(**options)
        with pytest.raises(RowcallError, match="another database"):
            removal.remove_slot(simple.project.settings, "app")
        assert "--moved" in simple.status().attention[0]
        assert "--moved" in next(c for c in run_checks(simple.project.settings) if c.subject == "app").problems[0]
        assert (ids(simple), len(simple.database.slots())) == ([1, 2, 3], 1)
        assert other.rows("select * from pg_publication") == []

        assert f"now follows the database {other.name}" in simple.project.cli("resync", "app", "--moved").stdout
        assert (ids(simple), simple.status().attention) == ([3, 9], [])
        assert simple.project.rows("select command, ran_by like '%@%' from rowcall.commands") == [
            ("resync app --moved", True)
        ]
        assert "has not moved" in removal.accept_move(simple.project.settings, "app")


def test_a_database_of_the_same_name_on_another_server_is_another(alone, postgres_cluster):
    removal.remove_slot(alone.project.settings, "app")
    alone.configure(url=postgres_cluster.url("postgres"))
    with pytest.raises(RowcallError, match="another server"):
        alone.sync()
    assert "its slot keeps WAL" in removal.accept_move(alone.project.settings, "app")


def test_a_kill_after_the_slot_was_made_anew_does_not_hide_the_restore(alone, monkeypatch):
    backup = Backup(alone.database)
    alone.follow(f"insert into t values (4, 'undone'); {MUCH}")
    backup.restore()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Slot, "write_marker", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
        alone.sync()
    alone.run(f"{MUCH}; update t set v = 'longer' where id > 3")
    alone.sync()
    assert ids(alone) == [1, 2, 3]
