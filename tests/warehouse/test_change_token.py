"""The token that tells whether another program has changed a DuckDB file."""

import shutil
from contextlib import suppress

import duckdb
import pytest

from rowcall.operations.query import run_query
from tests.support.damage import file_of


def mark(project):
    with project.warehouse.write() as db:
        db.execute("create or replace table t as select random() as n")
        return db.change_token


def test_the_mark_outlasts_rowcalls_writes_and_everyones_reads(project):
    first = mark(project)
    project.warehouse.query("from t")
    with duckdb.connect(file_of(project)) as other:
        other.sql("from t").fetchall()
    with project.warehouse.read() as db:
        assert db.change_token == first
    assert mark(project) == mark(project) == first


def by_another_program(project, first=""):
    with duckdb.connect(file_of(project)) as other:
        other.execute(f"{first} update t set n = 2")


def by_a_session_that_fails(project):
    with suppress(ZeroDivisionError), project.warehouse.write() as db:
        db.execute("update t set n = 2")
        raise ZeroDivisionError


def by_a_copy(project):
    shutil.copy2(file_of(project), file_of(project, ".copy"))
    file_of(project, ".copy").replace(file_of(project))


@pytest.mark.parametrize(
    "change",
    [
        by_another_program,
        lambda project: by_another_program(project, "pragma disable_checkpoint_on_shutdown;"),
        lambda project: run_query(project.settings, "update t set n = 2", may_write=True),
        lambda project: project.rows("update t set n = 2"),
        by_a_session_that_fails,
        by_a_copy,
    ],
)
def test_any_other_change_gives_a_new_mark(project, change):
    first = mark(project)
    change(project)
    project.rows("from t")
    second = mark(project)
    assert first != second == mark(project)
