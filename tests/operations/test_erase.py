"""Ann asks to be forgotten. Nothing that Rowcall wrote has her values afterwards, and all others keep their rows."""

import os
import shutil

import pytest
from typer.testing import CliRunner

from rowcall.cli.app import app
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.enrich.run import run_enrichment
from rowcall.ledger.audit import ModelEntry, write_audit
from rowcall.operations.erase import run as engine
from rowcall.operations.erase.excluded import clear_excluded_columns
from rowcall.operations.erase.traces import files_with
from rowcall.operations.report.page import write_report
from rowcall.operations.rollback import roll_back
from rowcall.operations.verify import verify
from rowcall.sandbox.run import run_sandbox
from rowcall.sources.kinds import read_sources_status
from rowcall.sources.postgres.sync import sync_source
from tests.support.adopted import config
from tests.support.cut_off import cut_off
from tests.support.llm import model_server
from tests.support.project import TestProject
from tests.support.stores import Bucket

ANN = "ann@example.org"
HERS = (ANN, "ann@old.example", "Ann Quillfeather")
HEADER = "id,email,name,country,age\n"
FIRST = HEADER + "1,ann@old.example,Ann Quillfeather,FR,30\n2,bob@example.org,Bob,FR,1\n3,jo.ann@example.com,Jo,DE,2\n"
BAD = f"9,{ANN},Ann,FR,x\n8,ed@example.org,1,FR,x\n"
SECOND = HEADER + f"1,{ANN},Ann Quillfeather,FR,31\n4,di@example.org,Di,DE,4\n" + BAD
CUSTOMERS, ORDERS = "{{ ref('stg_customers') }}", "{{ source('shop', 'orders') }}"
MODELS = {
    "models/sources.yml": "sources: [{name: shop, schema: raw_shop, tables: [{name: customers}, {name: orders}]}]",
    "models/staging/stg_customers.sql": "select id as customer_id, lower(email) as mail, name, country"
    " from {{ source('shop', 'customers') }} where not _fivetran_deleted",
    "snapshots/past.sql": "{% snapshot past %}"
    + config(unique_key="customer_id", strategy="check", check_cols="all")
    + f"select * from {CUSTOMERS} {{% endsnapshot %}}",
    "models/marts/people/dim_customers.sql": f"select * from {CUSTOMERS}",
    "models/marts/people/fct_orders.sql": config(materialized="incremental")
    + f"select o.id, o.customer_id, c.mail from {ORDERS} o left join {CUSTOMERS} c on o.customer_id = c.customer_id"
    + "{% if is_incremental() %} where o.id > (select max(id) from {{ this }}) {% endif %}",
    "models/marts/people/names.sql": f"select name, country from {CUSTOMERS}",
    "models/marts/places/countries.sql": "select country, count(*) as n, min(name) as first_name,"
    f" listagg(name, ', ') as everybody from {CUSTOMERS} group by country",
}


class Shop(TestProject):
    def set_up(self, models=MODELS, **sections):
        customers = {"files": "customers*.csv", "key": ["id"], "columns": {"id": "integer", "age": "integer"}}
        orders = {"files": "orders.csv", "key": ["id"], "columns": {"id": "integer", "customer_id": "integer"}}
        tables = {"customers": customers | {"max_bad_rows": 0.9}, "orders": orders}
        self.configure(sources={"shop": {"url": "landing", "tables": tables}}, **sections)
        for path, text in models.items():
            self.write(f"dbt/{path}", text)
        self.write("landing/orders.csv", "id,customer_id\n1,2\n2,1\n")
        for number, content in enumerate((FIRST, SECOND)):
            self.write(f"landing/customers{number}.csv", content)
            assert not self.load("shop").failures
            assert not (models and self.build().failures)
        return self

    def erase(self, where=f"email={ANN}", table="shop.customers"):
        return engine.erase(self.settings, engine.prepare(self.settings, table, where))

    def holding(self, *texts):
        """The tables, and the files outside the source, that have any of them. A table's bytes may be compressed."""
        with self.warehouse.read() as db:
            stored = [table for table, entry in db.catalog().items() if not entry.is_view]
            found = {str(table): repr(db.rows(f"select * from {db.name(table)}")).encode() for table in stored}
        files = (path for path in self.root.rglob("*") if path.is_file() and "landing" not in path.parts)
        found |= {path.name: path.read_bytes() for path in files}
        return sorted(name for name, content in found.items() if any(text.encode() in content for text in texts))

    def table(self, name, columns="*"):
        return sorted(self.rows(f"select {columns} from {name}"), key=repr)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rowcall.sources.files.settling.FILE_SECONDS", 0)
        patch.setattr("rowcall.sources.files.settling.FOLDER_SECONDS", 0)
        shop = Shop(tmp_path_factory.mktemp("erase") / "project").set_up()
    shutil.copytree(shop.root, shop.root.with_name("built"))
    return shop


