"""What goes out of a project that is built, and how the commands that take things back reach it."""

import os
import shutil

import pytest
from typer.testing import CliRunner

from rowcall.audit.run import Audit
from rowcall.cli.app import app
from rowcall.lakehouse.delta import DeltaFolder
from rowcall.lakehouse.update import update_lakehouse
from rowcall.operations.drop import drop_leftovers
from rowcall.operations.erase import run as engine
from rowcall.operations.erase.lakehouse import forget_lakehouse
from rowcall.operations.load import load
from rowcall.operations.unload import unload
from rowcall.orchestration.idle import idle_report
from tests.support.adopted import config
from tests.support.lakehouse import Lake
from tests.support.project import TestProject

ANN = "ann@example.org"
LIVE = "select id, email from {{ source('shop', 'people') }} where not _fivetran_deleted"
FILES = {
    "dbt/models/sources.yml": "sources: [{name: shop, schema: raw_shop, tables: [{name: people}]}]",
    "dbt/snapshots/past.sql": "{% snapshot past %}"
    + config(unique_key="id", strategy="check", check_cols="all")
    + LIVE
    + "{% endsnapshot %}",
    "dbt/models/marts/crm/people.sql": "select id, email from {{ ref('past') }} where dbt_valid_to is null",
    "dbt/tests/has_at.sql": "select * from {{ ref('past') }} where email not like '%@%'",
    "landing/1.csv": f"id,email\n1,{ANN}\n2,bob@example.org\n",
}
LAYERS = ["crm.people", "history.past", "raw_shop.people", "raw_shop.people__history"]


class Killed(BaseException):
    pass


def set_up(project, files=FILES):
    people = {"files": "*.csv", "key": ["id"], "columns": {"id": "integer"}, "history": True}
    project.configure(sources={"shop": {"url": "landing", "tables": {"people": people}}})
    for path, text in files.items():
        project.write(path, text)
    assert not project.load("shop").failures
    assert not project.build().failures
    lake = Lake(project)
    lake.update()
    return lake


def deliver(project, name, rows):
    project.write(f"landing/{name}.csv", f"id,email\n{rows}\n")
    assert not project.load("shop").failures
    return project.build()


def erase(project):
    return engine.erase(project.settings, engine.prepare(project.settings, "shop.people", f"email={ANN}"))


def command(project, *arguments, exits=0):
    os.environ["ROWCALL_PROJECT"] = str(project.root)
    result = CliRunner().invoke(app, list(arguments), catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return result.output


@pytest.mark.extended
def test_only_what_has_passed_goes_out_and_rollback_and_erasure_follow(project, monkeypatch):
    lake = set_up(project)
    assert lake.tables() == LAYERS
    first, past = lake.rows("crm.people"), lake.rows("history.past")

    def die(*_, **__):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Audit, "run", die)
        deliver(project, "2", "3,unchecked")
    assert project.value("select count(*) from history.past") == 3
    shutil.rmtree(lake.root / "history")
    report = update_lakehouse(project.settings, check=True)
    assert report.waiting == ["history.past waits, since history.past is not as the last build left it."]
    assert {path.partition("/")[0] for path in lake.holding("unchecked")} == {"raw_shop"}

    assert project.build().failures
    lake.update(check=True)
    assert (lake.rows("crm.people"), lake.rows("history.past")) == (first, past)

    assert not deliver(project, "3", "3,cy@example.org").failures
    assert lake.status().lakehouse.behind == LAYERS
    commit = DeltaFolder.commit
    with monkeypatch.context() as patch, pytest.raises(Killed):  # The ledger still knows only the first publication.
        patch.setattr(DeltaFolder, "commit", lambda *arguments: die(commit(*arguments)))
        patch.setattr("rowcall.lakehouse.writer.REQUESTS_AT_ONCE", 1)
        lake.update()
    lake.require_equal("crm.people")
    assert "for crm.people" in command(project, "rollback", "crm", "--yes")
    assert lake.rows("crm.people") == first

    assert len({path.partition("/")[0] for path in lake.holding(ANN)}) == 3
    record = erase(project)
    assert record.left == []
    assert lake.holding(ANN) == []
    assert lake.rows("crm.people") == [(2, "bob@example.org")]
    lake.require_equal()
    assert "up to date" in command(project, "status")


@pytest.mark.extended
def test_erase_names_a_lakehouse_that_it_could_not_clear(project):
    lake = set_up(project, {"landing/1.csv": FILES["landing/1.csv"]})
    away = lake.root.rename(project.root.parent / "away")
    lake.root.write_text("Something is in the way.")
    [left] = erase(project).left
    assert left.startswith(
        "lake/raw_shop/people, lake/raw_shop/people__history may have the rows. Cannot use the folder"
    )
    lake.root.unlink()
    away.rename(lake.root)

    Lake(project, "new")
    [left] = erase(project).left
    assert "rowcall lakehouse --forget lake" in left
    Lake(project).update()  # Any run finishes it.
    assert lake.holding(ANN) == []
    assert "Forgot 2 Delta tables at new" in forget_lakehouse(project.settings, "new/")
    assert erase(project).left == []


