"""The same bytes at the same path change nothing, and keep the age that they first had."""

import gzip
import hashlib
import random
import time

import pytest
from azure.storage.blob import ContentSettings

from rowcall.core.relation import Relation
from tests.support.stores import Bucket, Container, Shop

JANUARY, FEBRUARY = "id,v\n1,jan\n2,jan\n", "id,v\n1,feb\n2,feb\n"
NEWEST = [("1", "feb"), ("2", "feb")]


def next_second():
    """Buckets tell time in seconds."""
    time.sleep(1.02 - time.time() % 1)


def downloads(shop, **options):
    """Loads, and gives the paths that were fetched."""
    store, fetched = shop.open_store(), []
    fetch = store.fetch
    store.fetch = lambda file: fetched.append(file.path) or fetch(file)
    shop.load(store=store, **options)
    return fetched


def as_release_one_left_it(shop):
    with shop.project.warehouse.write() as db:
        for column in db.columns(Relation("rowcall", "files")).keys() & {"checksum", "first_modified"}:
            db.execute(f"alter table rowcall.files drop column {column}")
        db.execute("update rowcall.state set value = '1' where name = 'format'")


@pytest.mark.parametrize(("mode", "was_read"), [("merge", True), ("replace", True), ("replace", False)])
def test_an_old_file_that_is_touched_or_sent_again_changes_nothing(shop, mode, was_read):
    shop.table(mode=mode, key=["id"])
    shop.put("1.csv", JANUARY)
    if was_read:
        shop.load()
    shop.put("2.csv", FEBRUARY)
    shop.load()
    before = shop.everything()
    next_second()
    shop.store.touch("1.csv")
    assert shop.load(paths=["1.csv"]).files == 0
    shop.put("1.csv", JANUARY)
    assert shop.load().files == 0
    assert downloads(shop) == []
    shop.load(resync=[])
    assert (shop.live("id, v"), shop.everything()) == (NEWEST, before)

    shop.put("1.csv", JANUARY.replace("jan", "mar"))
    shop.load()
    assert shop.live("v") == [("mar",), ("mar",)]


def test_a_file_that_an_earlier_release_loaded_keeps_its_age_too(shop):
    shop.table(key=["id"])
    shop.put("1.csv", JANUARY)
    shop.put("2.csv", FEBRUARY)
    shop.load()
    as_release_one_left_it(shop)
    assert not downloads(shop) or "://" not in shop.store.url
    assert downloads(shop) == []
    next_second()
    shop.store.touch("1.csv")
    assert (shop.load().files, shop.live("id, v")) == (0, NEWEST)


def test_a_refused_file_that_is_touched_is_tried_again_at_its_first_age(folder_shop):
    folder_shop.table(key=["id"])
    folder_shop.put("1.csv", JANUARY + "bad\n", modified=1000)
    folder_shop.put("2.csv", FEBRUARY, modified=2000)
    folder_shop.load()
    folder_shop.store.touch("1.csv")
    assert [refusal.is_new for refusal in folder_shop.load().refusals] == [True]
    folder_shop.table(key=["id"], max_bad_rows=0.5)
    assert (folder_shop.load().files, folder_shop.live("id, v")) == (1, NEWEST)


@pytest.mark.parametrize("mode", ["merge", "replace"])
def test_a_file_that_gets_its_old_bytes_back_while_a_load_runs_keeps_its_age(folder_shop, mode):
    folder_shop.table(mode=mode, key=["id"])
    folder_shop.put("1.csv", JANUARY, modified=1000)
    folder_shop.put("2.csv", FEBRUARY, modified=2000)
    folder_shop.load()
    folder_shop.put("1.csv", "id,v\n")
    store = folder_shop.open_store()
    listing = list(store.list())
    store.list = lambda: listing
    folder_shop.put("1.csv", JANUARY)
    folder_shop.load(store=store)
    assert folder_shop.live("id, v") == NEWEST


def test_touching_a_file_that_is_dated_in_the_future_puts_its_age_right(folder_shop):
    folder_shop.table(key=["id"])
    folder_shop.put("1.csv", JANUARY, modified=time.time() + 10**8)
    folder_shop.load()
    folder_shop.store.touch("1.csv")
    folder_shop.load()
    folder_shop.put("2.csv", FEBRUARY)
    folder_shop.load()
    assert folder_shop.live("id, v") == NEWEST


def test_the_same_bytes_again_still_count_as_a_delivery(folder_shop):
    folder_shop.table()
    folder_shop.put("1.csv", JANUARY, modified=1000)
    folder_shop.load()
    [before] = folder_shop.project.rows("select loaded_at, changed_at from rowcall.source_tables")
    folder_shop.put("1.csv", JANUARY)
    folder_shop.load()
    [after] = folder_shop.project.rows("select loaded_at, changed_at from rowcall.source_tables")
    assert (after[0] > before[0], after[1]) == (True, before[1])


def test_azures_own_checksum_is_not_needed_and_never_hides_a_change(azure, project):
    shop = Shop(project, Container())
    shop.table(mode="replace", key=["id"])
    blob = shop.store.client.get_blob_client("in/1.csv")

    def put_in_blocks(content, md5=None):
        blob.stage_block("1", content)
        blob.commit_block_list(["1"], content_settings=ContentSettings(content_md5=md5))

    put_in_blocks(JANUARY)
    shop.put("2.csv", FEBRUARY)
    assert sorted(downloads(shop)) == ["1.csv", "2.csv"]
    next_second()
    shop.store.touch("1.csv")
    assert (shop.load().files, shop.live("id, v")) == (0, NEWEST)
    put_in_blocks(JANUARY.replace("jan", "mar"), hashlib.md5(JANUARY.encode()).digest())
    shop.load()
    assert shop.live("v") == [("mar",), ("mar",)]


@pytest.mark.parametrize("kind", [Bucket, Container])
def test_a_content_encoding_of_gzip_gives_all_rows_whatever_the_name(aws, azure, project, kind):
    shop = Shop(project, kind())
    shop.table(duplicate_files="load")
    packed = gzip.compress(JANUARY.encode())
    files = {"plain.csv": packed, "named.csv.gz": packed, "twice.csv.gz": gzip.compress(packed), "false.csv": JANUARY}
    for path, content in files.items():
        shop.put(path, content, encoding="gzip")
    assert shop.load().rows_loaded == 8


def test_a_large_gzipped_blob_loads_whole_also_if_an_earlier_release_loaded_it_short(azure, project):
    shop = Shop(project, Container())
    shop.table(columns={"id": "integer"})
    noise = random.Random(1).randbytes
    text = "id,v\n" + "".join(f"{id},{noise(1000).hex()}\n" for id in range(32_000))
    packed = gzip.compress(text.encode(), 1)
    assert len(packed) > 32 << 20
    shop.put("large.csv", packed, encoding="gzip")
    shop.put("small.csv", gzip.compress(b"id,v\n-1,a\n"), encoding="gzip")
    assert shop.load().rows_loaded == 32_001
    assert (
        project.value("select checksum from rowcall.files where size > 1000")
        == f"sha256:{hashlib.sha256(packed).hexdigest()[:32]}"
    )

    project.rows("delete from raw_shop.t where id > 20000")
    as_release_one_left_it(shop)
    assert (downloads(shop), downloads(shop)) == (["large.csv"], [])
    assert project.value("select count(*) from raw_shop.t where not _fivetran_deleted") == 32_001
