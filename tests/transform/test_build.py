"""What is built, what is held back, and what stays due."""

import json
import os
from dataclasses import replace

import pytest

from rowcall.core.errors import RowcallError
from rowcall.dbt_project.layer import run_layer


def states(report):
    return {pipeline.name: pipeline.status for pipeline in report.pipelines}


def test_only_what_lies_downstream_of_a_change_or_an_edit_is_built(shop, monkeypatch):
    first = shop.build()
    assert set(first.built) == {"stg_orders", "fct_orders", "dim_customers"}
    assert states(first) == {"later": "skipped", "people": "published", "sales": "published"}

    with monkeypatch.context() as patched:
        patched.setattr("rowcall.dbt_project.project.DbtProject.invoke", None)  # dbt is not even started
        assert shop.build().built == ()

    shop.write("landing/customers2.csv", "id\nb\n")
    shop.load("shop")
    report = shop.build()
    assert (report.built, report.tests_passed) == (("dim_customers",), 1)

    shop.write("dbt/macros/tax.sql", "{% macro tax() %}{{ env_var('TAX', '1') }}{% endmacro %}")
    shop.write("dbt/models/marts/sales/fct_orders.sql", "select *, {{ tax() }} as tax from {{ ref('stg_orders') }}")
    assert shop.build().built == ("fct_orders",)
    os.environ["TAX"] = "2"
    assert shop.build().built == ("fct_orders",)
    assert shop.rows("select tax from sales.fct_orders") == [(2,)]


def test_an_orphan_in_the_child_alone_holds_back_its_pipeline_and_no_other(shop):
    shop.build()
    shop.write("landing/orders2.csv", "id,customer_id\n2,nobody\n")
    shop.write("dbt/models/marts/people/dim_customers.sql", "select id, 1 as n from {{ source('shop', 'customers') }}")
    shop.load("shop")
    for _ in range(2):  # What failed stays due.
        report = shop.build()
        assert [str(error) for error in report.errors] == [
            "test known_customer: 1 row fails it, in stg_orders. `rowcall failures known_customer` shows more"
        ]
        assert states(report) == {"later": "skipped", "people": "published", "sales": "held back"}
        assert shop.rows("select id from sales.fct_orders") == [("1",)]
    assert shop.rows("select id, n from people.dim_customers") == [("a", 1)]

    shop.write("landing/customers2.csv", "id\nnobody\n")
    shop.load("shop")
    assert not shop.build().failures
    assert shop.rows("select id from sales.fct_orders order by id") == [("1",), ("2",)]

    shop.write("landing/orders3.csv", "id,customer_id\n3,stranger\n")
    shop.load("shop")
    report = shop.build()
    assert "dim_customers" not in report.built
    assert [error.subject for error in report.errors] == ["known_customer"]


def test_a_broken_model_fails_the_build_stops_its_child_and_quotes_no_row(shop):
    broken = "{{ config(materialized='table') }} select id, customer_id::int as customer_id from raw_shop.orders"
    shop.write("dbt/models/staging/stg_orders.sql", broken)
    report = shop.build()
    [error] = report.errors
    assert (error.subject, "'a'" in error.detail, "'a'" in error.message) == ("stg_orders", True, False)
    assert "fct_orders" not in report.built
    assert states(report)["sales"] == "held back"


def test_a_selector_that_matches_nothing_is_a_failure(shop):
    # A second parse of the project has no node that was chosen.
    report = shop.build(runner=lambda layer: run_layer(replace(layer, dbt=replace(layer.dbt))))
    assert {error.subject for error in report.errors} == {"stg_orders", "dim_customers"}
    assert "published" not in states(report).values()


def test_a_unit_test_with_a_tag_of_its_own_is_run_and_holds_back(shop):
    given = [{"input": "source('shop', 'customers')", "rows": [{"id": "a"}]}]
    test = {"name": "keeps_id", "model": "dim_customers", "given": given, "expect": {"rows": [{"id": "b"}]}}
    shop.write("dbt/models/unit.yml", json.dumps({"unit_tests": [test | {"config": {"tags": "nightly"}}]}))
    report = shop.build()
    assert [error.subject for error in report.errors] == ["keeps_id"]
    assert "differs" in report.errors[0].detail
    assert states(report)["people"] == "held back"


def test_a_project_that_does_not_parse_is_a_message(shop):
    shop.write("dbt/models/staging/lost.sql", "select * from {{ ref('nowhere') }}")
    with pytest.raises(RowcallError, match="nowhere"):
        shop.build()


def test_packages_are_installed_and_a_removed_mart_is_unpublished_and_a_strangers_table_is_safe(shop):
    shop.write("helpers/dbt_project.yml", "name: helpers\nversion: '1.0'\n")
    shop.write("helpers/macros/answer.sql", "{% macro answer() %}42{% endmacro %}")
    shop.write("dbt/packages.yml", "packages:\n  - local: ../helpers\n")
    shop.write("dbt/models/marts/sales/answers.sql", "select {{ helpers.answer() }} as n")
    shop.rows("create schema people; create table people.dim_customers as select 'theirs' as id")
    report = shop.build()
    assert shop.rows("select n from sales.answers") == [(42,)]
    assert states(report)["people"] == "held back"
    assert shop.rows("select id from people.dim_customers") == [("theirs",)]

    (shop.root / "dbt/models/marts/sales/answers.sql").unlink()
    shop.build()
    assert shop.rows("select table_name from information_schema.tables where table_schema = 'sales'") == [
        ("fct_orders",)
    ]
