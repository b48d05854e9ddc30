"""Each command that changes something, as the engine does it, on a project with two publications and a lakehouse."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import yaml

from rowcall.core.errors import SettingsError
from rowcall.operations.drop import drop_leftovers
from rowcall.operations.erase import run as erasing
from rowcall.operations.pause import set_pause
from rowcall.operations.repair import repair
from rowcall.operations.rollback import roll_back
from rowcall.operations.unload import unload
from rowcall.operations.verify import verify
from rowcall.sandbox.run import run_sandbox
from rowcall.scaffold.upgrade import upgrade_project
from rowcall.sources.kinds import open_source
from tests.chaos.scenes import finish
from tests.support.damage import damage_data
from tests.support.lakehouse import Lake


@dataclass(frozen=True)
class Command:
    act: Callable
    prepare: Callable = lambda project: None
    observe: Callable = lambda project: None
    """What else must come out as in an undisturbed run."""

    def run(self, project):
        self.act(project)
        Lake(project).update()


def _unload(project):
    unload(project.settings, "shop", ["events19.csv"])
    finish(project)


def _erase(project):
    assert erasing.erase(project.settings, erasing.prepare(project.settings, "shop.items", "id=1500")).left == []


def _old_files_and_rows(project):
    lake = Lake(project)
    live = sum(len(lake.delta(table).file_uris()) for table in lake.tables())
    assert len(list(project.root.rglob("*/*/*/part-*.parquet"))) == live
    assert project.rows("from history.snap_items where id = 1500") == []


def _roll_back(project):
    roll_back(project.settings, "out", 1)
    finish(project)


def _edit_a_mart(project):
    project.write("dbt/models/marts/out/items.sql", "select id, 'edited' as v from {{ ref('snap_items') }}")


def _hold_back(project):
    _edit_a_mart(project)
    project.write("dbt/tests/fails.sql", "select * from {{ ref('items') }} where id = 5")
    assert project.build().failures


def _publish(project):
    """A kill can leave the test due, and only a failure that stands is passed over."""
    if project.value("select status from rowcall.nodes where name = 'fails'") != "failed":
        project.build()
    assert project.build(publish="out", reason="It is known.").passed_over


def _spoil_raw_rows(project):
    project.rows("update raw_shop.items set v = 'wrong' where id % 50 = 0; delete from raw_shop.items where id = 1501")


def _mend(project):
    verify(project.settings, "shop", repair=True)
    finish(project)


def _build_anew(project):
    assert not project.build(select="events", full_refresh=True).failures


def _outdate_the_lakehouse(project):
    _edit_a_mart(project)
    _spoil_raw_rows(project)
    finish(project)


def _pause_and_resume(project):
    for is_paused in (True, False):
        set_pause(project.settings, "out", is_paused=is_paused)


def _leave_a_pipeline_behind(project):
    project.write("dbt/models/marts/old/old.sql", "select * from {{ ref('snap_items') }}")
    finish(project)
    Lake(project).update()
    shutil.rmtree(project.root / "dbt/models/marts/old")
    finish(project)


def _drop(project):
    with suppress(SettingsError):  # It had got that far.
        drop_leftovers(project.settings, "old", keep_tables=False)
    finish(project)


def _move_the_source(project):
    source = yaml.safe_load((project.root / "rowcall.yml").read_text())["sources"]["shop"]
    moved = shutil.copytree(source["url"], project.root.parent / "moved")
    project.configure(sources={"shop": source | {"url": str(moved)}})


def _resync_moved(project):
    open_source(project.settings, "shop").accept_move()
    assert not project.load("shop", resync=[]).failures
    finish(project)


def _repair(project):
    repair(project.settings)
    finish(project)


def _try_in_a_sandbox(project):
    assert [model.status for model in run_sandbox(project.settings, "trial").models] == ["changed"]


def _lose_new_files(project):
    for name in ("rowcall.version.json", "rowcall.schema.json", "flows/lakehouse.py", "flows/verify.py"):
        (project.root / name).unlink()


def _copied_files(project):
    return {path.name: path.read_bytes() for path in (*project.root.glob("flows/*"), *project.root.glob("*.json"))}


def _pauses(project):
    return project.rows("select name from rowcall.pauses")


COMMANDS = {
    "unload": Command(_unload),
    "erase": Command(_erase, observe=_old_files_and_rows),
    "rollback": Command(_roll_back, observe=_pauses),
    "publish --reason": Command(_publish, _hold_back),
    "verify --mend": Command(_mend, _spoil_raw_rows),
    "build --select": Command(_build_anew),
    "lakehouse": Command(lambda project: Lake(project).update(check=True), _outdate_the_lakehouse),
    "pause and resume": Command(_pause_and_resume, observe=_pauses),
    "drop": Command(_drop, _leave_a_pipeline_behind),
    "resync --moved": Command(_resync_moved, _move_the_source),
    "repair": Command(_repair, lambda project: damage_data(project, "raw_shop.items")),
    "sandbox": Command(_try_in_a_sandbox, _edit_a_mart),
    "upgrade": Command(lambda project: upgrade_project(project.root), _lose_new_files, _copied_files),
}
