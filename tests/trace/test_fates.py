"""Each fate of a row, as `rowcall trace` tells it."""

import pytest

from rowcall.core.errors import SettingsError
from rowcall.operations.downstream import resting_on
from tests.support.postgres import sync
from tests.trace.store import HEADER, MODELS, ORDERS, OTHER_MODELS, deliver, set_up, steps, write_models

pytestmark = pytest.mark.extended
RAW = "raw_shop.orders"


def told(found, *keys):
    return [tuple(step[key] for key in keys) for step in found]


def lines(found):
    return sorted((step["file"], step["line"]) for some in found.values() for step in some if step["file"])


def test_a_row_of_a_mart_leads_back_through_a_rename_a_join_and_an_ephemeral_model_to_its_lines(store):
    found = store.cli_json("trace", "SALES", "--where", "Full_Name=Ann O'Neil", "--where", "cents=1050")["steps"]
    assert told(found, "table", "rows", "file", "line", "lost_at") == [
        ("sales", 1, None, None, None),
        ("int_sales", 1, None, None, None),
        ("stg_orders", 1, None, None, None),
        (RAW, 1, "orders_1.csv", 2, None),
        ("stg_customers", 1, None, None, None),
        ("raw_shop.customers", 1, "customers.csv", 2, None),
    ]


def test_a_sum_leads_back_to_the_members_of_its_group_and_to_a_seed(store):
    found = steps(store, "revenue", country="DE")
    assert lines(found) == [("customers.csv", 2), ("orders_1.csv", 2), ("orders_3.csv", 2)]
    assert told(found["regions"], "rows", "note") == [(1, "A dbt seed.")]


def test_the_terminal_shows_the_line_the_models_and_the_join_as_it_was_written(store):
    assert store.cli("trace", "shop.orders", "--where", "id=3").stdout.splitlines() == [
        "raw_shop.orders  1 row: orders_1.csv, line 4",
        "stg_orders       1 row",
        "buyers           not followed",
        "                   A condition reads stg_orders to choose rows, which is not followed.",
        "int_sales        no rows",
        "                   1 row lost at: INNER JOIN stg_customers c ON c.customer_id = o.customer_id",
        "An earlier build may have left these rows in revenue, sales. That is not followed.",
    ]


@pytest.mark.parametrize(
    ("order", "model", "clause"),
    [(2, "int_sales", "status != 'cancelled'"), (6, "stg_orders", "not _fivetran_deleted"), (7, "sales", "amount > 0")],
)
def test_the_one_condition_that_lost_a_row_is_found_from_either_end(store, order, model, clause):
    for found in (steps(store, "shop.orders", id=order), steps(store, "sales", order_id=order)):
        losses = [(name, step["rows"], step["lost_at"]) for name in found for step in found[name] if step["lost_at"]]
        assert losses == [(model, 0, clause)]
        assert found[RAW][0]["line"]


def test_some_rows_can_be_lost_while_others_pass(store):
    found = steps(store, "shop.orders", customer_id=1)
    assert told(found["int_sales"], "rows", "lost_at", "lost_rows") == [(2, "status != 'cancelled'", 2)]


@pytest.mark.parametrize(
    ("order", "fates", "reason"),
    [
        (4, [("quarantined", "orders_1.csv", 5)], "amount: not a valid decimal"),
        (11, [("quarantined", "orders_5.csv", 2)], "customer_id: not a valid integer"),
        (9, [("refused", "orders_4.csv", 2)], "different rows share a value of the key"),
        (5, [("present", "orders_2.csv", 2), ("overruled", "orders_1.csv", 6)], "now that of orders_2.csv, line 2"),
        (6, [("deleted", "orders_2.csv", 3), ("overruled", "orders_1.csv", 7)], "and deleted"),
        (99, [("not found", None, None)], "knows of no such row"),
    ],
)
def test_a_row_that_did_not_stay_in_its_raw_table_is_found_with_its_line(store, order, fates, reason):
    found = store.cli_json("trace", "shop.orders", "--where", f"id={order}")["steps"]
    own = [step for step in found if step["table"] == RAW]
    assert told(own, "status", "file", "line") == fates
    assert reason in own[-1]["note"]


