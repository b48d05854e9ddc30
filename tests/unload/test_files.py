"""What comes back, what never loads again, and what is said first."""

import re

import pytest

from rowcall.core.errors import SettingsError
from rowcall.operations.drop import drop_leftovers
from rowcall.operations.erase import run as erasing
from rowcall.operations.unload import unload
from rowcall.raw import overruled
from rowcall.sources.kinds import open_source
from tests.support.stores import Bucket

VERSION_SCHEMA = "rowcall_overruled.shop__t"
RELEASED_LOADS = r"""
from pathlib import Path
from rowcall.config.read import read_project
from rowcall.files.load import load_files

for day, content in enumerate(["id,v\n1,a\n2,a\n3,a\n", "id,v\n1,a\n2,wrong\n"]):
    for name in ("merged", "replaced", "appended", f"dated{day}"):
        Path(f"in/{name}.csv").write_text(content)
    assert not load_files(read_project(), "shop").failures
"""


def forget_overruled_rows(shop):
    """As if they had been loaded before any were kept."""
    with shop.project.warehouse.write() as db:
        db.ddl(f"drop table {VERSION_SCHEMA}")


def test_an_unloaded_version_never_loads_again_and_a_corrected_one_does(shop):
    shop.table(columns={"id": "integer"}, max_bad_rows=0.5)
    shop.deliver("a.csv", "id\n1\n2\nx\n", 1000)
    assert not shop.project.rows("from information_schema.tables where table_schema = 'rowcall_overruled'")
    wrong = "id\n7\n8\ny\nz\n"
    shop.deliver("a.csv", wrong, 2000)
    before = shop.unload("a.csv")
    assert (shop.live("id"), [row[3] for row in shop.quarantine()], before.losses) == ([(1,), (2,)], ["x"], ())
    assert shop.unload("a.csv").files == (), "naming it again must not take the earlier version"
    shop.store.touch("a.csv")
    shop.put("moved.csv", wrong)
    shop.load(resync=[])
    status = shop.status()
    assert (len(shop.everything()), status.attention, status.refused_files, shop.report.failures) == (2, [], {}, [])
    shop.deliver("a.csv", "id\n3\n4\n")
    assert (shop.live("id"), shop.quarantine()) == ([(3,), (4,)], [])
    assert shop.project.value("select command from rowcall.commands").startswith("unload shop a.csv@")


def test_versions_of_one_second_in_a_bucket_are_told_apart(shop, aws):
    shop = type(shop)(shop.project, Bucket())
    shop.table(key=["id"])
    for content in ("id,v\n1,a\n2,a\n", "id,v\n2,b\n3,b\n"):
        shop.put("a.csv", content)
        shop.load()
    shop.unload("a.csv")
    shop.put("b.csv", content)
    shop.load()
    assert shop.live("id, v") == [("1", "a"), ("2", "a")]


def test_rows_that_are_not_kept_are_read_from_the_store_or_named(shop):
    shop.table(key=["id"])
    shop.deliver("a.csv", "id,v\n1,a\n", 1000)
    shop.deliver("b.csv", "id,v\n2,b\n4,b\n", 2000)
    shop.deliver("c.csv", "id,v\n1,wrong\n2,wrong\n3,wrong\n4,b\n", 3000)
    forget_overruled_rows(shop)
    shop.remove("b.csv")
    [loss] = shop.unload("c.csv").losses
    assert re.match(r"Up to 2 rows of b\.csv@\w+ cannot be restored", loss)
    assert shop.live("id, v, _file") == [("1", "a", "a.csv"), ("4", "b", "b.csv")]


def test_of_an_expired_extract_that_is_not_kept_only_the_changed_rows_are_lost(shop):
    shop.table(key=["id"], mode="replace")
    shop.deliver("1.csv", "id,v\n1,a\n2,a\n3,a\n", 1000)
    shop.deliver("2.csv", "id,v\n1,a\n2,wrong\n", 2000)
    forget_overruled_rows(shop)
    shop.remove("1.csv")
    assert "1.csv" in shop.unload("2.csv").losses[0]
    assert shop.live("id, v") == [("1", "a"), ("3", "a")]


def test_files_that_were_passed_over_or_refused_because_of_it_load_afterwards(shop):
    shop.table(key=["id"], mode="replace", parts=False)
    shop.put("1.csv", "id\n1\n", modified=1000)
    shop.deliver("2.csv", "id\n5\n6\n7\n", 2000)
    assert shop.deliver("3.csv", "id\n1\n2\n", 3000).refusals
    shop.unload("2.csv")
    assert (shop.load().refusals, shop.live("id")) == ((), [("1",), ("2",)])
    shop.unload("3.csv")
    shop.load()
    assert shop.live("id") == [("1",)]


