"""A team's own dbt project keeps its addresses, and has a gate in front of each."""

from datetime import timedelta

import pytest

from rowcall.core.errors import RowcallError, SettingsError
from rowcall.ledger.state import utc_now
from rowcall.operations.drop import drop_leftovers
from rowcall.operations.history import read_history
from rowcall.operations.status import read_status
from rowcall.transform.overview import describe_gate
from rowcall.transform.passthrough import run_dbt
from tests.support.adopted import Adopted, config

TABLE, INCREMENTAL = config(materialized="table"), config(materialized="incremental")
SOURCES = "sources: [{name: raw, tables: [{name: orders}, {name: shops}]}]"
RAW = """create schema raw; create table raw.orders as select 1 as id, 10 as amount;
    create table raw.shops as select 'a' as shop"""
POSITIVE = "select * from ref(orders) where amount < 0"
SHOP = {
    "models/sources.yml": SOURCES,
    "models/orders.sql": TABLE + "select * from source(orders)",
    "models/shops.sql": TABLE + "select * from source(shops)",
    "models/log.sql": INCREMENTAL
    + "select * from ref(orders) {% if is_incremental() %} where id not in (select id from {{ this }}) {% endif %}",
    "snapshots/past.sql": "{% snapshot past %}"
    + config(unique_key="id", strategy="check", check_cols="all", schema="archive")
    + "select * from ref(orders) {% endsnapshot %}",
    "tests/positive.sql": POSITIVE,
}


@pytest.fixture
def team(tmp_path):
    def make(files, **settings):
        project = Adopted(tmp_path, files, **settings)
        project.sql(RAW)
        return project

    return make


def attention(project):
    with project.warehouse.read() as db:
        return read_status(db, project.settings).attention


def test_every_relation_has_the_address_and_the_rows_that_plain_dbt_gives_it(team, monkeypatch):
    project = team(
        SHOP
        | {
            "packages.yml": "packages: [{local: ../parcel}]",
            "../parcel/dbt_project.yml": "name: parcel\nversion: '1.0'",
            "../parcel/models/parcels.sql": config(schema="parcels") + "select 1 as n",
            "seeds/codes.csv": "code\nx\n",
            "models/more.yml": """
                sources: [{name: seeded, schema: main, tables: [{name: codes}]}]
                models: [{name: sums, latest_version: 2, versions: [{v: 1}, {v: 2}]}]""".replace(" " * 16, ""),
            "models/sums_v1.sql": "select sum(amount) as total from ref(orders)",
            "models/sums_v2.sql": TABLE + "select sum(amount) + 1 as total from ref(passing)",
            "models/a/b/passing.sql": config(materialized="ephemeral") + "select * from ref(orders)",
            "models/renamed.sql": config(alias="Über", schema="side") + "select id, '{{ this }}' as me from ref(log)",
            "models/named.sql": TABLE + "select '{{ ref('orders') }}' as origin, count(*) as n from main.orders",
            "models/coded.sql": TABLE + "select * from {{ source('seeded', 'codes') }}",
            "models/live.sql": "select * from source(shops)",
            "models/export.sql": config(materialized="external", location="out.parquet") + "select * from ref(orders)",
        }
    )
    assert project.dbt("deps") and project.dbt("seed") and project.dbt("build")
    project.sql("update raw.orders set amount = 11")  # History that the sources no longer have.
    assert project.dbt("build")
    monkeypatch.chdir(project.folder)  # The view of the external model names its file.
    before = project.seen()
    assert "  main.live: a view that reads raw.shops" in describe_gate(project.settings)

    report = project.build()
    assert (report.failures, report.warnings, project.seen()) == ([], (), before)

    project.sql("insert into raw.orders values (2, 20)")
    project.edit("seeds/codes.csv", "code\ny\n")
    assert not project.build().failures
    with project.warehouse.read() as db:
        assert [publication.causes for publication in read_history(db)] == [
            ["changes in raw.orders", "edits of codes"],
            ["first built by Rowcall"],
            ["taken over as it stood"],
        ]
    after = project.seen()
    assert (after["main.log"][1], len(after["main_archive.past"][1])) == ([(1, 10), (2, 20)], 3)
    assert project.dbt("seed") and project.dbt("build")  # And back.
    assert project.seen() == after != before

    project.sql("insert into raw.orders values (3, -1)")
    assert [error.subject for error in project.build().errors] == ["positive"]
    assert project.seen() == after


