"""`verify` compares a raw table with the files that are still there, in every mode."""

import os
import random

import pytest

from rowcall.operations.unload import unload
from tests.support.snowflake import snowflake  # noqa: F401
from tests.support.verify import by_hand, differing, erase, verified

MODES = {
    "append": {},
    "partitions": {"mode": "partitions"},
    "merge": {"key": ["id"]},
    "merge by path": {"key": ["id"], "order_by": "path"},
    "merge with deletes": {"key": ["id"], "on_file_deleted": "delete"},
    "replace": {"mode": "replace", "key": ["id"], "parts": False},
    "replace without a key": {"mode": "replace", "parts": False},
    "parts": {"mode": "replace", "parts": True},
}


def spoil_and_repair(shop, mode):
    shop.table(columns={"id": "integer", "v": "text"}, **MODES[mode])
    shop.put("1/a.csv", "id,v,old\n1,one,x\n2,two,x\n", modified=1000)
    shop.load()
    shop.put("2/a.csv", "id,v\n2,TWO\n3,three\n4,four\n5,five\n", modified=2000)
    shop.load()
    assert not differing(shop.project, "shop")
    before = shop.live("id, v, old, _file, _line")
    [(synced,)] = shop.project.rows("select max(_fivetran_synced) from raw_shop.t")
    row_id = ", _fivetran_id" * ("key" not in MODES[mode] and MODES[mode].get("mode") == "replace")
    by_hand(
        shop.project,
        "update raw_shop.t set v = 'two' where v = 'TWO'",
        "update raw_shop.t set old = '' where id = 3",
        "delete from raw_shop.t where id = 4",
        f"insert into raw_shop.t (id, _file, _line, _modified, _fivetran_deleted{row_id})"
        f" select 9, _file, 9, _modified, false{row_id and ', 9'} from raw_shop.t where id = 5",
    )
    assert differing(shop.project, "shop", repair=True) == {"t": (1, 1, 2)}
    assert shop.live("id, v, old, _file, _line") == before
    touched = shop.project.rows(f"select id from raw_shop.t where _fivetran_synced > '{synced}' order by id")
    assert touched == [(2,), (3,), (4,), (9,)]
    found = verified(shop.project, "shop")["t"]
    assert (found.rows, bool(found.differences), found.not_compared) == (len(before), False, [])


@pytest.mark.extended
@pytest.mark.parametrize("mode", MODES)
def test_only_the_rows_that_differ_are_repaired(folder_shop, mode):
    spoil_and_repair(folder_shop, mode)


@pytest.mark.extended
@pytest.mark.snowflake
def test_rows_are_repaired_on_snowflake(folder_shop, snowflake):  # noqa: F811
    snowflake.use(folder_shop.project)
    spoil_and_repair(folder_shop, "merge")


def test_what_cannot_be_compared_is_named_and_left_alone(shop):
    shop.table(key=["id"], order_by="path")
    files = {"a": "1,a\n2,a\n3,a\n", "b": "2,b\n", "c": "3,c\n", "d": "4,d\n5,d\n"}
    for name, rows in files.items():
        shop.put(f"{name}.csv", f"id,v\n{rows}")
    shop.put("refused.csv", "other\n1\n")
    shop.load()
    shop.put("d.csv", "id,v\n4,again\n")
    shop.load()
    shop.remove("b.csv")
    shop.put("c.csv", "id,v\n3,C\n")
    shop.put("e.csv", "id,v\n1,e\n")
    shop.store.touch("a.csv")
    before = shop.everything()
    found = verified(shop.project, "shop", repair=True)["t"]
    assert (found.rows, bool(found.differences), shop.everything()) == (2, False, before)
    assert sorted(found.not_compared) == [
        "1 file changed since the last load: c.csv",
        "1 file no longer there: b.csv",
        "1 file not loaded yet: e.csv",
        "1 file refused: refused.csv",
        "3 rows of files that are not there as they were loaded",
    ]


