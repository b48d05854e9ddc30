"""What a node really reads and writes decides what is due, what holds state and what waits for the gate."""

from importlib.metadata import version

import duckdb
import pytest

from rowcall.operations.plan import plan_run
from rowcall.transform.passthrough import run_dbt
from tests.support.adopted import Adopted, config

TABLE, INCREMENTAL = config(materialized="table"), config(materialized="incremental")
SHOP = {
    "models/sources.yml": "sources: [{name: raw, tables: [{name: orders}]}]",
    "models/orders.sql": TABLE + "select * from source(orders)",
    "tests/positive.sql": "select * from ref(orders) where amount < 0",
}
GROWING = (
    TABLE + "select * from ref(orders) {% if execute and load_relation(this) %}"
    " where id > (select max(id) from {{ this }}) union all from {{ this }} {% endif %}"
)


@pytest.fixture
def team(tmp_path):
    def make(files, **settings):
        project = Adopted(tmp_path, SHOP | files, **settings)
        project.sql("create schema raw; create table raw.orders as select 1 as id, 10 as amount")
        return project

    return make


def reasons(project):
    return {each.name: each.reason for each in plan_run(project.settings).build}


def test_a_table_that_is_named_outright_is_watched_and_what_cannot_be_is_always_due(team):
    project = team(
        {
            "models/named.sql": TABLE + "select * from raw.other",
            "models/of_a_model.sql": TABLE + "select * from main.orders",
            "models/of_a_file.sql": TABLE + "select * from 'rates.csv'",
            "rates.csv": "rate\n1\n",
        }
    )
    project.sql("create table raw.other as select 1 as n; create table main.orders as from raw.orders")
    assert not project.build().failures
    project.build()
    assert reasons(project) == {
        "of_a_file": "it is built every time: it reads a file, a table function, or a table whose name is a text"
    }
    project.sql("insert into raw.other values (2); insert into raw.orders values (2, 20)")
    assert reasons(project)["named"] == "raw.other has changed"
    assert not project.build().failures
    assert project.sql("select (select sum(n) from named), (select sum(amount) from of_a_model)") == [(3, 30)]
    project.sql("insert into raw.orders values (3, -1)")
    assert "of_a_model" in project.build().pipelines[0].held


def test_a_table_that_reads_itself_goes_on_from_what_dbt_built_and_loses_the_rows_of_a_failed_build(team):
    project = team({"models/log.sql": GROWING, "tests/small.sql": "select * from ref(log) where amount > 100"})
    assert project.dbt("build")
    project.sql("delete from raw.orders; insert into raw.orders values (2, 2000)")
    assert project.build().failures
    project.sql("update raw.orders set amount = 20")
    assert not project.build().failures
    assert sorted(project.sql("from log")) == [(1, 10), (2, 20)]
    project.sql("insert into raw.orders values (3, 3000)")
    assert project.build().failures
    project.sql("update raw.orders set amount = 30 where id = 3")
    assert not project.build().failures
    assert sorted(project.sql("from log")) == [(1, 10), (2, 20), (3, 30)]


def test_what_would_read_old_rows_or_both_copies_is_held_back_with_the_reason(team):
    python = "def model(dbt, session):\n    dbt.config(materialized='table')\n    dbt.ref('orders')\n"
    project = team(
        {
            "models/total.py": python + "    return session.sql('select sum(amount) from main.orders')\n",
            "models/listed.sql": TABLE
            + "-- depends_on: ref(orders)\nselect {{ run_query('show all tables') | length if execute }}",
        }
    )
    errors = {error.subject: error.message for error in project.build().errors}
    assert errors["total"].startswith("its Python names main.orders, and would read its last publication")
    assert errors["listed"].startswith("its look-up in the catalog also finds Rowcall's working copies")


def test_a_hook_whose_table_a_later_model_reads_does_not_wait_and_its_view_is_in_the_readers_file(team):
    hooks = [
        "create or replace table main.helper as from {{ this }}",
        "create or replace view main.v as from {{ this }}",
    ]
    project = team(
        {
            "models/orders.sql": config(materialized="table", post_hook=hooks) + "select * from source(orders)",
            "models/later.sql": TABLE + "-- depends_on: ref(orders)\nselect * from main.helper",
        }
    )
    project.sql("create table main.helper as from raw.orders")
    project.build()
    project.sql("update raw.orders set amount = 11")
    assert not project.build().failures
    with duckdb.connect(project.folder / "shop-published.duckdb", read_only=True) as readers:
        assert readers.sql("select later.amount, v.amount from later, v").fetchall() == [(11, 11)]


def test_what_run_hooks_write_to_a_model_is_kept_in_one_publication_a_build_and_starts_no_build(team):
    insert = "insert into {{ ref('runs') }} values ('WHEN')"
    hooks = {"on-run-start": insert.replace("WHEN", "start"), "on-run-end": insert.replace("WHEN", "end")}
    project = team({"models/runs.sql": INCREMENTAL + "select 'x' as what where false"}, **hooks)
    project.sql("create table main.runs (what text)")
    for amount in (11, 12):
        project.sql(f"update raw.orders set amount = {amount}")
        report = project.build()
        assert (report.failures, report.warnings) == ([], ())
    assert project.build().built == ()
    assert project.sql("from runs") == [("start",), ("end",)] * 2
    assert project.value("select count(*) from rowcall.publications") == 3  # With the take-over's.