@pytest.fixture
def shop(built):
    """After two publications. It keeps its path, by which the ledger knows the source."""
    shutil.rmtree(built.root)
    shutil.copytree(built.root.with_name("built"), built.root)
    return built


@pytest.fixture
def loaded(tmp_path):
    return Shop(tmp_path / "project").set_up({})


def assert_only_she_is_gone(shop):
    assert shop.holding(*HERS) == []
    for table in ("people.dim_customers", "history.past"):
        assert shop.table(table, "customer_id") == [(2,), (3,), (4,)]
    assert shop.table("people.fct_orders") == [(1, 2, "bob@example.org"), (2, 1, None)]
    assert shop.table("people.names") == [("Bob", "FR"), ("Di", "DE"), ("Jo", "DE")]
    assert shop.table("rowcall.quarantine", "record") == [("8,ed@example.org,1,FR,x",)]
    with shop.warehouse.read() as db:
        assert "lacks 2 loaded rows: erased, or overruled" in read_sources_status(db, shop.settings).notes[0]


def test_no_file_has_the_value_also_after_a_resync_and_a_rollback(shop):
    test = config(severity="warn", store_failures=True) + f"select * from {CUSTOMERS} where country = 'FR'"
    shop.write("dbt/tests/french.sql", test)
    shop.build()
    shop.write("dbt/models/marts/people/draft.sql", f"select mail from {CUSTOMERS}")
    run_sandbox(shop.settings, "mine")
    (shop.root / "dbt/models/marts/people/draft.sql").unlink()
    write_report(shop.settings)
    (copy := shop.root / ".rowcall/warehouse.duckdb.damaged-20240101").mkdir()
    (copy / "old").write_text(ANN)
    before = shop.holding(*HERS)
    assert {"rowcall.failures", "report.html", "warehouse.duckdb", "old"} < set(before)
    assert any("dbt_test__audit" in name for name in before)

    record = shop.erase()
    assert (record.left, record.build.failures) == ([], [])
    assert [warning.subject for warning in record.build.warnings] == ["french"]
    assert_only_she_is_gone(shop)
    assert shop.table("places.countries", "country, n, first_name") == [("DE", 2, "Di"), ("FR", 1, "Bob")]
    assert not list(shop.root.glob(".rowcall/sandboxes/*/*"))
    assert shop.value("select command from rowcall.commands") == "erase shop.customers --where email=..."

    load = shop.load("shop", resync=["customers"]).tables[0]
    assert (load.rows_read, load.counts.erased, load.counts.changed) == (7, 3, 0)
    assert shop.value("select sum(rows_erased) from rowcall.loads") == 3
    roll_back(shop.settings, "people", 2)
    with pytest.raises(SettingsError, match="No earlier publication"):  # No key told her part of `min` and `listagg`.
        roll_back(shop.settings, "places")
    assert shop.table("people.dim_customers", "customer_id") == [(2,), (3,)]
    assert shop.rows("select row_count from rowcall.addresses where address = 'people.names'") == [(2,)]
    assert shop.holding(*HERS) == []


def test_readers_of_a_paused_pipeline_lose_the_rows_and_get_nothing_new(shop):
    roll_back(shop.settings, "people")
    assert shop.erase("id=1").left == []
    assert shop.table("people.dim_customers", "customer_id") == [(2,), (3,)]
    assert shop.holding(*HERS) == ["rowcall.quarantine", "warehouse.duckdb"]  # Her bad row has another id.
    assert shop.table("rowcall.quarantine", "line") == [(4,), (5,)]


