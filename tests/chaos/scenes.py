"""A small pipeline with history, fed by files, Postgres or a function, and all that can be seen of its outcome."""

import re
import shutil
from contextlib import contextmanager

import duckdb

from rowcall.operations.load import load
from rowcall.warehouse.duckdb.session import DuckDBSession
from rowcall.warehouse.local import local_session
from tests.support.lakehouse import Lake
from tests.support.postgres import new_database, sync
from tests.support.project import TestProject

MODELS = {
    "models/sources.yml": "sources: [{name: shop, schema: raw_shop, tables: [{name: items}, {name: events}]}]",
    "snapshots/snap_items.sql": """{% snapshot snap_items %}
        {{ config(unique_key='id', strategy='check', check_cols=['v'], hard_deletes='invalidate') }}
        select id, v from {{ source('shop', 'items') }} where not _fivetran_deleted {% endsnapshot %}""",
    "models/marts/out/items.sql": "select id, v from {{ ref('snap_items') }} where dbt_valid_to is null",
    "models/marts/out/events.sql": """
        {{ config(materialized='incremental', unique_key='id', incremental_strategy='delete+insert') }}
        select id, v, _fivetran_deleted as is_deleted, _fivetran_synced as synced_at
        from {{ source('shop', 'events') }} where {{ synced_since_last_build('_fivetran_synced') }}""",
}
CONTENTS = {
    "raw_shop.items": "id, v, _fivetran_deleted",
    "raw_shop.items__history": "id, v, _fivetran_active, _rowcall_inferred",
    "raw_shop.events": "id, v, _fivetran_deleted",
    "history.snap_items": "id, v, dbt_valid_to is null",
    "out.items": "id, v",
    "out.events": "id, v, is_deleted",
    "rowcall.quarantine": "file, line, reason",
    "rowcall.files": "file, status, rows_read, rows_loaded",
}
ROWS = 20_000


def digest(db, table, rows=None):
    return db.rows(f"select count(*), sum(hash({CONTENTS[table]})) from {rows or table}")


def in_lakehouse(project, tables):
    """By the files that each table's log names."""
    with local_session() as db:
        return [digest(db, table, f"read_parquet({Lake(project).delta(table).file_uris()})") for table in tables]


def outcome(project):
    """Sync times aside. The list of relations would show a scratch table that was left."""
    with project.warehouse.read() as db:
        relations = {re.sub(r"^(rowcall_kept\..*)_\d+$", r"\1", str(relation)) for relation in db.relations()}
        relations = {name for name in relations if not name.startswith("rowcall_overruled.")}  # Made when needed.
        found = {table: digest(db, table) for table in CONTENTS} | {"relations": relations}
    assert in_readers_file(project) == [found["out.items"], found["out.events"]]
    return found


def in_readers_file(project):
    with duckdb.connect(project.root / ".rowcall" / "warehouse-published.duckdb", read_only=True) as connection:
        return [digest(DuckDBSession(connection), table) for table in ("out.items", "out.events")]


def marts(project):
    with project.warehouse.read() as db:
        return [digest(db, table) for table in ("out.items", "out.events")]


def pipeline(root, source):
    project = TestProject(root)
    project.configure(sources={"shop": source})
    for path, text in MODELS.items():
        project.write(f"dbt/{path}", text)
    return project


def finish(project):
    """What the next `rowcall run` does."""
    if project.settings.sources["shop"].kind == "postgres":
        sync(project, "shop")
    else:
        assert not project.load("shop").failures
    assert not project.build().failures


