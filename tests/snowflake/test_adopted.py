"""A team's own dbt project, first built by plain dbt, behind the gate on Snowflake."""

from contextlib import closing

import pytest
import yaml

from rowcall.core.errors import RowcallError
from rowcall.scaffold.adopt import adopt_project
from tests.support.own_dbt import plain_dbt, write_files
from tests.support.project import TestProject

pytestmark = pytest.mark.snowflake

SETTINGS = """
name: shop
profile: shop
models: {+grants: {select: [rowcall_reader]}, +persist_docs: {relation: true, columns: true}}
"""
PROPERTIES = """
sources:
  - {name: app, database: "{{ target.database }}_TWO", schema: app, tables: [{name: orders}]}
models:
  - name: orders
    description: One row for each order.
    columns: [{name: amount, description: In cents., data_tests: [not_null]}]
"""
FILES = {
    "dbt_project.yml": SETTINGS,
    "models/properties.yml": PROPERTIES,
    "models/orders.sql": "{{ config(materialized='table') }} select id, amount from {{ source('app', 'orders') }}",
    "models/total.sql": "select sum(amount) as total from {{ ref('orders') }}",
    "models/seen.sql": "{{ config(materialized='incremental', database=target.database ~ '_TWO', schema='log') }}"
    "select id from {{ ref('orders') }}"
    "{% if is_incremental() %} where id not in (select id from {{ this }}){% endif %}",
    "snapshots/versions.sql": "{% snapshot versions %}{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    "select * from {{ ref('orders') }}{% endsnapshot %}",
}


@pytest.mark.extended
def test_it_keeps_its_addresses_history_and_grants_and_a_failing_row_reaches_no_reader(snowflake, tmp_path):
    two = snowflake.add_database("two")
    profile = {"shop": {"target": "prod", "outputs": {"prod": snowflake.settings | {"schema": "analytics"}}}}
    folder = write_files(tmp_path / "shop", FILES | {"profiles.yml": yaml.safe_dump(profile)})

    def as_role(role, *statements):
        with closing(snowflake.connect(role)) as connection:
            for statement in statements:
                with connection.run(statement) as cursor:
                    rows = cursor.fetchall()
        return sorted(rows, key=str)

    def seen():
        queries = [
            "select total from analytics.total",
            f"select id from {two}.analytics_log.seen",
            "select id, amount from analytics.versions",
        ]
        return [as_role("ROWCALL_READER", query) for query in queries]

    orders = f"{two}.app.orders"
    as_role("ROWCALL", f"create schema {two}.app", f"create table {orders} as select 1 as id, 10 as amount")
    plain_dbt(folder, "build")
    snowflake.administer(
        f"grant usage on database {two} to role rowcall_reader",
        *(f"grant usage on schema {name} to role rowcall_reader" for name in ("analytics", f"{two}.analytics_log")),
        "grant select on table analytics.versions to role rowcall_reader",
    )
    as_role("ROWCALL", f"update {orders} set id = 2, amount = 20")  # Only dbt's tables still know of order 1.

    adopt_project(tmp_path / "rowcall", folder)
    adopted = TestProject(tmp_path / "rowcall")
    assert [error.detail for error in adopted.build().errors] == []
    assert (good := seen()) == [[(20,)], [(1,), (2,)], [(1, 10), (2, 20)]]
    ddl = {name: adopted.value(f"select get_ddl('table', 'analytics.{name}')") for name in ("orders", "total")}
    assert all(words in ddl["orders"] for words in ("TRANSIENT", "One row for each order.", "In cents."))
    assert "replace view" in ddl["total"] and "ROWCALL_WORK" not in ddl["total"].upper()
    assert "TRANSIENT" not in adopted.value("select get_ddl('table', 'rowcall_work_analytics.versions')")
    with pytest.raises(RowcallError, match="not authorized"):
        as_role("ROWCALL_READER", "select * from rowcall_work_analytics.orders")
    assert adopted.build().built == ()

    as_role("ROWCALL", f"insert into {orders} values (3, null), (4, 40)")
    assert adopted.build().failures
    assert seen() == good

    as_role("ROWCALL", f"delete from {orders} where id = 3")
    assert adopted.build().failures == []
    assert seen() == [[(60,)], [(1,), (2,), (4,)], [(1, 10), (2, 20), (4, 40)]]
