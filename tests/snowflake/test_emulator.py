"""The emulator is as strict as Snowflake's documentation, where other tests rely on that."""

from contextlib import closing
from datetime import date

import pytest

from rowcall.warehouse.interface import WarehouseError

pytestmark = pytest.mark.snowflake


@pytest.fixture
def run(snowflake):
    """Runs statements as Rowcall's role, and gives the rows of the last."""

    def run(*statements):
        for statement in statements:
            with connection.run(statement) as cursor:
                rows = cursor.fetchall()
        return rows

    with closing(snowflake.connect("ROWCALL")) as connection:
        run("create schema shop", "create table shop.orders as select 1 as id", "create schema readers")
        yield run


def test_a_stream_follows_dml_until_it_is_consumed_and_is_no_table(run):
    run("create stream readers.s on table shop.orders", "insert into shop.orders values (2)")
    run("delete from shop.orders where id = 1")
    assert run("select id, metadata$action from readers.s order by 1") == [(1, "DELETE"), (2, "INSERT")]
    assert [(row[0], row[-1]) for row in run("show streams in schema readers")] == [("S", "false")]
    assert run("select table_name from information_schema.tables") == [("ORDERS",)]
    assert run("select system$stream_has_data('readers.s')") == [(True,)]
    assert run("create table readers.seen as select id from readers.s", "select * from readers.s") == []


@pytest.mark.parametrize(
    "statements",
    [
        ["create or replace table shop.orders as select 1 as id"],
        ["drop table shop.orders"],
        ["create schema next clone shop", "alter schema shop swap with next"],
    ],
)
def test_a_stream_is_stale_once_its_table_is_another(run, statements):
    run("create stream readers.s on table shop.orders", *statements)
    assert [row[-1] for row in run("show streams")] == ["true"]
    with pytest.raises(WarehouseError, match="091901"):
        run("select * from readers.s")


def test_a_session_has_the_accounts_zone_and_formats(snowflake):
    snowflake.set_parameters(DATE_INPUT_FORMAT="DD/MM/YYYY")
    query = "select t::varchar, t::timestamp_tz::date, '01/02/2024'::date from (select '2024-01-02 03:04:05.678901Z'"
    with closing(snowflake.connect("ROWCALL")) as connection:
        with connection.run(f"{query}::timestamp_tz as t)") as cursor:
            assert cursor.fetchall() == [("2024-01-01 19:04:05.678 -08", date(2024, 1, 1), date(2024, 2, 1))]
        with pytest.raises(WarehouseError), connection.run("select '2024-02-01'::date"):
            pass


def test_a_name_without_a_schema_is_in_the_last_one_made_or_in_its_views_own(run):
    assert run("create table t as select 2 as id", "select * from readers.t") == [(2,)]
    run("create function shop.twice(n int) returns int as $$n * 2$$")
    assert run("create view shop.v as select twice(id) as id from orders", "select * from shop.v") == [(2,)]
    for statement in ("select twice(1)", "create view readers.v as select twice(1) as id"):
        with pytest.raises(WarehouseError, match="does not exist"):
            run(statement)


def test_only_the_documented_subqueries_run(run):
    exists, among = "exists (select 1 from shop.orders as b where b.id = a.id)", "id in (select id from shop.orders)"
    assert run(f"select id from shop.orders as a where {exists} and {among} and (id = 0 or id = (select 1))") == [(1,)]
    for part in (exists, among):
        for query in (
            f"select id from shop.orders as a where id = 0 or {part}",
            f"select {part} from shop.orders as a",
        ):
            with pytest.raises(WarehouseError, match="002031"):
                run(query)
