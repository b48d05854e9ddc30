"""Deliveries in several files, and waiting until a delivery is whole."""

import json
import sys
import time
from datetime import timedelta
from decimal import Decimal

import pytest

from rowcall.sources import watching
from rowcall.sources.files import load, settling
from rowcall.sources.files.watchers import ListingWatcher, QueueWatcher
from rowcall.sources.watching import Pending
from rowcall.warehouse.change import Counts
from tests.sources.files.test_content import as_release_one_left_it, downloads
from tests.sources.files.test_stores import parquet
from tests.support.stores import Bucket, Shop

PARTS = {"mode": "replace", "parts": True, "key": ["id"]}
PARTITIONS = {"files": "events/dt={dt}/*.csv", "mode": "partitions"}
AN_HOUR = {"quiet_period": "1h"}


def rows(*ids, v="a"):
    return "id,v\n" + "".join(f"{id},{v}\n" for id in ids)


def ids(shop):
    return "".join(id for (id,) in shop.live("id"))


def put(shop, files):
    """In this order: a folder tells time only to a few milliseconds."""
    for path, content in files.items():
        time.sleep(0.012)
        shop.put(path, content)


def test_a_partition_that_is_written_again_replaces_its_rows_and_one_that_expires_keeps_them(shop):
    shop.table(**PARTITIONS)
    put(shop, {"events/dt=1/a.csv": rows(1), "events/dt=2/a.csv": rows(2), "events/dt=2/b.csv": rows(3)})
    shop.load()
    for path in ("events/dt=1/a.csv", "events/dt=2/a.csv", "events/dt=2/b.csv"):
        shop.remove(path)
    shop.load(resync=[])
    assert ids(shop) == "123"
    put(shop, {"events/dt=2/c.csv": rows(2), "events/dt=2/d.csv": rows(4)})
    assert shop.load(paths=["events/dt=2/c.csv"]).counts == Counts(inserted=2, deleted=2)
    assert (ids(shop), downloads(shop)) == ("124", [])


@pytest.mark.parametrize("by_release_one", [False, True])
def test_in_append_a_partition_that_is_written_again_is_named_and_the_mode_mends_it(folder_shop, by_release_one):
    shop = folder_shop
    shop.table(files=PARTITIONS["files"], duplicate_files="load")
    put(shop, {"events/dt=1/part-0-a.csv": rows(1), "events/dt=2/part-0-a.csv": rows(2, 3)})
    shop.load()
    shop.remove("events/dt=1/part-0-a.csv")
    shop.load()
    assert shop.status().attention == []
    shop.remove("events/dt=2/part-0-a.csv")
    put(shop, {"events/dt=2/part-0-b.csv": rows(3, 2)})
    shop.load()
    if by_release_one:
        as_release_one_left_it(shop)
        shop.project.rows("update rowcall.files set gone_at = gone_at + interval 1 year")
    [notice] = shop.status().attention
    assert "events/dt=2/" in notice and "`mode: partitions`" in notice
    shop.table(**PARTITIONS)
    shop.load()
    assert (ids(shop), shop.status().attention) == ("123", [])


@pytest.mark.parametrize("key", [["id"], []])
def test_the_newest_folder_of_parts_is_the_whole_table(folder_shop, key):
    shop = folder_shop
    shop.table(**PARTS | {"key": key})
    put(shop, {"0/a.csv": rows(9), "1/a.csv": rows(1, 2), "1/b.csv": rows(3, 4), "1/empty.csv": ""})
    assert (shop.load().files, ids(shop)) == (3, "1234")
    put(shop, {"2/a.csv": rows(1, 2), "2/b.csv": rows(3, 5)})
    assert shop.load(paths=["2/b.csv"]).counts == Counts(inserted=1, deleted=1)
    shop.put("2/b.csv", rows(3, 6, 7))
    shop.load()
    shop.remove("2/a.csv")  # As a lifecycle rule does.
    shop.load(resync=[])
    assert (ids(shop), downloads(shop)) == ("12367", [])


