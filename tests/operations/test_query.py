"""`rowcall query` changes nothing unless it may, and the ledger then knows."""

from contextlib import chdir

import pytest

from rowcall.core.errors import RowcallError
from rowcall.operations.query import run_query
from rowcall.warehouse.snowflake import SnowflakeWarehouse
from tests.support.shop import ORDERS, Shop

CHANGING = [
    "delete from t",
    "select 1; drop table t",
    "copy t to 'out.csv'",
    "copy t to 'out.csv'; not sql at all",
    "with é as (select 'éé'), c as materialized /* x */ (COPY t to 'out.csv') select 1",
    "with c as (insert into t values (2) returning *) from c",
    "copy (pivot t on n using count(*)) to 'out.csv'",
    "explain analyze copy t to 'out.csv'",
    "attach 'out.duckdb' (read_write)",
    "export database 'out'",
    "set log_query_path = 'out.log'; select 1",
    "select nextval('numbers')",
]
READING = [
    "from t; -- copy t to 'out.csv'",
    "select 1; select count(*) copy, 'delete' as \"drop\" from t",
    "pivot t on n using count(*)",
    "explain analyze from t",
    "describe t",
    "summarize t",
    "show tables",
    "pragma table_info('t')",
]


def test_without_leave_it_only_reads(project, tmp_path):
    project.rows("create table t as select 1 as n; create sequence numbers")
    with chdir(tmp_path):
        for sql in CHANGING:
            with pytest.raises(RowcallError, match=r"--write|Parser Error|Invalid Input"):
                run_query(project.settings, sql)
        assert all(run_query(project.settings, sql).num_rows for sql in READING)
    assert project.rows("select n, (select count(*) from rowcall.commands) from t") == [(1, 0)]
    assert not list(tmp_path.rglob("out*"))


def test_snowflake_statements_are_told_apart_too():
    reading = ["(select 1);", "show tables", "with a as (select ';') select * from a; desc table t", "list @s"]
    changing = [
        "select 1; delete from t",
        "select 1 ->> delete from t",
        "show tables ->> delete from t",
        "copy into @s from t",
        "with p as procedure() returns int language sql as $$ delete from t $$ call p()",
    ]
    assert all(map(SnowflakeWarehouse.only_reads, reading)) and not any(map(SnowflakeWarehouse.only_reads, changing))


@pytest.mark.parametrize("kind", ["duckdb", pytest.param("snowflake", marks=[pytest.mark.snowflake, pytest.mark.slow])])
def test_a_write_is_recorded_without_its_values_and_the_next_build_knows(kind, project, request):
    if kind == "snowflake":
        request.getfixturevalue("snowflake").use(project)
    shop = Shop(project, orders=f"select id, note from {ORDERS}")
    shop.deliver("1,1,a")
    run_query(project.settings, "update raw_shop.orders set note = 'secret'", may_write=True)
    assert project.rows("select command, outcome from rowcall.commands where command like 'query%'") == [
        ("query --write", "Ran SQL that names raw_shop.orders.")
    ]
    run_query(project.settings, "delete from orders.orders", may_write=True)
    [warning] = project.build().warnings
    assert "orders.orders was changed outside Rowcall" in warning.message
    assert shop.published("orders", "note") == ["secret"]
