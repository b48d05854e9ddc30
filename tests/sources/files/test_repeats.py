"""Deliveries that repeat each other: refused in `append`, and outdated where a table has a `period`."""

import json
import random

import pytest

from rowcall.scaffold.add import add_source
from rowcall.sources.files.unload.request import plan_unload
from rowcall.sources.files.verify import verify_files
from tests.sources.files.test_deliveries import parquet
from tests.sources.files.test_formats import workbook

IDS = [
    "c91d7e55-12bf-4e0a-8c33-9f8e7d6c5b4a",
    "3f2b8c1e-77aa-4b1c-9d10-0a1b2c3d4e5f",
    "0e6a4d2c-5b9f-47d1-a2e8-1122aabbccdd",
]


def costs(last, first=1, month=3, groups=("web", "db")):
    return "team,day,cost\n" + "".join(
        f"{g},2025-{month:02}-{d:02},5\n" for d in range(first, last + 1) for g in groups
    )


def refused(load):
    return {refusal.file: refusal.reason for refusal in load.refusals}


def deliver(shop, files):
    for path, content in files.items():
        shop.time = getattr(shop, "time", 1_700_000_000) + 86_400
        shop.put(path, content, shop.time)


def added(shop, files, /, **settings):
    deliver(shop, files)
    add_source(shop.project.settings, "shop", shop.store.url, settings=settings)
    return shop.project.settings.sources["shop"].tables


def live(shop, table, columns="count(*)"):
    return shop.project.rows(f"select {columns} from raw_shop.{table} where not _fivetran_deleted order by all")


@pytest.mark.parametrize("is_event", [False, True])
def test_a_file_that_repeats_an_earlier_one_is_refused_until_a_period_is_set(folder_shop, is_event):
    shop = folder_shop
    shop.table()
    deliver(shop, {"c.csv": costs(2)})
    if is_event:
        shop.load()
    head, *lines = costs(3).splitlines()
    deliver(shop, {"a.csv": "\n".join([f"{head},new", *(f"{line},x" for line in reversed(lines))])})
    reason = refused(shop.load(paths=["a.csv"] if is_event else None))["a.csv"]
    assert "100% of the rows of c.csv" in reason and "`period`" in reason
    assert len(shop.live("day")) == 4
    shop.table(period="day")
    assert not shop.load().refusals
    assert shop.live("_file") == [("a.csv",)] * 6


def test_honest_files_that_share_some_rows_load(folder_shop):
    shop, chance = folder_shop, random.Random(1)
    shop.table()
    for day in range(3):
        dice = "".join(f"die,{chance.randrange(30)}\n" for _ in range(100))
        own = "".join(f"{day},{n}\n" for n in range(20))
        deliver(shop, {f"dice{day}.csv": f"a,b\n{dice}", f"own{day}.csv": f"a,b\n{own}fee,1\nfee,2\nfee,3\n"})
    assert not shop.load(paths=["dice0.csv", "own0.csv"]).refusals + shop.load().refusals
    assert len(shop.live("a")) == 369


def test_the_newest_delivery_of_each_period_wins_in_any_order_and_gives_way_when_it_goes(folder_shop):
    shop = folder_shop
    shop.table(period=["day"], on_file_deleted="delete", max_deleted_rows=0.8)
    deliver(shop, {"c.csv": costs(3), "b.csv": costs(4, 2), "a.csv": costs(5, 3)})
    for path in ("b.csv", "a.csv", "c.csv"):
        assert not shop.load(paths=[path]).refusals

    def winners():
        assert not verify_files(shop.project.settings, "shop").failures
        return "".join(file[0] for _, file in shop.live("day, _file")[::2])

    assert winners() == "cbaaa"
    shop.load(resync=[])
    shop.put("again.csv", costs(3))
    shop.load()
    assert winners() == "cbaaa"
    with (
        plan_unload(shop.project.settings, "shop", ["a.csv"]) as unload,
        shop.project.warehouse.write() as db,
        unload.tables[0].prepare(db) as apply,
        db.transaction(),
    ):
        apply()
    assert winners() == "cbbb"
    shop.remove("b.csv")
    shop.load()
    assert winners() == "ccc"


def test_a_short_delivery_and_a_second_part_outdate_nothing(folder_shop):
    shop = folder_shop
    shop.table(files="{month}/*.csv", period="month")
    deliver(shop, {"03/a.csv": costs(5)})
    shop.load()
    shop.put("03/part.csv", costs(5, groups=("x", "y")), shop.time + 5)
    assert "share no row" in refused(shop.load())["03/part.csv"]
    deliver(shop, {"03/cut.csv": costs(1), "04/whole.csv": costs(6)})
    reasons = refused(shop.load())
    assert "`max_deleted_rows: 0.8`" in reasons["03/cut.csv"] and "count twice" in reasons["04/whole.csv"]
    assert set(shop.live("_file")) == {("03/a.csv",)}


