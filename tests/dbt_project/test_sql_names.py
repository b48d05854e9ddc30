"""Names in SQL are changed by its tokens, and all else stays as it was typed."""

import pytest

from rowcall.core.relation import Relation
from rowcall.dbt_project.sql_names import SqlNames

DUCKDB, SNOWFLAKE = SqlNames("duckdb", "db"), SqlNames("snowflake", "db")


def moved(names, sql):
    return names.with_relations(sql, {Relation("main", "order"): "WORK"}.get)


@pytest.mark.parametrize("names", [DUCKDB, SNOWFLAKE], ids=["duckdb", "snowflake"])
@pytest.mark.parametrize(
    "sql",
    [
        "select 'é😀' from <main.order>,\r\n <db.MAIN.\"order\"> as o",
        "select 'main.order', 'it''s main.order' /* main.order */ from <main . order> -- main.order",
        "select * from other.main.order, main.orders, domain.order, main.order.id",
        "call refresh(<main.order>)",
        "execute immediate $$ insert into log select 'main.order' from <main.order> $$",
        "select $$it's$$ from <main.order>",
    ],
)
def test_a_relation_is_replaced_only_where_it_is_named(names, sql):
    parts = sql.replace(">", "<").split("<")
    assert moved(names, "".join(parts)) == "".join("WORK" if place % 2 else part for place, part in enumerate(parts))


def test_each_dialect_has_its_own_escapes_and_comments():
    assert moved(SNOWFLAKE, r"select 'a\' main.order' from main.order // main.order").count("WORK") == 1
    assert moved(DUCKDB, r"select 'a\' from main.order, main.order").count("WORK") == 2


def test_a_working_schema_leaves_texts_but_not_names_or_texts_that_stand_for_names():
    sql = "select '{}.a' from rowcall_work.a, query_table('rowcall_work.b')"
    assert DUCKDB.with_schemas_in_texts(sql.format("ROWCALL_WORK"), {"rowcall_work": "main"}) == sql.format("main")


def test_only_the_outermost_select_gets_all_columns():
    sql = "with c as (select id from t) select {}from (select * from c where x) sub where id is null"
    assert DUCKDB.with_all_columns(sql.format("extract(day from id) ")) == sql.format("*\n")
