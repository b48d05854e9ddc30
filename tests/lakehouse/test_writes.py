"""What is written for a change, and what a kill, a second worker or another program does to a table."""

import os
import random
import shutil
import sys
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from azure.storage.blob import generate_container_sas
from deltalake import write_deltalake

from rowcall.core.errors import RowcallError, SettingsError, TransientError
from rowcall.core.processes import free_port
from rowcall.lakehouse import delta
from rowcall.lakehouse.databricks import register_statements
from rowcall.lakehouse.update import check_lakehouse, report_if_up_to_date, update_lakehouse
from rowcall.lakehouse.writer import DeltaWriter
from rowcall.ledger.lakehouse import request_purge
from tests.support.lakehouse import Lake
from tests.support.project import TestProject, seeds
from tests.support.stores import Bucket, Container

THOUSAND = "create table {t} as select range as id, 'v' || range as v from range(1000)"
FEW = "create table {t} as select range as id, 'v' || range as v from range(3)"


class Killed(BaseException):
    pass


@pytest.fixture(
    params=[pytest.param("folder", marks=pytest.mark.slow), "s3", pytest.param("azure", marks=pytest.mark.slow)]
)
def anywhere(request, project):
    if request.param == "folder":
        return Lake(project, "my lake é")
    request.getfixturevalue({"s3": "aws", "azure": "azure"}[request.param])
    return Lake(project, {"s3": Bucket, "azure": Container}[request.param]().url + "/my lake é")


def test_only_the_files_of_changed_rows_are_written(lake, change, small_files):
    change(THOUSAND)
    assert lake.update() == {"raw_x.t": 1000}
    assert lake.update() == lake.update(check=True) == {}
    for statement, most in [
        ("insert into {t} values (1000, 'new')", 3),
        ("update {t} set v = null where id = 500", 100),
        ("delete from {t} where id in (3, 700)", 200),
        ("alter table {t} add column at_home timestamp", 0),
        ("update {t} set at_home = '2024-01-01' where id = 9", 100),
    ]:
        change(statement)
        assert lake.update()["raw_x.t"] <= most, statement
        lake.require_equal()
    change("alter table {t} alter id type decimal(30, 2)")
    assert lake.update() == {"raw_x.t": 999}
    lake.require_equal()
    change("delete from {t}")
    assert lake.update() == {"raw_x.t": 0}
    assert lake.rows("raw_x.t") == []


@pytest.mark.parametrize("seed", seeds(3))
@pytest.mark.parametrize("columns", ["day, n, v", *(pytest.param(c, marks=pytest.mark.slow) for c in ("n, v", "v"))])
def test_any_changes_of_rows_without_a_key_are_followed(lake, change, small_files, seed, columns):
    chance = random.Random(seed)

    def rows():
        count, values = chance.choice([1, 30, 400]), chance.choice([2, 50, 10**18])
        each = f"(hash(range, {chance.randrange(999)}) % {values})::bigint - {values // 2}"
        made = f"select nullif({each}, 0) as n, 'v' || n as v, date '2024-01-01' + (n % 5)::int as day"
        return f"select {columns} from ({made} from range({count}))"

    change(f"create table {{t}} as {rows()}", f"insert into {{t}} {rows()}")
    for _ in range(7):
        some = f"hash(rowid, {chance.randrange(999)}) % {chance.choice([2, 40, 200])} = 0"
        changes = [f"insert into {{t}} {rows()}", f"delete from {{t}} where {some}"]
        change(chance.choice([*changes, changes[0], f"update {{t}} set v = v || '!' where {some}"]))
        lake.update()
        lake.require_equal()
    change("select 1")
    assert sum(lake.update().values()) == 0  # Each file holds exactly its range.


def test_values_that_change_columns_or_rows_are_noticed(lake, change):
    change("create table {t} as from (values (1, 2, [[1], [2]]), (3, 4, null)) as v (a, b, c)")
    lake.update()
    for statement in ("a = b, b = a", "a = 6 - a", "c = [[1, 2]] where c is not null", "c = [] where c is null"):
        change(f"update {{t}} set {statement}")
        assert lake.update() == {"raw_x.t": 2}, statement


@pytest.mark.extended
def test_small_files_are_compacted_and_old_ones_vacuumed(lake, change, small_files):
    change(FEW)
    for start in range(10, 120, 10):
        change(f"insert into {{t}} select range, 'v' from range({start}, {start + 9})")
        lake.update()
    lake.require_equal()
    live, stored = len(lake.delta("raw_x.t").file_uris()), len(list(lake.root.glob("*/*/*.parquet")))
    assert live < 9 < 11 < stored
    lake.update(check=True)
    assert len(list(lake.root.glob("*/*/*.parquet"))) == stored
    lake.delta("raw_x.t").alter.set_table_properties({"delta.deletedFileRetentionDuration": "interval 0 days"})
    assert lake.update(check=True) == {}
    assert len(list(lake.root.glob("*/*/*.parquet"))) == live
    lake.require_equal()


