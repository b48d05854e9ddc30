"""Developers have sandboxes of their own on Snowflake, with a role that cannot write to production."""

import pytest

from rowcall.core.errors import RowcallError
from rowcall.ledger.connect import open_warehouse
from rowcall.sandbox.run import run_sandbox

pytestmark = [pytest.mark.snowflake, pytest.mark.extended]

MART = "dbt/models/marts/sales/priced.sql"


def test_two_developers_try_their_edits_with_a_role_that_only_reads_production(shop, snowflake):
    project = shop.project
    project.write("dbt/models/sources.yml", "sources: [{name: shop, schema: raw_shop, tables: [{name: t}]}]")
    project.write("dbt/models/staging/stg.sql", "select id from {{ source('shop', 't') }}")
    project.write(MART, "select id, 1 as price from {{ ref('stg') }}")
    assert not project.build().failures
    snowflake.administer(*snowflake.script("developers.sql"), "grant role rowcall_developer to user rowcall")
    snowflake.use(project, role="ROWCALL_DEVELOPER")
    with pytest.raises(RowcallError, match="003001") as refusal:
        project.warehouse.query("delete from sales.priced")
    assert "on table 'PRICED'" in refusal.value.detail

    for name, price in (("ann", 2), ("bo", 3)):
        project.write(MART, f"select id, {price} as price from {{{{ ref('stg') }}}}")
        report = run_sandbox(project.settings, name)
        [model] = report.models
        assert (report.errors, model.name, model.status, model.diff.changed) == ([], "priced", "changed", 1)
    sandboxes = [project.warehouse.sandboxes.project(name) for name in ("ann", "bo")]
    prices = [open_warehouse(each).query("select price from marts.priced")["price"].to_pylist() for each in sandboxes]
    assert (prices, project.rows("select price from sales.priced")) == ([[2], [3]], [(1,)])
    assert [model.status for model in run_sandbox(project.settings, "bo", empty=True).models] == ["passed"] * 2
    assert [project.warehouse.sandboxes.drop("ann") for _ in range(2)] == [True, False]
