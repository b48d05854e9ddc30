"""Edits are built apart from production, and compared with it."""

import pytest

from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.failures import read_failures
from rowcall.sandbox.markdown import as_markdown
from rowcall.sandbox.run import prepare_for_dbt, run_sandbox
from tests.support.adopted import Adopted, config, plain_dbt
from tests.support.project import TestProject

TABLE = config(materialized="table")
SNAPSHOT = config(unique_key="id", strategy="check", check_cols="all")
FILES = {
    "models/sources.yml": "sources: [{name: raw, tables: [{name: orders}]}]",
    "seeds/rates.csv": "rate\n1\n",
    "models/orders.sql": TABLE + "select * from source(orders)",
    "models/chosen.sql": config(materialized="ephemeral") + "select id, amount, note from ref(orders)",
    "models/priced.sql": config(materialized="table", post_hook="copy {{ this }} to 'priced.csv'")
    + "select chosen.* from ref(chosen) as chosen, ref(rates), raw.unlisted",
    "models/total.sql": config(materialized="incremental") + "select sum(amount) as total from ref(priced)",
    "snapshots/past.sql": f"{{% snapshot past %}}{SNAPSHOT}select id, amount from ref(priced){{% endsnapshot %}}",
    "models/tests.yml": "models: [{name: priced, columns: [{name: id, data_tests: [unique, not_null]}]}]",
}


def statuses(report):
    return {model.name: model.status for model in report.models}


def test_only_edits_and_what_lies_below_them_are_built_and_production_is_untouched(tmp_path):
    project = Adopted(tmp_path, FILES)
    project.sql(
        "create schema raw; create table raw.unlisted as select 1 as one;"
        "create table raw.orders as select n as id, n * 10 as amount, 'secret' as note from range(1, 5) as t(n)"
    )
    assert not project.build().failures
    before, export = project.file.read_bytes(), (project.folder / "priced.csv").read_text()
    assert run_sandbox(project.settings, "ann").models == []

    rows = "select if(id = 4, 9, id) as id, if(id = 1, 11, amount) as amount, 1 as fresh from ref(orders)"
    project.edit("models/chosen.sql", config(materialized="ephemeral") + rows)
    project.edit("models/extra.sql", "select * from ref(orders)")
    report = run_sandbox(project.settings, "ann")
    assert (report.has_passed, report.tests_passed) == (True, 2)
    assert statuses(report) == {"extra": "new", "priced": "changed", "total": "changed", "past": "changed"}
    priced, past = (next(m.diff for m in report.models if m.name == name) for name in ("priced", "past"))
    assert (priced.added, priced.removed, priced.changed) == (1, 1, 1)
    assert (priced.columns_added, priced.columns_removed) == (("fresh",), ("note",))
    [changed] = priced.examples.changed
    assert (changed.before, changed.after) == ({"id": 1, "amount": 10}, {"id": 1, "amount": 11})
    assert (past.added, past.removed, past.changed) == (2, 0, 1)
    assert "| `priced` | changed | 1 | 1 | 1 | `+fresh` `-note` |" in as_markdown(report)

    project.edit(
        "models/chosen.sql",
        config(materialized="ephemeral") + "select null::int as id, * exclude (id) from ref(orders)",
    )
    report = run_sandbox(project.settings, "bo")
    assert (report.has_passed, statuses(report)["priced"], statuses(report)["total"]) == (False, "failed", "skipped")
    assert "`rowcall failures not_null_priced_id --sandbox bo`" in report.errors[0].message
    assert "secret" not in as_markdown(report)
    with open_warehouse(project.warehouse.sandboxes.project("bo")).read() as db:
        assert '"note":"secret"' in read_failures(db)[0].first_rows

    profiles = prepare_for_dbt(project.settings, "ann").work_dir
    project.edit("models/chosen.sql", FILES["models/chosen.sql"] + " where id = 1")
    project.edit("models/priced.sql", TABLE + "select * from ref(chosen)")
    assert plain_dbt(project.folder, "build", "--select", "rates", "priced+", "--profiles-dir", str(profiles))
    assert open_warehouse(project.warehouse.sandboxes.project("ann")).query("from total").to_pylist() == [{"total": 10}]
    assert (project.file.read_bytes(), (project.folder / "priced.csv").read_text()) == (before, export)
    assert [project.warehouse.sandboxes.drop("ann") for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    ("sql", "error"),
    [
        ("select totl from {{ source('shop', 'orders') }}", "totl"),
        (
            config(materialized="incremental") + "select 1 as n {% if is_incremental() %} wher n {% endif %}",
            "syntax error",
        ),
        ("select 1 as n from {{ source('shop', 'notes') }}", "nothing here tells its columns"),
    ],
)
def test_with_no_data_a_model_that_is_broken_or_cannot_be_checked_fails(project, sql, error):
    tables = {"orders": {"files": "o.csv", "columns": {"total": "integer"}}, "notes": {"files": "n.csv"}}
    project.configure(sources={"shop": {"url": "${NOT_SET_HERE}", "tables": tables}})
    project.write(
        "dbt/models/s.yml", "sources: [{name: shop, schema: raw_shop, tables: [{name: orders}, {name: notes}]}]"
    )
    project.write("dbt/models/marts/sales/sound.sql", "select total, _file from {{ source('shop', 'orders') }}")
    project.write("dbt/tests/has_rows.sql", "select 1 from {{ ref('sound') }} having count(*) = 0")
    project.write("dbt/models/marts/sales/broken.sql", sql)
    report = run_sandbox(project.without_sources, "ci", empty=True)
    [problem] = report.errors
    assert error in (problem.detail or problem.message)
    assert (report.has_passed, statuses(report)["sound"], report.tests_passed) == (False, "passed", 1)
    assert not (project.root / ".rowcall" / "warehouse.duckdb").exists()


@pytest.mark.slow
def test_the_examples_pass_with_no_data(tmp_path):
    project = TestProject(tmp_path / "project", examples=True)
    report = run_sandbox(project.without_sources, "ci", empty=True)
    assert (report.errors, set(statuses(report).values())) == ([], {"passed"})
    assert {"dim_track", "fct_ratings", "german_directed_films", "fct_tickets"} <= statuses(report).keys()
