"""`rowcall repair`: what can be made again is, and the rest is named."""

import shutil
from pathlib import Path

import duckdb
import pytest

from rowcall.core.errors import RowcallError
from rowcall.ledger.connect import HOOKS
from rowcall.operations.repair import last_repair, repair, shortfalls
from rowcall.warehouse.duckdb import salvage
from tests.chaos import scenes
from tests.support.damage import change_number, damage_data, file_of, flip, metadata_places


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = scenes.built_from_files(tmp_path_factory.mktemp("repair"))
    scenes.finish(project)
    return project


@pytest.fixture
def shop(built, tmp_path):
    return scenes.copy_of(built, tmp_path / "shop")


def live(project):
    return [
        project.rows(f"select count(*), sum(hash(id, v)) from {t}")
        for t in ("out.items", "raw_shop.items where not _fivetran_deleted")
    ]


def backups(project):
    return list(file_of(project).parent.glob("*.damaged-*"))


def test_a_sound_file_is_left_as_it_is(shop):
    before = file_of(shop).read_bytes()
    assert "The warehouse is not damaged" in shop.cli("repair").stdout
    assert (file_of(shop).read_bytes(), backups(shop)) == (before, [])


def test_snowflake_has_no_file_to_repair(project):
    project.configure(
        targets={
            "prod": {
                "warehouse": {
                    "type": "snowflake",
                    "account": "a",
                    "user": "u",
                    "database": "d",
                    "warehouse": "w",
                    "private_key_path": "k",
                }
            }
        }
    )
    assert "there is no file to repair" in project.cli("repair", exits=2).stderr


@pytest.mark.extended
@pytest.mark.parametrize("where", ["value", "header"])
def test_metadata_comes_back_exactly_from_its_copy(project, where):
    project.rows("create table t as select 123456789 as n from range(10)")
    change_number(project, 123456789) if where == "value" else flip(file_of(project), 4200)
    damaged = file_of(project).read_bytes()
    report = repair(project.settings)
    assert (report.doubts, report.has_work) == ([], False)
    assert project.rows("select distinct n from t") == [(123456789,)]
    [backup] = backups(project)
    assert (backup / file_of(project).name).read_bytes() == damaged
    assert str(backup) in project.value("select outcome from rowcall.commands where command = 'repair'")


@pytest.mark.extended
def test_a_damaged_raw_table_is_read_again_and_history_is_put_back(shop, prefect):
    wanted, history = live(shop), scenes.outcome(shop)["history.snap_items"]
    damage_data(shop, "raw_shop.items", "history.snap_items", "out.items")
    assert "`rowcall repair`" in shop.cli("query", "from out.items", exits=1).stderr
    printed = shop.cli("repair", exits=1).stdout
    assert "raw_shop.items was damaged, and is read again from its source." in printed
    assert "out.items was damaged, and is restored from its kept version." in printed
    assert scenes.outcome(shop)["history.snap_items"] == history
    assert "raw_shop.items had 21,000 rows, deleted ones included. Its source gave back 20,000." in printed
    assert live(shop) == wanted
    again = shop.cli("repair").stdout
    assert "is not damaged" in again
    assert "is restored" in again


def test_history_that_is_damaged_with_its_kept_version_is_named_as_lost(shop):
    kept = shop.value("select kept_as from rowcall.versions where baseline_of = 'history.snap_items'")
    damage_data(shop, "history.snap_items", kept)
    doubts = " ".join(repair(shop.settings).doubts)
    assert f"are lost: {kept}" in doubts and "history.snap_items was damaged. Its history is lost" in doubts
    scenes.finish(shop)


@pytest.mark.extended
def test_metadata_with_no_copy_is_not_vouched_for(shop):
    wanted = scenes.outcome(shop)
    shop.rows("create table mine as select 123456789 as n from range(10)")
    shop.rows("update raw_shop.items set v = 'wrong' where id = 2000; update out.items set v = 'wrong'")
    change_number(shop, 123456789)
    file_of(shop, ".metadata").unlink()
    report = repair(shop.settings)
    assert all(name in report.doubts[-1] for name in ("main.mine", "rowcall.*"))
    shop.rows("drop table mine")
    scenes.finish(shop)
    assert scenes.outcome(shop) == wanted


