"""Large tables are profiled by the rows that have arrived."""

import pytest

from tests.support.statement_counts import Shop, whole_reads

pytestmark = [pytest.mark.snowflake, pytest.mark.extended]

EVENTS = """{{ config(materialized='incremental', unique_key='id') }}
select id, nullif(n, 7) as n from {{ source('shop', 'orders') }}
{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"""


def test_a_raw_table_and_an_incremental_model_show_their_anomalies_without_being_read_whole(tmp_path, snowflake):
    shop = Shop(tmp_path / "shop", snowflake)
    shop.model("marts/sales/events.sql", EVENTS)
    (shop.project.root / "dbt/models/staging/stg.sql").unlink()
    snowflake.enlarge("orders", "events")
    found = []
    for day, n in enumerate((5, 7, 500)):
        shop.deliver("".join(f"{day * 100 + row},{n}\n" for row in range(30)))
        snowflake.statements()
        found.append([(finding.check, finding.subject) for finding in shop.project.build().new_findings])
    assert found == [[], [("null_anomaly", "events")], [("value_anomaly", "shop.orders")]]
    assert whole_reads([each["sql"] for each in snowflake.statements()]) == []