@pytest.mark.extended
def test_what_lineage_cannot_follow_is_rebuilt_dropped_or_named(tmp_path):
    hidden = f"select country, upper(min(name)) as shout from {CUSTOMERS} group by 1"
    new_only = "{% if is_incremental() %} having false {% endif %}"
    models = {path: MODELS[path] for path in list(MODELS)[:2]} | {
        "models/marts/people/loud.sql": hidden,
        "models/marts/people/log.sql": config(materialized="incremental") + hidden + new_only,
        "models/marts/people/everybody.sql": config(materialized="incremental")
        + f"select customer_id as id from {CUSTOMERS} union all select id from {ORDERS}"
        + "{% if is_incremental() %} limit 0 {% endif %}",
        "models/marts/other/frame.py": "def model(dbt, session):\n    return dbt.ref('stg_customers')\n",
    }
    shop = Shop(tmp_path / "project").set_up(models)
    record = shop.erase()
    assert {line.split()[0] for line in record.left} == {"people.log", "people.everybody"}
    assert all(f"--select {line.split()[0][7:]} --full-refresh" in line for line in record.left)
    assert any(line.startswith("Dropped the old version rowcall_kept.loud") for line in record.done)
    assert shop.table("people.everybody").count((1,)) == 2  # One is an order's, and they cannot be told apart.

    shop.build(select="log everybody", full_refresh=True)
    assert shop.erase().left == []
    assert shop.holding(*HERS, "ANN QUILLFEATHER") == []
    assert shop.table("other.frame", "customer_id") == [(2,), (3,), (4,)]


PEOPLE, SALES = "raw_shop.customers", "raw_shop.orders"
LEFT = "It stays as it was, and is named."
FORMS = {
    f"select md5(id::text) as k, age from {PEOPLE}": None,
    f"select id, md5(id || current_date::text) as surrogate from {PEOPLE}": None,
    f"select o.id, surrogate from {SALES} o left join main.m1 on m1.id = o.customer_id": LEFT,
    f"select name || '!' as greeting from {PEOPLE}": None,
    f"with c as (from {PEOPLE}) select o.id, customer_id, name from {SALES} o join c on customer_id = c.id": None,
    f"select o.id, upper(c.name) as who from {PEOPLE} c right join {SALES} o on o.customer_id = c.id": None,
    f"select e.id, boss.name from {PEOPLE} e left join {PEOPLE} boss on e.age = boss.id": None,
    f"select 'c' as kind, id from {PEOPLE} union all select 'o', id from {SALES}": None,
    f"select id, email from {PEOPLE} union all select id, 'shop' from {SALES}": LEFT,
    f"select id, max(name) as name, list(email) as mails from {PEOPLE} group by all": None,
    f"select distinct country from {PEOPLE}": None,
    f"select c.id, w.word from {PEOPLE} c, unnest(string_split(c.name, ' ')) as w(word)": None,
    f"select lag(name) over (order by id) as before from {PEOPLE}": LEFT,
    f"select country, min(email) as lowest from {PEOPLE} group by 1": LEFT,
    f"select id, (select email from {PEOPLE} c where c.id = o.customer_id) as mail from {SALES} o": LEFT,
    f"select id, to_json(c) as whole from {PEOPLE} c": LEFT,
    f"select concat(*columns('name|age')) as joined from {PEOPLE}": LEFT,
    f"select #2 as second from {PEOPLE}": LEFT,
    f"select name.upper() as loud from {PEOPLE}": LEFT,
    f"select c.name.upper() as loud from {PEOPLE} c": LEFT,
    f"select part.name as who from {PEOPLE} c, unnest([c]) as t(part)": LEFT,
    f"select id, count(*) as n from {PEOPLE} group by id": None,
    f"select o.id, coalesce(c.name, '?') as needed from {SALES} o left join {PEOPLE} c on customer_id = c.id": [
        (1, "Bob"),
        (2, ""),
    ],
}
"""Each with the rows that it should have. None: those of running it anew."""


