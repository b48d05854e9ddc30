import os

import pytest

from rowcall.config.read import read_project
from rowcall.core.errors import SettingsError
from rowcall.core.names import snake_case

TARGETS = "targets:\n  local: {warehouse: {type: duckdb}}\n"


def read(tmp_path, text, target=None):
    (tmp_path / "rowcall.yml").write_text(text)
    return read_project(target, tmp_path)


def table(settings):
    return f"{TARGETS}sources:\n  shop:\n    url: landing\n    tables:\n      t: {{files: '*.csv', {settings}}}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table("mod: merge"), "sources.shop.tables.t.mod: unknown setting"),
        (table("mode: merge"), "sources.shop.tables.t: mode: merge needs a key"),
        (table("columns: {a: int}"), "sources.shop.tables.t.columns.a: not a column type"),
        (table("columns: {a: decimal(10,2)}"), 'in quotes: "decimal(10,2)"'),
        (table("columns: {movieId: text, movie_id: text}"), "would both become movie_id"),
        (table("max_bad_rows: 5"), "sources.shop.tables.t.max_bad_rows"),
        (table("expect_every: 5"), "with its unit"),
        (table("files: again"), "line 7, column 27: this key appears twice"),
        (table("sheet: '${NOT_SET}'"), "sources.shop.tables.t.sheet: NOT_SET is not set"),
        (TARGETS.replace("duckdb}", "duckdb, file: x}"), "targets.local.warehouse.file: unknown setting"),
        (TARGETS + "sources: {db: {url: 'postgresql://u:hunter2@h/d', schema: a.b}}", "sources.db.schema"),
        (table("").replace("    url", "    schema: Rowcall\n    url"), "sources.shop.schema: this schema is kept"),
        (table("").replace("    url", "    schema: staging\n    url"), "sources.shop.schema: dbt builds there"),
        (TARGETS + "sources: {db: {url: 'mysql://u:hunter2@h/d'}}", "sources.db.url: use s3://"),
        (TARGETS + "sources: {db: {url: 'postgresql://u:hunter2@h/d' x}}", "line 3"),
        (TARGETS + "pipelines: {main: {select: a}}", "pipelines.main: `main` holds the models that are in no"),
        (TARGETS + "pipelines: {sales: {select: ' '}}", "pipelines.sales.select"),
        (TARGETS.replace("}}", "}, keep_publications: 0}"), "targets.local.keep_publications"),
        (TARGETS.replace("duckdb}", "duckdb, threads: 0}"), "targets.local.warehouse.threads"),
        (TARGETS.replace("duckdb", "snowflake, database: d, warehouse: w") + "dbt: {path: .}", "schema: this setting"),
        ("", "targets: name at least one"),
    ],
)
def test_a_mistake_is_named_by_its_place_and_never_by_its_value(tmp_path, text, message):
    with pytest.raises(SettingsError) as error:
        read(tmp_path, text)
    assert message in str(error.value)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("dbt", "folder", "has_rowcall_layout", "schema"),
    [
        ("", "dbt", True, "staging"),
        ("{vars: {region: eu}}", "dbt", True, "staging"),
        ("{path: dbt}", "dbt", False, "main"),
        ("{layout: own}", "dbt", False, "main"),
        ("{path: ../shop, layout: rowcall}", "../shop", True, "staging"),
    ],
)
def test_a_dbt_project_that_is_named_has_a_layout_of_its_own(tmp_path, dbt, folder, has_rowcall_layout, schema):
    project = read(tmp_path, f"{TARGETS}dbt: {dbt}")
    assert project.dbt_dir == (tmp_path / folder).resolve()
    assert project.has_rowcall_layout is has_rowcall_layout
    assert project.warehouse.schema_name == schema


def test_a_list_of_selectors_is_their_union(tmp_path):
    finance = read(tmp_path, TARGETS + "pipelines: {finance: {select: ['tag:a', +b]}}").pipelines["finance"]
    assert (finance.select, finance.exclude) == ("tag:a +b", "")


def test_the_environment_overrules_dotenv_which_overrules_a_default(tmp_path):
    (tmp_path / ".env").write_text("FIRST=dotenv\nSECOND=dotenv\n")
    os.environ["FIRST"] = "environment"
    text = table("").replace("landing", "${FIRST:-x}/${SECOND:-x}/${THIRD:-default}")
    assert read(tmp_path, text).sources["shop"].url == "environment/dotenv/default"


def test_a_target_overrides_a_source_and_needs_its_variables_only_when_chosen(tmp_path):
    prod = "  prod: {warehouse: {type: duckdb}, sources: {shop: {url: '${LIVE}', tables: {t: {key: id}}}}}\n"
    text = table("").replace("sources:\n", prod + "sources:\n")
    assert read(tmp_path, text).sources["shop"].tables["t"].mode == "append"
    with pytest.raises(SettingsError, match="LIVE is not set"):
        read(tmp_path, text, "prod")
    os.environ["LIVE"] = "s3://live"
    shop = read(tmp_path, text, "prod").sources["shop"]
    assert (shop.kind, shop.tables["t"].mode) == ("s3", "merge")


@pytest.mark.parametrize(
    ("name", "snake"),
    [
        ("movieId", "movie_id"),
        (" Movie  ID ", "movie_id"),
        ("IMDBRating", "imdb_rating"),
        ("userIDs", "user_ids"),
        ("Star1", "star1"),
        ("Größe (cm)", "größe_cm"),
        ("_id", "_id"),
        ("_file", "file"),
    ],
)
def test_names_become_snake_case(name, snake):
    assert snake_case(name) == snake