@pytest.mark.extended
@pytest.mark.parametrize(
    "name",
    [
        lambda month, day: f"cost/2025{month:02}01-2025{month:02}30/cost_{IDS[day - 1]}.csv",
        lambda month, day: f"cost/2025{month:02}01-2025{month:02}30/2025{month:02}0{day}T031500Z/cost-00001.csv",
        lambda month, day: f"cost/data/BILLING_PERIOD=2025-{month:02}/{IDS[day - 1]}/cost-00001.csv",
        lambda month, day: f"cost_2025-{month:02}-0{day}.csv",
        lambda month, day: f"cost/2025/{month:02}/0{day}/part-0000.csv",
    ],
)
def test_add_proposes_a_period_for_the_month_so_far(folder_shop, name):
    [table] = added(folder_shop, {name(3, day): costs(day) for day in (1, 2, 3)})
    deliver(folder_shop, {name(4, day): costs(day, month=4) for day in (1, 2)})
    assert not folder_shop.load().refusals
    assert live(folder_shop, table) == [(10,)]


@pytest.mark.parametrize(("second", "count"), [("abcd", 4), ("wxyz", 3)])
def test_parts_with_random_names_are_one_table_that_only_a_whole_export_replaces(folder_shop, second, count):
    def items(keys):
        return "".join(json.dumps({"item": key}) + "\n" for key in keys)

    first = "db/01700000000000-abcd1234/data/"
    parts = {
        f"{first}kq3x7m2pzy6wtgq4n5jb3hr2ve.json": items("ab"),
        f"{first}zz5c4vbn7a2lkdwo6yfx3qe4mi.json": items("c"),
    }
    assert list(added(folder_shop, parts)) == ["db"]
    deliver(folder_shop, {"db/01700086400000-ef567890/data/b7hs2dwq5yn3rkc6ptm4xa2ljo.json": items(second)})
    assert bool(folder_shop.load().refusals) == (second == "wxyz")
    assert live(folder_shop, "db") == [(count,)]


@pytest.mark.parametrize("full_load", [{"Op": ["I"] * 3}, {}])
def test_changes_follow_a_full_load_and_a_delete_never_stays_unnoticed(folder_shop, full_load):
    shop = folder_shop
    [table] = added(shop, {"orders/LOAD00000001.parquet": parquet(**full_load, id=[1, 2, 3], n=[10, 20, 30])})
    deliver(
        shop,
        {"orders/20250301-120000123.parquet": parquet(Op=["U", "D", "I", "U"], id=[1, 2, 4, 4], n=[11, 20, 0, 40])},
    )
    if not full_load:
        assert "`deleted_when: {op: D}`" in shop.load().refusals[0].reason
        shop.table(key="id", repeated_keys="last", deleted_when={"Op": "D"})
        table = "t"
    assert not shop.load().refusals
    assert live(shop, table, "id, n") == [(1, 11), (3, 30), (4, 40)]


def test_a_file_a_sheet_or_a_list_that_no_table_takes_needs_attention_until_it_is_taken_or_ignored(folder_shop):
    shop, book = folder_shop, workbook(A=[["n", "m"], [1, 2]], B=[["k", "l"], [3, 4]])
    deliver(
        shop, {"g.json": '{"nodes": [{"n": 1}], "links": [{"a": 1}]}', "w.xlsx": book, "x.avro": "?", "README.md": "Hi"}
    )
    tables = {"g": {"files": "g.json", "records": "links"}, "w": {"files": "w.xlsx", "sheet": "A"}}
    shop.table({"tables": tables})
    shop.load()
    for attention, subject in zip(shop.status().attention, ("1 file: x.avro", "list nodes", "sheet B"), strict=True):
        assert subject in attention
    tables["w"]["ignore"] = "B"
    shop.table({"tables": tables, "ignore": "*.avro"})
    assert [table.settings["records"] for table in add_source(shop.project.settings, "shop").proposal.tables] == [
        "nodes"
    ]
    assert shop.status().attention == []


def test_a_late_file_is_refused_also_while_the_one_that_it_repeats_is_read_again(folder_shop):
    shop = folder_shop
    shop.table()
    deliver(shop, {"b.csv": costs(3)})
    shop.load()
    shop.put("a.csv", costs(2), 1000)
    assert list(refused(shop.load(resync=[]))) == ["a.csv"]


@pytest.mark.parametrize(("glob", "period"), [("**/c_*.csv", "day"), ("*/c_*.csv", "period")])
def test_add_finds_the_period_under_a_glob_that_is_given(folder_shop, glob, period):
    [(name, table)] = added(folder_shop, {f"2025-03/c_{day}.csv": costs(day) for day in (1, 2)}, files=glob).items()
    assert (table.period, folder_shop.load().refusals, live(folder_shop, name)) == ((period,), (), [(4,)])