def test_a_take_over_publishes_what_was_built_into_a_working_copy_if_it_passes(team):
    model = (
        INCREMENTAL + "select * from ref(orders) {% if is_incremental() %} where {{ var('again', false) }} {% endif %}"
    )
    project = team({"models/log.sql": model})
    project.build()
    assert run_dbt(project.settings, ["--quiet", "run", "--select", "log", "--vars", "{again: true}"]) == 0
    assert project.sql("select count(*) from log") == [(1,)]
    assert not project.build(take_over=True).failures
    assert project.sql("select count(*) from log") == [(2,)]


def test_new_rows_of_a_seed_are_no_edit_of_an_incremental_model(team):
    project = team({"seeds/rates.csv": "rate\n1\n", "models/rated.sql": INCREMENTAL + "select * from ref(rates)"})
    project.build()
    project.edit("seeds/rates.csv", "rate\n2\n")
    assert project.build().warnings == ()
    project.edit("models/rated.sql", INCREMENTAL + "select rate + 1 as rate from ref(rates)")
    assert ["from before an edit" in warning.message for warning in project.build().warnings] == [True]


def test_what_reads_the_clock_or_runs_code_that_cannot_be_seen_is_always_due(team):
    materialization = (
        "{% materialization mine, default %}{% call statement('main') %}create or replace table {{ this }} as {{ sql }}"
        "{% endcall %}{{ adapter.commit() }}{{ return({'relations': [this.incorporate(type='table')]}) }}"
        "{% endmaterialization %}"
    )
    project = team(
        {
            "models/recent.sql": TABLE + "select current_date as today",
            "models/of_a_function.sql": TABLE + "select total() as total",
            "models/built_in.sql": TABLE + "select list_sum([1]) + gamma(3) as n -- now()",
            "models/own.sql": config(materialized="mine") + "select 1 as n",
            "macros/mine.sql": materialization,
        }
    )
    project.sql("create macro total() as (select sum(amount) from raw.orders)")
    assert not project.build().failures
    assert {name: why.removeprefix("it is built every time: ") for name, why in reasons(project).items()} == {
        "recent": "it reads the clock",
        "of_a_function": "Rowcall cannot tell what the function total reads",
        "own": "Rowcall cannot tell what its materialization reads",
    }


def test_a_model_that_takes_its_backlog_a_part_at_a_time_is_due_until_it_has_caught_up(team):
    last = "(select max(id) from {{ this }})"
    part = f"{{% if is_incremental() %}} id > {last} and id <= {last} + 1 {{% else %}} id = 1 {{% endif %}}"
    project = team(
        {
            "models/parts.sql": INCREMENTAL + f"select * from ref(orders) where {part}",
            "models/whole.sql": INCREMENTAL
            + f"select * from ref(orders) {{% if is_incremental() %}} where id > coalesce({last}, 0) {{% endif %}}",
        }
    )
    project.sql("insert into raw.orders values (2, 20)")
    project.build()
    assert reasons(project) == {"parts": "it reads its own rows, and its last build changed them"}
    assert [project.build().built for _ in range(3)] == [("parts",), ("parts",), ()]
    assert project.sql("select count(*) from parts") == [(2,)]


def test_a_start_hook_that_loads_a_source_always_fires_and_a_variable_that_parsing_skips_counts(team, monkeypatch):
    hook = {"on-run-start": "create or replace table raw.orders as from 'orders.csv'"}
    taxed = TABLE + "select {{ env_var('TAX', 0) if execute else 0 }} as tax"
    project = team({"orders.csv": "id,amount\n1,10\n", "models/taxed.sql": taxed}, **hook)
    project.build()
    project.edit("orders.csv", "id,amount\n1,11\n")
    assert project.build().built == ("orders",)
    monkeypatch.setenv("TAX", "7")
    assert project.build().built == ("taxed",)
    assert project.sql("select amount, tax from orders, taxed") == [(11, 7)]


@pytest.mark.skipif(version("dbt-core") < "1.12", reason="dbt 1.12 has added these")
def test_a_pointer_to_the_latest_version_is_published_and_the_files_of_variables_count(team):
    versions = "models: [{name: taxed, latest_version: V, versions: [{v: 1}, {v: 2}], config: {POINTER}}]"
    versions = versions.replace("POINTER", "latest_version_pointer: {enabled: true}")
    project = team(
        {
            "models/taxed_v1.sql": TABLE + "select amount + {{ var('tax') }} as amount from ref(orders)",
            "models/taxed_v2.sql": TABLE + "select amount * 2 as amount from ref(orders)",
            "models/versions.yml": versions.replace("V", "1"),
            "vars.yml": "vars: {tax: 1}",
        }
    )
    for path, text, amount in [
        ("vars.yml", "vars: {tax: 1}", 11),
        ("vars.yml", "vars: {tax: 2}", 12),
        ("models/versions.yml", versions.replace("V", "2"), 20),
    ]:
        project.edit(path, text)
        assert not project.build().failures
        assert project.sql("select amount from main.taxed") == [(amount,)]