@pytest.mark.parametrize(
    "step", ["purge", *(pytest.param(s, marks=pytest.mark.slow) for s in ("_write_log", "commit"))]
)
def test_a_run_that_is_killed_is_finished_by_the_next(lake, change, monkeypatch, step):
    """Before a commit, before the old files go, and before the ledger knows."""
    original = getattr(delta.DeltaFolder, step)

    def die(*arguments):
        if step == "commit":
            original(*arguments)
        raise Killed

    change(FEW, "insert into {t} values (7, 'secret')")
    for statement in ("select 1", "delete from {t} where id = 7"):
        change(statement)
        with lake.project.warehouse.write() as db:
            request_purge(db)
        with monkeypatch.context() as patch:
            patch.setattr(delta.DeltaFolder, step, die)
            try:
                lake.update()
            except Killed:
                continue
    lake.update()
    lake.require_equal("raw_x.t")
    assert lake.holding("secret") == []
    assert list((lake.project.root / ".rowcall/lakehouse").rglob("*.parquet")) == []


@pytest.mark.parametrize("is_new", [pytest.param(True, marks=pytest.mark.slow), False])
def test_a_worker_that_has_read_an_older_state_cannot_commit_it(anywhere, change, monkeypatch, is_new):
    """The other worker is on another machine, and finds that no file needs to change."""
    lake, commit = anywhere, delta.DeltaFolder.commit
    change(FEW)
    if not is_new:
        lake.update()

    def commit_late(*arguments):
        monkeypatch.undo()
        change("delete from {t} where id = 7")  # So the warehouse is not locked meanwhile.
        with monkeypatch.context() as patch:
            patch.setattr(type(lake.project.settings), "state_dir", lake.project.root / "elsewhere")
            lake.update()
        try:
            return commit(*arguments)
        finally:
            lake.require_equal("raw_x.t")

    change("insert into {t} values (7, 'stale')")
    monkeypatch.setattr(delta.DeltaFolder, "commit", commit_late)
    lake.update()
    lake.require_equal("raw_x.t")
    assert len([path for path in lake.paths() if path.endswith(".parquet")]) == 1


def test_each_store_takes_changes_a_purge_and_a_drop(anywhere, change):
    lake, name = anywhere, "Größe 1.0"
    assert check_lakehouse(lake.project.settings)[0] == []
    change(FEW, name=name.lower())
    lake.update()
    change("delete from {t} where id = 1", name=name.lower())
    with lake.project.warehouse.write() as db:
        request_purge(db)
    lake.update(check=True)
    assert lake.rows("raw_x.größe_1_0") == [(0, "v0"), (2, "v2")]
    assert [path.rpartition("/")[2][:6] for path in lake.paths()] == ["000000", "000000", "_last_", "part-1"]
    schema, table = register_statements(lake.project.settings, "main")
    assert schema == "create schema if not exists `main`.`raw_x`;"
    start, place = table.split(" location ")
    assert start == "create table if not exists `main`.`raw_x`.`größe_1_0` using delta"
    assert place.endswith("/my lake é/raw_x/größe_1_0';")
    assert place.startswith(("'/", "'s3://")) or "@demo.dfs.core.windows.net/in/" in place
    with lake.project.warehouse.write() as db:
        db.execute("delete from rowcall.source_tables; drop schema raw_x cascade")
    lake.update()
    assert lake.paths() == lake.project.rows("from rowcall.lakehouse") == []


def test_what_somebody_has_deleted_or_written_is_put_right(lake, change, small_files):
    change(THOUSAND)
    lake.update()
    folder = lake.root / "raw_x/t"
    for damage, most in [
        (lambda: next(folder.glob("*.parquet")).unlink(), 200),
        (lambda: write_deltalake(folder, pa.table({"id": [1], "v": ["theirs"]}), mode="append"), 0),
        (lambda: lake.delta("raw_x.t").delete("id = 500"), 200),
        (lambda: shutil.rmtree(folder / "_delta_log"), 1000),
        (lambda: shutil.rmtree(lake.root), 1000),
    ]:
        if most == 1000:  # Another program's files, with no log, could be anybody's.
            for path in folder.glob("*.snappy.parquet"):
                path.unlink()
        assert report_if_up_to_date(lake.project.settings, check=True)
        damage()
        assert not report_if_up_to_date(lake.project.settings, check=True)
        assert lake.update(check=True)["raw_x.t"] <= most
        lake.require_equal("raw_x.t")