@pytest.mark.parametrize("settings", [PARTS, {"mode": "partitions"}], ids=["parts", "partitions"])
def test_a_part_that_is_refused_holds_back_its_whole_folder(folder_shop, settings):
    shop = folder_shop
    shop.table(**settings)
    put(shop, {"d/a.csv": rows(1, 2)})
    shop.load()
    shop.remove("d/a.csv")
    put(shop, {"d/b.csv": rows(1, 3), "d/c.csv": rows(4) + "bad\n"})
    good, bad = shop.load().refusals
    assert ("d/c.csv is refused" in good.reason, bad.file, ids(shop)) == (True, "d/c.csv", "12")
    assert downloads(shop) == []
    put(shop, {"d/c.csv": rows(4)})
    assert (shop.load().refusals, ids(shop)) == ((), "134")


def test_parts_that_disagree_on_a_type_load_together(folder_shop):
    folder_shop.table(mode="replace", parts=True)
    put(folder_shop, {"a.parquet": parquet(n=[1]), "b.parquet": parquet(n=[Decimal("2.5")])})
    folder_shop.load()
    assert folder_shop.live("n") == [(Decimal("1.0"),), (Decimal("2.5"),)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("data_000", "data_001"),
        ("0000_part_00", "0001_part_00"),
        ("data_0_0_0", "data_0_1_0"),
        ("items_20260101_part1", "items_20260101_part2"),
        ("items 1 of 2", "items 2 of 2"),
        ("items_east", "items_west"),
    ],
)
def test_parts_under_plain_replace_are_refused_with_the_setting(folder_shop, first, second):
    shop = folder_shop
    shop.table(mode="replace")
    put(shop, {f"{first}.csv": rows(1, 2), f"{second}.csv": rows(3, 4)})
    assert ["`parts: true`" in refusal.reason for refusal in shop.load().refusals] == [True, True]
    assert downloads(shop) == []
    shop.table(mode="replace", parts=(in_parts := first != "data_000"))
    assert (shop.load().refusals, ids(shop)) == ((), "1234" if in_parts else "34")


def test_dated_extracts_are_no_parts_and_those_passed_over_are_named(folder_shop):
    shop = folder_shop
    shop.table(mode="replace")
    put(shop, {f"items_2026010{day}_0000.csv": rows(day, day + 5) for day in (1, 2, 3)})
    assert (shop.load().refusals, ids(shop)) == ((), "38")
    [note] = shop.report.notes
    assert "passed over 2 files" in note and shop.status().notes == [note]
    put(shop, {"items_first.csv": rows(1, 2), "items_second.csv": rows(2, 3)})
    assert (shop.load().refusals, ids(shop)) == ((), "23")


def test_a_folder_waits_for_the_marker_that_its_writer_leaves(shop):
    shop.table(AN_HOUR, **PARTS)
    put(shop, {"1/a.csv": rows(1), "1/_SUCCESS": ""})
    shop.load()
    for path in ("1/a.csv", "1/_SUCCESS"):
        shop.remove(path)
    shop.table(**PARTS)
    put(shop, {"1/b.csv": rows(1)})
    shop.load(paths=["1/b.csv"])
    assert shop.report.notes == ("raw_shop.t waits for 1/: it has no `_SUCCESS` or manifest yet.",)
    assert shop.report.notes[0] in shop.status().notes
    put(shop, {"1/c.csv": rows(2), "1/_SUCCESS": ""})
    shop.load(paths=["1/_SUCCESS"])
    assert (ids(shop), shop.status().notes) == ("12", [])


def test_a_marker_above_the_partitions_stands_for_one_job_only(folder_shop, monkeypatch):
    shop = folder_shop
    shop.table(**PARTITIONS)
    put(shop, {"events/_temporary/0/dt=2/a.csv": rows(2), "events/dt=1/a.csv": rows(1)})
    assert shop.load().files == 0
    shop.move("events/_temporary/0/dt=2/a.csv", "events/dt=2/a.csv", None)
    put(shop, {"events/_SUCCESS": ""})
    assert shop.load().files == 2
    put(shop, {"events/dt=3/a.csv": rows(3)})
    assert shop.load().files == 0
    monkeypatch.setattr("rowcall.sources.files.notices._STUCK_AFTER", timedelta())
    assert "events/_SUCCESS is that of an earlier delivery" in shop.status().attention[0]
    shop.table({"wait_for_marker": False}, **PARTITIONS)
    assert (shop.load().files, shop.status().attention) == (1, [])


