"""The file that readers hold open. It holds up nothing, and a new connection sees the latest publication."""

import shutil

import duckdb
import pytest

from rowcall.core.errors import RowcallError
from rowcall.core.relation import Relation
from rowcall.operations.erase.run import erase, prepare
from rowcall.operations.history import diff_model
from rowcall.operations.repair import repair
from rowcall.operations.rollback import roll_back
from rowcall.publishing.readers import update_readers_file
from rowcall.warehouse.duckdb import changes, generations, readers_file
from rowcall.warehouse.interface import Published
from tests.support.adopted import Adopted, config
from tests.support.damage import damage_data
from tests.support.reader import holding
from tests.support.shop import RECIPE, Shop, incremental

MAIL = "ann@example.com"


@pytest.fixture(autouse=True)
def _every_table_is_large(monkeypatch):
    monkeypatch.setattr(changes, "FEWEST_ROWS", 0)
    monkeypatch.setattr(readers_file, "_SPARE_FROM_BYTES", 0)


def link_of(project):
    return generations.Generations(project.warehouse.path).link


def read(project, sql):
    with duckdb.connect(link_of(project), read_only=True) as connection:
        return connection.sql(sql).fetchall()


def stored(project):
    return sorted(link_of(project).parent.glob(".*.published/*/*.duckdb"))


def publish(project, number, *, grows=False):
    """Without dbt: one table, which holds that number."""
    table = Relation("rowcall_kept", f"t_{number}")
    with project.warehouse.write() as db:
        db.execute(f"create schema if not exists rowcall_kept; create or replace table {table} as select {number} as n")
        db.update_readers_file([Published(Relation("shop", "t"), table, None, str(number), grows)], anew=False)


@pytest.mark.parametrize("read_only", [True, False])
def test_a_reader_keeps_its_publication_for_as_long_as_it_likes(project, read_only):
    publish(project, 0)
    with holding(link_of(project), read_only=read_only) as reader:
        for number in range(1, 8):
            publish(project, number)
            if not read_only:
                reader.rows(f"create table mine_{number} as from shop.t")
            assert (reader.rows("from shop.t"), read(project, "from shop.t")) == ([(0,)], [(number,)])
        assert len(stored(project)) == 3
    publish(project, 8)
    assert len(stored(project)) == 2
    assert read(project, "select name from (show all tables)") == [("t",)]


def test_the_same_rows_in_a_new_order_are_written_anew(project):
    with project.warehouse.write() as db:
        for order in ("asc", "desc"):
            db.keep_order()
            db.execute(f"create table {order}ending as from range(2) order by 1 {order}")
            rows = Relation("main", f"{order}ending")
            db.update_readers_file([Published(Relation("shop", "t"), rows, None, "same")], anew=False)
    assert read(project, "from shop.t") == [(1,), (0,)]


def test_a_growing_table_that_is_copied_whole_goes_into_the_spare_too(project):
    for number in (1, 2):
        publish(project, number, grows=True)
    for file in stored(project):
        with duckdb.connect(file, read_only=True) as connection:
            assert connection.sql("from shop.t").fetchall() == [(2,)]
    assert len(stored(project)) == 2


def test_a_process_that_holds_one_connection_gets_the_latest_with_its_next(project):
    publish(project, 0)
    with duckdb.connect(link_of(project)) as old:
        for number in (1, 2, 3):
            publish(project, number)
            assert (old.sql("from shop.t").fetchall(), read(project, "from shop.t")) == ([(0,)], [(number,)])


def test_a_file_that_was_changed_deleted_or_copied_over_is_written_anew(project, tmp_path):
    link = link_of(project)

    def change():
        with duckdb.connect(link) as connection:
            connection.execute("update shop.t set n = -1")

    def copy_over():
        change()
        shutil.copy(link, tmp_path / "copy").replace(link)

    for mishap in (change, link.unlink, lambda: shutil.rmtree(link.resolve().parents[1]), copy_over):
        publish(project, 1)
        mishap()
        for number in (1, 2, 1):
            publish(project, number)
            assert read(project, "from shop.t") == [(number,)]


def test_a_file_that_had_its_name_first_stays(project):
    project.write(link_of(project), "mine")
    with pytest.raises(RowcallError, match=r"would replace .*warehouse-published\.duckdb"):
        publish(project, 1)
    assert link_of(project).read_text() == "mine"


@pytest.mark.parametrize("step", ["seal", "switch_to"])
def test_an_update_that_is_cut_off_leaves_the_last_publication(project, monkeypatch, step):
    def stop(*_):
        raise KeyboardInterrupt

    publish(project, 1)
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(generations.Generation if step == "seal" else generations.Generations, step, stop)
        patched.setattr(generations.Generations, "tidy", stop)
        publish(project, 2)
    assert read(project, "from shop.t") == [(1,)]
    publish(project, 3)
    assert (read(project, "from shop.t"), len(stored(project))) == ([(3,)], 2)