def test_a_bad_row_is_found_from_the_mart_and_by_its_bad_value(store):
    assert lines(steps(store, "sales", order_id=4)) == [("orders_1.csv", 5)]
    assert lines(steps(store, "shop.orders", amount="much")) == [("orders_1.csv", 5)]


def test_a_row_that_is_held_back_or_not_built_says_why(store):
    for found in (steps(store, "shop.orders", id=8), steps(store, "sales.sales", order_id=8)):
        assert told(found["sales"], "status", "rows", "published_rows") == [("held back", 1, 0)]
        assert "test no_large_sale failed" in found["sales"][0]["note"]
    assert told(steps(store, "shop.orders", id=1)["sales"], "status", "published_rows") == [("present", 1)]
    for found in (steps(store, "shop.orders", id=13), steps(store, "sales", order_id=13)):
        assert told(found["sales"], "status", "rows") == [("held back", 0)]
    assert told(steps(store, "shop.orders", id=13)["revenue"], "status", "rows") == [("not built", 0)]


def test_a_sum_that_has_changed_since_the_build_is_not_said_to_lack_an_old_row(store):
    assert told(steps(store, "shop.orders", id=5)["revenue"], "status", "rows") == [("not followed", None)]


@pytest.mark.parametrize(
    ("model", "where", "reason"),
    [
        ("by_python", {"customer_id": 2}, "Python model"),
        ("after_python", {"customer_id": 2}, "Python model"),
        ("any_two", {"customer_id": 2}, "rows tie in the order of limit 2"),
        ("tied", {"is_known": True}, "rows tie in the order of row_number()"),
        ("sampled", {"customer_id": 2}, "depends on random()"),
        ("pivoted", {"customer_id": 2}, "PIVOT"),
        ("chain", {"customer_id": 2}, "recursive CTE"),
        ("first_seen", {"country": "FR"}, "its SQL no longer gives 1 of these rows"),
    ],
)
def test_sql_that_cannot_be_followed_says_so_and_gives_no_answer(store, model, where, reason):
    back = steps(store, model, **where)
    assert not lines(back)
    assert any(reason in step["note"] for some in back.values() for step in some if step["status"] == "not followed")
    assert told(steps(store, "shop.customers", id=2)[model], "status", "rows", "lost_at") == [
        ("not followed", None, None)
    ]


def test_lists_surrogate_keys_except_and_equal_rows_are_followed(store):
    forward, own_line = steps(store, "shop.customers", id=2), [("customers.csv", 3)]
    assert [forward[model][0]["rows"] for model in OTHER_MODELS] == [2, 1, 1, 1, 1]
    every_line = [("customers.csv", 2), *own_line, ("customers_2.csv", 2)]
    assert [lines(steps(store, model, customer_id=2)) for model in OTHER_MODELS] == [*[own_line] * 4, every_line]
    lost = steps(store, "shop.customers", id=1)
    assert lost["letters"][0]["lost_at"].startswith("unnest(")
    assert {step["lost_at"] for step in lost["not_german"]} == {"except"}


def test_a_seed_is_followed_forward(store):
    assert told(steps(store, "regions", country="DE")["revenue"], "rows") == [(1,)]


def test_a_snapshot_is_followed_in_the_versions_that_its_source_still_gives(store):
    found = steps(store, "snap_customers", customer_id=3)
    assert lines(found) == [("customers_2.csv", 2)]
    assert "no longer gives 1 of these rows" in found["snap_customers"][0]["note"]
    assert told(steps(store, "shop.customers", id=3)["snap_customers"], "status", "rows") == [("present", 1)]


def test_a_table_that_another_tool_loads_is_an_end_and_a_start(store):
    assert told(steps(store, "visited", page="home")["crm.visits"], "rows", "file") == [(1, None)]
    assert told(steps(store, "crm.visits", page="home")["visited"], "rows") == [(1,)]


