"""No row and no change is lost between a working copy and its readers."""

import shutil

import duckdb
import pytest

from rowcall.core.errors import SettingsError
from rowcall.operations.drift import request_comparison
from rowcall.operations.drop import drop_leftovers
from rowcall.operations.rollback import roll_back
from rowcall.warehouse.duckdb import changes
from tests.support.adopted import config
from tests.support.lakehouse import Lake
from tests.support.orders import CORRECT, FILL, LARGE, PAY, SOURCES, SPOIL, TABLE, Team

pytestmark = pytest.mark.extended
ORDERS = "from orders order by order_no"
INVOICE = "create schema raw; create table raw.orders as select 1 as id, '20240113-0000000' as invoice, 0 as qty"
OTHER_INVOICE = "update raw.orders set invoice = '20240118-0000005'"


def snapshot(name, select):
    settings = config(unique_key="id", strategy="check", check_cols="all")
    return f"{{% snapshot {name} %}}{settings}{select}{{% endsnapshot %}}"


def test_a_large_mart_keeps_every_row_through_an_update_a_failure_and_a_rollback(tmp_path):
    team = Team(tmp_path, LARGE)

    def assert_has(rows):
        assert team.sql(ORDERS) == team.readers(ORDERS) == rows

    team.after(FILL)
    team.after(PAY)
    assert_has(paid := team.sql("from raw.orders order by order_no"))
    assert team.after(SPOIL).failures
    assert team.sql("from rowcall_work_main.orders order by order_no") == paid
    assert not team.after(CORRECT).failures
    assert_has([*paid, ("X", "open", 0, 3)])
    roll_back(team.settings, "main")
    assert_has(paid)


def test_a_change_between_values_that_duckdb_hashes_alike_reaches_every_reader(tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "FEWEST_ROWS", 0)
    stock = TABLE + "select invoice, sum(qty) as stock from source(orders) group by 1"
    files = {"models/sources.yml": SOURCES, "models/stock.sql": stock, "models/shown.sql": "from source(orders)"}
    team = Team(tmp_path, files)
    lake = Lake(team)
    team.after(f"{INVOICE}; insert into raw.orders select 2, 'x', 0 from range(9)")
    for change, row in (
        ("checkpoint", ("20240113-0000000", 0)),
        (f"{OTHER_INVOICE} where id = 1", ("20240118-0000005", 0)),
        ("update raw.orders set qty = -1 where id = 1", ("20240118-0000005", -1)),
    ):
        team.after(change)
        lake.update()
        assert team.readers("select invoice, qty from shown where id = 1") == [row]
        assert team.sql("from stock order by 1") == team.readers("from stock order by 1") == [row, ("x", 0)]
        assert lake.rows("main.stock") == [row, ("x", 0)]


def test_drift_between_values_that_duckdb_hashes_alike_is_found(tmp_path):
    frozen = config(materialized="incremental", unique_key="id") + "select id, invoice, qty::hugeint as qty"
    frozen += " from source(orders) {% if is_incremental() %} where false {% endif %}"
    team = Team(tmp_path, {"models/sources.yml": SOURCES, "models/frozen.sql": frozen})
    team.after(f"{INVOICE}; insert into raw.orders values (2, 'x', 0)")
    team.sql(f"{OTHER_INVOICE} where id = 1; update raw.orders set qty = -1 where id = 2")
    request_comparison(team.settings, of_every_model=True)
    [finding] = [each for each in team.build().findings if each.check == "incremental_drift"]
    assert "has other values in 2 rows" in finding.summary


def test_a_number_is_never_given_to_a_second_version(tmp_path):
    files = {f"models/{name}.sql": TABLE + f"select '{name}' as v" for name in "ab"}
    team = Team(tmp_path, files)
    team.build()
    [(newest,)] = team.sql("select kept_as from rowcall.versions order by id desc limit 1")
    team.sql(f"drop table {newest}")
    for name in "ab":
        team.edit(f"models/{name}.sql", TABLE + f"select '{name}2' as v")
    team.build()
    assert team.sql("select id from rowcall.versions order by id") == [(1,), (3,), (4,)]
    with pytest.raises(Exception, match="no longer whole"):
        roll_back(team.settings, "main", 1)
    assert team.readers("from a union all from b") == [("a2",), ("b2",)]


def test_a_model_keeps_what_it_has_built_while_another_of_its_pipeline_fails(tmp_path):
    files = {
        "models/sources.yml": SOURCES,
        "models/by_day.sql": config(materialized="incremental") + "from source(orders)",
        "snapshots/past.sql": snapshot("past", "from source(orders)"),
        "models/fees.sql": TABLE + "select fee from source(fees), ref(past) limit 1",
        "tests/positive.sql": "select * from ref(fees) where fee < 0",
    }
    team = Team(tmp_path, files)
    team.configure(pipelines={"all": {"select": "by_day past fees"}})
    team.after(
        "create schema raw; create table raw.orders as select 1 as id, 1 as day; create table raw.fees (fee int)"
    )
    assert team.after("update raw.orders set day = 2; insert into raw.fees values (-1)").failures
    days = "select day from by_day union all select day from past order by 1"
    assert team.readers(days) == [(1,), (1,)]
    assert not team.after("update raw.orders set day = 3; delete from raw.fees").failures
    assert team.readers(days) == [(1,), (1,), (2,), (2,), (3,), (3,)]


