"""Readers on Databricks have only rows that passed, in tables that stay the same tables."""

import json
import os
import signal
import threading
from pathlib import Path

import pytest
from deltalake import DeltaTable

from rowcall.core.errors import RowcallError, SettingsError
from rowcall.operations.erase.run import erase, prepare
from rowcall.operations.rollback import roll_back
from tests.databricks.shop import MODELS, Shop
from tests.support import forks
from tests.support.project import TestProject

pytestmark = pytest.mark.databricks


def build_in(root, environment):
    os.environ.update(environment)
    TestProject(root).build()


def kill_a_build(project, stand_in, before):
    """Kills it as it sends the first statement that `before` takes, which Databricks then never runs."""
    reached, is_dead = threading.Event(), threading.Event()

    def stop(sql):
        if before(sql):
            reached.set()
            is_dead.wait()
            raise ConnectionError

    stand_in.before = stop
    process = forks.start(build_in, project.root, dict(os.environ))
    try:
        assert reached.wait(120)
    finally:
        os.kill(process.pid, signal.SIGKILL)
        process.join()
        is_dead.set()
        stand_in.before = lambda sql: None


def test_a_failed_test_a_kill_and_a_rollback_each_leave_readers_with_rows_that_passed(project, workspace, stand_in):
    shop = Shop(project, workspace)
    shop.put(ann=10, bob=20)
    shop.build()
    workspace.rows("grant select on table sales.facts to `readers`")
    folder = stand_in.unity.tables[workspace.catalog, "sales", "facts"].path
    first = DeltaTable(folder)

    shop.put(bob=-1, cat=5)
    assert any("no_negative_amount" in failure for failure in project.build().failures)
    assert shop.published == ([10, 20], 30)
    assert DeltaTable(folder).version() == first.version()

    shop.put(bob=20)
    kill_a_build(project, stand_in, lambda sql: "`sales`.`totals` deep clone" in sql)
    assert shop.published == ([10, 20, 5], 30)  # Each table is whole, and the two are not one commit.
    assert shop.build().warnings == ()
    assert shop.published == ([10, 20, 5], 35)

    assert DeltaTable(folder).version() == first.version() + 1

    roll_back(project.settings, "sales")
    assert shop.published == ([10, 20], 30)
    assert DeltaTable(folder).metadata().id == first.metadata().id
    assert [row[:2] for row in workspace.rows("show grants on table sales.facts")] == [("readers", "SELECT")]


def test_new_rows_are_only_added_and_deleted_ones_go(project, workspace, stand_in):
    shop = Shop(project, workspace, deleted_when={"amount": "0"})
    shop.put(ann=10, bob=20)
    shop.build()
    shop.put(cat=5)
    shop.build()
    log = Path(stand_in.unity.tables[workspace.catalog, "sales", "facts"].path, "_delta_log")
    actions = [json.loads(line) for line in max(log.glob("*.json")).read_text().splitlines()]
    assert {kind for action in actions for kind in action} == {"commitInfo", "add"}  # A streaming reader needs that.
    shop.put(ann=0)
    shop.build()
    assert shop.published == ([20, 5], 25)

    workspace.rows("update sales.facts set amount = 99")
    assert "was changed outside Rowcall" in shop.build().warnings[0].message
    assert shop.published == ([20, 5], 25)


def test_nothing_is_built_from_half_a_landing(project, workspace, monkeypatch):
    from rowcall.lakehouse.delta import DeltaFolder

    versions = "select count(*) as n from raw_shop.orders__history"
    shop = Shop(project, workspace, MODELS | {"models/marts/sales/versions.sql": versions}, history=True)
    shop.put(ann=10)
    shop.build()
    shop.put(ann=11)
    commit = DeltaFolder.commit

    def failing(folder, *given):
        if folder.location.endswith("__history"):
            raise RowcallError("The bucket is full.")
        return commit(folder, *given)

    with monkeypatch.context() as patch, pytest.raises(RowcallError, match=r"nothing was built.*bucket is full"):
        patch.setattr(DeltaFolder, "commit", failing)
        project.build()
    assert workspace.rows("select amount from raw_shop.orders") == [(11,)]
    assert shop.published == ([10], 10)
    shop.build()
    assert (shop.published, workspace.rows("select n from sales.versions")) == (([11], 11), [(2,)])


def test_a_filter_and_a_mask_are_kept_or_the_model_is_held_back(project, workspace, stand_in):
    people = "select id, email from {{ ref('stg_orders') }}"
    hook = "{{ config(post_hook='alter table {{ this }} alter column email set mask governance.hide') }}"
    shop = Shop(project, workspace, {**dict(list(MODELS.items())[:2]), "models/marts/crm/people.sql": people})
    shop.put(ann=10)
    shop.build()
    workspace.rows("alter table crm.people set row filter governance.own_rows on (id)")
    table = stand_in.unity.tables[workspace.catalog, "crm", "people"]

    shop.put(bob=20)
    project.write("dbt/models/marts/ads/leads.sql", hook + people)
    [failure] = project.build().failures
    assert "sees_all_rows" in failure
    assert workspace.rows("select id from crm.people order by id") == [(1,), (2,)]
    assert (workspace.catalog, "ads", "leads") not in stand_in.unity.tables
    with pytest.raises(RowcallError, match=r"crm\.people.* may hide rows from Rowcall, so nothing was erased"):
        erase(project.settings, prepare(project.settings, "shop.orders", "id=1"))

    project.configure(targets={"local": workspace.target | {"warehouse": workspace.settings | {"sees_all_rows": True}}})
    project.write("dbt/models/marts/crm/people.sql", people.replace("id,", "id, amount,"))
    stand_in.statements.clear()
    [failure] = project.build().failures
    assert "crm.people has a row filter or a column mask, and its model now gives other columns" in failure
    assert stand_in.unity.tables[workspace.catalog, "crm", "people"] is table and "" in table.policies
    of_leads = [
        sql.split()[0] for sql in stand_in.statements if "`ads`.`leads`" in sql and "select * from (" not in sql
    ]
    assert of_leads[:3] == ["create", "alter", "insert"]  # It has its mask before it has a row.
    assert list(stand_in.unity.tables[workspace.catalog, "ads", "leads"].policies) == ["email"]


def test_a_catalog_and_a_ledger_serve_only_each_other(project, workspace, tmp_path):
    shop = Shop(project, workspace, dict(list(MODELS.items())[:2]))
    shop.put(ann=10)
    shop.build()
    laptop = Shop(TestProject(tmp_path / "laptop"), workspace).project
    with pytest.raises(SettingsError, match="with another ledger"):
        laptop.build()
    other = {"catalog": "other", "path": f".rowcall/landing_{workspace.catalog}.duckdb"}
    project.configure(targets={"local": {"warehouse": workspace.settings | other}})
    with pytest.raises(SettingsError, match=f"is the ledger of the catalog {workspace.catalog}"):
        project.build()