def test_a_table_of_somebody_else_stays_as_it_is(lake, change, tmp_path):
    for name in ("a", "b", "c", "d"):
        change(FEW, name=name)
    write_deltalake(lake.root / "raw_x/a", pa.table({"theirs": [1]}))
    lake.project.write("lake/raw_x/b/notes.txt", "theirs")
    other = TestProject(tmp_path / "other")
    other.write("landing/1.csv", "id\n1\n")
    other.configure(sources={"x": {"url": "landing", "tables": {"c": {"files": "*.csv"}}}})
    other.load("x")
    Lake(other, str(lake.root)).update()
    before = lake.paths()

    assert len(update_lakehouse(lake.project.settings).failures) == 3
    assert [line.split()[0] for line in lake.status().attention] == ["lake/raw_x/a", "lake/raw_x/b", "lake/raw_x/c"]
    lake.require_equal("raw_x.d")
    with lake.project.warehouse.write() as db:
        db.execute("delete from rowcall.source_tables; drop schema raw_x cascade")
    lake.update()
    assert (lake.paths(), lake.status().attention) == (before, [])


def test_a_lakehouse_that_is_down_shows_in_status_until_it_is_back(project, change, aws, monkeypatch):
    lake = Lake(project, Bucket().url)
    change(FEW)
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{free_port()}")
        patch.setattr("botocore.endpoint.time.sleep", lambda _: None)
        patch.setattr("rowcall.sources.files.stores.s3.AwsCredentials.get_boto3_session", _new_session)
        with pytest.raises(TransientError):
            lake.update()
    status = lake.status()
    assert status.lakehouse.behind == ["raw_x.t"]
    assert "the connection to AWS failed" in status.attention[0]
    lake.update()
    assert (lake.status().attention, lake.status().lakehouse.behind) == ([], [])


@pytest.mark.slow
def test_a_sas_is_enough_and_a_refusal_does_not_show_it(project, change, azure):
    container, end = Container(), datetime.now(UTC) + timedelta(hours=1)
    client, lake = container.client, Lake(project, container.url)
    del os.environ["AZURE_STORAGE_CONNECTION_STRING"]

    def sign(rights):
        key = client.credential.account_key
        sas = generate_container_sas(client.account_name, container.name, key, permission=rights, expiry=end)
        os.environ["AZURE_STORAGE_ACCOUNT_URL"] = f"{client.url}?{sas}"

    sign("rcwdl")
    change(FEW)
    lake.update()
    lake.require_equal()
    sign("rl")
    change("delete from {t}")  # No file is uploaded, so it is deltalake that is refused.
    with pytest.raises(RowcallError, match="Check the network and permissions") as error:
        lake.update()
    assert "sig=" not in error.value.detail


def _new_session(_):
    import boto3

    return boto3.Session()


def test_many_tables_go_in_rounds(lake, change, monkeypatch):
    monkeypatch.setattr("rowcall.lakehouse.writer._TABLES_IN_A_ROUND", 2)
    monkeypatch.setattr("rowcall.lakehouse.writer._ROUND_BYTES", 1)
    for name in ("a b", "a_b", "c"):
        change(FEW, name=name)
    assert lake.update() == {"raw_x.a b": 3, "raw_x.a_b": 3, "raw_x.c": 3}
    assert [name[:10] for name in lake.tables()] == ["raw_x.a_b", "raw_x.a_b_", "raw_x.c"]


def test_while_nothing_is_due_the_store_is_not_asked(lake, change, monkeypatch):
    change(FEW)
    lake.update()
    monkeypatch.delattr(DeltaWriter, "write")
    assert lake.update() == {}


def test_without_the_extra_both_uses_say_what_to_install(lake, change, monkeypatch):
    change(FEW)
    write_deltalake(lake.project.root / "landing/t", pa.table({"id": [1]}))
    lake.project.configure(sources={"s": {"url": "landing", "tables": {"t": {"files": "t", "format": "delta"}}}})
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(SettingsError, match=r"A lakehouse needs .*\[delta\]"):
        lake.update()
    assert "`format: delta` needs the package deltalake" in lake.project.load("s").failures[0]


@pytest.mark.parametrize("url", ["gs://b/x", "s3://", "s3://key:secret@b/x", "az://c/x?sig=secret", "a%20b"])
def test_a_wrong_url_is_refused(project, url):
    with pytest.raises(SettingsError, match=r"lakehouse\.url") as error:
        Lake(project, url).update()
    assert "secret" not in str(error.value)
