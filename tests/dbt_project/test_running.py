"""How dbt is run: where, with what, and what it leaves behind."""

import os
import shutil
from contextlib import contextmanager

import duckdb
import pytest
import yaml

from rowcall.core.relation import Relation
from rowcall.dbt_project.packages import needs_deps, packages_digest
from rowcall.dbt_project.project import DbtProject
from rowcall.warehouse.interface import WarehouseError
from tests.support.damage import damage_data
from tests.support.own_dbt import contents, write_files
from tests.support.project import TestProject

PROJECT = "name: shop\nprofile: shop\nmodels: {+materialized: table}\n"


def own(root, files, *, dbt=None, **warehouse):
    settings = {
        "targets": {"dev": {"warehouse": {"type": "duckdb", **warehouse}}},
        "dbt": {"path": "shop", **(dbt or {})},
    }
    write_files(root / "shop", {"dbt_project.yml": PROJECT, **files})
    return TestProject(write_files(root, {"rowcall.yml": yaml.safe_dump(settings)}))


@contextmanager
def session(project):
    """A write session, and a function that runs dbt under it."""
    dbt, warehouse = DbtProject.of(project.settings), project.warehouse
    dbt.write_profile(project.settings, warehouse.dbt_profile())
    with warehouse.write() as db:

        def run(*arguments):
            with warehouse.lend_to_dbt(db):
                dbt.install_packages()
                assert {str(result.status) for result in dbt.invoke(arguments).results} == {"success"}

        yield db, run


def test_dbt_runs_in_its_folder_with_its_vars_and_no_variable_sets_an_option(tmp_path):
    files = {
        "data/n.csv": "n\n1\n2\n",
        "models/numbers.sql": "{{ config(materialized='view') }} select n from 'data/n.csv'",
        "models/seen.sql": "select n, '{{ env_var('DBT_TARGET') }} {{ var('region') }}' as t from {{ ref('numbers') }}",
    }
    project = own(tmp_path, files, dbt={"vars": {"region": "eu"}})
    before, folder = contents(tmp_path / "shop"), os.getcwd()
    os.environ.update(
        DBT_EMPTY="true",
        DBT_TARGET="other",
        DBT_ENGINE_EXCLUDE_RESOURCE_TYPES="model",
        DBT_DEFER="true",
        DBT_RECORDER_MODE="replay",
        DBT_RECORDER_FILE_PATH="gone.json",
    )
    with session(project) as (_, run):
        run("build")
    assert project.rows("from seen order by n") == [(1, "other eu"), (2, "other eu")]
    assert project.value("select sum(n) from numbers") == 3
    assert (contents(tmp_path / "shop"), os.getcwd()) == (before, folder)


def test_dbt_shares_the_sessions_instance_but_not_its_limits(tmp_path):
    settings = "current_setting('memory_limit') as m, current_setting('preserve_insertion_order') as o"
    files = {
        "macros/start.sql": "{% macro start() %}{% do run_query(\"attach 'x.duckdb'; set threads=7\") %}{% endmacro %}",
        "models/a.sql": f"select {settings}",
        "models/b.sql": "{{ config(database='x') }} select current_setting('threads') as n",
    }
    project = own(tmp_path, files)
    with session(project) as (db, run):
        whole = db.value("select current_setting('memory_limit')")
        db.execute("set memory_limit = '100MB'")
        run("run-operation", "start")
        db.execute("set memory_limit = '100MB'; set preserve_insertion_order = false")
        run("run")
        [(memory, keeps_order)] = db.rows("from a")
        assert keeps_order
        assert float(memory.split()[0]) == pytest.approx(float(whole.split()[0]), abs=0.2)
        assert db.rows("from x.main.b") == [(7,)]
    with duckdb.connect(tmp_path / "shop/x.duckdb", read_only=True) as released:
        assert released.sql("from b").fetchall() == [(7,)]
    assert project.value("select count(*) from duckdb_databases() where database_name = 'x'") == 0


def test_the_profiles_other_settings_reach_dbt_and_the_session_and_no_secret_reaches_a_file(tmp_path):
    plugin = (
        "from dbt.adapters.duckdb.plugins import BasePlugin\n"
        "class Plugin(BasePlugin):\n"
        "    def initialize(self, config): self.word = config['word']\n"
        "    def configure_connection(self, c): c.execute(f\"create macro word() as '{self.word}'\")\n"
    )
    files = {
        "lib/words.py": plugin,
        "models/day.sql": "{{ config(materialized='view') }} select timestamptz '2024-01-01 20:00+00'::date as d",
        "models/copy.sql": "{{ config(database='side') }} select d::text as d, word() as w from {{ ref('day') }}",
    }
    profile = {
        "settings": {"TimeZone": "Asia/Tokyo"},
        "config_options": {"default_order": "desc"},
        "attach": [{"path": "side.duckdb"}],
        "module_paths": ["lib"],
        "plugins": [{"module": "words", "config": {"word": "hunter2"}}],
    }
    project = own(tmp_path, files, profile=profile)
    with session(project) as (db, run):
        assert db.value("select current_setting('TimeZone')") == "UTC"
        assert db.value("select current_setting('autoinstall_known_extensions')")
        run("run")
        assert db.rows("from side.copy") == [("2024-01-02", "hunter2")]
        assert db.value("select d::text from day") == "2024-01-02"
        db.execute("drop macro word")
    assert "hunter2" not in (tmp_path / ".rowcall/dbt/dev/profiles.yml").read_text()
    assert not (tmp_path / "shop/lib/__pycache__").exists()
    both = project.warehouse.query("select day.d::text = copy.d as same from day, side.copy")
    assert both.to_pylist() == [{"same": True}]


