"""The chinook pipeline, from Postgres to its published marts."""

import os
import shutil
from contextlib import ExitStack
from decimal import Decimal

import psycopg
import pytest

from rowcall.demo import chinook
from rowcall.demo.example import Workspace
from rowcall.scaffold.template import template_root
from rowcall.scaffold.upgrade import upgrade_project
from rowcall.sources.postgres.status import slot_statuses
from tests.support.chinook import MARTS, check_first_build, check_history, check_two_prices, run
from tests.support.postgres import sync
from tests.support.project import DATA, TestProject, needs_data
from tests.support.released import released  # noqa: F401

RELEASED_RUN = """
from rowcall.config.read import read_project
from rowcall.postgres.sync import sync_source
from rowcall.transform.build import build
assert not sync_source(read_project(), "chinook").failures and not build(read_project()).failures
"""


@needs_data
@pytest.mark.slow
def test_the_real_store_through_changes(postgres, tmp_path):
    chinook.fill_store(postgres.url, DATA / chinook.SCRIPT)
    os.environ["CHINOOK_URL"] = postgres.url
    project = TestProject(tmp_path, examples=True)
    run(project)
    assert project.rows("select count(*), sum(line_total) from chinook.fct_invoice_lines") == [
        (2240, Decimal("2328.60"))
    ]
    check_first_build(project, postgres)
    check_history(project, postgres)
    check_two_prices(project, postgres)


@pytest.mark.slow
def test_two_demos_in_one_folder_keep_history_and_equal_their_full_refresh(tmp_path):
    project = TestProject(tmp_path / "demo", examples=True)
    with ExitStack() as stack:
        example = chinook.prepare(Workspace(project.root, tmp_path, None, stack))
        os.environ.update(example.environment)
        assert example.drip(3) == "an invoice and a new price"
        with psycopg.connect(os.environ["CHINOOK_URL"]) as store:
            store.execute("update album set artist_id = 9 where album_id = 1; update artist set name = 'Other'")
        run(project)
        assert len(project.rows(example.query)) == 1
    with ExitStack() as stack:
        os.environ.update(chinook.prepare(Workspace(project.root, tmp_path, None, stack)).environment)
        changed = {table.name for table in sync(project, "chinook").changed}
        tables = {"album", "artist", "track", "invoice", "invoice_line"}
        assert changed == tables | {f"{table}__history" for table in tables}
        assert not project.build().failures

    # The track, its album and both artists changed in one commit, which makes one version.
    versions = "select artist_name, is_current from chinook.dim_track where track_id = 3 order by start_timestamp"
    assert project.rows(versions) == [("Other", False), ("The Velvet Herons", True)]
    incremental = [project.rows(f"select * from chinook.{mart} order by all") for mart in MARTS]
    assert not project.build(full_refresh=True).failures
    assert [project.rows(f"select * from chinook.{mart} order by all") for mart in MARTS] == incremental
    del os.environ["CHINOOK_URL"]
    with project.warehouse.read() as db:
        assert slot_statuses(db, project.settings) == []


@pytest.mark.slow
def test_the_history_that_the_last_release_kept_stays_under_the_new_models(released, postgres, tmp_path):  # noqa: F811
    chinook.fill_store(postgres.url)
    os.environ["CHINOOK_URL"] = postgres.url
    released.python("from rowcall.cli.app import app; app(['init', 'store'])", tmp_path)
    project = TestProject(tmp_path / "store")
    for change in ("select", "update track set unit_price = 3 where track_id < 4", "update artist set name = 'Other'"):
        postgres.run(change)
        released.python(RELEASED_RUN, project.root)
    before = [project.rows(f"select * from chinook.{mart} order by all") for mart in MARTS]
    assert project.value("select count(*) from chinook.dim_track where track_id = 2") == 3

    upgrade_project(project.root)
    shutil.copytree(template_root() / "dbt", project.root / "dbt", dirs_exist_ok=True)
    project.configure(sources={"chinook": {"url": postgres.url, "history": True}})
    run(project)
    assert [project.rows(f"select * from chinook.{mart} order by all") for mart in MARTS] == before
    check_two_prices(project, postgres)
    assert project.value("select count(*) from chinook.dim_track where track_id = 2") == 5


def test_without_postgres_the_demo_leaves_the_source_off(tmp_path, monkeypatch):
    monkeypatch.setattr(chinook, "find_postgres", lambda: None)
    example = chinook.prepare(Workspace(tmp_path, tmp_path, None, ExitStack()))
    assert "not installed" in example.description
    assert example.environment == {"CHINOOK_URL": ""}