@pytest.mark.extended
def test_a_failure_holds_back_what_lies_below_it_and_what_a_held_view_shows(team):
    project = team(
        SHOP
        | {
            "models/shown.sql": "select * from ref(shops)",
            "models/counted.sql": TABLE + "select count(*) as n from ref(shops)",
            "tests/lower.sql": "select * from ref(shown) where shop <> lower(shop)",
        }
    )
    assert project.dbt("build")
    before = project.seen()
    project.sql("insert into raw.orders values (2, -5); insert into raw.shops values ('B')")
    [main] = project.build().pipelines
    assert (main.copied, set(main.held)) == ((("counted", 1),), {"orders", "log", "past", "shown", "shops"})
    assert project.seen() == before | {"main.counted": ("BASE TABLE", [(2,)])}
    assert project.rows("select held_rows from rowcall.addresses where address = 'main.orders'") == [(2,)]

    project.sql("update raw.orders set amount = 5 where id = 2; update raw.shops set shop = lower(shop)")
    assert not project.build().failures
    assert project.sql("select amount from main_archive.past order by id") == project.sql("select amount from log")
    assert project.sql("from shown") == [("a",), ("b",)]
    assert attention(project) == []


@pytest.mark.extended
def test_a_pipeline_is_published_at_once_and_only_its_last_publications_are_kept(team):
    project = team(SHOP)
    warehouse = {"type": "duckdb", "path": "team/shop.duckdb"}
    project.configure(
        pipelines={"all": {"select": "log shops"}}, targets={"dev": {"warehouse": warehouse, "keep_publications": 2}}
    )
    for shop in "bcd":
        project.sql(f"update raw.shops set shop = '{shop}'")
        assert not project.build().failures
    assert project.rows("select count(*) from rowcall.publications where pipeline = 'all'") == [(2,)]
    kept = project.rows("select kept_as from rowcall.versions where name like '%.shops' order by id")
    assert [project.value(f"from {table}") for (table,) in kept] == ["c", "d"]
    assert project.value("select count(*) from duckdb_tables() where table_name like 'shops\\_%' escape '\\'") == 2

    project.sql("update raw.shops set shop = 'e'; update raw.orders set amount = -1")
    assert [(p.name, p.status) for p in project.build().pipelines] == [("all", "held back"), ("main", "held back")]
    assert project.sql("from shops") == [("d",)]
    project.configure(pipelines={"one": {"select": "+log"}, "two": {"select": "orders"}})
    with pytest.raises(SettingsError, match="one and two both select orders"):
        project.build()


@pytest.mark.extended
def test_what_dbt_built_by_hand_is_never_published_and_never_lost(team):
    project = team(SHOP)
    project.build()
    good = project.seen()
    project.sql("insert into raw.orders values (2, 20)")
    project.edit("models/orders.sql", TABLE + "select id, amount * 100 as amount from source(orders)")
    assert run_dbt(project.settings, ["build", "--log-level", "none"]) == 0
    assert project.seen() == good
    assert project.dbt("build")
    project.edit("models/orders.sql", SHOP["models/orders.sql"])

    report = project.build()
    assert not report.failures
    for table in ("orders", "log", "main_archive.past"):
        assert project.sql(f"select id, amount from {table} order by id") == [(1, 10), (2, 20)]
    [aside] = [w.message for w in report.warnings if w.message.startswith("main.log was changed")]
    assert project.sql(f"select max(amount) from {aside.partition(' is in ')[2].partition('. ')[0]}") == [(2000,)]

    project.sql("drop table shops; update log set amount = 0 where id = 1")
    assert project.build(take_over=True).warnings == ()
    assert (project.sql("from shops"), project.sql("from log order by id")) == ([("a",)], [(1, 0), (2, 20)])
    assert project.build().built == ()


