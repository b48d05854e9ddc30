"""The history of a table of files is that of its files, in whatever order they came and went."""

import random
from datetime import datetime, timedelta

import pytest

from rowcall.core.errors import SettingsError
from rowcall.operations.erase import run as erasing
from rowcall.sources.kinds import open_source
from tests.support.history import END_OF_TIME, TICK, check_history
from tests.support.project import seeds

pytestmark = pytest.mark.extended
DAY = 86_400


def versions(shop):
    """As id, value, first day, the day on which it was over, and `?` if it is inferred."""
    with shop.project.warehouse.read() as db:
        check_history(db, "raw_shop.t", "id", "id, v")
        rows = db.rows(
            "select id, v, _fivetran_start, _fivetran_end, _rowcall_inferred from raw_shop.t__history order by 1, 3"
        )

    def day(time):
        return (time - datetime(1970, 1, 1)) / timedelta(days=1)

    return [
        (id, v, day(start), None if end == END_OF_TIME else day(end + TICK), *"?" * is_inferred)
        for id, v, start, end, is_inferred in rows
    ]


def expected(files, *, is_whole):
    found = []
    for id in "0123":
        state = None
        for day, rows in sorted(files.items()):
            if (new := rows.get(id, None if is_whole else state)) != state:
                if state:
                    found[-1] = (*found[-1][:3], day)
                found += [(id, new, day, None)] if new else []
                state = new
    return found


def as_csv(rows):
    """A caller adds empty lines, since a copy of a file counts as older than that."""
    return "id,v,_fivetran_deleted\n" + "".join(f"{id},{v or 'a'},{not v}\n" for id, v in rows.items())


@pytest.mark.parametrize("seed", seeds(10))
@pytest.mark.parametrize("mode", ["merge", "replace"])
@pytest.mark.parametrize("kind", ["duckdb", pytest.param("snowflake", marks=[pytest.mark.snowflake, pytest.mark.slow])])
def test_history_is_that_of_the_files_that_stand(kind, mode, seed, shop, request):
    rng, files = random.Random(seed), {}
    if kind == "snowflake":
        request.getfixturevalue("snowflake").use(shop.project)
    shop.table(key=["id"], mode=mode, history=True, max_deleted_rows=1)
    days = list(range(1, 10 if seed and kind == "duckdb" else 6))
    if mode == "merge":
        rng.shuffle(days)
    while days:
        for _ in range(min(rng.randint(1, 3), len(days))):
            values = ["a", "a", "b", *([None] if mode == "merge" else [])]
            files[day := days.pop(0)] = {id: rng.choice(values) for id in rng.sample("0123", rng.randint(1, 4))}
            shop.put(f"{day}.csv", as_csv(files[day]) + "\n" * day, modified=day * DAY)
        shop.load()
        assert versions(shop) == expected(files, is_whole=mode == "replace")
        if len(files) > 1 and (rng.random() < 0.6 or not days):
            del files[day := rng.choice(list(files))]
            shop.unload(f"{day}.csv")
            shop.load()
            assert versions(shop) == expected(files, is_whole=mode == "replace"), day
    if kind == "duckdb":
        shop.load(resync=[])
        assert versions(shop) == expected(files, is_whole=mode == "replace")


def test_it_is_switched_on_without_reading_a_file_and_a_resync_fills_in_the_past(shop):
    shop.table(key=["id"])
    shop.deliver("1.csv", "id,v\n1,a\n2,a\n", DAY)
    shop.deliver("2.csv", "id,v\n1,b\n", 2 * DAY)
    shop.table({"history": True}, key=["id"])
    assert [str(due.table) for due in open_source(shop.project.settings, "shop").due_loads()] == ["raw_shop.t__history"]
    assert not shop.load().files
    assert list(map(str, shop.report.changed)) == ["raw_shop.t__history"]
    assert versions(shop) == [("1", "b", 2, None, "?"), ("2", "a", 1, None, "?")]
    shop.load(resync=[])
    assert versions(shop)[:2] == [("1", "a", 1, 2), ("1", "b", 2, None, "?")]


@pytest.mark.parametrize("order_by", [pytest.param("modified", marks=pytest.mark.slow), "path"])
def test_files_of_one_time_an_overwritten_one_and_one_that_goes(shop, order_by):
    shop.table(key=["id"], history=True, order_by=order_by, on_file_deleted="delete", max_deleted_rows=1)
    for name in "bc":
        shop.put(f"{name}.csv", f"id,v\n1,{name}\n", modified=DAY)
    shop.load()
    shop.deliver("d.csv", "id,v,more\n1,d,x\n2,d,x\n", DAY)
    shop.deliver("a.csv", "id,v\n1,lost\n", DAY)
    shop.deliver("d.csv", "id,v\n1,e\n2,d\n", 3 * DAY)
    shop.remove("d.csv")
    shop.load()
    found = versions(shop)
    assert [(id, v, round(start)) for id, v, start, _ in found if start < 9] == [
        *(("1", v, 1) for v in "bcd"),
        *(("1", "e", 3), ("2", "d", 1), ("2", "d", 3)),
    ]
    assert [(id, v, start > 9) for id, v, start, end in found if not end] == [("1", "c", True)]


def test_a_model_of_the_history_follows_it_and_loses_what_is_unloaded_or_erased(shop):
    project = shop.project
    shop.table(key=["id"], history=True)
    project.write(
        "dbt/models/s.yml", "sources: [{name: shop, schema: raw_shop, tables: [{name: t}, {name: t__history}]}]"
    )
    project.write(
        "dbt/models/marts/out/seen.sql",
        """{{ config(materialized='incremental', meta={'rowcall': {'refresh_on_edit': true}}) }}
        select id, v from {{ source('shop', 't__history') }}
        {% if is_incremental() %} except select * from {{ this }} {% endif %}""",
    )
    project.write(
        "dbt/models/marts/out/keyed.sql",
        """select md5(id || 'x') as k, id from (select id from {{ source('shop', 't__history') }}
        union all select id from {{ source('shop', 't') }})""",
    )
    project.write("dbt/models/marts/out/keys.sql", "select k from {{ ref('keyed') }}")
    shop.deliver("1.csv", "id,v,name\n1,ann@old.example,Ann\n2,bob,Bob\n", DAY)
    assert not project.build().failures
    shop.deliver("2.csv", "id,v,name\n1,ann@example.org,Ann\n2,wrong,Bob\n", 2 * DAY)
    shop.deliver("3.csv", "id,v,name\n1,ann@example.org,Ann\n", 3 * DAY)
    assert not project.build().failures
    assert project.value("select count(*) from out.seen") == 4
    assert "raw_shop.t__history loses the versions that came of it." in shop.unload("2.csv").effects
    shop.table(key=["id"])
    request = erasing.prepare(project.settings, "shop.t", "v=ann@example.org")
    assert erasing.preview(project.settings, request).rows["out.keys"] == 3
    assert not erasing.erase(project.settings, request).left
    assert project.rows("select * from out.seen") == [("2", "bob")]
    shop.table(key=["id"], history=True)
    shop.load(resync=[])
    assert versions(shop) == [("2", "bob", 1, None)]


def test_settings_that_leave_no_room_for_a_history_are_refused(shop):
    shop.table(history=True)
    with pytest.raises(SettingsError, match="needs a key"):
        shop.load()
    tables = {"t": {"files": "a.csv", "key": "id"}, "t__history": {"files": "b.csv"}}
    shop.project.configure(sources={"shop": {"url": shop.store.url, "history": True, "tables": tables}})
    with pytest.raises(SettingsError, match="needs the name t__history"):
        shop.load()
