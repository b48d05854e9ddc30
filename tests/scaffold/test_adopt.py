"""`rowcall init --dbt`."""

import os
import subprocess

import pytest
import yaml

from rowcall.config.read import read_project
from rowcall.core.errors import SettingsError
from rowcall.operations.check import run_checks
from rowcall.scaffold.adopt import adopt_project
from rowcall.scaffold.upgrade import upgrade_project
from tests.support.own_dbt import contents, plain_dbt, write_files
from tests.support.project import TestProject, rowcall

DEV = {"type": "duckdb", "path": "shop.duckdb"}
SNOWFLAKE = {"type": "snowflake", "account": "a", "user": "u", "database": "d", "schema": "s"}
PASSWORD = "it's a \\ $ecret ${X} #1"


def shop(tmp_path, files=None, target="dev", **outputs):
    profile = yaml.safe_dump({"shop": {"target": target, "outputs": outputs or {"dev": DEV}}})
    own = {"dbt_project.yml": "name: shop\nprofile: shop\n", "profiles.yml": profile, ".gitignore": "*.duckdb\n"}
    return write_files(tmp_path / "shop", own | (files or {}))


def git_would_add(folder):
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    listing = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], cwd=folder, text=True)
    return {name: (folder / name).read_text(errors="replace") for name in listing.splitlines()}


def test_a_project_that_plain_dbt_built_is_adopted_from_inside_and_its_files_stay_as_they_are(tmp_path):
    files = {
        "models/where.sql": "{{ config(materialized='table', alias='here') }}"
        "select '{{ target.name }} {{ target.database }} {{ target.schema }}' as target",
        "models/live.sql": "select * from {{ source('side', 't') }}",
        "models/sources.yml": "sources: [{name: side, database: side, schema: main, tables: [{name: t}]}]",
        "macros/go.sql": "{% macro go() %}{% do run_query('create table side.t as select 1 as n') %}{% endmacro %}",
    }
    output = DEV | {"schema": "shop", "threads": 3, "attach": [{"path": "side.duckdb"}]}
    folder = shop(tmp_path, files, "home", ci=DEV | {"path": "ci.duckdb"}, home=output)
    plain_dbt(folder, "run-operation", "go")
    plain_dbt(folder, "build")
    artifacts = ["target/manifest.json", "target/run_results.json"]  # Each build writes them, as dbt does.
    before = contents(folder, but=["shop.duckdb", "side.duckdb", *artifacts])

    said = rowcall("init", ".", "--dbt", ".", cwd=folder).stdout
    assert (
        "Its targets: home, ci" in said and "shop: 1 table, 1 view" in said and "shop.live: a view that reads" in said
    )
    project = TestProject(folder)
    assert not project.build().failures
    assert project.rows("select target, n from shop.shop.here, shop.shop.live") == [("home shop shop", 1)]
    assert project.settings.warehouse.threads == 3
    assert contents(folder).items() >= before.items()
    assert {name for name in git_would_add(folder) if name.startswith((".rowcall", "shop."))} == {".rowcall/.gitignore"}


@pytest.mark.parametrize("place", ["rowcall", "shop/rowcall", "."])
def test_check_and_upgrade_put_nothing_into_the_dbt_folder(tmp_path, place):
    folder = shop(tmp_path, {"models/a.sql": "select 1 as n", "macros/a.sql": ""}).rename(tmp_path / "dbt")
    root = tmp_path / place.replace("shop", "dbt")
    before = contents(folder)
    adopt_project(root, folder)
    (root / "rowcall.version.json").unlink()  # As if an earlier release had made it.
    upgrade_project(root)
    assert [result.problems for result in run_checks(read_project(start=root))] == [[]] * 3
    assert contents(folder, but=["rowcall/", "shop.duckdb"]) == before
    assert (folder / "shop.duckdb").is_file()


