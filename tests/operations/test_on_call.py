"""Seeing what was published, taking it back, and overruling the gate."""

from itertools import count

import pytest

from rowcall.core.errors import SettingsError
from rowcall.operations.drop import drop_leftovers
from rowcall.operations.history import diff_model, read_history
from rowcall.operations.pause import set_pause
from rowcall.operations.rollback import roll_back
from rowcall.operations.status import read_status
from tests.support.adopted import Adopted, config
from tests.support.cut_off import cut_off
from tests.support.postgres import sync


def arrive(shop, name, rows):
    shop.write(f"landing/{name}.csv", rows)
    shop.load("shop")
    return shop.build()


def read(project, function, *arguments):
    with project.warehouse.read() as db:
        return function(db, *arguments)


@pytest.mark.parametrize("kind", ["duckdb", pytest.param("snowflake", marks=[pytest.mark.snowflake, pytest.mark.slow])])
def test_history_and_diff_say_what_changed_and_a_rollback_stays_until_resume(kind, shop, request):
    if kind == "snowflake":
        request.getfixturevalue("snowflake").use(shop).load("shop")
    arrive(shop, "customers2", "id\nb\n")
    arrive(shop, "orders2", "id,customer_id\n1,b\n2,a\n")
    second, first = read(shop, read_history, "sales")
    assert (second.tables, second.changes, second.causes) == (
        {"fct_orders": 2},
        ["fct_orders (1 to 2)"],
        ["files shop: orders2.csv"],
    )
    found = read(shop, diff_model, "fct_orders")
    assert (found.before, found.diff.added, found.diff.removed, found.diff.changed) == (first.id, 1, 0, 1)
    assert read(shop, diff_model, "sales.fct_orders", second.id, first.id).diff.removed == 1

    shop.write("dbt/models/broken.sql", "{{ no dbt can read this")
    roll_back(shop.settings, "sales")
    (shop.root / "dbt/models/broken.sql").unlink()
    assert "sales is paused" in [model.reason for model in read(shop, read_status, shop.settings).models]
    assert not arrive(shop, "orders3", "id,customer_id\n3,a\n").failures
    assert shop.rows("select * from sales.fct_orders") == [("1", "a")]
    status = read(shop, read_status, shop.settings)
    assert ([p.status for p in status.pipelines if p.name == "sales"], status.attention) == (["paused"], [])
    with pytest.raises(SettingsError, match="No earlier publication of sales"):
        roll_back(shop.settings, "sales")

    set_pause(shop.settings, "sales", is_paused=False)
    assert shop.build().built == ()
    assert shop.value("select count(*) from sales.fct_orders") == 3
    assert [command for (command,) in shop.rows("select command from rowcall.commands order by ran_at")] == [
        "rollback sales",
        "resume sales",
    ]


def test_a_rollback_to_what_plain_dbt_built_is_finished_wherever_it_is_cut_off(tmp_path):
    table = config(materialized="table")
    project = Adopted(
        tmp_path,
        {
            "models/z.sql": table + "select 1 as old",
            "models/b.sql": "from ref(z)",
            "models/a.sql": "select old from ref(b)",
        },
    )
    assert project.dbt("build")
    wanted = project.seen()
    project.edit("models/z.sql", table + "select 2 as new")
    project.edit("models/a.sql", "select new from ref(b)")
    project.build()
    newest, file = project.seen(), project.file.read_bytes()
    for writes in count(1):
        project.file.write_bytes(file)
        if not cut_off(lambda: roll_back(project.settings, "main"), writes):
            break
        assert project.seen() in (wanted, newest)
        if not project.rows("from rowcall.commands"):
            roll_back(project.settings, "main")
        assert (project.seen(), len(read(project, read_history))) == (wanted, 3)
    assert writes > 3


def test_publish_passes_over_the_failures_that_stand_once_and_for_one_pipeline(shop):
    orders = "select id from {{ ref('stg_orders') }}"
    shop.write("dbt/models/marts/sales/log.sql", config(materialized="incremental", unique_key="id") + orders)
    shop.write("dbt/models/marts/other/copied.sql", orders)
    shop.write("dbt/tests/small.sql", "from {{ ref('stg_orders') }} where id > '1'")
    shop.write("dbt/tests/later.sql", "from {{ ref('log') }} where id > '1'")
    shop.build()
    assert [error.subject for error in arrive(shop, "orders2", "id,customer_id\n2,a\n").errors] == ["small"]
    assert "sales is held back: test later failed" in shop.build(publish="sales", reason="seen").failures

    report = shop.build(publish="sales", reason="order 2 is real")
    assert report.failures == ["other is held back: test small failed"]
    assert [shop.value(f"select count(*) from {name}") for name in ("sales.log", "marts.log", "other.copied")] == [
        2,
        2,
        1,
    ]
    note = read(shop, read_history, "sales")[0].causes[0]
    assert note == "published over test later failed, test small failed: order 2 is real"
    assert arrive(shop, "orders3", "id,customer_id\n3,a\n").failures
    assert shop.value("select count(*) from sales.log") == 2


def test_a_table_or_source_that_has_left_the_settings_can_be_dropped_and_set_up_again(shop, postgres):
    postgres.run("create table a (id int primary key); create table b (id int primary key); insert into b values (1)")
    customers, orders = ({name: {"files": f"{name}*.csv"}} for name in ("customers", "orders"))
    shop.configure(sources={"shop": {"url": "landing", "tables": customers}, "app": {"url": postgres.url}})
    sync(shop)
    shop.configure(
        sources={"shop": {"url": "landing", "tables": customers}, "app": {"url": postgres.url, "tables": {"a": None}}}
    )
    for name in ("shop.customers", "raw_app.a"):
        with pytest.raises(SettingsError, match=r"These are: raw_app\.b, raw_shop\.orders"):
            drop_leftovers(shop.settings, name, keep_tables=False)
    assert drop_leftovers(shop.settings, "shop.orders", keep_tables=False) == "Dropped 1 relation: raw_shop.orders."
    drop_leftovers(shop.settings, "app", keep_tables=False)

    shop.configure(sources={})
    with pytest.raises(SettingsError, match="drop-slot app"):
        drop_leftovers(shop.settings, "app", keep_tables=False)
    drop_leftovers(shop.settings, "shop", keep_tables=False)
    assert shop.rows("select table_name from duckdb_tables() where schema_name like 'raw%'") == [("a",)]
    assert shop.rows("from rowcall.files") == []

    shop.configure(sources={"shop": {"url": "landing", "tables": orders}, "app": {"url": postgres.url}})
    assert not (shop.load("shop").failures or sync(shop).failures)
    assert [shop.value(f"select count(*) from {name}") for name in ("raw_shop.orders", "raw_app.b")] == [1, 1]
