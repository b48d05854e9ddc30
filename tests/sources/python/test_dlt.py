"""dlt's own sources, as they are."""

import os
import sqlite3
from contextlib import closing
from datetime import datetime
from decimal import Decimal

import pytest

from tests.support import forks
from tests.support.http_api import serving_deals
from tests.support.masking import holding
from tests.support.project import eventually

pytestmark = [pytest.mark.extended, pytest.mark.filterwarnings("ignore::DeprecationWarning:dlt")]


def test_rest_api_goes_on_from_its_cursor_and_a_failing_page_loses_nothing(crm):
    crm.reads(
        """
        return rest_api_source({
            "client": {"base_url": os.environ["CRM_URL"], "auth": {"token": os.environ["CRM_TOKEN"]},
                       "paginator": {"type": "offset", "limit": 2, "total_path": None}},
            "resources": [{
                "name": "deals", "primary_key": "id", "write_disposition": "merge",
                "endpoint": {"path": "deals", "params": {"after": "{incremental.start_value}"},
                             "incremental": {"cursor_path": "version", "initial_value": 0}},
            }],
        })
        """,
        "import os\nfrom dlt.sources.rest_api import rest_api_source",
    )
    with serving_deals() as api:
        os.environ.update(CRM_URL=api.url, CRM_TOKEN=api.token)
        api.put(*({"id": n, "ownerName": "a", "tags": [{"k": n}]} for n in range(3)))
        crm.load()
        api.put({"id": 1, "ownerName": "b"}, {"id": 3, "ownerName": 7}, {"id": 4})
        api.fails_after = 5
        assert "after HTTP status 403" in crm.failure()
        assert crm.ids("deals") == [0, 1, 2]
        api.fails_after, api.asked = None, []
        assert crm.load().tables[0].rows_read == 3 and set(api.asked) == {3}
        assert not crm.load().changed
    rows = [(0, "a", '[{"k":0}]'), (1, "b", None), (2, "a", '[{"k":2}]'), (3, "7", None), (4, None, None)]
    assert crm.live("id, owner_name, tags", "deals") == rows
    assert holding(crm.project, api.token) == []


@pytest.mark.parametrize("backend", ["sqlalchemy", pytest.param("pyarrow", marks=pytest.mark.slow)])
def test_sql_database_brings_its_keys_types_and_dispositions(crm, backend):
    crm.reads(
        f"""
        source = sql_database("sqlite:///shop.db", backend="{backend}")
        source.Orders.apply_hints(write_disposition="merge", incremental=dlt.sources.incremental("changedAt"))
        source.colours.apply_hints(write_disposition="replace")
        return source
        """,
        "import dlt\nfrom dlt.sources.sql_database import sql_database",
    )
    with closing(sqlite3.connect(crm.project.root / "shop.db")) as db:
        db.executescript(
            """create table Orders (id integer primary key, total numeric(9, 2), changedAt datetime, note text);
            insert into Orders values (1, 1.5, '2024-01-01 00:00:00.000000', null);
            insert into Orders values (2, 2, '2024-01-02 00:00:00.000000', null);
            create table colours (id integer); insert into colours values (1), (2)"""
        )
        crm.load()
        db.executescript(
            """update Orders set total = 9.99, changedAt = '2024-01-03 00:00:00.000000' where id = 1;
            delete from Orders where id = 2; delete from colours where id = 1"""
        )
        assert {load.table.name: load.rows_read for load in crm.load().tables} == {"orders": 1, "colours": 1}
        assert (crm.ids("orders"), crm.ids("colours")) == ([1, 2], [2])  # A cursor sees no delete.
        db.executescript("delete from colours")
        assert "would delete 1 of its 1 row" in crm.failure()
    crm.configure(colours={"max_deleted_rows": 1})
    crm.load(resync=[])
    assert crm.live("id, total, changed_at, note", "orders") == [(1, Decimal("9.99"), datetime(2024, 1, 3), None)]
    assert crm.ids("colours") == []


def test_merge_keys_hard_deletes_and_tables_by_row_are_followed(crm):
    resources = """
        import dlt
        def resources(days, people):
            hints = {"gone": {"hard_delete": True}, "seq": {"dedup_sort": "desc"}}
            yield dlt.resource(days, name="days", merge_key="day", write_disposition="merge")
            yield dlt.resource(people, name="people", primary_key="id", write_disposition="merge", columns=hints)
            yield dlt.resource([{"id": len(days), "kind": "a"}], name="events", table_name=lambda row: row["kind"])
        """
    days, people = [{"id": 1, "day": 1}, {"id": 2, "day": 2}, {"id": 3, "day": 2}], [{"id": 1}, {"id": 2}]
    crm.reads(f"return list(resources({days}, {people}))", resources)
    crm.load()
    people = [{"id": 1, "gone": True}, {"id": 2, "seq": 9}, {"id": 2, "seq": 8}]
    crm.reads(f"return list(resources([{{'id': 4, 'day': 2}}], {people}))", resources)
    crm.load()
    assert (crm.ids("days"), crm.live("id, seq", "people"), crm.ids("a")) == ([1, 4], [(2, 9)], [1, 3])
    scd2 = "{'disposition': 'merge', 'strategy': 'scd2'}"
    crm.reads(f"return dlt.resource([{{'id': 1}}], name='s', write_disposition={scd2})", "import dlt")
    assert "s uses the merge strategy scd2" in crm.failure()


def test_the_types_of_a_later_frame_do_not_narrow_a_column(crm):
    for id, n in ((1, 1.5), (2, 2)):
        crm.reads(
            f"return dlt.resource([pyarrow.table({{'id': [{id}], 'n': [{n}]}})], name='t')", "import dlt, pyarrow"
        )
        crm.load()
    assert crm.live("id, n") == [(1, 1.5), (2, 2.0)]


def test_a_kill_leaves_no_extracted_row_on_disk(crm, tmp_path):
    crm.reads(
        "return rows",
        """
        import dlt, glob, os, signal, tempfile
        @dlt.resource
        def rows():
            yield [{"id": n, "pin": "pin-4711"} for n in range(6000)]
            print(len(glob.glob(f"{tempfile.gettempdir()}/rowcall-dlt-*/**/rows.*", recursive=True)), flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        """,
    )
    (spool := tmp_path / "spool").mkdir()
    script = f"import tempfile; tempfile.tempdir = '{spool}'; from rowcall.config.read import read_project\n"
    script += "from rowcall.operations.load import load; load(read_project(), 'crm')"
    done = forks.python("-c", script, cwd=crm.project.root)
    assert (done.returncode, done.stdout) == (-9, "1\n"), done.stderr
    eventually(lambda: not list(spool.glob("rowcall-dlt-*")), 20)
