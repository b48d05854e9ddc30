"""Snapshots and incremental models forget the file, and a kill loses nothing."""

from itertools import count

import pytest
import yaml

from rowcall.operations.unload import unload
from tests.support.adopted import Adopted, config
from tests.support.cut_off import cut_off

pytestmark = pytest.mark.extended
ROWS = "select id, v from source(t) where not _fivetran_deleted"
LOG = "select id, v from ref(rows) {% if is_incremental() %} except select id, v from {{ this }} {% endif %}"


def snapshot(name, sql, **settings):
    settings = {"unique_key": "id", "strategy": "check", "check_cols": "all", "hard_deletes": "invalidate"} | settings
    return f"{{% snapshot {name} %}}{config(**settings)}{sql} {{% endsnapshot %}}"


def team(root, files, keep_publications=5):
    project = Adopted(
        root, {"models/sources.yml": "sources: [{name: raw, tables: [{name: t}]}]", "models/rows.sql": ROWS} | files
    )
    table = {"files": "*.csv", "key": ["id"], "mode": "replace", "parts": False, "max_deleted_rows": 1}
    targets = yaml.safe_load((root / "rowcall.yml").read_text())["targets"]
    targets["dev"]["keep_publications"] = keep_publications
    project.configure(targets=targets, sources={"shop": {"url": "in", "schema": "raw", "tables": {"t": table}}})
    return project


def deliver(project, day, *rows):
    project.write(f"in/{day}.csv", "\n".join(["id,v", *rows, ""]))
    assert not (project.load("shop").failures or project.build().failures)


def history(project, table):
    """Each key's values in turn. A version ends where the next begins, and the last is open."""
    rows = project.sql(f"select id, v, dbt_valid_from, dbt_valid_to from {table} order by id, dbt_valid_from")
    for row, following in zip(rows, [*rows[1:], (None,)], strict=True):
        assert row[3] == (following[2] if following[0] == row[0] else None)
    return " ".join(row[0] + row[1] for row in rows)


def test_history_forgets_the_file_and_keeps_what_it_can(tmp_path):
    files = {
        "snapshots/past.sql": snapshot("past", "select * from ref(rows)"),
        "snapshots/mixed.sql": snapshot("mixed", "select id, max(v) as v from ref(rows) group by id"),
        "models/log.sql": config(materialized="incremental") + LOG,
    }
    project = team(tmp_path, files)
    deliver(project, 1, "1,a", "2,a", "3,a", "4,a")
    deliver(project, 2, "1,X", "2,X", "4,a", "5,X")
    deliver(project, 3, "1,a", "2,b", "3,a", "4,b")
    deliver(project, 4, "1,a", "2,c", "3,a", "4,c")
    said = []
    unload(project.settings, "shop", ["2.csv"], said.append, ask=lambda: None)
    [report] = said
    assert [loss.split()[2] for loss in sorted(report.losses)] == ["log", "mixed"]
    assert not project.build().failures
    assert history(project, "past") == "1a 2a 2b 2c 3a 4a 4b 4c"
    assert history(project, "mixed") == "1a 2a 2c 3a 4a 4c"
    assert [id + v for id, v in project.sql("from log order by all")] == ["1a", "2a", "2c", "3a", "4a", "4c"]


def test_without_a_kept_version_a_snapshot_is_cut_by_its_times_and_a_kill_loses_nothing(tmp_path):
    files = {
        "snapshots/mixed.sql": snapshot("mixed", "select id, max(v) as v from ref(rows) group by id"),
        "models/log.sql": config(materialized="incremental") + LOG,
        "models/fixed.sql": config(materialized="incremental", full_refresh=False) + LOG,
    }
    project = team(tmp_path, files, keep_publications=1)
    deliver(project, 1, "1,a")
    deliver(project, 2, "1,b")
    deliver(project, 3, "1,X")
    said = []
    for writes in count(1, 2):
        cut_off(lambda: unload(project.settings, "shop", ["3.csv"], said.append), writes)
        is_done = bool(project.sql("from rowcall.commands"))
        assert project.sql("select v from raw.t") == [("b" if is_done else "X",)]
        if is_done:
            break
    assert writes > 3 and "fixed cannot forget" in said[-1].failures[0]
    assert unload(project.settings, "shop", ["3.csv"]).files == ()
    assert not project.build().failures
    assert (history(project, "mixed"), project.sql("from log")) == ("1a 1b", [("1", "b")])


@pytest.mark.snowflake
def test_on_snowflake_rows_come_back_and_a_snapshot_forgets(shop, snowflake):
    project = snowflake.use(shop.project)
    shop.table(key=["id"])
    project.write("dbt/models/sources.yml", "sources: [{name: shop, schema: raw_shop, tables: [{name: t}]}]")
    project.write("dbt/snapshots/past.sql", snapshot("past", "select id, v from {{ source('shop', 't') }}"))
    for content in ("id,v\n1,a\n2,a\n", "id,v\n1,wrong\n3,wrong\n"):
        shop.deliver("a.csv", content)
        assert not project.build().failures
    assert shop.unload("a.csv").losses == ()
    assert not project.build().failures
    assert shop.live("id, v") == [("1", "a"), ("2", "a")]
    assert project.rows("select id, v, dbt_valid_to from history.past order by 1") == [
        ("1", "a", None),
        ("2", "a", None),
    ]
