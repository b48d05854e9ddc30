"""The trial's project: three tables from files, and a model of each kind."""

_SETTINGS = """\
targets:
  trial:
    warehouse: {type: duckdb}
    lakehouse: {url: lake}
dbt: {path: dbt}
pipelines:
  trial: {select: "orders totals open_orders"}
sources:
  trial:
    url: landing
    tables:
      orders:
        files: "orders-*.csv"
        key: [id]
        history: true
        max_bad_rows: 0.5
        columns: {id: integer, email: text, amount: "decimal(9,2)", placed_at: timestamp}
      prices:
        files: prices.jsonl
        mode: replace
        max_deleted_rows: 1
        columns: {item: text, price: float, since: date, details: json}
      visits: {files: "visits-*.csv", mode: append, columns: {page: text, is_new: boolean}}
"""
_PROJECT = """\
name: trial
profile: trial
flags: {send_anonymous_usage_stats: false}
"""
_PROPERTIES = """\
sources:
  - name: trial
    schema: raw_trial
    tables: [{name: orders}, {name: visits}]
models:
  - name: orders
    columns: [{name: id, data_tests: [unique]}]
snapshots:
  - name: order_history
    relation: ref('stg_orders')
    config: {unique_key: id, strategy: check, check_cols: [amount], hard_deletes: invalidate}
"""
_STAGING = """\
select id, email, amount, placed_at, _fivetran_synced as synced_at
from {{ source('trial', 'orders') }} where not _fivetran_deleted
"""
_ORDERS = """\
{{ config(materialized='incremental', unique_key='id') }}
select id, email, amount, md5(cast(placed_at as {{ dbt.type_string() }})) as time_key, synced_at
from {{ ref('stg_orders') }}
{% if is_incremental() %} where synced_at > (select max(synced_at) from {{ this }}) {% endif %}
"""
_TOTALS = """\
{{ config(
    materialized='table',
    post_hook='create or replace table {{ target.schema }}.totals_copy as select * from {{ this }}'
) }}
select currencies.name as currency, sum(orders.amount) as total
from {{ ref('stg_orders') }} as orders
inner join {{ ref('currencies') }} as currencies on currencies.id = orders.id % 1
group by currencies.name
"""

PROJECT = {
    "rowcall.yml": _SETTINGS,
    "dbt/dbt_project.yml": _PROJECT,
    "dbt/seeds/currencies.csv": "id,name\n0,EUR\n",
    "dbt/models/properties.yml": _PROPERTIES,
    "dbt/models/stg_orders.sql": _STAGING,
    "dbt/models/orders.sql": _ORDERS,
    "dbt/models/totals.sql": _TOTALS,
    "dbt/models/open_orders.sql": "select id, amount from {{ ref('orders') }} where amount > 0\n",
    "dbt/tests/no_negative_total.sql": "select * from {{ ref('totals') }} where total < 0\n",
}
FIRST_FILES = {
    "landing/orders-1.csv": (
        "id,email,amount,placed_at\n"
        "1,ada@example.com,10.50,2024-02-29 01:02:03.456789\n"
        "2,bob@example.com,20.00,2024-03-10 02:30:00\n"
        "3,eve@example.com,many,2024-03-11 00:00:00\n"
    ),
    "landing/prices.jsonl": '{"item": "Größe \\\\N", "price": 0.1, "since": "2024-01-31", "details": {"a": [1]}}\n',
    "landing/visits-1.csv": "page,is_new\nhome,true\nhome,true\n",
}
LATER_FILES = {
    "landing/orders-2.csv": (
        "id,email,amount,placed_at,note\n"
        "2,bob@example.com,25.00,2024-03-10 02:30:00,changed\n"
        "4,kim@example.com,4.50,2024-03-12 00:00:00,new\n"
    ),
    "landing/prices.jsonl": '{"item": "cable", "price": 2.5, "since": "2024-02-01", "details": null}\n',
    "landing/visits-2.csv": "page,is_new\ncart,false\n",
}
BAD_FILE = {"landing/orders-3.csv": "id,email,amount,placed_at\n1,ada@example.com,-999.00,2024-02-29 00:00:00\n"}
