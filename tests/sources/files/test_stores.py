"""What loading guarantees, on a folder, on S3 and on Azure Blob."""

import gzip
import io
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rowcall.core.errors import RowcallError
from rowcall.warehouse.change import Counts
from tests.support.stores import Bucket, Container, Shop


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def test_every_format_loads_gzipped_or_not_and_a_second_run_loads_nothing(shop):
    shop.table(key=["id"], columns={"id": "integer", "total": "decimal(6,2)"})
    formats = {
        "csv": lambda id: f"id,total\n{id},1.50\n".encode(),
        "tsv": lambda id: f"id\ttotal\n{id}\t1.50\n".encode(),
        "jsonl": lambda id: f'{{"id": {id}, "total": 1.50}}\n'.encode(),
        "parquet": lambda id: parquet(id=[id], total=[1.5]),
    }
    for id, (suffix, content) in enumerate(formats.items()):
        shop.put(f"plain.{suffix}", content(id))
        shop.put(f"day=1/a b+c.{suffix}.gz", gzip.compress(content(id + 4)))
    assert shop.load().files == 8
    assert shop.live("id, total") == [(id, Decimal("1.50")) for id in range(8)]
    before = shop.everything()
    assert shop.load().files == 0
    assert shop.everything() == before


@pytest.mark.parametrize(("record", "fields"), [("2", 1), ("2,b,extra", 3)])
def test_a_row_of_the_wrong_width_is_quarantined_with_its_line(shop, record, fields):
    shop.table(max_bad_rows=0.5)
    shop.put("a.csv", f"id,name\n1,a\n{record}\n3,c\n")
    load = shop.load()
    assert (load.rows_read, load.rows_loaded, load.rows_quarantined) == (3, 2, 1)
    assert shop.live("id, _line") == [("1", 2), ("3", 4)]
    [(file, line, reason, text)] = shop.quarantine()
    assert (file, line, text) == ("a.csv", 3, record)
    assert reason.startswith(f"{fields} field")


def test_types_are_never_guessed_and_a_declared_one_never_rounds(shop):
    shop.table(columns={"n": "integer"}, max_bad_rows=0.5)
    shop.put("a.csv", "n,free\n1,007\n2, x \n3,1.25\n1.25,4\n")
    shop.load()
    assert shop.live("n, free") == [(1, "007"), (2, " x "), (3, "1.25")]
    assert shop.quarantine() == [("a.csv", 5, "n: not a valid integer", "1.25,4")]


def test_a_refused_file_changes_nothing_holds_up_no_other_and_returns_when_the_settings_change(shop):
    shop.table(columns={"id": "integer"})
    shop.put("bad.csv", "id,extra\n1,x\nsecret,y\n")
    shop.put("good.csv", "id\n2\n")
    [refusal] = shop.load().refusals
    assert (refusal.file, refusal.is_new) == ("bad.csv", True)
    assert "max_bad_rows: 0.5" in refusal.reason
    assert "secret" not in refusal.reason
    assert shop.live("id") == [(2,)]
    assert "extra" not in [name for name, *_ in shop.project.rows("describe raw_shop.t")]
    assert [line for _, line, *_ in shop.quarantine()] == [3]
    assert [refusal.is_new for refusal in shop.load().refusals] == [False]

    shop.table(columns={"id": "integer"}, max_bad_rows=0.5)
    assert not shop.load().refusals
    assert shop.live("id, extra") == [(1, "x"), (2, None)]
    shop.put("bad.csv", "id,extra\n1,x\n3,y\n")
    shop.load()
    assert shop.live("id") == [(1,), (2,), (3,)]
    assert shop.quarantine() == []


@pytest.mark.parametrize(
    "extract", ["id,name\n", "id,name\n1,a\n", "id,name\n1,a\n2,b\n3,c\n4", "", "id\n1\n2\n3\n4\n"]
)
def test_a_full_extract_that_is_cut_short_leaves_the_earlier_rows(shop, extract):
    shop.table(mode="replace", key=["id"], columns={"id": "integer", "name": "text"})
    shop.put("full.csv", "id,name\n1,a\n2,b\n3,c\n4,d\n")
    shop.load()
    before = shop.everything()
    shop.put("full.csv", extract)
    assert len(shop.load().refusals) == 1
    assert shop.everything() == before