def built_from_files(folder):
    """A project that has run once, and whose source has since gained and changed files."""

    def write(name, ids, version, more=""):
        (folder / "landing" / name).write_text("id,v\n" + "".join(f"{id},{version}{id % 7}\n" for id in ids) + more)

    (folder / "landing").mkdir(parents=True)
    typed = {"columns": {"id": "integer"}}
    tables = {
        "items": {"files": "items.csv", "key": ["id"], "mode": "replace", "history": True} | typed,
        "events": {"files": "events*.csv", "max_bad_rows": 0.1} | typed,
    }
    project = pipeline(folder / "project", {"url": str(folder / "landing"), "tables": tables})
    write("items.csv", range(ROWS), "a")
    write("events.csv", range(ROWS), "a")
    finish(project)
    write("items.csv", range(1000, ROWS + 1000), "b")
    write("events.csv", range(ROWS - 500), "b")
    for number in range(1, 20):
        write(f"events{number}.csv", range(number * ROWS, number * ROWS + 2000), "a", more="bad,row\n")
    return project


# The API has `last` events, of which each tenth is bad, and an item for each event's id modulo 1,000.
_API = """
last = int(open("last").read())

def events_after(id):
    return [{"id": n, "v": n if n % 10 else "bad"} for n in range(id + 1, min(id + 1000, last) + 1)]

def items_of(events):
    return [{"id": event["id"] % 1000, "v": event["id"]} for event in events]
"""
FUNCTIONS = {
    "python load": """
def read(state):
    while page := events_after(state.get("id", 0)):
        yield "events", page
        state["id"] = page[-1]["id"]
        yield "items", items_of(page)
        yield state
""",
    "dlt load": """
import dlt

@dlt.resource
def events(id=dlt.sources.incremental("id", initial_value=0, range_start="open")):
    page = [{"id": id.start_value}]
    while page := events_after(page[-1]["id"]):
        yield page

@dlt.transformer(primary_key="id", write_disposition="merge")
def items(page):
    yield items_of(page)

def read(state):
    return [events, events | items]
""",
}
_EVENTS = 6000


def from_function(root, moment):
    """A project that has loaded once, and whose API has since gained events."""
    project = TestProject(root)
    tables = {"events": {"columns": {"v": "integer"}, "max_bad_rows": 0.5}, "items": {"key": "id", "history": True}}
    project.configure(sources={"shop": {"python": "shop.py", "tables": tables}})
    project.write("shop.py", _API + FUNCTIONS[moment])
    project.write("last", "1000")
    assert not load(project.settings, "shop").failures
    project.write("last", str(_EVENTS))
    return project


def finish_function(project):
    """Loads again, and holds the tables against what the API has."""
    assert not load(project.settings, "shop").failures
    ids = range(1, _EVENTS + 1)
    events = project.rows("select id, v, _fivetran_deleted from raw_shop.events order by 1")
    assert events == [(n, n, False) for n in ids if n % 10]
    assert project.value("select count(*) from rowcall.quarantine") == _EVENTS // 10
    items = sorted({n % 1000: n for n in ids}.items())
    assert project.rows("select id, v from raw_shop.items order by 1") == items
    assert project.rows("select id, v from raw_shop.items__history where _fivetran_active order by 1") == items
    return project.rows("select table_name, sum(rows_read) from rowcall.loads group by 1 order by 1")


def copy_of(project, root):
    shutil.copytree(project.root, root)
    return TestProject(root)


@contextmanager
def on_postgres(cluster, root, *, with_changes):
    """A project before its first sync; or after it, with changes waiting in the log."""
    with new_database(cluster) as database:
        for table in ("items", "events"):
            database.run(f"create table {table} (id int primary key, v text)")
            database.run(f"insert into {table} select n, 'a' || n % 7 from generate_series(1, {ROWS}) as n")
        project = pipeline(root, {"url": database.url, "history": True})
        if with_changes:
            sync(project, "shop")
            for step in range(10):
                database.run(
                    f"""update items set v = 'b{step}' where id % 10 = {step}; delete from items where id % 97 = {step};
                    insert into events select {(step + 1) * ROWS} + n, 'c' from generate_series(1, 2000) as n;
                    delete from events where id % 89 = {step}"""
                )
        database.disconnect()
        yield project
        assert len(database.slots()) == 1
        assert database.value("select count(*) from pg_publication") == 1