@pytest.mark.extended
def test_declarations_and_post_hooks_reach_the_address_and_run_hooks_fire_once(team, monkeypatch):
    hooks = [
        "update {{ this }} set amount = amount * 2",
        "create index by_amount on {{ this }} (amount)",
        "insert into main.audit select '{{ this.schema }}', sum(amount) from {{ this }}",
        "copy {{ this }} to 'orders.csv'",
    ]
    columns = "[{name: id, data_type: int, description: The key, constraints: [{type: primary_key}]}, {name: amount, data_type: int}]"  # noqa: E501
    project = team(
        SHOP
        | {
            "models/orders.sql": config(materialized="table", post_hook=hooks, contract={"enforced": True})
            + "select * from source(orders)",
            "models/staging/stg_rates.sql": TABLE + "select * from side.rates",
            "models/rated.sql": TABLE + "select * from side.rates union all select * from ref(stg_rates)",
            "models/models.yml": f"models: [{{name: orders, description: Sold, columns: {columns}}}]",
        },
        models={"+persist_docs": {"relation": True, "columns": True}},
        **{
            "on-run-start": [
                "attach ':memory:' as side; create table side.rates as select 2 as rate",
                "create table if not exists main.audit (what text, n int)",
                "insert into main.audit values ('start {{ invocation_id }}', 0)",
            ],
            "on-run-end": "insert into main.audit values ('end {{ invocation_id }} {{ schemas | sort | join(' ') }}',"
            " {{ results | length }})",
        },
    )
    monkeypatch.setenv("DBT_EMPTY", "true")
    assert not project.build().failures
    start, hook, end = project.sql("from audit")
    assert (hook, end) == (("main", 20), (f"{start[0].replace('start', 'end')} main main_archive", 7))
    assert (project.folder / "orders.csv").read_text() == "id,amount\n1,20\n"
    at_address = "where schema_name = 'main' and table_name = 'orders'"
    assert project.sql(
        f"select comment, has_primary_key, (select index_name from duckdb_indexes() {at_address}),"
        f" (select max(comment) from duckdb_columns() {at_address}) from duckdb_tables() {at_address}"
    ) == [("Sold", True, "by_amount", "The key")]

    project.sql("delete from audit; update raw.orders set amount = -1")
    assert project.build().failures
    assert [what.split()[0] for what, _ in project.sql("from audit")] == ["start", "end"]
    assert (project.folder / "orders.csv").read_text() == "id,amount\n1,20\n"


@pytest.mark.extended
def test_a_run_hook_that_fails_is_an_error_until_it_passes(team):
    project = team(SHOP, **{"on-run-start": "from main.opening", "on-run-end": "from main.closing"})
    with pytest.raises(RowcallError, match="on-run-start"):
        project.build()
    project.sql("create table opening (n int)")
    for _ in range(2):
        assert [error.subject for error in project.build().errors] == ["on-run-end"]
    project.sql("create table closing (n int)")
    assert not project.build().failures