@pytest.mark.extended
@pytest.mark.parametrize("time", [1000, 2000, 3000])
def test_rows_that_merge_keeps_of_an_overwritten_file_are_not_extra_whatever_its_new_time(folder_shop, time):
    folder_shop.table(key=["id"])
    for content, modified in (("id\n1\n2\n", 2000), ("id\n3\n", time)):
        folder_shop.put("a.csv", content, modified=modified)
        folder_shop.load()
    assert not differing(folder_shop.project, "shop", repair=True)
    assert folder_shop.live("id") == [("1",), ("2",), ("3",)]


def test_quarantined_rows_and_those_that_a_file_marks_deleted_are_not_missing(folder_shop):
    folder_shop.table(key=["id"], columns={"id": "integer"}, max_bad_rows=0.5)
    folder_shop.put("a.csv", "id,_fivetran_deleted\n1,false\n2,false\nbad,false\n3,false\n", modified=1000)
    folder_shop.put("b.csv", "id,_fivetran_deleted\n1,true\n", modified=2000)
    folder_shop.put("c.csv", "id,_fivetran_deleted\n2,true\n", modified=3000)
    folder_shop.load()
    folder_shop.remove("c.csv")
    assert not differing(folder_shop.project, "shop")
    by_hand(folder_shop.project, "update raw_shop.t set _fivetran_deleted = false where id = 1")
    assert differing(folder_shop.project, "shop", repair=True) == {"t": (0, 1, 0)}
    assert folder_shop.live("id") == [(3,)]


@pytest.mark.extended
@pytest.mark.parametrize("seed", range(3 * int(os.environ.get("ROWCALL_SEEDS", 1))))
def test_no_history_of_files_makes_a_false_alarm(folder_shop, seed):
    mode = list(MODES)[(2 + 3 * seed) % len(MODES)]
    shop, chance, paths = folder_shop, random.Random(f"{mode}{seed}"), set()
    shop.table(max_deleted_rows=1.0, **MODES[mode])
    for step in range(6):
        path = f"{chance.choice('12')}/{chance.choice('ab')}.csv"
        if path in paths and chance.random() < 0.4:
            shop.remove(path)
            paths.remove(path)
        else:
            rows = "".join(f"{n},{step}\n" for n in chance.sample(range(5), chance.randint(1, 3)))
            shop.put(path, f"id,{chance.choice('vvw')}\n{rows}", modified=chance.randint(1, 9) * 1000)
            paths.add(path)
        if chance.random() < 0.8:
            shop.project.load("shop")
        loaded = shop.project.rows("select file from rowcall.files where status = 'loaded' order by 1")
        if loaded and chance.random() < 0.2:
            unload(shop.project.settings, "shop", chance.choice(loaded))
        assert not differing(shop.project, "shop"), step


@pytest.mark.extended
@pytest.mark.parametrize("mode", ["merge", "replace"])
def test_no_repair_brings_back_a_file_that_was_unloaded(folder_shop, mode):
    folder_shop.table(**MODES[mode])
    for time, rows in ((1000, "1,right\n2,right\n"), (2000, "1,wrong\n2,wrong\n3,wrong\n")):
        folder_shop.put(f"{time}.csv", f"id,v\n{rows}", modified=time)
        folder_shop.load()
    unload(folder_shop.project.settings, "shop", ["2000.csv"])
    by_hand(folder_shop.project, "delete from raw_shop.t where id = '2'")
    found = verified(folder_shop.project, "shop", repair=True)["t"]
    assert (found.differences.counts, found.not_compared) == ({"missing": 1, "extra": 0, "different": 0}, [])
    assert folder_shop.live("id, v") == [("1", "right"), ("2", "right")]


@pytest.mark.extended
def test_erased_rows_are_no_difference_and_no_repair_brings_them_back(folder_shop):
    folder_shop.table()
    folder_shop.put("a.csv", "v\nann\nbob\n")
    folder_shop.load()
    erase(folder_shop.project, "shop.t", "v=ann")
    by_hand(folder_shop.project, "delete from raw_shop.t")
    assert differing(folder_shop.project, "shop", repair=True) == {"t": (1, 0, 0)}
    assert folder_shop.project.rows("select v from raw_shop.t") == [("bob",)]