@pytest.mark.slow
def test_unload_resync_and_drop_reach_it(project):
    lake = set_up(project)
    before = lake.rows("crm.people")
    deliver(project, "2", "2,wrong@example.org")
    lake.update()
    unload(project.settings, "shop", ["2.csv"], lambda _: None, None)
    project.load("shop", resync=[])
    project.build()
    lake.update()
    lake.require_equal()
    assert lake.rows("crm.people") == before
    assert "wrong" not in str([lake.rows(table) for table in LAYERS])

    for path in ("dbt/snapshots/past.sql", "dbt/models/marts/crm/people.sql", "dbt/tests/has_at.sql"):
        (project.root / path).unlink()
    project.write("dbt/models/marts/other/one.sql", "select 1 as n")
    project.build()
    lake.update()
    assert lake.tables() == sorted([*LAYERS, "other.one"])  # The warehouse still has them.
    drop_leftovers(project.settings, "crm", keep_tables=False)
    project.rows("delete from history.past where id = 1")
    lake.update()
    assert lake.tables() == sorted([*LAYERS[1:], "other.one"])
    lake.require_equal()
    assert lake.status().lakehouse.behind == []


@pytest.mark.slow
def test_of_an_adopted_project_the_gated_views_go_out_too(project):
    models = {
        "stg": config(materialized="view") + LIVE,
        "kept": config(materialized="table") + "select * from {{ ref('stg') }}",
        "shown": config(materialized="view") + "select count(*) as n from {{ ref('kept') }}",
    }
    files = {f"own/models/{name}.sql": sql for name, sql in models.items()}
    files["own/dbt_project.yml"] = "name: own\nprofile: own"
    files |= {"own/models/sources.yml": FILES["dbt/models/sources.yml"], "landing/1.csv": FILES["landing/1.csv"]}
    project.configure(dbt={"path": "own"})
    lake = set_up(project, files)
    assert (lake.tables(), lake.status().lakehouse.left_out) == (
        ["main.kept", "main.shown", *LAYERS[2:]],
        ["main.stg"],
    )
    deliver(project, "2", "3,cy@example.org")
    project.rows("insert into main.kept values (9, 'by hand')")
    assert len(update_lakehouse(project.settings).waiting) == 2
    assert lake.rows("main.shown") == [(2,)]
    project.build()
    lake.update()
    assert lake.rows("main.shown") == [(3,)]


@pytest.mark.slow
def test_a_column_that_is_excluded_later_leaves_the_old_files_too(project, postgres):
    postgres.run(f"create table t (id int primary key, email text); insert into t values (1, '{ANN}')")
    lake = Lake(project)
    for settings in ({}, {"exclude_columns": ["email"]}):
        project.configure(sources={"app": {"url": postgres.url, "history": True, "tables": {"t": settings}}})
        assert not load(project.settings, "app").failures
        lake.update()
        lake.require_equal()
        assert len(lake.holding(ANN)) == (0 if settings else 2)


@pytest.mark.slow
@pytest.mark.snowflake
def test_from_snowflake(project, snowflake, small_files):
    lake = set_up(snowflake.use(project))
    assert not deliver(project, "2", "\n".join(f"{n},{n}@example.org" for n in range(3, 1000))).failures
    lake.update()
    lake.require_equal(*LAYERS)
    assert not deliver(project, "3", "500,new@example.org").failures
    assert max(lake.update().values()) <= 210
    assert erase(project).left == []
    assert lake.holding(ANN) == []
    lake.require_equal(*LAYERS)


@pytest.mark.slow
def test_commands_run_the_flow_only_for_a_project_that_has_one(prefect, tmp_path):
    def runs():
        return prefect.post("/flow_runs/count", json={"flows": {"name": {"any_": ["lakehouse"]}}}).json()

    project, before = TestProject(tmp_path), runs()
    project.write("landing/1.csv", FILES["landing/1.csv"])
    project.configure(sources={"shop": {"url": "landing", "tables": {"people": {"files": "*.csv"}}}})
    assert "lakehouse" not in project.cli("run").stdout
    assert runs() == before
    project.cli("lakehouse", exits=2)
    lake = Lake(project)
    assert "Wrote 2 rows to the lakehouse, for raw_shop.people." in project.cli("run").stdout
    assert idle_report(project.settings, "lakehouse", {"check": True})
    shutil.rmtree(lake.root)
    assert not idle_report(project.settings, "lakehouse", {"check": True})
    assert "Wrote 2 rows" in project.cli("run").stdout
    assert "`raw_shop`.`people` using delta" in project.cli("lakehouse", "--sql", "main").stdout
    project.cli("unload", "shop", "1.csv", "--yes")
    assert lake.rows("raw_shop.people") == []


def test_an_excluded_table_is_left_out_with_its_history_and_deleted_if_it_was_written(project, change):
    for name in ("t", "t__history", "u"):
        change("create table {t} as select 1 as id", name=name)
    assert Lake(project, exclude=["RAW_X.T"]).update() == {"raw_x.u": 1}
    lake = Lake(project, exclude=["*.u"])
    assert lake.update() == {"raw_x.t": 1, "raw_x.t__history": 1}
    assert (lake.tables(), lake.status().lakehouse.tables) == (["raw_x.t", "raw_x.t__history"], 2)