@pytest.mark.extended
def test_sources_are_watched_by_their_content_and_the_clock_makes_models_due(team, monkeypatch):
    project = team(
        {
            "models/sources.yml": SOURCES[:-3] + ", {name: rates, meta: {external_location: rates.csv}}]}]",
            "rates.csv": "rate\n1\n",
            "models/orders.sql": SHOP["models/orders.sql"],
            "models/rates.sql": TABLE + "select * from source(rates)",
            "models/daily.sql": config(materialized="table", meta={"rowcall": {"rebuild_every": "1d"}})
            + "select {{ dbt.current_timestamp() }} as stamped",
            "models/hourly.sql": config(meta={"rowcall": {"rebuild_every": "1h"}}) + "select 1 as n -- now()",
        }
    )
    noon = utc_now().replace(hour=12, minute=10)

    def built(**later):
        for module in ("schedule", "up_to_date"):
            monkeypatch.setattr(f"rowcall.transform.{module}.utc_now", lambda: noon + timedelta(**later))
        return set(project.build().built)

    assert len(built()) == 4
    with monkeypatch.context() as patched:
        patched.setattr("rowcall.dbt_project.project.DbtProject.invoke", None)  # dbt is not even started
        project.sql("create table raw.unread (n int); drop table raw.unread")
        assert built(minutes=5) == set()
    project.sql("update raw.orders set amount = 11")
    project.edit("rates.csv", "rate\n2\n")
    assert built(hours=1) == {"orders", "rates", "hourly"}
    assert built(hours=12) == {"daily", "hourly"}
    assert project.sql("select amount, rate from orders, rates") == [(11, 2)]


@pytest.mark.extended
def test_a_model_in_another_database_is_gated_there(team):
    project = team(
        {
            "models/sources.yml": SOURCES,
            "models/orders.sql": config(materialized="incremental", database="far") + "select * from source(orders)",
            "models/seen.sql": config(database="far") + "select * from ref(orders)",
            "tests/positive.sql": POSITIVE,
        },
        profile={"attach": [{"path": "far.duckdb"}]},
    )
    assert project.dbt("build")
    project.sql("update raw.orders set amount = -1")
    assert project.build().failures
    assert project.rows("from far.main.seen") == [(1, 10)]
    project.sql("update raw.orders set amount = 20")
    assert not project.build().failures
    assert project.rows("from far.main.seen order by amount") == [(1, 10), (1, 20)]


@pytest.mark.extended
def test_a_model_that_leaves_the_project_needs_attention_until_it_is_dropped_or_let_go(team):
    project = team(SHOP)
    project.build()
    for path in ("models/shops.sql", "snapshots/past.sql"):
        (project.folder / path).unlink()
    assert [note.partition(" is no longer built")[0] for note in project.build().notes] == [
        "main.shops of the pipeline main",
        "main_archive.past of the pipeline main",
    ]
    assert attention(project) == list(project.build().notes)
    drop_leftovers(project.settings, "main_archive.past", keep_tables=True)
    drop_leftovers(project.settings, "main", keep_tables=False)
    assert (set(project.seen()), attention(project)) == ({"main.orders", "main.log", "main_archive.past"}, [])
    with pytest.raises(SettingsError, match="Nothing of main is left behind"):
        drop_leftovers(project.settings, "main", keep_tables=False)


@pytest.mark.extended
def test_history_is_taken_over_for_a_second_target_and_for_a_snapshot_that_comes_late(team):
    project = team(SHOP)
    assert project.dbt("build")
    project.sql("update raw.orders set amount = 11")
    snapshot = project.folder / "snapshots" / "past.sql"
    snapshot.rename(project.root / "past.sql")
    warehouse = {"type": "duckdb", "path": "team/shop.duckdb"}
    project.configure(targets={"mine": {"warehouse": warehouse | {"schema": "mine"}}})
    project.build()
    project.configure(targets={"dev": {"warehouse": warehouse}})
    with pytest.raises(SettingsError, match=r"builds the target mine \(schema mine\)"):
        project.build()
    assert project.build(take_over=True).notes == ()
    (project.root / "past.sql").rename(snapshot)
    assert project.build().warnings == ()
    assert project.sql("select amount from main_archive.past order by 1") == [(10,), (11,)]
    assert (project.sql("from log"), project.sql("from mine.log")) == ([(1, 10)], [(1, 11)])
