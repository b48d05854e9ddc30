"""A warehouse that 0.1.0's own code made opens whole: nothing is lost, loaded again or paid for again."""

import pytest

from rowcall.core.errors import RowcallError
from rowcall.enrich.run import run_enrichment
from rowcall.ledger.format import FORMAT_VERSION
from rowcall.sources.postgres.sync import sync_source
from tests.support.llm import model_server
from tests.support.postgres import Backup, new_database, sync

pytestmark = pytest.mark.extended
RUN = """
from rowcall.config.read import read_project
from rowcall.enrich.run import run_enrichment
from rowcall.files.load import load_files
from rowcall.postgres.sync import sync_source
from rowcall.transform.build import build

def run():
    assert not sync_source(project, "app").failures
    load_files(project, "shop")
    assert not build(project).failures
    assert not run_enrichment(project, "label").problem

project = read_project()
run()
import psycopg
with psycopg.connect(project.sources["app"].url.get_secret_value()) as connection:
    connection.execute("update users set plan = 'gold' where id = 1; delete from users where id = 3")
run()
"""
SYNC = """
from rowcall.config.read import read_project
from rowcall.postgres.sync import sync_source
assert not sync_source(read_project(), "app").failures
"""
FILES = {
    "landing/orders/dt=2024-01-01/a.csv": "id;note;total\n1;late;1,50\n2;broken;x\n3;fine;2\n",
    "landing/orders/dt=2024-01-02/a.csv": "id;note;total\n1;very late;1,75\n",
    "landing/orders/dt=2024-01-03/refused.csv": "id;note;total\nx;y;z\n",
    "landing/clicks.jsonl": '{"page": "a"}\n{"page": "a"}\n',
    "landing/stock-1.csv": "item\nold\n",
    "landing/stock-2.csv": "item\nnut\nnut\n",
    "dbt/models/sources.yml": "sources: [{name: app, schema: raw_app, tables: [{name: users}]}]",
    "dbt/snapshots/snap_users.sql": """{% snapshot snap_users %}
        {{ config(unique_key='id', strategy='check', check_cols=['plan'], hard_deletes='invalidate') }}
        select id, plan from {{ source('app', 'users') }} where not _fivetran_deleted {% endsnapshot %}""",
    "dbt/models/marts/crm/plans.sql": "select id, plan from {{ ref('snap_users') }} where dbt_valid_to is null",
}
TABLES = {
    "orders": {
        "files": "orders/dt={dt}/*.csv",
        "key": "id",
        "columns": {"id": "integer", "total": "decimal(9,2)"},
        "decimal_mark": ",",
        "max_bad_rows": 0.5,
    },
    "clicks": {"files": "clicks.jsonl"},
    "stock": {"files": "stock-*.csv", "mode": "replace", "order_by": "path"},
}
KEPT_IN_THE_LEDGER = ("files", "quarantine", "loads", "answers", "calls", "source_tables")


def contents(project):
    with project.warehouse.read() as db:
        kept = [r for r in db.relations() if not r.schema.startswith("rowcall") or r.name in KEPT_IN_THE_LEDGER]
        tables = {str(r): db.arrow(f"select * from {db.name(r)}") for r in kept}
    tables["rowcall.files"] = tables["rowcall.files"].drop_columns(["checksum", "first_modified"])  # A load fills them.
    return {name: sorted(table.to_pylist(), key=repr) for name, table in tables.items()}


