"""Programs that have the warehouse's own file open. They may delay a run, and never fail it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from rowcall.operations.query import run_query
from rowcall.operations.status import read_status
from rowcall.warehouse.duckdb import file_locks
from rowcall.warehouse.duckdb.salvage import rewrite
from tests.support.adopted import Adopted
from tests.support.damage import file_of
from tests.support.project import eventually
from tests.support.reader import holding
from tests.support.shop import ORDERS, Shop

AGAIN_AND_AGAIN = """
import duckdb, sys, time
while True:
    try:
        with duckdb.connect(sys.argv[1], read_only=True) as connection:
            print(flush=True)
            time.sleep(0.5)
    except duckdb.IOException:
        time.sleep(0.05)
"""


@pytest.fixture(autouse=True)
def _waits_are_said_soon(monkeypatch):
    monkeypatch.setattr(file_locks, "_QUIET_SECONDS", 0.05)


def named(caplog, reader, file):
    return eventually(lambda: f"(PID {reader.pid}) to close {file.name}" in caplog.text and "for python" in caplog.text)


def test_status_and_query_work_beside_a_reader_and_a_run_that_waits_for_it(project, caplog):
    project.rows("create table t as select 1 as n")
    with ThreadPoolExecutor() as pool:
        with holding(file_of(project)) as reader:
            with project.warehouse.read() as db:
                assert not read_status(db, project.settings).attention
            writing = pool.submit(project.rows, "update t set n = 2")
            assert named(caplog, reader, file_of(project))
            assert project.cli_json("query", "from t") == [{"n": 1}]
            assert f"(PID {reader.pid}) to close warehouse.duckdb. If that is" in project.cli("status").stderr
        writing.result()
    assert not project.warehouse.delay()
    assert project.rows("from t") == [(2,)]


@pytest.mark.parametrize(
    "work", [lambda project: run_query(project.settings, "from t"), lambda project: rewrite(project.warehouse)]
)
def test_a_program_that_may_write_is_named_and_waited_for(project, caplog, work):
    project.rows("create table t as select 1 as n")
    with ThreadPoolExecutor() as pool:
        with holding(file_of(project), read_only=False) as reader:
            working = pool.submit(work, project)
            assert named(caplog, reader, file_of(project))
            reader.rows("update t set n = 2")
        working.result()
    assert project.rows("from t") == [(2,)]


def test_an_attached_database_is_waited_for_too(tmp_path, caplog):
    side = tmp_path / "side.duckdb"
    duckdb.connect(side).close()
    project = Adopted(tmp_path, {}, profile={"attach": [{"path": str(side)}, {"path": ":memory:", "alias": "m"}]})
    project.rows("create table side.t as select 1 as n")
    with ThreadPoolExecutor() as pool:
        with holding(side) as reader:
            assert project.rows("from side.t") == [(1,)]
            writing = pool.submit(project.rows, "update side.t set n = 2")
            assert named(caplog, reader, side)
        writing.result()
    assert project.rows("from side.t") == [(2,)]


def test_a_reader_that_takes_the_file_again_and_again_fails_no_load_and_no_layer(project):
    shop = Shop(project, orders=f"select id from {ORDERS}")
    project.rows("select 1")
    with subprocess.Popen([sys.executable, "-c", AGAIN_AND_AGAIN, file_of(project)], stdout=subprocess.PIPE) as reader:
        try:
            reader.stdout.readline()
            assert not shop.deliver("1,1,a", "2,1,b").failures
        finally:
            reader.kill()
    assert shop.published("orders") == [1, 2]
