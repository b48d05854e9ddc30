import pytest

SOURCES = """
sources:
  - {name: shop, schema: raw_shop, tables: [{name: orders}, {name: customers}]}
  - {name: later, schema: raw_later, tables: [{name: things}]}
"""
TESTS = """
models:
  - name: stg_orders
    columns:
      - name: customer_id
        data_tests:
          - relationships: {name: known_customer, arguments: {to: ref('dim_customers'), field: id}}
"""


@pytest.fixture
def shop(project):
    """Two pipelines, `sales` and `people`, with a test that spans two layers; and one that has no data."""
    tables = {name: {"files": f"{name}*.csv", "key": ["id"]} for name in ("orders", "customers")}
    project.configure(sources={"shop": {"url": "landing", "tables": tables}})
    for path, text in {
        "sources.yml": SOURCES,
        "tests.yml": TESTS,
        "staging/stg_orders.sql": "select id, customer_id from {{ source('shop', 'orders') }}",
        "marts/sales/fct_orders.sql": "select * from {{ ref('stg_orders') }}",
        "marts/people/dim_customers.sql": "select id from {{ source('shop', 'customers') }}",
        "marts/later/dim_things.sql": "select * from {{ source('later', 'things') }}",
        "marts/later/dim_numbers.sql": "select 1 as n",
    }.items():
        project.write(f"dbt/models/{path}", text)
    project.write("landing/orders.csv", "id,customer_id\n1,a\n")
    project.write("landing/customers.csv", "id\na\n")
    project.load("shop")
    return project
