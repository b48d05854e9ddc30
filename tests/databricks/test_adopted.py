"""A team's own Databricks project, whose sources another tool loads, through the commands."""

import pytest
import yaml

from tests.support.own_dbt import plain_dbt, write_files
from tests.support.project import TestProject, rowcall

pytestmark = pytest.mark.databricks
PROJECT = {
    "dbt_project.yml": "{name: team, profile: team, flags: {send_anonymous_usage_stats: false}}",
    "models/properties.yml": """
sources: [{name: app, schema: fivetran, tables: [{name: orders}]}]
models:
  - name: paid
    columns: [{name: id, data_tests: [unique]}]
""",
    "models/paid.sql": """{{ config(materialized='incremental', unique_key='id', grants={'select': ['analysts']}) }}
select id, `order`, amount from {{ source('app', 'orders') }} where state = "paid" """,
    "models/large.sql": "select id, amount from {{ ref('paid') }} where amount > 10",
    "snapshots/states.yml": """
snapshots:
  - {name: states, relation: "source('app', 'orders')", config: {unique_key: id, strategy: check, check_cols: [state]}}
""",
}


def test_it_is_adopted_with_its_history_and_each_command_works(workspace, prefect, tmp_path):
    rows = workspace.rows
    rows("create schema fivetran")
    rows(
        "create table fivetran.orders as select * from values (1, 'a', 20, 'paid'), (2, 'b', 5, 'paid'),"
        " (3, 'c', 30, 'open') as given (id, `order`, amount, state)"
    )
    output = {**workspace.settings, **workspace.settings.get("profile", {}), "schema": "core", "profile": None}
    profiles = {"team": {"target": "prod", "outputs": {"prod": {k: v for k, v in output.items() if v}}}}
    folder = write_files(tmp_path / "team", PROJECT | {"profiles.yml": yaml.safe_dump(profiles)})
    plain_dbt(folder, "build")
    rows("grant select on table core.large to `finance`")

    rowcall("init", tmp_path / "ops", "--dbt", folder, cwd=tmp_path)
    project = TestProject(tmp_path / "ops")
    assert workspace.settings["token"] not in (project.root / "rowcall.yml").read_text()
    project.cli("check")
    assert "paid" in project.cli("plan").stdout
    rows("update fivetran.orders set state = 'paid' where id = 3")
    project.cli("run")
    assert rows("select id from core.large order by id") == [(1,), (3,)]
    assert rows("select state from core.states where id = 3 order by dbt_valid_from") == [("open",), ("paid",)]
    for model, reader in (("paid", "analysts"), ("large", "finance")):
        assert [row[:2] for row in rows(f"show grants on table core.{model}")] == [(reader, "SELECT")]

    assert project.cli_json("plan")["build"] == []
    assert project.cli_json("status")["attention"] == []
    assert project.cli_json("query", "select count(*) as n, count(*) as n from core.large") == [{"n": 2, "n_1": 2}]
    assert "`--write`" in project.cli("query", "with a as (select 1) insert into t table a", exits=2).stderr
    assert "taken over" in project.cli("history").stdout
    assert project.cli_json("diff", "paid")["added"] == 1
    steps = project.cli_json("trace", "large", "--where", "id=2")["steps"]
    assert [step["lost_at"] for step in steps if step["lost_at"]] == ["amount > 10"]

    (folder / "models/large.sql").write_text(PROJECT["models/large.sql"].replace("> 10", "> 1"))
    assert "large" in project.cli("sandbox", "mine").stdout
    assert project.cli_json("query", "select count(*) as n from core.large", "--sandbox", "mine") == [{"n": 3}]
    assert rows("select count(*) from core.large") == [(2,)]
    project.cli("sandbox", "mine", "--drop")

    rows("insert into fivetran.orders values (4, 'd', 50, 'paid'), (4, 'e', 50, 'paid')")
    project.cli("run", exits=1)
    assert "unique_paid_id" in project.cli("failures").stdout
    assert rows("select count(*) from core.paid") == [(3,)]
