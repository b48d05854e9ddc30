"""Signing in, errors, the row digest, and what a build costs."""

import inspect
import pkgutil

import pytest

from rowcall.core.errors import SettingsError
from rowcall.dbt_project.internals import RELIED_ON
from rowcall.warehouse.interface import WarehouseError
from tests.databricks.stand_in.endpoint import CLIENT_ID, CLIENT_SECRET
from tests.support.statement_counts import LIMITS, count_small_tables

pytestmark = pytest.mark.databricks


def with_settings(project, workspace, **changes):
    project.configure(targets={"local": {"warehouse": workspace.settings | changes}})
    return project


@pytest.mark.parametrize("name", [name for name in RELIED_ON if ".databricks." in name])
def test_what_is_relied_on_in_dbt_databricks_is_there(name):
    assert ", ".join(inspect.signature(pkgutil.resolve_name(name)).parameters) == RELIED_ON[name]


def test_a_service_principal_builds_and_no_secret_is_written_or_shown(project, workspace, stand_in):
    with_settings(project, workspace, token="", client_id=CLIENT_ID, client_secret=CLIENT_SECRET)
    project.write("dbt/models/marts/m/one.sql", "select 1 as n")
    assert not project.build().failures
    assert workspace.rows("select n from m.one") == [(1,)]
    written = (path.read_bytes() for path in project.root.rglob("*") if path.is_file() and path.name != "rowcall.yml")
    assert not any(CLIENT_SECRET.encode() in content for content in written)

    wrong = {
        "Cannot sign in": {"token": "", "client_id": CLIENT_ID, "client_secret": "dose-wrong"},
        "does not accept the credentials": {"token": "dapi-wrong"},
        "No schema can be created": {"catalog": "nowhere", "path": "other.duckdb"},
    }
    for expected, changes in wrong.items():
        [problem] = with_settings(project, workspace, **changes).warehouse.check()
        assert expected in problem and "-wrong" not in problem.detail


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"token": ""}, "give a `token`"),
        ({"catalog": "hive_metastore"}, "Unity Catalog"),
        ({"host": "http://workspace.invalid"}, "in the clear"),
    ],
)
def test_settings_that_cannot_work_are_refused(project, workspace, changes, expected):
    with pytest.raises(SettingsError, match=expected):
        _ = with_settings(project, workspace, **changes).settings


def test_an_error_names_its_class_and_no_value(project, workspace):
    with with_settings(project, workspace).warehouse.read() as db, pytest.raises(WarehouseError) as caught:
        db.rows(f"describe table extended {workspace.catalog}.nowhere.ann_smith as json")
    assert "ann_smith" not in str(caught.value) and "ann_smith" in caught.value.detail


def test_rows_that_a_reader_can_tell_apart_have_other_checksums(project, workspace):
    kinds = [
        ["'a', 'bc'", "'ab', 'c'", "'', 'abc'", "cast(null as string), 'abc'", "'-', 'abc'", "'A', 'bc'"],
        ["0.1d + 0.2d, 1", "0.3d, 1", "0.0d, 1", "double('-0.0'), 1"],
        ["array(1, null), 1", "array(null, 1), 1", "array(1), 1"],
        [f"array(timestamp '2024-01-01 00:00:00.00000{n}'), 1" for n in (1, 2)],
        [f"timestamp '2024-01-01 00:00:00.00000{n}', x'0{m}'" for n, m in ((1, 0), (2, 0), (1, 1))],
    ]
    text = "it's \\ ${x} \n"
    with with_settings(project, workspace).warehouse.read() as db:
        for rows in kinds:
            checksums = [
                db.checksum(f"(select * from (select {row}) as given (a, b)) as t") for row in [*rows, rows[0]]
            ]
            assert len(set(checksums)) == len(rows) and checksums[0] == checksums[-1]
        assert db.value(f"select {db.literal(text)}") == text


def test_the_statements_stay_within_the_limits_that_snowflake_has(workspace, stand_in, tmp_path):
    counts = count_small_tables(tmp_path / "shop", workspace)
    assert {work: found for work, found in counts.items() if found > LIMITS[work]} == {}
