"""Answers are fetched and kept in the landing, and reach dbt as a Delta table."""

import pytest

from rowcall.enrich.run import run_enrichment
from rowcall.operations.erase.run import erase, prepare
from rowcall.operations.unload import unload
from tests.databricks.shop import MODELS, Shop
from tests.support.llm import model_server

pytestmark = pytest.mark.databricks
FILES = dict(list(MODELS.items())[:2]) | {
    "models/enriched.yml": "sources: [{name: enriched, schema: enriched, tables: [{name: greeting}]}]",
    "models/marts/sales/letters.sql": "select id, md5(email) as person, answer from {{ ref('stg_orders') }}"
    " left join {{ source('enriched', 'greeting') }} using (id)",
    "snapshots/amounts.yml": "snapshots: [{name: amounts, relation: ref('stg_orders'),"
    " config: {unique_key: id, strategy: check, check_cols: [amount]}}]",
}


def test_a_mart_gets_its_answers_and_an_unload_and_an_erasure_reach_every_table(project, workspace):
    shop, rows = Shop(project, workspace, FILES), workspace.rows
    with model_server() as server:
        llm = {"provider": "openai", "model": "tiny", "base_url": server.url, "api_key": "key"}
        greeting = {"input": "stg_orders", "key": ["id"], "complete": {"prompt": "Dear {email}"}}
        project.configure(targets={"local": workspace.target | {"llm": llm}}, enrichments={"greeting": greeting})
        shop.put(annabel=10, bob=20)
        shop.build()
        assert not run_enrichment(project.settings, "greeting").problem
        shop.build()
        assert rows("select answer from sales.letters order by id") == [
            ("DEAR ANNABEL@EXAMPLE.COM",),
            ("DEAR BOB@EXAMPLE.COM",),
        ]

        shop.put(bob=2000)
        shop.build()
        assert not unload(project.settings, "shop", ["2.csv"]).failures
        shop.build()
        assert rows("select amount, dbt_valid_to from history.amounts where id = 2") == [(20, None)]

        record = erase(project.settings, prepare(project.settings, "shop.orders", "email=annabel@example.com"))
        assert record.left == []
        assert len(server.asked) == 2
    assert rows("select id, answer from sales.letters") == [(2, "DEAR BOB@EXAMPLE.COM")]
    tables = "select table_schema, table_name from system.information_schema.tables where table_catalog = '{}'"
    for schema, name in rows(tables.format(workspace.catalog)):
        if schema != "information_schema":
            assert "annabel" not in repr(rows(f"select * from {schema}.{name}")).lower(), name