def test_a_file_that_ends_inside_a_quoted_field_never_passes_as_whole(shop):
    shop.table(max_bad_rows=1)
    shop.put("a.csv", 'id,body\n1,"whole"\n2,"cut\nin the mid')
    [refusal] = shop.load().refusals
    assert "line 3" in refusal.reason
    assert shop.quarantine() == [("a.csv", 3, "the file ends inside a quoted field", '2,"cut\nin the mid')]


def test_an_overwritten_append_file_replaces_its_own_rows_only(shop):
    shop.table()
    shop.put("a.csv", "v\nsame\nold\ngone\n")
    shop.put("b.csv", "v\nother\n")
    shop.load()
    synced = "select _fivetran_synced from raw_shop.t where v = 'same'"
    before = shop.project.value(synced)
    shop.put("a.csv", "v\nsame\nnew\n")
    assert shop.load().counts == Counts(updated=1, deleted=1)
    assert shop.live("v") == [("new",), ("other",), ("same",)]
    assert shop.project.value(synced) == before


def test_an_object_that_changes_after_it_was_listed_is_loaded_as_one_version(shop):
    shop.table()
    shop.put("a.csv", "v\nold\nold\n")
    store = shop.open_store()
    fetch, overwritten = store.fetch, []

    def overwrite_first(file):
        if not overwritten:
            overwritten.append(shop.put("a.csv", "v\nnewer\n"))
        return fetch(file)

    store.fetch = overwrite_first
    assert shop.load(store=store).rows_loaded == 1
    assert shop.live("v") == [("newer",)]
    assert shop.load().files == 0


@pytest.mark.parametrize(("setting", "left"), [("keep", [("a",), ("b",)]), ("delete", [("b",)])])
def test_rows_follow_a_removed_object_only_when_asked(shop, setting, left):
    shop.table(on_file_deleted=setting)
    shop.put("a.csv", "v\na\n")
    shop.put("b.csv", "v\nb\n")
    shop.load()
    shop.remove("a.csv")
    shop.load(resync=[])
    assert shop.live("v") == left


def test_a_hint_loads_its_paths_without_a_listing(shop):
    shop.table()
    shop.put("day=1/a b+c.csv", "v\na\n")
    shop.put("b.csv", "v\nb\n")
    store = shop.open_store()
    store.list = None
    shop.load(store=store, paths=["day=1/a b+c.csv", "never-there.csv"])
    assert shop.live("v") == [("a",)]


def test_runs_at_one_instant_load_everything_once(shop):
    shop.table()
    for number in range(6):
        shop.put(f"{number}.csv", f"v\n{number}\n")
    with ThreadPoolExecutor(3) as pool:
        reports = list(pool.map(lambda _: shop.project.load("shop"), range(3)))
    assert sum(report.tables[0].files for report in reports) == 6
    assert shop.live("v") == [(str(number),) for number in range(6)]


@pytest.mark.extended
def test_an_s3_listing_is_paged_and_stays_below_its_prefix(aws, project):
    shop = Shop(project, Bucket())
    shop.table(files="*.csv")
    for number in range(1001):
        shop.put(f"{number:04}.log", "")
    shop.put("last.csv", "v\nlast\n")
    shop.store.client.put_object(Bucket=shop.store.name, Key="in-old/a.csv", Body=b"v\nbeside\n")
    shop.load()
    assert shop.live("v") == [("last",)]
    assert project.value("select count(*) from rowcall.files where status = 'unmatched'") == 1001


def test_an_azure_listing_is_paged(azure, project):
    shop = Shop(project, Container())
    shop.table()
    for number in range(5):
        shop.put(f"{number}.csv", f"v\n{number}\n")
    store = shop.open_store()
    list_blobs = store.client.list_blobs
    store.client.list_blobs = lambda **options: list_blobs(results_per_page=2, **options)
    assert shop.load(store=store).files == 5


@pytest.mark.parametrize(("url", "code"), [("s3://no-such-bucket", "NoSuchBucket"), ("az://none", "ContainerNotFound")])
def test_a_wrong_url_is_a_message(aws, azure, project, url, code):
    project.configure(sources={"shop": {"url": url, "tables": {"t": {"files": "*"}}}})
    with pytest.raises(RowcallError, match=f"{code}.* Check the url"):
        project.load("shop")
