"""A user's SQL means in Rowcall's session what it means in dbt's, and Rowcall's own means the same in any session."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest

from rowcall.operations.drift import request_comparison
from rowcall.operations.query import run_query
from rowcall.warehouse.spool import Spool
from rowcall.warehouse.table_diff import TableDiff

pytestmark = pytest.mark.snowflake

TIME, INSTANT = (
    "to_timestamp_ntz('2024-01-02 03:04:05.678901', 'AUTO')",
    "to_timestamp_tz('2024-01-02 03:04:05Z', 'AUTO')",
)
ROWS = f"(select 1 as id, {TIME} as made_at, {INSTANT} as paid_at) as given"
KEYED = f"select id, cast(made_at as varchar) as time_key, cast(cast(paid_at as date) as varchar) as day from {ROWS}"
AS_THE_ACCOUNT_HAS_IT = [(1, "2024-01-02 03:04:05.678", "2024-01-01")]


@pytest.mark.extended
def test_copied_views_the_drift_check_and_deferred_hooks_work_as_in_dbts_session(project, snowflake):
    hook = "create or replace table paid_copy as select * from {{ this }}"
    snowflake.use(project).write("dbt/models/staging/stg_paid.sql", KEYED)
    project.write(
        "dbt/models/marts/shop/copied.sql",
        "{{ config(materialized='view') }} select * from {{ ref('stg_paid') }}",
    )
    project.write(
        "dbt/models/marts/shop/paid.sql",
        f"{{{{ config(materialized='incremental', unique_key='id', post_hook={hook!r}) }}}} {KEYED}",
    )
    assert not project.build().failures
    assert request_comparison(project.settings, of_every_model=True)
    assert project.build().findings == ()
    for table in ("shop.copied", "shop.paid", "staging.paid_copy"):
        assert project.rows(f"select * from {table}") == AS_THE_ACCOUNT_HAS_IT
    for query in ("select * from paid_copy", KEYED):
        assert [tuple(row.values()) for row in run_query(project.settings, query).to_pylist()] == AS_THE_ACCOUNT_HAS_IT


@pytest.mark.extended
def test_a_view_calls_the_function_of_its_own_schema(project, snowflake):
    with snowflake.use(project).warehouse.write() as db:
        for schema, factor in (("public", 100), ("reports", 2)):
            db.ddl(f"create schema if not exists {schema}")
            db.ddl(f"create function {schema}.scaled(n int) returns int as $$n * {factor}$$")
    project.write("dbt/models/base.sql", "{{ config(materialized='ephemeral') }} select scaled(1) as n")
    project.write(
        "dbt/models/doubled.sql", "{{ config(schema='reports') }} select scaled(n) as n from {{ ref('base') }}"
    )
    project.write(
        "dbt/models/stored.sql",
        "{{ config(materialized='table', schema='reports') }} select n from {{ ref('doubled') }}",
    )
    assert not project.build().failures
    assert project.rows("select n from reports.doubled union all select n from reports.stored") == [(4,), (4,)]


def test_the_session_returns_to_dbts_schema_only_once_it_has_left_it(project, snowflake):
    with snowflake.use(project).warehouse.write() as db:
        db.ddl("create schema staging")
        db.ddl("create schema other")
        snowflake.statements()
        db.enter_dbt_schema()
        db.enter_dbt_schema()
        assert len(snowflake.statements()) == 1
        db.ddl("create table t as select 1 as n")
        assert db.rows("select n from staging.t") == [(1,)]


def test_rowcalls_own_conversions_ignore_the_accounts_formats_and_zone(project, snowflake):
    odd = {"DATE": "DD/MM/YYYY", "TIME": "HH24", "TIMESTAMP": "DD/MM/YYYY", "TIMESTAMP_NTZ": "DD", "TIMESTAMP_TZ": "DD"}
    formats = {f"{kind}_{way}_FORMAT": format for kind, format in odd.items() for way in ("INPUT", "OUTPUT")}
    snowflake.set_parameters(TIMEZONE="Asia/Tokyo", **formats)
    texts = {"date": "2024-01-02", "time": "03:04:05.678901", "timestamp": "2024-01-02 03:04:05.678901"}
    instant = datetime(2024, 1, 2, 3, 4, 5, 678901, UTC)
    with snowflake.use(project).warehouse.write() as db:
        for kind, text in texts.items():
            for value in (db.cast(f"'{text}'", kind), db.cast("v", kind, or_null=True)):
                assert db.value(f"select {db.as_text(value, kind)} from (select '{text}' as v)") == text
        for text in (texts["timestamp"], "2024-01-02 05:04:05.678901+02:00"):
            assert (
                db.value(f"select {db.cast('v', 'timestamptz', or_null=True)} from (select '{text}' as v)") == instant
            )
        with db.temp_table(Spool(pa.table({"v": [instant]})), {"v": "timestamptz"}) as rows:
            found = db.rows(f"select v, {db.exact_text('v', 'timestamptz')}, {db.in_utc('v')} from {rows}")
        assert found == [(instant, "2024-01-02 03:04:05.678901+00", instant.replace(tzinfo=None))]


def test_rows_with_a_geography_are_compared_without_hashing_it(project, snowflake, monkeypatch):
    """HASH and HASH_AGG refuse the type. The emulator lacks it, so a text stands in."""
    monkeypatch.setattr("rowcall.warehouse.snowflake.dialect.result_type", lambda *_: "GEOGRAPHY")
    snowflake.rewrite(r"st_asewkb\(", "upper(")
    with snowflake.use(project).warehouse.read() as db:
        snowflake.fail(r"\bhash(_agg)?\(", 1044, "Invalid argument types")
        old, new = (f"select 'point(1 1)' as place union all select '{at}'" for at in ("POINT(2 2)", "point(2 2)"))
        assert TableDiff(db, old, new, ["place"]).counts() == (0, 0, 0)
        assert TableDiff(db, old, new.replace("1 1", "3 3"), ["place"]).counts() == (1, 1, 0)