def test_each_form_of_sql_loses_her_values_and_no_others_or_is_named_if_no_build_can_run(loaded):
    (loaded.root / "dbt/dbt_project.yml").unlink()
    raw = [ModelEntry(name, name, "source", name, "", None, None, "", "", None, None) for name in (PEOPLE, SALES)]
    models = [
        ModelEntry(f"m{n}", f"m{n}", "model", f"main.m{n}", "", "table", None, "", "", sql, None)
        for n, sql in enumerate(FORMS)
    ]
    with loaded.warehouse.write() as db:
        write_audit(db, {}, {model.node_id: model for model in (*raw, *models)}, None)
        for model in models:
            db.ddl(f"create table {model.relation} as {model.sql_text}")
        db.ddl(f"alter table {models[-1].relation} alter needed set not null")
    before = {model.relation: loaded.table(model.relation) for model in models}
    named = {line.split()[0] for line in loaded.erase().left}
    for model, rows in zip(models, FORMS.values(), strict=True):
        expected = before[model.relation] if rows is LEFT else rows or loaded.table(f"({model.sql_text})")
        assert (loaded.table(model.relation), model.relation in named) == (expected, rows is LEFT), model.sql_text


def test_the_file_that_is_written_anew_has_all_else_that_the_old_one_had(loaded):
    with loaded.warehouse.write() as db:
        db.execute(
            "create type mood as enum ('ok'); create sequence ids start 5; create macro twice(a) as a * 2;"
            "create table a (id int primary key default nextval('ids'), m mood, t as (id + 1)); insert into a (m)"
            " values ('ok'); create table b (id int references a (id)); insert into b values (5);"
            "create index by_id on b (id); comment on table b is 'mine'; create table gone (x int);"
            "create view broken as select x from gone; drop table gone; create view outer_one as from warehouse.main.b"
        )
    catalog = "select sql, comment from duckdb_tables() union all select sql, null from duckdb_indexes()"
    catalog += " union all select sql, null from duckdb_views() where not internal order by all"
    before = loaded.rows(catalog)
    assert loaded.erase().left == []
    assert loaded.rows(catalog) == before
    with loaded.warehouse.write() as db:
        assert db.rows("select twice(id), nextval('ids'), (from outer_one) from a") == [(10, 6, 5)]


def test_a_folder_that_a_running_flow_removes_does_not_stop_the_search_of_the_files(tmp_path, monkeypatch):
    (passing := tmp_path / "passing").mkdir()
    (tmp_path / "notes.txt").write_text("ann@example.org")
    scandir = os.scandir

    def scan_too_late(folder):
        if os.fspath(folder) == str(passing):
            passing.rmdir()
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", scan_too_late)
    assert list(files_with("ann@example.org", tmp_path, ())) == [tmp_path / "notes.txt"]


def test_another_table_that_has_the_value_is_named(loaded):
    loaded.write("landing/orders.csv", f"id,customer_id,note\n1,2,call jo.{ANN}\n")
    loaded.load("shop")
    assert loaded.erase().left == []
    with loaded.warehouse.write() as db:
        db.execute(f"update raw_shop.orders set note = 'Write to {ANN.upper()}.'")
        db.ddl(f"create table main.mine as select ['{ANN}'] as mails")
    loaded.write(".rowcall/notes.txt", f"<{ANN}>")
    mine, orders, file = loaded.erase().left
    assert mine.startswith("main.mine has") and "`rowcall erase shop.orders --where note=...`" in orders
    assert "notes.txt" in file
    assert ANN not in repr(loaded.rows("from rowcall.commands"))


def test_the_memory_outlasts_a_new_type_and_knows_bad_rows_in_any_form(loaded):
    loaded.erase("age=31")
    loaded.erase("email=di@example.org")
    text = (loaded.root / "rowcall.yml").read_text()
    loaded.write("rowcall.yml", text.replace("age: integer", "age: decimal(5,2)"))
    bad = "x,y,z,FR,31\n31,y,z,FR,x\nshifted,,di@example.org,,,,\n7,sadi@example.org,,,x\n"
    loaded.write("landing/customers2.csv", HEADER + "5,a@b.c,A,FR,31.00\n6,a@b.c,A,FR,3.1\n" + bad)
    assert not loaded.load("shop").failures
    assert loaded.table("raw_shop.customers", "id") == [(2,), (3,), (6,)]
    assert loaded.table("rowcall.quarantine where file = 'customers2.csv'", "line") == [(5,), (7,)]


def test_a_value_that_did_not_fit_a_new_type_is_found_in_its_old_column(loaded):
    with loaded.warehouse.write() as db:
        db.ddl("alter table raw_shop.customers add column name__text varchar")
        db.execute("update raw_shop.customers set name__text = name, name = null, _fivetran_deleted = true")
    loaded.erase("name=Bob")
    assert loaded.table("raw_shop.customers", "id") == [(1,), (3,), (4,)]


