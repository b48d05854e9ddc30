"""Migrations can be cut off at any statement, and then end as a new ledger begins."""

from itertools import count

import pytest

from rowcall.core.relation import Relation
from rowcall.ledger import format
from rowcall.ledger.migrations import MIGRATIONS
from rowcall.ledger.state import get_state

MAKE = """
from rowcall.config.read import read_project
from rowcall.warehouse import open_warehouse
with open_warehouse(read_project()).write() as db:
    db.execute("insert into rowcall.postgres_positions (source, lsn, ahead) values ('app', 7, '[]')")
    db.execute("update rowcall.state set value = 'the id' where name = 'id'")
"""


class Killed(BaseException):
    pass


def layout(db):
    return {table.name: db.columns(table) for table in db.relations() if table.schema == "rowcall"}


def test_the_steps_are_in_order():
    assert list(MIGRATIONS) == sorted(MIGRATIONS)


@pytest.mark.parametrize(
    "kind", ["duckdb", pytest.param("snowflake", marks=[pytest.mark.snowflake, pytest.mark.extended])]
)
def test_a_migration_that_is_cut_off_again_and_again_ends_as_a_new_ledger(kind, released, project, request):
    if kind == "snowflake":
        request.getfixturevalue("snowflake").use(project)
    released.python(MAKE, project.root)
    session = pytest.importorskip(f"rowcall.warehouse.{kind}.session")
    session = session.DuckDBSession if kind == "duckdb" else session.SnowflakeSession
    execute = session.execute

    for tries in count(1):
        writes = count(1)

        def execute_and_die(db, sql, parameters=(), tries=tries, writes=writes):
            changed = execute(db, sql, parameters)
            if sql.startswith(("alter", "update", "--")) and next(writes) > tries // 2:
                raise Killed
            return changed

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(session, "execute", execute_and_die)
            try:
                with project.warehouse.read():
                    break
            except Killed:
                continue
    assert tries > 12

    with project.warehouse.write() as db:
        for migrate in MIGRATIONS.values():
            migrate(db)
        assert (get_state(db, "format"), get_state(db, "id")) == (str(format.FORMAT_VERSION), "the id")
        assert db.rows("select source, lsn from rowcall.postgres_positions") == [("app", 7)]
        migrated = layout(db)
        for table in migrated.keys() - {"lease"}:
            db.ddl(f"drop table rowcall.{table}")
        format.open_ledger(db)
        assert layout(db) == migrated


def test_a_ledger_that_the_release_left_half_made_is_migrated_too(released, project):
    released.python(MAKE + "    db.execute('delete from rowcall.state')", project.root)
    with project.warehouse.read() as db:
        assert "origin" in db.columns(Relation("rowcall", "postgres_positions"))
