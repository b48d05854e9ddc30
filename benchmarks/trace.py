"""`rowcall trace` through a filter, a join, a window and a sum over a large table."""

from functools import partial
from pathlib import Path

import duckdb

from benchmarks.measure import ROWCALL, Bench, Timing, project_with, timed

_ROWS, _CUSTOMERS = 10_000_000, 100_000
_TABLE = "{{ config(materialized='table') }}"
_MODELS = {
    "sources.yml": "sources: [{name: shop, schema: raw_shop, tables: [{name: orders}, {name: customers}]}]",
    "staging/stg_orders.sql": "select id as order_id, customer_id, status, amount, placed_at"
    " from {{ source('shop', 'orders') }} where not _fivetran_deleted",
    "staging/stg_customers.sql": "select id as customer_id, country from {{ source('shop', 'customers') }}",
    "intermediate/sales.sql": f"{_TABLE} select orders.*, country from {{{{ ref('stg_orders') }}}} as orders"
    " left join {{ ref('stg_customers') }} using (customer_id) where status <> 'cancelled'",
    "marts/shop/last_sales.sql": "select * from {{ ref('sales') }}"
    " qualify row_number() over (partition by customer_id order by placed_at desc) = 1",
    "marts/shop/daily.sql": "select cast(placed_at as date) as day, country, sum(amount) as revenue"
    " from {{ ref('sales') }} group by 1, 2",
    "marts/shop/countries.sql": "select country, sum(revenue) as revenue from {{ ref('daily') }} group by 1",
}
_CASES = {
    "one order forward through 5 models": (["shop.orders", "--where", "id=5000001"], "lost at: row_number()"),
    "one customer's last sale back to its line": (["last_sales", "--where", "customer_id=17"], "orders.parquet, line"),
    "a missing sale to its filter": (["sales", "--where", "order_id=5000000"], "lost at: status <> 'cancelled'"),
    "a sum back to its 900,000 lines": (["countries", "--where", "country=c3"], "raw_shop.orders     900,000 rows"),
}
_SCAN = "select count(distinct customer_id), sum(amount), max(placed_at), max(status) from raw_shop.orders"


def trace(bench: Bench) -> None:
    root = large_project(bench.folder / "trace")

    def run(arguments: list[str], prints: str, _: Path) -> Timing:
        return timed([*ROWCALL, *arguments], root, prints=prints)

    for what, (arguments, prints) in _CASES.items():
        bench.in_turn(
            f"Trace {what}, among {_ROWS:,}",
            {
                "Rowcall": partial(run, ["trace", *arguments], prints),
                "A `rowcall query` that scans them once": partial(run, ["query", _SCAN], str(_CUSTOMERS)),
            },
        )


def large_project(root: Path) -> Path:
    tables = {name: {"files": f"{name}.parquet"} for name in ("orders", "customers")}
    project_with(root, "shop", {"url": "landing", "quiet_period": "0s", "tables": tables})
    for name, text in _MODELS.items():
        (path := root / "dbt" / "models" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (root / "landing").mkdir(exist_ok=True)
    queries = {
        "orders": f"select id, (id // 10 * 7919) % {_CUSTOMERS} as customer_id,"
        " if(id % 10 = 0, 'cancelled', 'paid') as status, (hash(id) % 100000 / 100)::decimal(18, 2) as amount,"
        f" timestamp '2020-01-01' + to_seconds(id) as placed_at from range({_ROWS}) as ids(id)",
        "customers": f"select id, 'c' || id % 10 as country from range({_CUSTOMERS}) as ids(id)",
    }
    for name, query in queries.items():
        duckdb.sql(query).write_parquet(str(root / "landing" / f"{name}.parquet"))
    timed([*ROWCALL, "run"], root)
    return root