def test_a_profile_that_cannot_be_applied_is_a_message_and_leaves_the_file_free(tmp_path):
    project = own(tmp_path, {}, profile={"attach": [{"path": "gone.duckdb", "read_only": True}]})
    with pytest.raises(WarehouseError, match=r"`profile` in rowcall\.yml cannot be applied"):
        project.value("select 1")
    duckdb.connect(tmp_path / ".rowcall/warehouse.duckdb", read_only=True).close()


def test_a_file_may_have_the_name_of_a_schema(tmp_path):
    files = {
        "models/sources.yml": "sources: [{name: shop, schema: shop, tables: [{name: a}, {name: b}]}]",
        "models/joined.sql": "select id from {{ source('shop', 'a') }} join {{ source('shop', 'b') }} using (id)",
    }
    project = own(tmp_path, files, path="shop/shop.duckdb", schema="shop")
    tables = {name: {"files": "*.csv", "key": ["id"]} for name in "ab"}
    project.configure(sources={"shop": {"url": "landing", "schema": "shop", "tables": tables}})
    project.write("landing/1.csv", "id\n1\n")
    assert not project.load("shop").failures and not project.build().failures
    project.rows("create table shop.shop.big as select random() as n from range(200000)")
    damage_data(project, "shop.shop.big")
    assert set(project.warehouse.salvage(lambda db, found: None).lost) == {Relation("shop", "big")}
    assert project.rows("from shop.shop.joined") == [("1",)]


def test_the_digest_follows_what_dbt_reads_and_nothing_else(tmp_path):
    folders = "model-paths: [sql, ../common]\npackages-install-path: \"{{ env_var('PACKAGES', 'vendor') }}\"\n"
    files = {"dbt_project.yml": PROJECT + folders, "vendor/p/dbt_project.yml": "name: p"}
    project = own(tmp_path, files)
    seen = {DbtProject.of(project.settings).digest()}

    def changes(name):
        write_files(tmp_path / "shop", {name: "a: 1"})
        count = len(seen)
        seen.add(DbtProject.of(project.settings).digest())
        return len(seen) > count

    unread = ["w.duckdb", "sql/w.duckdb", "rowcall.yml", "flows/a.py", "venv/a.py", "target/a.sql", "models/a.sql"]
    assert not list(filter(changes, [*unread, "README.md", "profiles.yml", "vendor/p/integration_tests/a.sql"]))
    read = ["sql/a.sql", "../common/b.yml", "seeds/a.csv", "macros/a.sql", "selectors.yml", "vendor/p/models/a.sql"]
    assert list(filter(changes, read)) == read
    for settings in ({"dbt": {"vars": {"a": 1}}}, {"schema": "other"}, {"profile": {"external_root": "out"}}):
        assert DbtProject.of(own(tmp_path, files, **settings).settings).digest() not in seen


def test_packages_are_installed_only_when_they_are_missing_or_out_of_date(tmp_path):
    for name in "pq":
        write_files(tmp_path / name, {"dbt_project.yml": f"name: {name}"})
    project = own(tmp_path, {"packages.yml": "packages: [{local: ../p}]"})
    dbt, installed = DbtProject.of(project.settings), tmp_path / "shop/dbt_packages"
    dbt.write_profile(project.settings, project.warehouse.dbt_profile())
    dbt.install_packages()
    assert os.listdir(installed) == ["p"]
    assert not needs_deps(dbt.files, None)
    assert not needs_deps(dbt.files, digest := packages_digest(dbt.files))

    project.write("shop/packages.yml", "packages: [{local: ../q}]")
    assert needs_deps(dbt.files, None)
    dbt.invoke(["deps"])  # As the user might.
    assert not needs_deps(dbt.files, digest)
    shutil.rmtree(installed)
    dbt.install_packages()
    assert os.listdir(installed) == ["q"]

    digest = packages_digest(dbt.files)
    project.write("shop/package-lock.yml", "packages: [{local: ../q, name: q, version: newer}]")
    os.utime(installed, (0, 0))
    assert needs_deps(dbt.files, digest)
