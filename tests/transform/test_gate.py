"""In Rowcall's own layout too, there is no way round the gate."""

import pytest

from rowcall.operations.status import read_status
from tests.support.adopted import config, plain_dbt

ORDERS = "select id, customer_id from {{ ref('stg_orders') }}"


def arrive(shop, name, rows):
    shop.write(f"landing/{name}.csv", rows)
    shop.load("shop")
    return shop.build()


def test_a_mart_is_gated_wherever_it_lies_and_a_failed_build_leaves_no_history(shop):
    snapshot = config(unique_key="id", strategy="check", check_cols="all")
    for path, text in {
        "models/marts/loose.sql": ORDERS,
        "models/reports/viewed.sql": ORDERS,
        "models/marts/sales/named.sql": config(schema="sales") + ORDERS,
        "models/marts/sales/twice.sql": config(schema="finance") + ORDERS,
        "models/marts/sales/added.sql": config(materialized="incremental", unique_key="id") + ORDERS,
        "snapshots/past.sql": f"{{% snapshot past %}}{snapshot}{ORDERS}{{% endsnapshot %}}",
    }.items():
        shop.write(f"dbt/{path}", text)
    tables = "marts.loose staging.viewed sales.named sales.twice finance.twice sales.added marts.added history.past"

    def ids():
        return {shop.value(f"select string_agg(id, ' ' order by id) from {table}") for table in tables.split()}

    assert not shop.build().failures
    assert [error.subject for error in arrive(shop, "orders2", "id,customer_id\n2,nobody\n").errors] == [
        "known_customer"
    ]
    assert ids() == {"1"}
    assert not arrive(shop, "orders3", "id,customer_id\n2,a\n").failures
    assert ids() == {"1 2"}
    assert shop.rows("select distinct customer_id from history.past") == [("a",)]


@pytest.mark.extended
def test_an_experiment_by_hand_is_never_published(shop):
    staged = (shop.root / "dbt/models/staging/stg_orders.sql").read_text()
    shop.write("dbt/models/marts/sales/joined.sql", ORDERS + " where customer_id in (from {{ ref('dim_customers') }})")
    shop.build()
    shop.write("dbt/models/staging/stg_orders.sql", staged.replace("select id,", "select '-6000' as id,"))
    assert plain_dbt(shop.root / "dbt", "run", "--select", "stg_orders")
    shop.write("dbt/models/staging/stg_orders.sql", staged)
    assert not arrive(shop, "customers2", "id\nb\n").failures
    assert shop.rows("select id from sales.joined") == [("1",)]


def test_a_pipeline_whose_folder_is_renamed_needs_attention_until_its_schema_is_gone(shop):
    shop.build()
    (shop.root / "dbt/models/marts/sales").rename(shop.root / "dbt/models/marts/trade")
    assert not shop.build().failures
    with shop.warehouse.read() as db:
        [line] = read_status(db, shop.settings).attention
    assert line.startswith("sales.fct_orders of the pipeline sales is no longer built")
    assert shop.rows("from sales.fct_orders") == shop.rows("from trade.fct_orders") != []
    shop.rows("drop schema sales cascade")
    assert shop.build().notes == ()