def test_no_secret_reaches_a_file_that_git_would_add_and_each_is_read_back(tmp_path):
    duck = {
        "secrets": [{"type": "s3", "key_id": "SECRET1", "secret": "{{ env_var('S3', 'SECRET2') }}", "region": "eu"}],
        "settings": {"s3_secret_access_key": "SECRET3", "TimeZone": "{{ env_var('ZONE', 'Europe/Oslo') }}"},
        "attach": [
            {"path": "postgresql://u:SECRET4@h/d", "alias": "a"},
            {"path": "host=h password=SECRET5 user={{ env_var('WHO', 'u') }}", "alias": "b"},
            {"path": "host=h password={{ env_var('PG') }}", "read_only": "{{ env_var('RO', 'True') | as_bool }}"},
        ],
        "plugins": [{"module": "gsheet", "config": {"method": "SECRET6"}}],
    }
    snow = {"password": PASSWORD, "oauth_client_secret": "{{ 'secret7' | upper }}", "query_tag": "team", "role": "r"}
    folder = shop(tmp_path, dev=DEV | duck, prod=SNOWFLAKE | snow | {"threads": "{{ env_var('N', 8) | as_number }}"})
    adopt_project(root := tmp_path / "rowcall", folder)
    committed = "".join(git_would_add(root).values())
    assert "$ecret" not in committed and not [n for n in range(1, 8) if f"SECRET{n}" in committed]
    assert (root / ".rowcall/secrets.env").stat().st_mode & 0o77 == 0

    os.environ.update(PG="later", ZONE="UTC")
    duck["secrets"][0]["secret"], duck["settings"]["TimeZone"] = "SECRET2", "UTC"
    duck["attach"][1]["path"] = "host=h password=SECRET5 user=u"
    duck["attach"][2] = {"path": "host=h password=later", "read_only": True}
    assert read_project(start=root).warehouse.profile == duck
    prod = read_project("prod", root).warehouse
    assert (prod.password.get_secret_value(), prod.role, prod.threads, prod.schema_name) == (PASSWORD, "r", 8, "s")
    assert prod.profile == {"oauth_client_secret": "SECRET7", "query_tag": "team"}


@pytest.mark.parametrize("given", ["data/w.duckdb", "{}/elsewhere.duckdb"])
def test_a_path_in_a_variable_starts_at_the_dbt_project(tmp_path, given):
    folder = shop(tmp_path, dev=DEV | {"path": "{{ env_var('FILE', 'w.duckdb') }}"})
    adopt_project(tmp_path / "rowcall", folder)
    os.environ["FILE"] = given.format(tmp_path)
    assert TestProject(tmp_path / "rowcall").warehouse.path.resolve() == folder / os.environ["FILE"]


def test_the_profile_is_found_as_dbt_finds_it(tmp_path):
    folder = shop(tmp_path, dev=DEV, other=DEV, memory={"type": "duckdb"}, pg={"type": "postgres"})
    os.environ["HOME"] = str(tmp_path / "home")
    (tmp_path / "home/.dbt").mkdir(parents=True)
    (folder / "profiles.yml").rename(tmp_path / "home/.dbt/profiles.yml")
    os.environ["DBT_TARGET"] = "other"
    adoption = adopt_project(tmp_path / "a", folder)
    assert list(adoption.targets) == ["other", "dev"]
    assert [words in " ".join(adoption.notes) for words in ("in memory", "is postgres", "same database")] == [True] * 3
    os.environ["DBT_PROFILES_DIR"] = str(tmp_path)
    with pytest.raises(SettingsError, match="`--profiles-dir`"):
        adopt_project(tmp_path / "b", folder)


@pytest.mark.parametrize(
    ("output", "place", "message"),
    [
        ({"type": "bigquery"}, "new", "its type is bigquery, and Rowcall works with DuckDB, Snowflake and Databricks"),
        ({"type": "duckdb", "path": ":memory:"}, "new", "in memory"),
        ({"type": "duckdb", "path": "md:shop?motherduck_token=hunter2"}, "new", "no DuckDB file on this machine"),
        (DEV | {"path": "rowcall.duckdb"}, "new", "rename the file"),
        (SNOWFLAKE | {"schema": None}, "new", "it has no schema"),
        (DEV, "shop/models/rowcall", "would take Rowcall's files"),
        (DEV, "shop", "prefect.yaml exists already"),
    ],
)
def test_what_cannot_be_adopted_is_refused_before_anything_is_written(tmp_path, output, place, message):
    folder = shop(tmp_path, {"prefect.yaml": "theirs"}, dev=output)
    before = contents(tmp_path)
    with pytest.raises(SettingsError, match=message) as raised:
        adopt_project(tmp_path / place, folder)
    assert "hunter2" not in str(raised.value) and contents(tmp_path) == before


def test_a_project_that_does_not_parse_yet_is_set_up_all_the_same(tmp_path):
    folder = shop(tmp_path, {"models/a.sql": "select * from {{ ref('b') }}"})
    said = rowcall("init", "rowcall", "--dbt", "shop", cwd=tmp_path).stdout
    assert "The set-up is complete" in said and "depends on a node named 'b'" in " ".join(said.split())
    write_files(folder, {"models/b.sql": "select 1 as n"})
    assert TestProject(tmp_path / "rowcall").build().built == ("b", "a")
