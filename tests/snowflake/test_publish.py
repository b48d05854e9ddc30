"""Readers see a whole version, and keep their grants, wherever a publication is cut off."""

import pytest

from rowcall.core.errors import RowcallError
from rowcall.core.relation import Relation
from rowcall.warehouse.interface import Placement

pytestmark = pytest.mark.snowflake

MARTS = [Placement(Relation("shop", name), Relation("marts", name)) for name in "ab"]


def seen(db):
    return {r.name: db.value(f"select n from {r}") for r in db.relations() if r.schema == "shop" and len(r.name) == 1}


def readers(db, what):
    return {grant["grantee_name"] for grant in db.arrow(f"show grants on {what}").to_pylist()}


@pytest.mark.parametrize(
    ("statement", "skip", "is_published"),
    [
        ("^create or replace", 1, False),
        ("swap with", 0, False),
        ("^create or replace", 3, True),
        ("swap with", 1, True),
        ("^drop schema", 0, True),
    ],
)
def test_a_publication_that_is_cut_off_is_whole_or_absent(project, snowflake, statement, skip, is_published):
    snowflake.administer("create role reader")
    warehouse = snowflake.use(project).warehouse
    with warehouse.write() as db:
        for schema, tables, value in (("marts", "ab", 2), ("shop", "abc", 1)):
            db.ddl(f"create schema {schema}")
            for table in tables:
                db.ddl(f"create table {schema}.{table} as select {value} as n")
        db.ddl("grant usage on schema shop to role reader")
        db.ddl("grant select on table shop.a to role reader")
        snowflake.fail(statement, 604, "SQL execution canceled", skip=skip)
        with pytest.raises(RowcallError):
            db.publish(MARTS, [Relation("shop", "c")], together=True)
        snowflake.mend()
        assert seen(db) == ({"a": 2, "b": 2} if is_published else {"a": 1, "b": 1, "c": 1})
        assert "READER" in readers(db, "schema shop") & readers(db, "table shop.a")
    with warehouse.write() as db:
        db.publish(MARTS, [Relation("shop", "c")], together=True)
        assert seen(db) == {"a": 2, "b": 2}
        assert "READER" in readers(db, "schema shop") & readers(db, "table shop.a")
        assert {str(r) for r in db.relations() if r.schema not in ("rowcall", "marts")} == {"shop.a", "shop.b"}
