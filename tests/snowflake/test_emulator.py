"""The emulator is as strict as Snowflake's documentation, where other tests rely on that."""

from contextlib import closing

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