def test_a_value_stays_text_and_nothing_is_changed(store):
    files = sorted((store.root / ".rowcall").glob("*.duckdb"))
    before = [file.read_bytes() for file in files]
    for value in ("' or 1=1 --", "?", "\\", "Bo "):
        assert told(steps(store, "stg_customers", full_name=value)["stg_customers"], "rows") == [(0,)]
    assert lines(steps(store, "sales", order_id=1))
    assert [file.read_bytes() for file in files] == before


@pytest.mark.parametrize(
    ("table", "where", "message"),
    [
        ("sale", {"id": 1}, "Is it sales?"),
        ("shop.order", {"id": 1}, "Its tables: customers, orders"),
        ("sales", {"order": 1}, "Is it order_id?"),
        ("sales", {"order_id": 1.5}, "The value for order_id is not a valid integer"),
        ("shop.orders", {"amount": "little"}, "not a valid decimal"),
        ("sales", {}, "--where COLUMN=VALUE"),
    ],
)
def test_a_wrong_request_is_an_error(store, table, where, message):
    with pytest.raises(SettingsError, match=message):
        steps(store, table, **where)


def test_lineage_down_names_what_rests_on_a_source_a_model_or_a_column(store):
    def resting(name):
        with store.warehouse.read() as db:
            return {each.name: each for each in resting_on(db, store.settings, name)}

    assert {"stg_orders", "snap_customers", "after_python", "board", "mailing"} <= resting("shop").keys()
    assert resting("int_sales").keys() == {"sales", "revenue", "board"}
    assert resting("int_sales.full_name").keys() == {"sales"}
    amount = resting("shop.orders.amount")
    assert (amount["sales"].columns, amount["revenue"].columns, "buyers" in amount) == (["cents"], ["total"], False)
    assert resting("stg_orders.status")["buyers"].note == "its rows depend on stg_orders.status"
    assert "not traced" in resting("stg_customers.country")["by_python"].note
    assert store.cli_json("lineage", "revenue", "--down") == [
        {"name": "board", "kind": "exposure", "through": ["revenue"], "columns": [], "note": None}
    ]
    assert "has no column cent. Is it cents?" in store.cli("lineage", "sales.cent", "--down", exits=2).stderr


def test_an_erased_row_and_one_of_an_unloaded_file_are_told(project, prefect):
    set_up(project)
    deliver(project, {"orders_3": HEADER + "8,1,paid,8\n"})
    project.cli("erase", "shop.orders", "--where", "id=2", "--yes")
    project.cli("unload", "shop", "orders_3.csv", "--yes")
    assert told(steps(project, "shop.orders", id=2)[RAW], "status", "rows") == [("erased", 0)]
    assert told(steps(project, "shop.orders", id=8)[RAW], "status", "file", "line") == [("unloaded", "orders_3.csv", 2)]


@pytest.mark.parametrize(
    ("settings", "files", "fates"),
    [
        (
            {"key": ["id"], "repeated_keys": "last"},
            [("1.csv", "id,v\n7,a\n7,b\n")],
            [("present", "1.csv", 3), ("overruled", "1.csv", 2)],
        ),
        (
            {"key": ["id"], "mode": "replace", "max_deleted_rows": 1},
            [("1.csv", "id,v\n7,a\n8,b\n"), ("2.csv", "id,v\n8,b\n")],
            [("deleted", "1.csv", 2)],
        ),
        (
            {"columns": {"id": "integer", "v": "date"}, "max_bad_rows": 0.5},
            [("1.jsonl", '{"v": "2024-01-01", "id": 1}\n{"v": "7", "id": 7}\n')],
            [("quarantined", "1.jsonl", 2)],
        ),
        (
            {"columns": {"id": "integer"}},
            [("1.csv", "v,id\na,7\n7,b\n")],
            [("refused", "1.csv", 2)],
        ),
    ],
)
def test_fates_under_other_settings_and_before_any_build(project, settings, files, fates):
    project.configure(sources={"s": {"url": "landing", "tables": {"t": {"files": "*", **settings}}}})
    for name, content in files:
        project.write(f"landing/{name}", content)
        project.load("s")
    assert told(steps(project, "s.t", id=7)["raw_s.t"], "status", "file", "line") == fates


