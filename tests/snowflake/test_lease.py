"""One writer at a time, though Snowflake enforces nothing."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rowcall.core.relation import Relation
from rowcall.ledger.state import get_state, set_state
from rowcall.warehouse.interface import Placement
from rowcall.warehouse.snowflake.lease import LeaseLost
from tests.support.stores import Folder, Shop

pytestmark = [pytest.mark.snowflake, pytest.mark.extended]

DIES_IN_A_TRANSACTION = """
import os
from rowcall.config.read import read_project
from rowcall.sources.files import commit
from rowcall.sources.files.load import load_files
commit.record_loads = lambda *_: os._exit(9)
load_files(read_project(), "shop")
"""


def take_over(project):
    """As if the holder had been silent for too long."""
    project.warehouse.query("update rowcall.lease set expires_at = dateadd(second, -1, sysdate())")
    with project.warehouse.write():
        pass


def test_runs_that_start_at_once_on_an_empty_database_load_each_row_once(project, snowflake, tmp_path):
    shop = Shop(snowflake.use(project), Folder(tmp_path / "landing"))
    shop.table()
    shop.put("a.csv", "id\n1\n2\n")
    with ThreadPoolExecutor(3) as pool:
        reports = list(pool.map(lambda _: project.load("shop"), range(3)))
    assert not any(report.failures for report in reports)
    assert sorted(report.tables[0].rows_loaded for report in reports) == [0, 0, 2]
    assert shop.live("id") == [("1",), ("2",)]
    assert project.value("select count(*) - count(distinct name) from rowcall.state") == 0
    assert project.rows("select holder from rowcall.lease") == [(None,)]


def test_a_living_holder_keeps_the_lease_past_its_timeout_and_readers_do_not_wait(project, snowflake):
    snowflake.use(project, lease_timeout="3s")

    def second_writer():
        with project.warehouse.write() as db:
            return get_state(db, "first")

    with ThreadPoolExecutor(1) as pool, project.warehouse.write() as db:
        seen = pool.submit(second_writer)
        assert project.value("select count(holder) from rowcall.lease") == 1
        time.sleep(4)
        set_state(db, "first", "done")
    assert seen.result() == "done"


def test_a_dead_workers_lease_expires_and_it_leaves_nothing(shop, snowflake):
    snowflake.use(shop.project, lease_timeout="3s")
    shop.put("2.csv", "id\n2\nbad\n")
    assert subprocess.run([sys.executable, "-c", DIES_IN_A_TRANSACTION], cwd=shop.project.root).returncode == 9
    snowflake.end_sessions()
    assert shop.project.value("select count(holder) from rowcall.lease") == 1
    assert (shop.live("id"), shop.quarantine()) == ([(1,)], [])
    shop.load()
    assert (shop.live("id"), len(shop.quarantine())) == ([(1,), (2,)], 1)
    with shop.project.warehouse.read() as db:
        assert not [relation for relation in db.relations() if "scratch" in relation.name]


def test_a_worker_whose_lease_was_taken_over_can_write_nothing(project, snowflake):
    snowflake.use(project)
    with project.warehouse.write() as db:
        db.ddl("create schema marts")
        db.ddl("create table marts.a as select 1 as n")
        with pytest.raises(LeaseLost), db.transaction():
            db.execute("update marts.a set n = 2")
            take_over(project)
        for write in (
            lambda: db.execute("insert into marts.a values (3)"),
            lambda: db.rebuild(Relation("marts", "a"), "select 4 as n"),
            lambda: db.publish([Placement(Relation("shop", "a"), Relation("marts", "a"))], together=True),
        ):
            with pytest.raises(LeaseLost):
                write()
        assert db.rows("select n from marts.a") == [(1,)]
        assert Relation("shop", "a") not in db.relations()


def test_a_takeover_at_the_last_moment_still_stops_the_swap(project, snowflake):
    snowflake.use(project)
    with project.warehouse.write() as db:
        db.ddl("create schema marts")
        db.ddl("create table marts.a as select 1 as n")
        execute = db.execute

        def freeze_before_the_swap(sql, parameters=()):
            if "swap with" in sql:
                take_over(project)
            return execute(sql, parameters)

        db.execute = freeze_before_the_swap
        with pytest.raises(LeaseLost):
            db.publish([Placement(Relation("shop", "a"), Relation("marts", "a"))], together=True)
        assert {relation.schema for relation in db.relations()} == {"rowcall", "marts"}


def test_dbt_sends_nothing_once_the_lease_is_lost(project, snowflake):
    from rowcall.dbt_project.layer import run_layer

    snowflake.use(project, lease_timeout="3s")
    project.write("dbt/models/marts/shop/numbers.sql", "select 1 as n")

    def lose_the_lease_then_run(layer):
        project.warehouse.query("update rowcall.lease set holder = 'another'")
        time.sleep(2)
        return run_layer(layer)

    with pytest.raises(LeaseLost):
        project.build(runner=lose_the_lease_then_run)
    with project.warehouse.read() as db:
        assert {relation.schema for relation in db.relations()} == {"rowcall"}
