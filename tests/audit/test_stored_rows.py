"""Snapshots and incremental models: their keys, their deletes, and their drift from a full refresh."""

import pytest

from rowcall.operations.drift import request_comparison
from tests.support import forks
from tests.support.shop import LATER, NEW, ORDERS, RECIPE, Shop, found, incremental


@pytest.mark.extended
def test_the_recipe_follows_deletes_and_keeps_history(project):
    for name, materialized in (("int_view", "view"), ("int_cte", "ephemeral")):
        sql = f"select stg_shop__orders.id as order_id, _fivetran_synced from {ORDERS}"
        project.write(f"dbt/models/intermediate/{name}.sql", f"{{{{ config(materialized='{materialized}') }}}} {sql}")
    deeper = "select order_id as id, _fivetran_synced as synced_at from {{ ref('%s') }} where " + NEW
    following = {
        "plain": incremental(RECIPE),
        "merged": incremental(RECIPE, ["id"], incremental_strategy="merge"),
        "wrapped": incremental(
            RECIPE.replace(f"where {NEW}", f"{{% if is_incremental() %}} where {NEW} {{% endif %}}")
        ),
        "hashed": incremental(RECIPE.replace("note", "md5(cast(id as text)) as k"), "k"),
        "below_view": incremental(deeper.replace("%s", "int_view")),
        "below_cte": incremental(deeper.replace("%s", "int_cte")),
    }
    shop = Shop(
        project,
        **following,
        versions=incremental(RECIPE, ["id", "synced_at"]),
        kept=incremental(RECIPE.replace("synced') }}", "synced', follow_deletes=false) }}")),
        notes=incremental(
            f"select note, max(_fivetran_synced) as synced_at from {ORDERS} where {NEW} group by 1", "note"
        ),
    )
    assert not shop.deliver("1,1,a", "2,1,a", "3,1,b").failures
    assert not shop.deliver("1,1,a", "4,1,c").failures
    assert {name: shop.published(name) for name in following} == {name: [1, 4] for name in following}
    assert shop.published("versions") == shop.published("kept") == [1, 2, 3, 4]
    assert shop.published("notes", "note") == ["a", "c"]
    assert not shop.deliver("1,1,a", "2,1,back").failures
    assert shop.published("plain") == [1, 2]


SNAPSHOT = (
    "{%% snapshot %s %%} {{ config(unique_key='note', strategy='check', check_cols=['day']) }}"
    f" select note, day from {ORDERS} where %s {{%% endsnapshot %%}}"
)


def test_keys_that_dbt_cannot_match_and_a_model_that_cannot_fill_are_errors_and_leave_no_trace(project):
    select = f"select id, note from {ORDERS} where id < 3"
    shop = Shop(
        project,
        single=incremental(select, "note"),
        pair=incremental(select, ["id", "note"]),
        stuck=incremental(f"select * from (select * from {ORDERS} where id = 3) {LATER}"),
    )
    for name, rows in {"repeating": "note = 'a'", "unnamed": "id = 4"}.items():
        project.write(f"dbt/snapshots/{name}.sql", SNAPSHOT % (name, rows))
    assert found(shop.deliver("1,1,a", "2,1,")) == dict.fromkeys(("single", "pair"), ("key_is_null", "warning"))
    history = project.rows("select * from history.repeating")

    report = shop.deliver("1,2,a", "2,1,", "3,3,a", "4,1,")
    assert found(report) == {
        **dict.fromkeys(("single", "pair"), ("key_is_null", "error")),
        **dict.fromkeys(("repeating", "unnamed"), ("snapshot_key_repeats", "error")),
        "stuck": ("incremental_drift", "error"),
    }
    messages = {finding.subject: finding.message for finding in report.findings}
    assert "1 row too many" in messages["pair"] and "coalesce" in messages["stuck"]
    assert "in 2 of 2 rows" in messages["repeating"] and "Sample keys: 'a'" in messages["repeating"]
    assert shop.published("single") == shop.published("pair") == [1, 2]
    assert project.rows("select * from history.repeating") == history
    assert project.rows("select * from history.unnamed") == []

    assert found(shop.deliver("1,4,a", "2,1,b")).keys() <= {"single", "pair"}
    versions = project.rows("select day, dbt_valid_to is null from history.repeating order by dbt_valid_from")
    assert versions == [(1, False), (4, True)]


@pytest.mark.extended
def test_the_sweep_finds_drift_and_blocks_only_where_a_full_refresh_would_lose_nothing(project):
    shop = Shop(
        project,
        late=incremental(f"select id, day from (select * from {ORDERS} where id <> 2) {LATER}"),
        late_keyless=incremental(f"select id, day from (select * from {ORDERS} where id <> 2) {LATER}", None),
        stale=incremental(f"select * from (select id, day, note from {ORDERS} where id = 1) {LATER}"),
        archive=incremental(f"select id, day from {ORDERS}"),
        log=incremental(f"select id, now() as seen_at from {ORDERS}", None),
        frozen=f"{{{{ config(materialized='incremental', full_refresh=false) }}}} select id, day from {ORDERS} {LATER}",
        timed=incremental(f"select id, day, now() as at from (select * from {ORDERS} where id <> 2) {LATER}"),
        **{
            name: incremental(f"select *, _fivetran_synced as synced_at, {stamp} as stamp from {ORDERS} where {NEW}")
            for name, stamp in {
                "clock": "now()",
                "started": "cast('{{ run_started_at }}' as timestamp)",
                "run_id": "'{{ invocation_id }}'",
                "chance": "random()",
            }.items()
        },
    )
    assert not shop.deliver("1,5,a", "2,5,b", "3,5,c").findings
    assert not request_comparison(project.settings)
    assert not shop.deliver("1,5,changed", "3,5,c", "4,1,late").findings

    report = shop.sweep()
    warned = dict.fromkeys(("stale", "archive", "log", "timed"), ("incremental_drift", "warning"))
    assert found(report) == dict.fromkeys(("late", "late_keyless"), ("incremental_drift", "error")) | warned
    assert "It holds 2 rows, and its full refresh would give 3: it lacks 1 row." in report.findings[0].summary
    assert {p.name for p in report.pipelines if p.status == "held back"} == {"late", "late_keyless"}
    assert not request_comparison(project.settings)

    assert found(shop.deliver("1,5,changed", "3,5,c", "4,1,late", "5,9,e")) == found(report)
    project.configure(audit={"drift_every": "1d"})
    assert not request_comparison(project.settings)
    assert found(project.build(full_refresh=True)) == {} and shop.published("late") == [1, 3, 4, 5]


@pytest.mark.slow
def test_the_sweeps_flow_and_the_command_each_ask_for_the_comparison(project, prefect):
    shop = Shop(project, late=incremental(f"select id, day from {ORDERS} {LATER}"))
    shop.deliver("1,5,a")
    assert not shop.deliver("1,5,a", "2,1,b").findings
    assert "incremental_drift in late" in project.cli("audit", "--drift", exits=1).stdout
    project.build(full_refresh=True)
    assert not shop.deliver("1,5,a", "2,1,b", "3,1,c").findings
    sweep = forks.python("flows/sweep.py", cwd=project.root)
    assert sweep.returncode == 1 and "incremental_drift in late" in sweep.stderr
