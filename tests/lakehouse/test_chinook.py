"""The chinook pipeline's four layers, in each kind of store and through another engine."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from rowcall.demo import chinook
from rowcall.lakehouse.databricks import register_statements
from rowcall.ledger.lakehouse import request_purge
from tests.support.chinook import MARTS, run
from tests.support.examples import example
from tests.support.lakehouse import Lake
from tests.support.project import DATA, needs_data
from tests.support.stores import Bucket, Container

pytestmark = pytest.mark.slow
SAIL = Path(os.environ.get("ROWCALL_TEST_SAIL") or Path(sys.prefix, "databricks"), "bin", "python")
CHANGES = [
    """insert into invoice (invoice_id, customer_id, invoice_date, total) values (9000, 1, now(), 1);
    insert into invoice_line values (9001, 9000, 1, 1, 1);
    update track set unit_price = 5 where track_id = 1; update artist set name = 'Renamed' where artist_id = 1""",
    """delete from invoice_line where invoice_id = 9000; delete from invoice where invoice_id = 9000;
    alter table track add column mood text; update track set mood = 'calm' where track_id = 2""",
]


def store_project(postgres, root, script=None):
    chinook.fill_store(postgres.url, script)
    os.environ["CHINOOK_URL"] = postgres.url
    project = example(root, "chinook")
    sources = yaml.safe_load((root / "rowcall.yml").read_text())["sources"]
    project.configure(sources={"chinook": sources["chinook"] | {"history": True}})
    return project


def test_the_four_layers_equal_the_warehouse_in_s3_and_azure(postgres, aws, azure, tmp_path):
    project, urls = store_project(postgres, tmp_path), (Bucket().url, Container().url)
    for statements in ("select 1", *CHANGES):
        postgres.run(statements)
        run(project)
        for url in urls:
            lake = Lake(project, url)
            assert "raw_chinook.track" in lake.update()
            lake.require_equal()
    layers = {"raw_chinook.track", "raw_chinook.track__history", *(f"chinook.{mart}" for mart in MARTS)}
    snapshots = "select 'history.' || table_name from duckdb_tables() where schema_name = 'history'"
    assert {*lake.tables()} > layers | {name for (name,) in project.rows(snapshots)}
    assert ("calm",) in lake.rows("raw_chinook.track", ["mood"])


@needs_data
def test_sail_reads_the_real_store_from_a_folder(postgres, tmp_path):
    assert SAIL.exists(), "Sail is missing: `make test-slow` installs it."
    project = store_project(postgres, tmp_path, DATA / chinook.SCRIPT)
    lake = Lake(project)
    for statements in ("select 1", *CHANGES):
        postgres.run(statements)
        run(project)
        lake.update()
        if statements == CHANGES[0]:  # As after an erasure, the logs then start at a checkpoint.
            with project.warehouse.write() as db:
                request_purge(db)
            lake.update()
    queries = [
        "select count(*), sum(line_total) from chinook.fct_invoice_lines",
        "select count(*), sum(unit_price * quantity) from raw_chinook.invoice_line where not _fivetran_deleted",
        "select count(*), sum(unit_price) from raw_chinook.invoice_line__history where _fivetran_active",
        "select track_id, mood from raw_chinook.track where mood is not null",
        *(f"select count(*) from {table}" for table in lake.tables()),
    ]
    done = subprocess.run(
        [SAIL, "-I", Path(__file__).with_name("read_with_sail.py")],
        input=json.dumps([*register_statements(project.settings, "sail"), *queries]),
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    answers = json.loads(done.stdout)[-len(queries) :]
    assert answers[:4] == [[[2240, "2328.60"]]] * 3 + [[[2, "calm"]]]
    assert answers[4:] == [[[project.value(query)]] for query in queries[4:]]