@pytest.mark.extended
def test_a_ledger_that_is_lost_whole_is_worked_out_anew(shop):
    wanted = scenes.outcome(shop)
    ledger = shop.rows(
        "select 'rowcall.' || table_name from duckdb_tables() where schema_name = 'rowcall' and estimated_size > 0"
    )
    damage_data(shop, *(name for (name,) in ledger))
    report = repair(shop.settings)
    assert all(f"rowcall.{name}" in report.done[1] for name in ("files", "addresses", "source_tables", "state"))
    scenes.finish(shop)
    assert scenes.outcome(shop) == wanted


@pytest.mark.extended
def test_a_postgres_source_is_read_again_through_its_one_slot(postgres_cluster, tmp_path):
    with scenes.on_postgres(postgres_cluster, tmp_path / "shop", with_changes=True) as shop:
        scenes.finish(shop)
        wanted = live(shop)
        damage_data(shop, "raw_shop.items")
        report = repair(shop.settings)
        scenes.finish(shop)
        assert live(shop) == wanted
        assert len(list(shortfalls(shop.settings, report))) == 1  # Its deleted rows.

        shop.rows("update raw_shop.items set v = 'wrong'")
        flip(file_of(shop), metadata_places(shop)[0])
        file_of(shop, ".metadata").unlink()
        repair(shop.settings)
        scenes.finish(shop)
        assert live(shop) == wanted


@pytest.mark.extended
def test_a_damaged_log_loses_its_last_commits_whole_and_says_so(project):
    project.rows("create table t (n int)")
    with duckdb.connect(file_of(project)) as connection:
        connection.execute(
            "pragma disable_checkpoint_on_shutdown; insert into t values (1); insert into t values (123456789)"
        )
    log = file_of(project, ".wal")
    flip(log, log.read_bytes().index((123456789).to_bytes(4, "little")))
    damaged = log.read_bytes()
    with pytest.raises(RowcallError, match="`rowcall repair`"):
        project.value("select 1")
    assert "the last commits are lost" in repair(project.settings).doubts[0]
    assert project.rows("from t") == [(1,)]
    assert (backups(project)[0] / log.name).read_bytes() == damaged


@pytest.mark.extended
def test_a_damaged_index_is_made_anew_and_all_else_is_kept(project):
    project.rows(
        "create sequence ids; create table t (id bigint primary key default nextval('ids'), twice bigint as (id * 2));"
        "insert into t select nextval('ids') from range(100000); comment on table t is 'kept';"
        "create view v as from warehouse.main.t"
    )
    used = {
        id
        for (id,) in project.rows(
            "select block_id from pragma_storage_info('t') union from (select block_id from pragma_metadata_info())"
        )
    }
    blocks = project.value("select total_blocks from pragma_database_size()")
    flip(file_of(project), 12_288 + max(set(range(blocks)) - used) * 262_144 + 100)
    assert not repair(project.settings).doubts
    project.rows("insert into t default values")
    assert project.rows("select count(*), max(twice) from v") == [(100_001, 200_002)]
    assert project.value("select comment from duckdb_tables() where table_name = 't'") == "kept"
    assert repair(project.settings) is None


def test_a_file_that_cannot_be_repaired_is_left_as_it_is(project):
    project.value("select 1")
    file_of(project).write_bytes(b"no database" * 2000)
    with pytest.raises(RowcallError, match="could not be repaired, and is unchanged"):
        repair(project.settings)
    assert file_of(project).read_bytes() == b"no database" * 2000


@pytest.mark.extended
@pytest.mark.parametrize("step", [(salvage, "_copy_tables"), (salvage, "_swap"), (Path, "replace")])
def test_a_repair_that_is_cut_short_passes_nothing_and_can_be_repeated(project, monkeypatch, step):
    project.rows("create table t as select random() as n from range(200000)")
    project.rows("create table kept as select 1 as n")
    damage_data(project, "t")
    with duckdb.connect(file_of(project)) as connection:
        connection.execute("pragma disable_checkpoint_on_shutdown; insert into kept values (2)")

    def die(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(*step, die)
        repair(project.settings)
    aside = project.root / "aside"
    shutil.copytree(file_of(project).parent, aside)
    with pytest.raises(RowcallError, match="`rowcall repair`"):
        type(project.warehouse)(aside / file_of(project).name, HOOKS).query("select sum(n) from t")
    repair(project.settings)
    assert "main.t was damaged. Its rows are lost" in last_repair(project.settings)[1]
    assert (project.rows("from kept order by n"), len(backups(project))) == ([(1,), (2,)], 1)