def test_rows_are_followed_through_an_enrichment_and_to_a_paused_pipeline(notes, server):
    notes.set_up(server, input="stg_notes")
    declared = "{name: desk, schema: raw_desk, tables: [{name: notes}]}, {name: enriched, tables: [{name: label}]}"
    notes.write("dbt/models/sources.yml", f"sources: [{declared}]")
    notes.write("dbt/models/staging/stg_notes.sql", "select id, note from {{ source('desk', 'notes') }}")
    notes.write("dbt/models/marts/labels/labels.sql", "select note, answer from {{ source('enriched', 'label') }}")
    notes.hold("late", "lost", "late")
    notes.build()
    assert told(steps(notes, "desk.notes", id=1)["enriched.label"], "status", "rows") == [("not built", 0)]
    notes.enrich()
    notes.cli("pause", "labels", "--reason", "month end")
    notes.build()
    assert lines(steps(notes, "labels", note="late")) == [("notes.csv", 2), ("notes.csv", 4)]
    found = steps(notes, "desk.notes", id=1)
    assert told(found["enriched.label"] + found["labels"], "status", "rows") == [("present", 1), ("held back", 1)]
    assert "is paused (month end)" in found["labels"][0]["note"]


def test_a_row_from_postgres_leads_back_to_its_commit(project, postgres):
    postgres.run("create table items (id int primary key, name text); insert into items values (1, 'a'), (2, 'b')")
    project.configure(sources={"app": {"url": postgres.url, "history": True}})
    sync(project)
    commits = []
    for change in (
        "insert into items values (3, 'c')",
        "update items set name = 'd' where id = 3",
        "delete from items where id = 2",
    ):
        postgres.run(change)
        commits.append(postgres.value("select timestamp at time zone 'UTC' from pg_last_committed_xact()"))
    sync(project)
    project.write(
        "dbt/models/sources.yml",
        "sources: [{name: app, schema: raw_app, tables: [{name: items}, {name: items__history}]}]",
    )
    project.write("dbt/models/marts/app/names.sql", "select id, name from {{ source('app', 'items__history') }}")
    project.write(
        "dbt/models/marts/app/items.sql",
        "select id, name from {{ source('app', 'items') }} where not _fivetran_deleted",
    )
    assert not project.build().failures

    def origin(table, **where):
        return told(steps(project, table, **where)["raw_app.items"], "status", "committed_at")

    assert origin("items", id=1) == [("present", None)]
    assert origin("items", name="d") == [("present", commits[1])]
    assert origin("items", id=2) == [("deleted", commits[2])]
    assert origin("app.items", name="c") == [("overruled", commits[0])]
    assert told(steps(project, "app.items", id=3)["names"], "rows") == [(2,)]
    assert f"committed {commits[1]:%Y-%m-%d %H:%M:%S} UTC" in project.cli("trace", "items", "--where", "id=3").stdout


@pytest.mark.snowflake
def test_rows_are_traced_on_snowflake(project, snowflake):
    first = "row_number() over (partition by customer_id order by order_id) = 1"
    write_models(
        set_up(snowflake.use(project)), MODELS | {"intermediate/firsts.sql": f"select * from {ORDERS} qualify {first}"}
    )
    assert not project.build().failures
    found = steps(project, "shop.orders", id=7)
    assert [(name, some[0]["rows"], some[0]["lost_at"]) for name, some in found.items()] == [
        (RAW, 1, None),
        ("stg_orders", 1, None),
        ("firsts", 0, first),
        ("int_sales", 1, None),
        ("revenue", 1, None),
        ("sales", 0, "amount > 0"),
    ]
    assert lines(steps(project, "revenue", country="FR")) == [
        ("customers.csv", 3),
        ("orders_1.csv", 8),
        ("orders_2.csv", 2),
    ]
    assert steps(project, "sales", order_id=2)["int_sales"][0]["lost_at"] == "status != 'cancelled'"
    assert lines(steps(project, "shop.orders", id=4)) == [("orders_1.csv", 5)]
    assert lines(steps(project, "firsts", amount="10.50")) == [("orders_1.csv", 2)]