@pytest.mark.parametrize("kind", ["duckdb", pytest.param("snowflake", marks=pytest.mark.snowflake)])
def test_nothing_is_lost_loaded_again_or_paid_for_again(kind, released, postgres, tmp_path, request):
    postgres.run(
        """create type plan as enum ('free', 'gold'); create table users (id int primary key, plan plan, secret text);
        insert into users values (1, 'free'), (2, 'free'), (3, 'gold');
        create table visits (at date); insert into visits values ('infinity');
        create table parts (id int primary key) partition by list (id); create table rest partition of parts default"""
    )
    project = released.init(tmp_path / "project")
    for path, text in FILES.items():
        project.write(path, text)
    with model_server() as model:
        llm = {"provider": "openai", "base_url": model.url, "model": "tiny"}
        tables = {"users": {"exclude_columns": ["secret"]}, "visits": None, "parts": None}
        project.configure(
            targets={"local": {"warehouse": {"type": "duckdb"}, "llm": llm}},
            sources={"app": {"url": postgres.url, "tables": tables}, "shop": {"url": "landing", "tables": TABLES}},
            enrichments={"label": {"input": "raw_shop.orders", "complete": {"prompt": "{note}"}}},
        )
        if kind == "snowflake":
            request.getfixturevalue("snowflake").use(project)
        released.python(RUN, project.root)
        assert sorted(model.asked) == ["fine", "very late"]

        before = contents(project)
        assert project.value("select value from rowcall.state where name = 'format'") == str(FORMAT_VERSION)
        assert {name: len(rows) for name, rows in before.items() if not name.startswith("rowcall.")} == {
            "raw_app.users": 3,
            "raw_app.visits": 1,
            "raw_app.parts": 0,
            "raw_shop.orders": 2,
            "raw_shop.clicks": 2,
            "raw_shop.stock": 2,
            "history.snap_users": 4,
            "marts.plans": 2,
            "crm.plans": 2,
            "enriched.label": 2,
        }
        assert [len(before[f"rowcall.{name}"]) for name in ("files", "quarantine", "answers")] == [6, 2, 2]

        synced, loaded = sync(project), project.load("shop")
        assert (synced.tables, synced.notes) == ((), ())
        assert [(load.rows_read, [r.is_new for r in load.refusals]) for load in loaded.tables] == [
            (0, [False]),
            (0, []),
            (0, []),
        ]
        built = project.build()
        # Nothing tells that a table is still as 0.1.0 built it, so each is built once more. History is taken over.
        assert (built.built, built.failures, built.warnings) == (("snap_users", "plans"), [], ())
        assert (run_enrichment(project.settings, "label").cache_hits, len(model.asked)) == (2, 2)
        assert contents(project) == before

    postgres.run("update users set plan = 'gold' where id = 2")
    assert [(load.rows_read, load.counts.updated) for load in sync(project).tables] == [(1, 1)]
    assert not project.build().failures
    assert project.value("select count(*) from history.snap_users") == 5


def synced_by_release(released, database, tmp_path):
    database.run("create table t (id int primary key); insert into t values (1)")
    project = released.init(tmp_path / "project")
    project.configure(sources={"app": {"url": database.url}})
    released.python(SYNC, project.root)
    return project


def test_another_database_is_noticed_at_the_first_sync(released, postgres, postgres_cluster, tmp_path):
    project = synced_by_release(released, postgres, tmp_path)
    with new_database(postgres_cluster) as other:
        other.run("create table t (id int primary key)")
        project.configure(sources={"app": {"url": other.url}})
        for _ in range(2):  # With the slot on that server, and without.
            with pytest.raises(RowcallError, match="--moved"):
                sync_source(project.settings, "app")
            postgres.run("select pg_drop_replication_slot(unnest(%s::name[]))", [postgres.slots()])
    project.configure(sources={"app": {"url": postgres.url}})
    assert "slot was gone" in sync(project).notes[0]


def test_a_restore_is_noticed_at_the_first_sync(released, own_postgres, tmp_path):
    project = synced_by_release(released, own_postgres, tmp_path)
    backup = Backup(own_postgres)
    own_postgres.run("insert into t values (2)")
    released.python(SYNC, project.root)
    backup.restore()
    own_postgres.run("insert into t values (3); select pg_switch_wal()")
    sync(project)
    assert project.rows("select id from raw_app.t where not _fivetran_deleted order by id") == [(1,), (3,)]