def test_a_corrected_extract_may_repeat_a_part_of_an_unloaded_one(shop):
    shop.table(key=["id"], mode="replace", parts=True, max_deleted_rows=1)
    for day, parts in enumerate([("1", "2"), ("3", "wrong"), ("3", "4")]):
        for name, id in zip("ab", parts, strict=True):
            shop.put(f"{day}/{name}.csv", f"id\n{id}\n", modified=1000 + day)
        shop.load()
        if "wrong" in parts:
            shop.unload("1/")
            assert (shop.load().files, shop.live("id")) == (0, [("1",), ("2",)])
    assert shop.live("id") == [("3",), ("4",)]


def test_a_refused_file_can_be_unloaded_and_a_wrong_name_or_a_no_changes_nothing(shop):
    shop.table(columns={"id": "integer"})
    shop.put("good.csv", "id\n1\n")
    shop.deliver("bad.csv", "id\nx\n")
    with pytest.raises(SettingsError, match=r"Did you mean good\.csv"):
        shop.unload("bad.csv", "god.csv")
    with pytest.raises(ZeroDivisionError):
        shop.unload("good.csv", ask=lambda: 1 / 0)
    assert (shop.live("id"), len(shop.quarantine())) == ([(1,)], 1)
    shop.unload(str(shop.store.root / "bad.csv"), ask=lambda: None)
    assert (shop.load().refusals, shop.quarantine(), shop.live("id")) == ((), [], [(1,)])


def test_kept_rows_follow_a_move_and_a_new_type_and_are_bounded(shop, monkeypatch):
    monkeypatch.setattr(overruled, "KEPT_ROWS", 1)
    shop.table(key=["id"])
    for day in range(4):
        shop.deliver(f"{day}.csv", f"id,v\n1,{day}\n", 1000 + day)
    assert shop.project.rows(f"select v from {VERSION_SCHEMA} order by v") == [("1",), ("2",)]
    shop.move("2.csv", "old.csv", None)
    shop.load()
    for path in ("0.csv", "1.csv", "old.csv"):
        shop.remove(path)
    shop.table(key=["id"], columns={"v": "integer"})
    shop.load()
    shop.unload("3.csv")
    assert shop.live("v, _file") == [(2, "old.csv")]


@pytest.mark.extended
def test_what_release_0_1_0_loaded_is_unloaded_with_all_that_can_be_restored(released, tmp_path):
    project = released.init(tmp_path / "old")
    modes = {"merged": {"key": ["id"]}, "replaced": {"key": ["id"], "mode": "replace"}, "appended": {}}
    tables = {name: {"files": f"{name}.csv"} | settings for name, settings in modes.items()}
    tables["dated"] = {"files": "dated*.csv", "key": ["id"]}
    project.configure(sources={"shop": {"url": "in", "tables": tables}})
    (project.root / "in").mkdir()
    released.python(RELEASED_LOADS, project.root)
    files = ["merged.csv", "replaced.csv", "appended.csv", "dated1.csv"]
    report = unload(project.settings, "shop", files)
    assert [loss.split()[3] for loss in report.losses] == ["merged.csv", "replaced.csv", "appended.csv"]
    assert not (unload(project.settings, "shop", files).files or project.load("shop", resync=[]).failures)
    for name in tables:
        rows = project.rows(f"select id from raw_shop.{name} where v = 'a' and not _fivetran_deleted order by id")
        assert [id for (id,) in rows] == (["1", "2", "3"] if name == "dated" else ["1", "3"]), name
        assert not project.rows(f"from raw_shop.{name} where v <> 'a'")


def test_kept_rows_go_with_a_table_that_is_dropped(shop):
    shop.table(key=["id"])
    shop.deliver("a.csv", "id\n1\n")
    shop.deliver("b.csv", "id\n1\n2\n")
    shop.unload("b.csv")
    assert open_source(shop.project.settings, "shop").verify().tables[0].not_compared == []
    shop.project.configure(sources={})
    drop_leftovers(shop.project.settings, "shop", keep_tables=False)
    assert not shop.project.rows("from information_schema.tables where table_schema = 'rowcall_overruled'")
    assert not shop.project.rows("from rowcall.unloaded_files")


def test_an_erased_row_comes_back_neither_from_the_kept_rows_nor_from_the_store(shop):
    shop.table(key=["id"], mode="replace", parts=False, max_deleted_rows=1)
    shop.deliver("1.csv", "id,v\n1,ann@x.org\n2,bo@x.org\n", 1000)
    shop.deliver("2.csv", "id,v\n3,wrong\n", 2000)
    erasing.erase(shop.project.settings, erasing.prepare(shop.project.settings, "shop.t", "v=ann@x.org"))
    assert any("Read again" in line for line in shop.unload("2.csv").effects)
    assert shop.live("id") == [("2",)]
    assert not shop.project.rows(
        f"select v from raw_shop.t where id = '1' union select v from {VERSION_SCHEMA} where id = '1'"
    )
