"""The chinook example, from a real Postgres to its star schema. DuckDB builds it from the same commits."""

import os
from datetime import datetime
from decimal import Decimal

import pytest

from rowcall.demo import chinook
from tests.support.chinook import MARTS, run
from tests.support.examples import example
from tests.support.project import DATA, needs_data

pytestmark = pytest.mark.databricks
CHANGES = """
    insert into invoice (invoice_id, customer_id, invoice_date, total) values (9000, 1, now() at time zone 'UTC', 1);
    insert into invoice_line values (9001, 9000, 1, 1, 1);
    update track set unit_price = 5 where track_id = 1; update artist set name = 'Renamed' where artist_id = 1;
    alter table invoice drop constraint invoice_customer_id_fkey; delete from customer where customer_id = 2;
    delete from invoice_line where invoice_line_id = 1;
    alter table track add column mood text; update track set mood = 'calm' where track_id = 2"""
QUERIES = [
    *(f"select * from chinook.{mart}" for mart in MARTS),
    "select artist_id, artist_name, dbt_valid_to is null as is_open from history.snap_artist",
    "select customer_id, email, dbt_valid_to is null as is_open from history.snap_customer",
    "select track_id, unit_price, dbt_valid_to is null as is_open from history.snap_track",
    "select track_id, mood from raw_chinook.track",
]


def store(root, postgres, target=None):
    os.environ["CHINOOK_URL"] = postgres.url
    project = example(root, "chinook")
    if target:
        project.configure(targets={"local": target})
    return project


def in_order(rows):
    """Sail's timestampadd gives a time in UTC for one without a zone."""
    return sorted(([v.replace(tzinfo=None) if isinstance(v, datetime) else v for v in row] for row in rows), key=repr)


def test_after_inserts_updates_deletes_and_a_new_column_its_tables_are_those_of_duckdb(postgres, workspace, tmp_path):
    chinook.fill_store(postgres.url, None)
    projects = store(tmp_path / "databricks", postgres, workspace.target), store(tmp_path / "duckdb", postgres)
    for statements in ("select 1", CHANGES):
        postgres.run(statements)
        ours, theirs = map(run, projects)
        assert (ours.tests_passed, ours.findings, ours.warnings) == (theirs.tests_passed, theirs.findings, ())
    for query in QUERIES:
        assert in_order(workspace.rows(query)) == in_order(projects[1].rows(query)), query
    assert workspace.rows("select count(*) from chinook.dim_track where not is_current") != [(0,)]


@pytest.mark.slow
@needs_data
def test_the_real_store_has_its_known_sum(postgres, workspace, tmp_path):
    chinook.fill_store(postgres.url, DATA / chinook.SCRIPT)
    run(store(tmp_path, postgres, workspace.target))
    totals = "select count(*), sum(line_total) from chinook.fct_invoice_lines"
    assert workspace.rows(totals) == [(2240, Decimal("2328.60"))]
