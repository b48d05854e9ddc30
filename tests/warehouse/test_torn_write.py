"""Writes to DuckDB's file that were cut short."""

import subprocess
from pathlib import Path

import pytest

from rowcall.warehouse.interface import WarehouseError
from tests.support.served import ROWCALL

FIRST_BLOCK, BLOCK_BYTES = 12_288, 262_144
PADDING = ", ".join(f"0 as c{n}" for n in range(20))  # So that the metadata fills several blocks.


@pytest.fixture(params=["first", "last"])
def torn(request, project):
    """A block has the checksum of a later checkpoint. All that the last one uses is as before."""
    path = project.root / project.settings.warehouse.path
    with project.warehouse.write() as db:
        for number in range(150):
            db.execute(f"create table t{number} as select {number} as n, {PADDING}")
    blocks = sorted(block for (block,) in project.rows("select block_id from pragma_metadata_info()"))
    assert len(blocks) > 1
    with path.open("r+b") as file:
        file.seek(FIRST_BLOCK + blocks[0 if request.param == "first" else -1] * BLOCK_BYTES)
        file.write(b"new sum.")
    return path


def total(project):
    return project.value("select sum(n) from (" + " union all ".join(f"from t{n}" for n in range(150)) + ")")


def test_a_block_that_a_kill_tore_is_mended(project, torn):
    Path(f"{torn}.in-use").touch()
    assert total(project) == sum(range(150))


def test_damage_that_no_kill_explains_is_reported(project, torn):
    with pytest.raises(WarehouseError, match="checksum"):
        total(project)


def test_a_warehouse_that_could_be_only_half_made_is_made_anew(project):
    limited = ["bash", "-c", 'ulimit -f 6; exec "$@"', "-", *ROWCALL, "query", "select 1"]
    done = subprocess.run(limited, cwd=project.root, capture_output=True, text=True)
    assert (done.returncode, "File too large" in done.stderr) == (1, True)
    assert project.value("select count(*) from rowcall.loads") == 0
