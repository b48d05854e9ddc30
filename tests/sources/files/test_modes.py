"""Which row wins, and when `_fivetran_synced` moves."""

import os
import random
import shutil
from dataclasses import dataclass
from decimal import Decimal

import pytest

from rowcall.core.errors import RowcallError
from rowcall.raw.write import Write
from rowcall.warehouse.change import Counts
from tests.sources.files.test_stores import parquet


def test_a_slow_upload_with_an_earlier_time_and_files_of_one_second_are_all_loaded(folder_shop):
    folder_shop.table()
    folder_shop.put("b.csv", "v\nb\n", modified=2000)
    folder_shop.load()
    folder_shop.put("a.csv", "v\na\n", modified=1000)
    folder_shop.put("c.csv", "v\nc\n", modified=2000)
    folder_shop.load()
    assert folder_shop.live("v") == [("a",), ("b",), ("c",)]


def test_provenance_follows_the_winning_file_without_moving_the_sync_time(folder_shop):
    folder_shop.table(key=["id"])
    folder_shop.put("a.csv", "id,v\n1,same\n2,old\n", modified=1000)
    folder_shop.load()
    [(_, _, first), _] = folder_shop.live("id, _file, _fivetran_synced")
    folder_shop.put("b.csv", "id,v\n2,new\n1,same\n", modified=2000)
    assert folder_shop.load().counts == Counts(updated=1)
    same, changed = folder_shop.live("id, _file, _line, _fivetran_synced")
    assert same == ("1", "b.csv", 3, first)
    assert changed[3] > first


def test_replace_without_a_key_deletes_just_the_rows_that_left(folder_shop):
    folder_shop.table(mode="replace")
    folder_shop.put("1.csv", "v\na\nb\nb\nc\n", modified=1000)
    folder_shop.load()
    folder_shop.put("2.csv", "v\nc\nb\nb\n", modified=2000)
    assert folder_shop.load().counts == Counts(deleted=1)
    assert folder_shop.project.rows("select v from raw_shop.t where _fivetran_deleted") == [("a",)]


def test_a_refused_newest_extract_lets_the_one_before_it_in(folder_shop):
    folder_shop.table(mode="replace", key=["id"], order_by="path")
    for name, content in {"1.csv": "id\n1\n", "2.csv": "id\n2\n", "3.csv": "other\n3\n"}.items():
        folder_shop.put(name, content)
    assert [refusal.file for refusal in folder_shop.load().refusals] == ["3.csv"]
    assert folder_shop.live("id") == [("2",)]
    folder_shop.put("4.csv", "id\n2\n4\n")
    folder_shop.load()
    assert not folder_shop.load().refusals


@pytest.mark.parametrize("mode", ["merge", "replace"])
def test_rows_that_a_removed_file_had_overruled_come_back(folder_shop, mode):
    folder_shop.table(mode=mode, key=["id"], on_file_deleted="delete")
    folder_shop.put("old.csv", "id,v\n1,old\n", modified=1000)
    folder_shop.put("new.csv", "id,v\n1,new\n2,new\n", modified=2000)
    folder_shop.load()
    folder_shop.remove("new.csv")
    folder_shop.load(paths=["new.csv"])
    assert folder_shop.live("id, v") == [("1", "old")]


def test_a_folder_that_has_gone_deletes_nothing(folder_shop):
    folder_shop.table(on_file_deleted="delete")
    folder_shop.put("a.csv", "v\na\n")
    folder_shop.load()
    shutil.rmtree(folder_shop.store.root)
    with pytest.raises(RowcallError, match="does not exist"):
        folder_shop.load()
    assert folder_shop.live("v") == [("a",)]


def test_a_type_declared_later_applies_to_stored_rows_and_loses_none(folder_shop):
    folder_shop.table(key=["id"])
    folder_shop.put("gone.csv", "id,n\n1,1.25\n2,7\n")
    folder_shop.put("here.csv", "id,n\n3,1 000\n")
    folder_shop.load()
    folder_shop.remove("gone.csv")
    folder_shop.table(key=["id"], columns={"n": "integer", "added_since": "date"})
    assert not folder_shop.load().refusals
    assert folder_shop.live("id, n, n__text") == [("1", None, "1.25"), ("2", 7, "7"), ("3", 1000, "1 000")]


def test_parquet_files_that_disagree_on_a_type_widen_the_column(folder_shop):
    folder_shop.table()
    folder_shop.put("1.parquet", parquet(n=[1]), modified=1)
    folder_shop.put("2.parquet", parquet(n=[Decimal("2.5")]), modified=2)
    folder_shop.load()
    assert folder_shop.live("n") == [(Decimal("1.0"),), (Decimal("2.5"),)]


def test_a_new_key_that_stored_rows_repeat_is_an_error_and_changes_nothing(folder_shop):
    folder_shop.table()
    folder_shop.put("a.csv", "id\n1\n1\n")
    folder_shop.load()
    before = folder_shop.everything()
    folder_shop.table(key=["id"])
    assert "cannot tell apart" in folder_shop.project.load("shop").problems[0]
    assert folder_shop.everything() == before


def test_a_dropped_raw_table_is_loaded_whole_even_through_a_kill(folder_shop, monkeypatch):
    folder_shop.table()
    folder_shop.put("a.csv", "v\na\n")
    folder_shop.load()
    folder_shop.project.rows("drop table raw_shop.t")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Write, "apply", lambda *_: 1 / 0)  # The table is there again by then, empty.
        folder_shop.load()
    folder_shop.load()
    assert folder_shop.live("v") == [("a",)]