def test_a_column_that_would_round_or_cut_new_values_holds_its_model_back_until_it_is_widened(tmp_path):
    files = {
        "models/sources.yml": SOURCES,
        "models/prices.sql": config(materialized="incremental", unique_key="id") + "from source(orders)",
        "snapshots/past.sql": snapshot("past", "select id, price from source(orders)"),
    }
    team = Team(tmp_path, files)
    team.after("create schema raw; create table raw.orders as select 1 as id, 10 as price, date '2024-01-01' as day")
    widen = "alter table raw.orders alter price type decimal(9, 2); alter table raw.orders alter day type timestamp"
    assert not team.after(widen).failures
    report = team.after("update raw.orders set price = 10.49, day = '2024-01-01 12:00'")
    assert sorted((f.subject, f.summary.split()[2]) for f in report.findings if f.is_error) == [
        ("past", "price"),
        ("prices", "day"),
        ("prices", "price"),
    ]
    assert "Its column price is integer, and its SQL now gives decimal(9,2)" in report.findings[0].summary
    assert team.readers("select count(*) from past") == [(1,)]

    assert "widen the column of main.past" in report.findings[0].advice
    team.sql("alter table main.past alter price type decimal(9, 2)")
    assert not team.build(take_over=True, select="prices", full_refresh=True).failures
    assert team.readers("select price::text from prices union all select price::text from past order by 1") == [
        ("10.00",),
        ("10.49",),
        ("10.49",),
    ]


@pytest.fixture
def views(tmp_path):
    """A view of a source with a test, and a table of another source."""
    files = {
        "models/sources.yml": SOURCES,
        "models/revenue.sql": "select sum(total)::bigint as total from source(orders)",
        "models/doubled.sql": "select total * 2 as total from ref(revenue)",
        "tests/positive.sql": "select * from ref(revenue) where total < 0",
        "models/fees.sql": TABLE + "from source(fees)",
    }
    team = Team(tmp_path, files)
    team.after("create schema raw; create table raw.orders as select 10 as total; create table raw.fees (fee int)")
    return team


def test_the_readers_file_keeps_the_last_rows_of_a_view_that_passed(views):
    both = "from revenue union all from doubled"
    views.sql("insert into raw.orders values (-999)")
    for fee in (1, 2):
        assert views.after(f"insert into raw.fees values ({fee})").failures
        assert (views.readers(both), views.readers("select max(fee) from fees")) == ([(10,), (20,)], [(fee,)])

    shutil.rmtree(views.folder / ".shop.duckdb.published")
    (views.folder / "shop-published.duckdb").unlink()
    views.build()
    with pytest.raises(duckdb.Error, match="no check has passed"):
        views.readers(both)
    assert not views.after("update raw.orders set total = 1").failures
    assert views.readers(both) == [(2,), (4,)]


def test_a_rollback_gives_the_readers_file_no_rows_that_have_come_since_the_build(views):
    views.after("insert into raw.fees values (1)")
    for generation in (views.folder / ".shop.duckdb.published").glob("*/"):
        if generation != (views.folder / "shop-published.duckdb").resolve().parent:
            shutil.rmtree(generation)
    views.sql("insert into raw.orders values (-999)")
    roll_back(views.settings, "main")
    assert (views.readers("from revenue"), views.readers("from fees")) == ([(10,)], [])


def test_the_lakehouse_follows_a_view_that_reads_the_clock(tmp_path):
    view = config(meta={"rowcall": {"rebuild_every": "1h"}}) + "select epoch_us(now()) as seen_at from ref(one)"
    team = Team(tmp_path, {"models/one.sql": TABLE + "select 1 as id", "models/aged.sql": view})
    lake, seen = Lake(team), []
    for _ in range(2):
        team.build(select="aged")
        lake.update()
        seen += lake.rows("main.aged")
    assert seen[0] < seen[1]


def test_the_table_of_a_model_that_was_renamed_is_dropped_by_its_name(tmp_path):
    team = Team(tmp_path, {f"models/{name}.sql": TABLE + "select 1 as n" for name in ("a", "b", "c")})
    team.edit("models/other.sql", config(materialized="table", schema="x", alias="b") + "select 1 as n")
    team.build()
    for name in ("a", "b", "other"):
        (team.folder / f"models/{name}.sql").unlink()
    assert "`rowcall drop main.a`" in team.build().notes[0]
    assert drop_leftovers(team.settings, "a", keep_tables=False) == "Dropped 1 relation: main.a."
    with pytest.raises(SettingsError, match=r"Name one of main\.b, main_x\.b"):
        drop_leftovers(team.settings, "b", keep_tables=False)
    assert sorted(team.seen()) == ["main.b", "main.c", "main_x.b"]
