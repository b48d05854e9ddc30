"""A shop in which each order meets another fate. The comments name the order."""

import os

from rowcall.api import trace

HEADER = "id,customer_id,status,amount\n"
FIRST = {
    "orders_1": HEADER
    + "1,1,paid,10.50\n"  # 1 reaches every mart.
    + "2,1,cancelled,20\n"
    + "3,9,paid,30\n"  # 3 has no customer.
    + "4,2,paid,much\n"  # 4 is a bad row.
    + "5,2,new,50\n"  # 5 is overruled.
    + "6,2,paid,4\n"  # 6 is deleted.
    + "7,2,paid,0\n",
    "orders_2": "id,customer_id,status,amount,_fivetran_deleted\n5,2,paid,55,false\n6,2,paid,4,true\n",
    "customers": "id,Full Name,country\n1,Ann O'Neil,DE\n2,Bo,FR\n3,Cy,FR\n",
}
SECOND = {
    "orders_3": HEADER + "8,1,paid,5000\n",  # 8 fails a test.
    "orders_4": HEADER + "9,1,paid,1\n10,1,paid,1\n10,1,paid,2\n",  # 9 is refused with its file.
    "orders_5": "amount,status,id,customer_id\n4,paid,11,none\n1,cancelled,12,1\n",  # 11 is a bad row.
}
THIRD = {"orders_6": HEADER + "13,2,paid,13\n"}  # 13 is loaded after the last build.
SETTINGS = """
sources:
  - {name: shop, schema: raw_shop, tables: [{name: orders}, {name: customers}]}
  - {name: crm, schema: crm, tables: [{name: visits}]}
exposures:
  - {name: board, type: dashboard, owner: {name: Sales}, depends_on: ["ref('revenue')"]}
  - {name: mailing, type: application, owner: {name: Sales}, depends_on: ["ref('stg_customers')"]}
"""
ORDERS, CUSTOMERS, SALES = ("{{ ref('" + name + "') }}" for name in ("stg_orders", "stg_customers", "int_sales"))
TABLE = "{{ config(materialized='table') }}"
MODELS = {
    "staging/stg_orders.sql": "select cast(id as integer) as order_id, customer_id, status, amount"
    " from {{ source('shop', 'orders') }} where not _fivetran_deleted",
    "staging/stg_customers.sql": "select id as customer_id, full_name, country from {{ source('shop', 'customers') }}",
    "intermediate/int_sales.sql": "{{ config(materialized='ephemeral') }}"
    f" select o.*, c.full_name, c.country from {ORDERS} as o\n  INNER JOIN {CUSTOMERS} c -- Known ones.\n"
    "  ON c.customer_id = o.customer_id where amount is not null and status != 'cancelled'",
    "marts/sales/sales.sql": f"select order_id, full_name, amount * 100 as cents, current_timestamp as built_at"
    f" from {SALES} where amount > 0",
    "marts/revenue/revenue.sql": f"select country, sum(cast(amount as double) / 3) as total, r.region from {SALES}"
    " left join {{ ref('regions') }} as r using (country) group by 1, 3",
}
ODD_MODELS = {
    "intermediate/by_python.py": "def model(dbt, session):\n    dbt.config(materialized='table')\n"
    "    return dbt.ref('stg_customers')\n",
    "intermediate/after_python.sql": "select * from {{ ref('by_python') }}",
    "intermediate/any_two.sql": f"{TABLE} select * from {CUSTOMERS} limit 2",
    "intermediate/tied.sql": f"{TABLE} select customer_id > 0 as is_known, full_name from {CUSTOMERS}"
    " qualify row_number() over (order by length(country)) = 1",
    "intermediate/sampled.sql": f"{TABLE} select * from {CUSTOMERS} where random() < 2",
    "intermediate/pivoted.sql": f"{TABLE} pivot {CUSTOMERS} on country using count(*) group by customer_id",
    "intermediate/chain.sql": f"{TABLE} with recursive up as (select customer_id from {CUSTOMERS}"
    " union all select customer_id + 10 from up where customer_id < 10) select * from up",
    "intermediate/buyers.sql": f"select * from {CUSTOMERS}"
    f" where customer_id in (select customer_id from {ORDERS} where status = 'cancelled')",
    "intermediate/visited.sql": "select full_name, page from {{ source('crm', 'visits') }}"
    f" join {CUSTOMERS} using (customer_id)",
    "intermediate/first_seen.sql": "{{ config(materialized='incremental') }}"
    f" select country, count(*) as customers from {CUSTOMERS} where {{{{ not is_incremental() }}}} group by 1",
}
OTHER_MODELS = {
    "letters": "select customer_id, unnest(string_split(nullif(country, 'DE'), '')) as letter from CUSTOMERS",
    "numbered": "select row_number() over (order by customer_id) as customer_id, length(country) from CUSTOMERS",
    "not_german": "select customer_id from CUSTOMERS except select customer_id from CUSTOMERS where country = 'DE'",
    "averaged": "select customer_id, mean(range) as middle from CUSTOMERS, range(3) group by all",
    "twins": "select 2 as customer_id, length(country) as letters from CUSTOMERS",
}
"""Each has the customer 2."""
SNAPSHOT = """
snapshots:
  - name: snap_customers
    relation: ref('stg_customers')
    config: {unique_key: customer_id, strategy: check, check_cols: all}
"""


def deliver(project, files):
    for name, content in files.items():
        project.write(f"landing/{name}.csv", content)
        age = int(name[-1]) if name[-1].isdigit() else 0
        os.utime(project.root / f"landing/{name}.csv", (1_700_000_000 + age,) * 2)
    return project.load("shop")


def set_up(project, **sources):
    orders = {"files": "orders_*.csv", "key": ["id"], "max_bad_rows": 0.5}
    orders["columns"] = {"id": "integer", "customer_id": "integer", "amount": "decimal(9,2)"}
    customers = {"files": "customers*.csv", "key": ["id"], "columns": {"id": "integer"}}
    shop = {"url": "landing", "quiet_period": "0s", "tables": {"orders": orders, "customers": customers}}
    project.configure(sources={"shop": shop, **sources}, audit={"mode": "warn"})
    assert not deliver(project, FIRST).failures
    return project


def write_models(project, models):
    project.write("dbt/models/settings.yml", SETTINGS)
    project.write("dbt/seeds/regions.csv", "country,region\nDE,north\n")
    project.write("dbt/tests/no_large_sale.sql", "select * from {{ ref('sales') }} where cents > 100000")
    for path, sql in models.items():
        project.write(f"dbt/models/{path}", sql)


def open_store(project):
    set_up(project, crm={"external": True, "schemas": ["crm"]})
    write_models(project, MODELS | ODD_MODELS)
    for name, sql in OTHER_MODELS.items():
        project.write(f"dbt/models/intermediate/{name}.sql", f"{TABLE} {sql.replace('CUSTOMERS', CUSTOMERS)}")
    project.write("dbt/snapshots/customers.yml", SNAPSHOT)
    project.rows("create schema crm; create table crm.visits as select 1 as customer_id, 'home' as page")
    assert not project.build().failures
    assert deliver(project, SECOND | {"customers_2": "id,Full Name,country\n3,Cy,IT\n"}).failures
    assert project.build().failures
    deliver(project, THIRD)
    return project


def steps(project, table, **where):
    """Gives the steps by their tables."""
    found = {}
    for step in trace(project.settings, table, where)["steps"]:
        found.setdefault(step["table"], []).append(step)
    return found