@pytest.mark.parametrize(
    "table, where, problem",
    [
        ("shop", f"email={ANN}", "Name one table"),
        ("shop.customers", ANN, "COLUMN=VALUE"),
        ("shop.customers", "email= ", "not empty"),
        ("shop.customers", f"{ANN}=email", "no column of that name"),
        ("shop.customers", "id=0.7", "not a valid integer"),
        ("shop.customers", f"id={ANN}", "not a valid integer"),
    ],
)
def test_a_mistake_changes_nothing_and_is_not_quoted(shop, table, where, problem):
    with pytest.raises(SettingsError, match=problem) as error:
        shop.erase(where, table)
    assert "ann" not in error.value.detail
    assert shop.rows("select count(*), (select count(*) from rowcall.erasures) from raw_shop.customers") == [(4, 0)]


def test_without_a_terminal_it_only_shows_what_it_would_do(shop, monkeypatch, capsys):
    monkeypatch.chdir(shop.root)
    result = CliRunner().invoke(app, ["erase", "shop.customers", "--where", f"Email={ANN}"])
    assert isinstance(result.exception, RowcallError) and "Nothing was erased" in str(result.exception)
    assert "history.past" in result.output and ANN not in result.output
    assert shop.rows("select count(*), (select count(*) from rowcall.erasures) from raw_shop.customers") == [(4, 0)]


@pytest.mark.extended
@pytest.mark.parametrize("start", range(1, 1 + int(os.environ.get("ERASE_SEEDS", 1))))
def test_a_run_after_a_kill_finishes_it(shop, start):
    """ERASE_SEEDS sets the number of orders."""
    statements = start
    while cut_off(shop.erase, statements):
        assert shop.table("people.dim_customers", "customer_id")[-3:] == [(2,), (3,), (4,)]
        statements = statements * 3 + 1
    assert statements > start
    assert_only_she_is_gone(shop)
    assert not shop.build().warnings
    assert shop.value("select count(*) from rowcall.versions where origin = 'set aside'") == 0


def test_cached_answers_go_and_those_of_others_are_not_paid_for_again(tmp_path):
    with model_server() as server:
        llm = {"provider": "openai", "base_url": server.url, "model": "tiny"}
        targets = {"local": {"warehouse": {"type": "duckdb"}, "llm": llm}}
        ask = {"label": {"input": "raw_shop.customers", "complete": {"prompt": "{name} of {country}"}}}
        shop = Shop(tmp_path / "project").set_up({}, targets=targets, enrichments=ask)
        run_enrichment(shop.settings, "label")
        shop.write("landing/customers2.csv", HEADER + f"1,{ANN},Ann Wedded,FR,31\n")
        shop.load("shop")
        run_enrichment(shop.settings, "label")
        assert shop.value("select count(*) from rowcall.answers") == 5
        assert shop.erase().left == []
        assert shop.holding(*HERS, "Ann Wedded") == []
        assert shop.value("select count(*) from rowcall.answers") == 3
        assert run_enrichment(shop.settings, "label").calls == 0
        assert shop.table("enriched.label", "name") == [("Bob",), ("Di",), ("Jo",)]


