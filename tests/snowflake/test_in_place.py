"""A table that plain dbt changes in place stays the same table at its address."""

from contextlib import closing, suppress

import pytest

from rowcall.core.errors import RowcallError
from rowcall.operations.drift import request_comparison
from tests.support.shop import found
from tests.support.statement_counts import Shop, whole_reads

pytestmark = [pytest.mark.snowflake, pytest.mark.extended]

EVENTS = """{{{{ config(materialized='incremental', unique_key='id', on_schema_change='append_new_columns'{}) }}}}
select id, n{} from {{{{ source('shop', 'orders') }}}}"""
TOTAL = "select sum(n) as n from {{ ref('events') }}"


@pytest.fixture
def shop(tmp_path, snowflake):
    shop = Shop(tmp_path / "shop", snowflake)
    shop.model("marts/sales/events.sql", EVENTS.format("", ""))
    return shop


def deliver(shop, **rows):
    shop.deliver("".join(f"{name[1:]},{n}\n" for name, n in rows.items()))


def sql(snowflake, *statements):
    """As another user."""
    with closing(snowflake.connect("ACCOUNTADMIN")) as connection:
        for statement in statements:
            with connection.run(statement) as cursor:
                rows = cursor.fetchall()
    return sorted(rows)


def news(snowflake):
    """What a reader's stream has, which it then moves past."""
    taken = "create or replace table reader.taken as select metadata$action as what, id, n from reader.changes"
    return sql(snowflake, taken, "select * from reader.taken")


def test_a_readers_stream_sees_each_publication_as_the_rows_that_changed(shop, snowflake):
    shop.model("marts/sales/events.sql", EVENTS.format(", cluster_by=['id']", ""))
    shop.project.write("dbt/tests/small.sql", "select * from {{ ref('events') }} where n > 100")
    deliver(shop, _1=1, _2=2)
    shop.build()
    sql(snowflake, "create schema reader", "create stream reader.changes on table sales.events")

    deliver(shop, _2=20, _3=3)
    shop.model("marts/sales/total.sql", TOTAL)  # A new table makes it a swap of the schema.
    shop.build()
    assert news(snowflake) == [("DELETE", 2, 2), ("INSERT", 2, 20), ("INSERT", 3, 3)]

    deliver(shop, _1=999, _4=4)
    assert shop.project.build().failures
    assert news(snowflake) == []

    deliver(shop, _1=10)
    shop.build()
    assert news(snowflake) == [("DELETE", 1, 1), ("INSERT", 1, 10), ("INSERT", 4, 4)]
    assert sql(snowflake, "select n from sales.total") == [(37,)]
    clustered = "select table_schema, auto_clustering_on from information_schema.tables where table_name = 'EVENTS'"
    assert ("SALES", "YES") in sql(snowflake, clustered)

    # A write that changes nothing makes Rowcall read the tables, and compare them with the checksums from its streams.
    sql(snowflake, "update sales.events set n = n", "update marts.events set n = n")
    report = shop.project.build()
    assert (report.built, report.warnings) == ((), ())

    shop.model("marts/sales/events.sql", EVENTS.format(", cluster_by=['id']", ", n + 1 as m"))
    shop.build()
    assert sql(snowflake, "select id, m from sales.events") == [(1, 11), (2, 21), (3, 4), (4, 5)]
    assert sql(snowflake, "show streams in schema reader")[0][-1] == "false"
    assert sql(snowflake, "show streams in schema rowcall") == []


def test_a_row_that_was_changed_by_hand_at_the_address_is_put_right(shop, snowflake):
    deliver(shop, _1=1, _2=2)
    shop.build()
    sql(snowflake, "update sales.events set n = 7 where id = 1")
    deliver(shop, _3=3)
    assert "sales.events" in str(shop.project.build().warnings)
    assert sql(snowflake, "select id, n from sales.events") == [(1, 1), (2, 2), (3, 3)]


