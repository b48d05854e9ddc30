"""Writes to DuckDB's file that were cut short, and damage that only looks like them."""

import shutil
import subprocess

import pytest

from rowcall.warehouse.damage import WarehouseDamaged
from tests.support.damage import (
    BLOCK_BYTES,
    FIRST_BLOCK,
    PAGE_BYTES,
    change_number,
    damage_data,
    file_of,
    flip,
    metadata_places,
)
from tests.support.served import ROWCALL

PADDING = ", ".join(f"0 as c{n}" for n in range(20))  # So that the metadata fills several blocks.
TABLES = 100


def total(project):
    return project.value("select sum(n) from (" + " union all ".join(f"from t{n}" for n in range(TABLES)) + ")")


@pytest.mark.extended
def test_a_block_that_a_kill_tore_is_mended(project, tmp_path):
    path, aside = file_of(project), tmp_path / "aside"
    with project.warehouse.write() as db:
        for number in range(TABLES):
            db.execute(f"create table t{number} as select {number} as n, {PADDING}")
        for _ in range(3):  # It is not the session's first checkpoint that is torn.
            db.execute("checkpoint")
            for number in range(0, TABLES, 2):
                db.execute(f"insert into t{number} (n) values (1)")
        shutil.copytree(path.parent, aside)
    old, new = (aside / path.name).read_bytes(), path.read_bytes()
    new += old[len(new) :]
    tears = 0
    for start in range(FIRST_BLOCK, len(old), BLOCK_BYTES):
        end = start + BLOCK_BYTES
        for cut in (start + pages * PAGE_BYTES for pages in (1, 30)):
            if old[start:cut] != new[start:cut] and old[cut:end] != new[cut:end]:
                shutil.copytree(aside, path.parent, dirs_exist_ok=True)
                # The headers are written last.
                path.write_bytes(old[:FIRST_BLOCK] + new[FIRST_BLOCK:cut] + old[cut:] + new[len(old) :])
                assert total(project) == sum(range(TABLES)) + 3 * TABLES // 2
                tears += 1
    assert tears > 1


@pytest.mark.parametrize("has_copy", [True, False])
def test_a_changed_value_is_not_taken_for_a_torn_write(project, has_copy):
    project.rows("create table t as select 123456789 as n")
    change_number(project, 123456789)
    file_of(project, ".in-use").touch()
    if not has_copy:
        file_of(project, ".metadata").unlink(missing_ok=True)
    damaged = file_of(project).read_bytes()
    for _ in range(2):
        with pytest.raises(WarehouseDamaged, match="`rowcall repair`"):
            project.value("select n from t")
    assert file_of(project).read_bytes() == damaged


def test_damage_that_no_kill_explains_is_reported(project):
    project.rows("create table t as select 1 as n")
    flip(file_of(project), metadata_places(project)[0])
    with pytest.raises(WarehouseDamaged, match=r"checksum.*`rowcall repair`"):
        project.value("select 1")


def test_damage_that_a_query_or_dbt_meets_names_the_repair(project):
    project.rows("create table t as select random() as n from range(200000)")
    damage_data(project, "t")
    with pytest.raises(WarehouseDamaged, match="`rowcall repair`"):
        project.value("select sum(n) from t")
    project.write("dbt/models/marts/out/total.sql", "select sum(n) as n from main.t")
    [error] = project.build().errors
    assert "`rowcall repair`" in error.message
    assert "`rowcall repair`" in error.detail


def test_the_copy_of_the_metadata_stays_current_while_dbt_writes(project):
    """A model before this one writes more than DuckDB would otherwise let its log hold."""
    big = "{{ config(materialized='table') }} select repeat(md5(n::text), 10) as v from range(100000) as t(n)"
    copy = file_of(project, ".metadata")
    look = f"""
def model(dbt, session):
    dbt.config(materialized="table")
    dbt.ref("big")
    import subprocess
    headers = subprocess.check_output(["head", "-c", "{FIRST_BLOCK}", "{file_of(project)}"])
    return session.sql(f"select {{headers in open('{copy}', 'rb').read()}} as is_current")
"""
    project.write("dbt/models/staging/big.sql", big)
    project.write("dbt/models/staging/look.py", look)
    assert not project.build().failures
    assert project.value("select is_current from staging.look")


def test_a_warehouse_that_could_be_only_half_made_is_made_anew(project):
    """Python would leave a module's bytecode cut short."""
    limited = ["bash", "-c", 'ulimit -f 6; PYTHONDONTWRITEBYTECODE=1 exec "$@"', "-", *ROWCALL, "query", "select 1"]
    done = subprocess.run(limited, cwd=project.root, capture_output=True, text=True)
    assert (done.returncode, "File too large" in done.stderr) == (1, True)
    assert project.value("select count(*) from rowcall.loads") == 0