@pytest.mark.extended
def test_no_sync_brings_a_row_back_and_an_excluded_column_leaves_the_files(tmp_path, postgres):
    shop = Shop(tmp_path / "project")
    shop.configure(sources={"shop": {"url": postgres.url}})
    postgres.run(
        "create table customers (id int primary key, email text, pin text); create table visits (email text);"
        f"insert into customers values (1, '{ANN}', 'pin-of-ann'), (2, 'bob@example.org', 'pin-of-bob');"
        f"insert into visits values ('{ANN}'), ('{ANN}'), ('bob@example.org')"
    )
    sync_source(shop.settings, "shop")
    assert len(shop.erase(table="shop.visits").left) == 1
    assert shop.erase().left == []
    postgres.run(f"update customers set email = 'ann@old.example' where id = 1; insert into visits values ('{ANN}')")
    assert sum(load.counts.erased for load in sync_source(shop.settings, "shop").tables) == 4
    postgres.run("delete from customers where id = 1")
    sync_source(shop.settings, "shop")
    sync_source(shop.settings, "shop", resync=[])
    assert shop.holding(*HERS, "pin-of-ann") == []
    assert shop.table("raw_shop.customers", "id") == [(2,)]

    shop.write("dbt/models/sources.yml", MODELS["models/sources.yml"])
    raw = "select id, upper(pin) as code from {{ source('shop', 'customers') }}"
    shop.write("dbt/models/marts/people/codes.sql", config(materialized="incremental") + raw)
    shop.write("dbt/models/marts/people/ids.sql", "select id from {{ source('shop', 'customers') }}")
    shop.write("dbt/models/marts/people/frame.py", "def model(dbt, session):\n    return dbt.ref('ids')\n")
    assert not shop.build().failures
    shop.configure(sources={"shop": {"url": postgres.url, "tables": {"customers": {"exclude_columns": ["pin"]}}}})
    sync_source(shop.settings, "shop")
    assert shop.holding("pin-of-bob", "PIN-OF-BOB")
    done, left = clear_excluded_columns(shop.settings)
    assert "emptied in codes" in done[0] and left == []
    assert shop.holding("pin-of-bob", "PIN-OF-BOB") == []
    assert shop.table("people.codes") == [(2, None)]
    assert clear_excluded_columns(shop.settings) == ([], [])


def test_a_key_in_postgres_that_goes_to_somebody_else_is_synced_with_its_history(tmp_path, postgres):
    shop = Shop(tmp_path / "project")
    shop.configure(sources={"shop": {"url": postgres.url, "history": True}})
    postgres.run(
        "create table stays (room int, night int, email text, primary key (room, night));"
        f"insert into stays values (1, 1, '{ANN}'), (2, 1, '{ANN}'), (3, 1, 'bob@example.org')"
    )
    sync_source(shop.settings, "shop")
    assert shop.erase(table="shop.stays").left == []
    postgres.run("delete from stays where room < 3; insert into stays values (1, 1, 'zed@example.org')")
    assert len(sync_source(shop.settings, "shop").warnings) == 1
    for table in ("raw_shop.stays", "raw_shop.stays__history"):
        assert shop.table(table, "room, email") == [(1, "zed@example.org"), (3, "bob@example.org")]
    postgres.run("delete from stays where room = 1")
    sync_source(shop.settings, "shop")
    assert shop.table("raw_shop.stays where not _fivetran_deleted", "room") == [(3,)]
    assert not verify(shop.settings, "shop").failures


@pytest.mark.extended
@pytest.mark.snowflake
def test_on_snowflake_it_says_how_long_the_rows_can_be_restored(tmp_path, snowflake):
    shop = snowflake.use(Shop(tmp_path / "project")).set_up({})
    for path in (*list(MODELS)[:2], "models/marts/people/fct_orders.sql"):
        shop.write(f"dbt/{path}", MODELS[path])
    shop.build()
    record = shop.erase()
    assert record.left == []
    assert "Time Travel for up to 1 day, and Fail-safe for 7 days more" in record.done[-1]
    assert shop.holding(*HERS) == []
    assert shop.table("people.fct_orders") == [(1, 2, "bob@example.org"), (2, 1, None)]
    shop.load("shop", resync=["customers"])
    shop.write("landing/customers2.csv", HEADER + f"1,zed@example.org,Zed,FR,5\n5,{ANN.upper()},Ann,FR,5\n")
    counts = shop.load("shop").tables[0].counts
    assert (counts.inserted, counts.erased, counts.like_erased, shop.holding(*HERS)) == (1, 1, 1, [])


@pytest.mark.snowflake
def test_a_file_that_snowflake_reads_by_itself_does_not_bring_a_row_back(tmp_path, snowflake, aws):
    shop, bucket = snowflake.use(Shop(tmp_path / "project")), Bucket()
    snowflake.add_stage("stages.shop", f"{bucket.url}/")
    tables = {"customers": {"files": "*.csv", "key": ["id"]}}
    shop.configure(sources={"shop": {"url": bucket.url, "stage": "stages.shop", "tables": tables}})
    assert shop.erase().left == []
    bucket.put("a.csv", f"id,email\n1,{ANN}\n2,bob@example.org\n")
    report = shop.load("shop")
    assert (report.notes, report.tables[0].rows_read, report.tables[0].counts.erased) == ((), 2, 1)
    assert shop.table("raw_shop.customers", "email") == [("bob@example.org",)]