@pytest.mark.parametrize(
    "statements",
    [
        [("^insert overwrite", 0), ("^commit$", 0), ("^merge into rowcall.versions", 0)],
        pytest.param([(".", skip) for skip in range(1, 75, 3)], marks=pytest.mark.slow),
    ],
    ids=["some", "many"],
)
def test_a_build_that_is_cut_off_publishes_all_or_nothing_and_the_next_doubles_no_row(shop, snowflake, statements):
    appended = "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
    shop.model(
        "marts/sales/events.sql",
        "{{ config(materialized='incremental') }} select id, n from {{ ref('stg') }}" + appended,
    )
    shop.model("marts/sales/total.sql", TOTAL)
    shop.settle(1)
    both = "select (select count(*) from sales.events), (select n from sales.total)"
    for before, (statement, skip) in enumerate(statements, 1):
        shop.put()
        snowflake.fail(statement, 604, "SQL execution canceled", skip=skip)
        with suppress(RowcallError):
            shop.project.build()
        snowflake.mend()
        assert sql(snowflake, both) in ([(before, before)], [(before + 1, before + 1)]), (statement, skip)
        sql(snowflake, "update rowcall.lease set expires_at = dateadd(second, -1, sysdate())")
        report = shop.project.build()
        assert [*report.failures, *report.warnings] == [], (statement, skip)
        assert sql(snowflake, both) == [(before + 1, before + 1)], (statement, skip)
        assert sql(snowflake, "select journal from rowcall.lease") == [(None,)]


def test_a_large_model_is_checked_again_within_the_budget_and_on_its_own_warehouse(shop, snowflake):
    snowflake.administer("create warehouse big", "grant usage on warehouse big to role rowcall")
    late = "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
    shop.model("marts/sales/events.sql", EVENTS.format(", snowflake_warehouse='big'", "") + late)
    snowflake.enlarge("events")
    deliver(shop, _5=5)
    shop.build()
    deliver(shop, _1=1, _6=6)
    assert whole_reads(shop.build() + shop.sweep()) == []

    shop.project.configure(audit={"budget": 10_000})
    deliver(shop, _7=7)
    shop.project.build()
    request_comparison(shop.project.settings)
    report = shop.project.build()
    sent = snowflake.statements()
    assert found(report)["events"] == ("incremental_drift", "error")
    assert {each["warehouse"] for each in sent if whole_reads([each["sql"]])} == {"BIG"}


def test_a_stream_is_a_source(shop, snowflake):
    shop.settle(1)
    sql(
        snowflake,
        "use role rowcall",
        "create schema theirs",
        "create table theirs.clicks (id int)",
        "create stream theirs.new_clicks on table theirs.clicks",
    )
    shop.model("theirs.yml", "sources: [{name: theirs, tables: [{name: new_clicks}]}]")
    query = "select id from {{ source('theirs', 'new_clicks') }}"
    shop.model("marts/web/clicks.sql", "{{ config(materialized='incremental') }}" + query)
    for id in (1, 2):
        sql(snowflake, f"insert into theirs.clicks values ({id})")
        shop.build()
    assert sql(snowflake, "select id from web.clicks") == [(1,), (2,)]


def test_a_view_with_a_loaded_at_field_is_followed_without_being_read(shop, snowflake):
    shop.settle(1)
    table = "create table theirs.stored as select 1 as id, cast('2024-01-01' as timestamp) as seen"
    view = "create view theirs.clicks as select * from theirs.stored"
    sql(snowflake, "use role rowcall", "create schema theirs", table, view)
    config = "{loaded_at_field: seen, freshness: {warn_after: {count: 1, period: day}}}"
    shop.model("theirs.yml", f"sources: [{{name: theirs, tables: [{{name: clicks, config: {config}}}]}}]")
    shop.model("marts/web/visits.sql", "select id from {{ source('theirs', 'clicks') }}")
    shop.build()
    shop.build()
    assert [each for each in shop.build() if "md5" in each or "create" in each.split()] == []
    sql(snowflake, "update theirs.stored set id = 2")
    shop.build()
    assert sql(snowflake, "select id from web.visits") == [(2,)]
