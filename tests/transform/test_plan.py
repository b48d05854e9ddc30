"""`plan` says what a run then does, `--select` chooses what to build, and a failing test's rows can be seen."""

import json

import pytest

from rowcall.core.errors import SettingsError
from rowcall.ledger.failures import read_failures
from rowcall.operations.plan import plan_run
from tests.support.adopted import config
from tests.support.postgres import postgres, postgres_cluster, sync  # noqa: F401


def planned(project):
    file = project.root / ".rowcall" / "warehouse.duckdb"
    before, plan = file.read_bytes(), plan_run(project.settings)
    assert (file.read_bytes(), plan.problems) == (before, [])
    return {str(load.table): load.reason for load in plan.load}, {node.name: node.reason for node in plan.build}


def test_a_plan_names_what_the_run_then_loads_and_builds_and_changes_nothing(shop):
    assert set(planned(shop)[1]) == set(shop.build().built)
    assert planned(shop) == ({}, {})
    shop.write("landing/orders2.csv", "id,customer_id\n2,a\n")
    shop.write("dbt/models/marts/people/dim_customers.sql", "select id, 1 as n from {{ source('shop', 'customers') }}")
    loads, builds = planned(shop)
    assert loads == {"raw_shop.orders": "1 new file: orders2.csv"}
    assert builds == {
        "dim_customers": "it was edited",
        "stg_orders": "raw_shop.orders will be loaded",
        "fct_orders": "it reads stg_orders",
    }
    shop.load("shop")
    assert set(shop.build().built) == set(builds)


def test_a_plan_tells_the_postgres_tables_that_have_changed(project, postgres):  # noqa: F811
    postgres.run("create table a (id int primary key); create table b (id int primary key); create table c (n int)")
    project.configure(sources={"app": {"url": postgres.url}})
    project.rows("select 1")
    assert (planned(project)[0], postgres.slots()) == ({f"raw_app.{name}": "its first sync" for name in "abc"}, [])
    sync(project)
    assert planned(project)[0] == {}
    postgres.run("insert into a values (1), (2); truncate b; insert into c values (1)")
    wanted = {"raw_app.a": "2 changes in the log", "raw_app.b": "1 change in the log", "raw_app.c": "its rows differ"}
    assert planned(project)[0] == planned(project)[0] == wanted


def test_a_selection_is_built_with_what_lies_below_it_and_only_it_is_refreshed(shop):
    shop.configure(dbt={"vars": {"mark": "x"}})
    appended = config(materialized="incremental") + "select id, '{{ var('mark') }}' as mark from {{ ref('PARENT') }}"
    shop.write("dbt/models/marts/sales/one.sql", appended.replace("PARENT", "stg_orders"))
    shop.write("dbt/models/marts/sales/two.sql", appended.replace("PARENT", "one"))
    shop.build()
    assert shop.build(select="one").built == ("one", "two")
    assert shop.build(select="path:models/marts/sales/one.sql", full_refresh=True).built == ("one", "two")
    assert [shop.rows(f"select count(*), max(mark) from sales.{name}") for name in ("one", "two")] == [
        [(1, "x")],
        [(4, "x")],
    ]
    with pytest.raises(SettingsError, match="selects nothing"):
        shop.build(select="tag:none")


def test_the_rows_that_fail_a_test_outlast_the_undoing_of_their_build(shop):
    shop.write("dbt/models/marts/sales/log.sql", config(materialized="incremental") + "from {{ ref('stg_orders') }}")
    shop.write("dbt/tests/early.sql", "from {{ ref('log') }} where id > '1'")
    shop.write("dbt/models/marts/people/broken.sql", "select\n  nothing\nfrom {{ ref('dim_customers') }}")
    shop.write("landing/orders2.csv", "id,customer_id\n2,a\n")
    shop.load("shop")
    errors = {error.subject: error for error in shop.build().errors}
    assert errors["early"].message == "1 row fails it, in log. `rowcall failures early` shows more"
    assert "\n" in errors["broken"].detail
    [shown] = shop.cli_json("failures", "early")
    assert (shown["model"], shown["rows"]) == ("log", [{"id": "2", "customer_id": "a"}])
    assert "id > '1'" in shown["sql"]

    shop.write("dbt/tests/early.sql", "{{ config(severity='warn') }} from {{ ref('log') }} where id = '1'")
    shop.build()
    with shop.warehouse.read() as db:
        [warning] = read_failures(db)
    assert (warning.status, json.loads(warning.first_rows)[0]["id"]) == ("warned", "1")