@pytest.mark.parametrize(
    ("name", "manifest"),
    [
        ("items_manifest", json.dumps({"entries": [{"url": f"s3://b/x/1/{name}.csv"} for name in "ab"]})),
        ("manifest.txt", "a.csv\nb.csv\n"),
    ],
    ids=["json", "lines"],
)
def test_a_folder_waits_for_exactly_the_files_that_its_manifest_names(folder_shop, name, manifest):
    shop = folder_shop
    shop.table(**PARTS)
    put(shop, {f"1/{name}": manifest, "1/a.csv": rows(1)})
    shop.load()
    assert "it lacks b.csv" in shop.report.notes[0]
    put(shop, {"1/b.csv": rows(2), "1/stale.csv": rows(3)})
    shop.load()
    assert "it holds 1/stale.csv" in shop.report.notes[0]
    shop.remove("1/stale.csv")
    assert (shop.load().files, shop.report.notes, ids(shop)) == (2, (), "12")


def test_a_load_pauses_for_a_folder_to_hold_still_and_leaves_one_that_does_not(folder_shop, monkeypatch):
    shop = folder_shop
    shop.table({"quiet_period": "20s"}, **PARTS)
    clock, during_pause = [0], [lambda: shop.put("1/b.csv", rows(2))]

    def sleep(seconds):
        clock[0] += seconds + 1
        while during_pause:
            during_pause.pop()()

    fake = type("Time", (), {"sleep": sleep, "monotonic": lambda: clock[0]})
    for module in (load, settling):
        monkeypatch.setattr(module, "time", fake)
    shop.put("1/a.csv", rows(1))
    assert shop.load().files == 0
    assert "changed in the last 20 seconds" in shop.report.notes[0]
    clock[0] = 0
    monkeypatch.setattr(settling, "utc_now", lambda: load.utc_now().replace(year=2000))  # The store's clock is ahead.
    assert (shop.load().files, ids(shop)) == (2, "12")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells that a file is open")
def test_a_file_that_is_still_being_written_waits_and_is_announced_when_it_is_closed(folder_shop, monkeypatch):
    monkeypatch.setattr(watching, "QUIET_SECONDS", 0)
    shop, pending = folder_shop, Pending()
    shop.table(mode="replace", key=["id"])
    shop.put("full.csv", rows(*"12345"))
    shop.load()
    watcher = ListingWatcher(shop.project.settings, "shop", pending)
    with (shop.store.root / "full.csv").open("w") as file:
        file.write(rows(*"123"))
        file.flush()
        assert (shop.load().files, ids(shop)) == (0, "12345")
        assert shop.report.notes == ("raw_shop.t waits for full.csv: it is still being written.",)
        watcher.look()
        watcher.look()
        assert pending.take() is None
    watcher.look()
    assert (shop.load(paths=pending.take().paths).files, ids(shop), shop.status().notes) == (1, "123", [])


def test_a_queue_announces_a_marker_at_once_and_parts_when_they_have_held_still(aws, project, monkeypatch):
    import boto3

    clock, pending = [0], Pending()
    monkeypatch.setattr(watching, "time", type("Time", (), {"monotonic": lambda: clock[0]}))
    monkeypatch.setattr(watching, "QUIET_SECONDS", 0)
    shop, sqs = Shop(project, Bucket()), boto3.Session().client("sqs")
    queue = sqs.create_queue(QueueName=shop.store.name)["QueueUrl"]
    shop.table({"queue": queue, "quiet_period": "20s"}, **PARTS)
    watcher = QueueWatcher(project.settings.sources, {"shop": pending}, project.root / "aside")

    def at(second, path=None):
        clock[0] = second
        if path:
            record = {"s3": {"bucket": {"name": shop.store.name}, "object": {"key": f"in/{path}"}}}
            sqs.send_message(QueueUrl=queue, MessageBody=json.dumps({"Records": [record]}))
            watcher.look()
        return (arrival := pending.take()) and arrival.paths

    assert [at(0, "1/a.csv"), at(15, "1/b.csv"), at(30), at(35), at(99)] == [None, None, None, ["1/b.csv"], None]
    assert at(100, "2/_SUCCESS") == ["2/_SUCCESS"]