def test_a_dropped_raw_table_is_loaded_again(folder_shop):
    folder_shop.table()
    folder_shop.put("a.csv", "v\na\n")
    folder_shop.load()
    folder_shop.project.rows("drop table raw_shop.t")
    folder_shop.load()
    assert folder_shop.live("v") == [("a",)]


def test_a_table_that_somebody_else_made_is_never_written_to(folder_shop):
    folder_shop.table()
    folder_shop.project.rows("create schema raw_shop; create table raw_shop.t as select 'theirs' as v")
    folder_shop.put("a.csv", "v\nours\n")
    assert "did not create it" in folder_shop.project.load("shop").problems[0]
    assert folder_shop.everything() == [("theirs",)]


@dataclass(frozen=True, order=True)
class Version:
    name: str
    second: int
    rows: tuple

    @property
    def time(self):
        return 10 * self.second + "abc".index(self.name)


def history(draw):
    """Versions of three deliveries, in an order of noticing them in which none goes back in time."""
    places = draw.sample([(name, second) for name in "abc" for second in (1, 2, 3)], 6)
    queues = {name: sorted(second for other, second in places if other == name) for name in "abc"}
    for name, _ in places:
        second = queues[name].pop(0)
        yield Version(name, second, tuple((id, f"{name}{second}") for id in draw.sample("1234", draw.randint(1, 3))))


def expected_rows(versions, mode, order_by):
    oldest_first = sorted(versions, key=lambda v: v.time if order_by == "modified" else v)
    if mode in ("append", "partitions"):
        return sorted(row for rows in {v.name: v.rows for v in oldest_first}.values() for row in rows)
    counted = oldest_first if mode == "merge" else oldest_first[-1:]
    return sorted(dict(row for version in counted for row in version.rows).items())


class Vendor:
    """Delivers versions as a file or as a folder of parts, and meddles with them in ways that must change no row."""

    def __init__(self, shop, draw, in_parts):
        self.shop, self.root, self.draw, self.in_parts = shop, shop.store.root, draw, in_parts
        self.folders, self.clock = {name: name for name in "abc"}, iter(range(100, 1000))

    def paths(self, folder):
        return sorted(f"{folder}/{file.name}" for file in (self.root / folder).glob("*"))

    def deliver(self, version):
        folder = self.folders[version.name]
        before = self.paths(folder)
        shutil.rmtree(self.root / folder, ignore_errors=True)
        parts = [version.rows[:1], version.rows[1:]] if self.in_parts else [version.rows]
        for number, rows in enumerate(parts):
            name = f"{self.draw.choice('xy')}{number}" if self.in_parts else "all"
            self.shop.put(f"{folder}/{name}.csv", "id,v\n" + "".join(f"{id},{v}\n" for id, v in rows), version.time)
        return before + self.paths(folder)

    def meddle(self, how, name):
        """Gives the paths that events would name. As in a bucket, whatever it writes gets a new time."""
        folder, now = self.folders[name], next(self.clock)
        before = self.paths(folder)
        target = folder if how in ("touch", "send again") else f"{self.draw.choice('0z')}{now}"
        for path in before:
            if how == "touch":
                os.utime(self.root / path, (now, now))
            else:
                self.shop.put(path.replace(folder, target, 1), (self.root / path).read_bytes(), now)
        if how == "move":
            shutil.rmtree(self.root / folder)
            self.folders[name] = target
        return self.paths(target) + (before if how == "move" else [])


MEDDLING = ["touch", "send again", "move", "copy"]


@pytest.mark.extended
@pytest.mark.parametrize("seed", range(int(os.environ.get("ROWCALL_SEEDS", 1))))
@pytest.mark.parametrize(
    ("mode", "order_by", "meddling"),
    [
        *((mode, "modified", MEDDLING) for mode in ("append", "merge", "replace", "parts")),
        ("partitions", "modified", MEDDLING[:3]),  # A copy of a partition is another partition.
        *((mode, "path", MEDDLING[:2]) for mode in ("merge", "replace", "parts")),  # A new name is a new age.
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_order_of_noticing_the_same_versions_gives_the_same_rows(folder_shop, mode, order_by, meddling, seed):
    shop, draw = folder_shop, random.Random(f"{mode} {order_by} {seed}")
    settings = {"mode": "replace", "parts": True} if mode == "parts" else {"mode": mode}
    shop.table(**settings, key=["id"], order_by=order_by, max_deleted_rows=1)
    vendor, versions = Vendor(shop, draw, mode in ("parts", "partitions")), list(history(draw))
    ways = draw.sample(meddling, len(meddling)) * 2
    for count, version in enumerate(versions, 1):
        paths = vendor.deliver(version)
        if draw.random() < 0.5 and all(later.name != version.name for later in versions[count:]) and count > 4:
            continue
        shop.load(paths=paths if count < 5 and draw.random() < 0.5 else None)
        if count < 5:
            how = ways.pop()
            paths = vendor.meddle(how, draw.choice(versions[:count]).name)
            load = shop.load(paths=draw.choice([paths, None]))
            assert load.counts == Counts()
            assert [refusal.file for refusal in load.refusals] == (paths if (mode, how) == ("append", "copy") else [])
            for refusal in load.refusals:
                shop.remove(refusal.file)
                shop.load(paths=paths)
        assert shop.live("id, v") == expected_rows(versions[:count], mode, order_by)
    shop.load(resync=[])
    assert shop.live("id, v") == expected_rows(versions, mode, order_by)