@pytest.mark.extended
def test_a_large_mart_through_a_failure_a_rollback_and_an_erasure(project):
    shop, rest = Shop(project, log=incremental(RECIPE)), [f"{id},1,n{id}" for id in range(3, 40)]
    project.write("dbt/tests/good.sql", "select * from {{ ref('log') }} where note = 'bad'")

    def seen():
        query = "select id, note from log.log where id < 3 order by id"
        assert read(project, "from log.log order by id") == project.rows("from log.log order by id")
        return read(project, query)

    shop.deliver(f"1,1,{MAIL}", *rest)
    shop.deliver(f"1,1,{MAIL}", "2,1,b", *rest)
    assert shop.deliver(f"1,1,{MAIL}", "2,1,bad", *rest).failures
    assert project.rows("select note from marts.log where id = 2") == [("b",)]
    assert seen() == [(1, MAIL), (2, "b")]
    shop.deliver(f"1,1,{MAIL}", "2,1,c", *rest)
    assert seen() == [(1, MAIL), (2, "c")]
    with project.warehouse.read() as db:
        assert len(db.version_storage()) == 2
        assert diff_model(db, "log").diff.changed == 1
    roll_back(project.settings, "log")
    assert seen() == [(1, MAIL), (2, "b")]

    with holding(link_of(project)) as reader:
        record = erase(project.settings, prepare(project.settings, "shop.orders", f"note={MAIL}"))
    assert not record.left and any(f"(PID {reader.pid}) still has" in line for line in record.done)
    assert seen() == [(2, "b")]
    files = [path for path in (project.root / ".rowcall").rglob("*") if path.is_file()]
    assert set(stored(project)) <= set(files) and not [path for path in files if MAIL.encode() in path.read_bytes()]
    for (version,) in project.rows("select kept_as from rowcall.versions"):
        assert project.value(f"select count(*) from {version} where id = 1") == 0


def test_repair_gives_up_the_versions_that_rest_on_a_damaged_copy(project):
    shop, rows = Shop(project, log=incremental(RECIPE)), [f"{id},1,{id * 7919:x}" for id in range(1, 60_000)]
    shop.deliver(*rows)
    shop.deliver("0,1,a", *rows)
    damage_data(project, "rowcall_kept.log_1")
    assert "rowcall_kept.log_1, rowcall_kept.log_2" in " ".join(repair(project.settings).doubts)
    assert not project.build().failures
    assert read(project, "select count(*) from log.log") == project.rows("select count(*) from log.log") == [(60_000,)]


@pytest.mark.extended
def test_an_adopted_projects_tables_and_views_are_there_under_their_names(tmp_path):
    project = Adopted(
        tmp_path,
        {
            "models/sources.yml": "sources: [{name: raw, tables: [{name: orders}]}]",
            "models/live.sql": "select * from source(orders)",
            "models/Totals.sql": config(materialized="table", schema="Out") + "select sum(n) as n from ref(live)",
            "models/shown.sql": "with t as (select n from ref(Totals)) select n + 1 as n from t",
            "models/doubled.sql": "select twice(n) as n from ref(shown)",
            "models/filed.sql": "select * from 'rates.csv'",
            "models/broken.sql": "select n as id, note::int as n from source(orders)",
            "models/spared.sql": "select id from ref(broken)",
            "models/out.sql": config(materialized="external", location="out.parquet") + "select * from ref(Totals)",
            "rates.csv": "rate\n3\n",
        },
    )
    project.sql("create schema raw; create table raw.orders as select range as n, 'x' as note from range(40)")
    project.sql("create macro twice(n) as n * 2")
    names = ("live", "main_out.totals", "shown", "doubled", "filed", "spared", "out")

    def compare():
        with holding(tmp_path / "team" / "shop-published.duckdb") as reader:
            theirs = {name: reader.rows(f"select columns(*)::text from {name} order by all") for name in names}
        assert theirs == {name: project.rows(f"select columns(*)::text from {name} order by all") for name in names}
        return int(theirs["doubled"][0][0])

    assert not project.build().failures
    assert compare() == 1562
    assert read(project, "select table_name from information_schema.tables where table_type = 'VIEW' order by 1") == [
        ("broken",),
        ("shown",),
    ]
    with pytest.raises(duckdb.Error, match=r"main\.broken cannot be read"):
        read(project, "from broken")
    project.sql("update raw.orders set n = 101 where n = 1")
    assert not project.build().failures
    assert compare() == 1762
    roll_back(project.settings, "main")
    assert read(project, "from doubled") == [(1562,)]
    link_of(project).unlink()
    with project.warehouse.write() as db:
        update_readers_file(db)
    assert read(project, "from doubled") == [(1562,)]


@pytest.mark.parametrize(("fewest_rows", "block_size"), [(10**9, 64 << 10), (0, 256 << 10)])
def test_a_file_of_small_tables_has_small_blocks(project, monkeypatch, fewest_rows, block_size):
    monkeypatch.setattr(changes, "FEWEST_ROWS", fewest_rows)
    for number in range(3):
        publish(project, number)
    assert read(project, "select n, block_size from shop.t, pragma_database_size()") == [(2, block_size)]
