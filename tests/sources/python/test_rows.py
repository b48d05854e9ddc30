"""What becomes of the rows that a function yields."""

import os
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from rowcall.operations.erase import run as erasing
from tests.support import forks
from tests.support.masking import holding
from tests.support.snowflake import snowflake  # noqa: F401

ANN = "ann@example.org"
PANDAS = Path(sys.prefix, "pandas")
LOAD = "from rowcall.config.read import *; from rowcall.operations.load import *; load(read_project(), 'crm')"
IMPORTS = """
from datetime import *
from decimal import Decimal
from uuid import UUID
import pyarrow
"""


def test_values_keep_their_types_and_lose_no_digit(crm):
    crm.reads(
        """
        row = {"ID": 1, "Unit Price": 2, "big": 2**70, "mixed": 1, "tags": ["a"], "sum": Decimal("1.10"), "_line": "x"}
        row |= {"at": datetime(2024, 1, 1, 12, tzinfo=timezone(timedelta(hours=2))), "day": date(2024, 1, 2)}
        yield "t", [row]
        row["tags"].append({"b": None})
        row |= {"ID": 2, "Unit Price": 2.5, "mixed": "a\\ud83d", "sum": 3, "at": None, "long": 2**53 + 1}
        yield "t", iter([row, {"ID": 3, "Unit Price": float("nan"), "mixed": UUID(int=0), "long": 0.5}])
        """,
        IMPORTS,
    )
    crm.load()
    day = date(2024, 1, 2)
    assert crm.live('id, unit_price, big, mixed, tags, sum, line, "at", day, long') == [
        (1, 2.0, 2**70, "1", '["a"]', Decimal("1.10"), "x", datetime(2024, 1, 1, 10), day, None),
        (2, 2.5, 2**70, "a\\ud83d", '["a",{"b":null}]', 3, "x", None, day, "9007199254740993"),
        (3, None, None, "00000000-0000-0000-0000-000000000000", None, None, None, None, None, "0.5"),
    ]


@pytest.mark.extended
@pytest.mark.skipif(not PANDAS.is_dir(), reason="`make test-extended` installs pandas")
def test_arrow_tables_and_frames_load_beside_dicts_and_columns_widen(crm):
    crm.load("yield 't', [{'id': 0, 'n': 7}]")
    crm.reads(
        """
        yield "t", pyarrow.table({"id": pyarrow.array([1], "int8"), "n": [1], "doc": [{"a": 1}]})
        frame = pandas.DataFrame({"id": [2, 3], "n": [1.5, None], "doc": [{"b": 2}, None], "s": ["x", None]})
        yield "t", frame.set_index("id")
        yield "t", [{"id": 4, "s": 5}]
        """,
        "import pandas, pyarrow",
    )
    paths = os.pathsep.join(filter(None, [str(PANDAS), os.environ.get("PYTHONPATH")]))
    subprocess.run(
        [sys.executable, "-c", LOAD], cwd=crm.project.root, env=os.environ | {"PYTHONPATH": paths}, check=True
    )
    assert crm.live("id, n, doc, s") == [
        (0, 7.0, None, None),
        (1, 1.0, '{"a":1}', None),
        (2, 1.5, '{"b":2}', "x"),
        (3, None, None, None),
        (4, None, None, "5"),
    ]


def test_bad_rows_refuse_the_load_or_go_to_quarantine(crm):
    table = {"key": "id", "columns": {"id": "integer", "amount": "decimal(9,2)"}}
    crm.configure(t=table, empty={"columns": {"id": "integer"}})
    rows = "[{'id': '1', 'amount': 1.5}, {'id': 2, 'amount': 0.001}, {'amount': 3}, {'id': 4, 'amount': '4.25'}]"
    assert "2 of its 4 rows are bad (first row 2: amount" in crm.failure(f"state['n'] = 1\nyield 't', {rows}")
    bad = "select reason, file_status from rowcall.quarantine order by line"
    reasons = ["amount: not a valid decimal(9,2)", "id: the key is empty"]
    assert (crm.ids(), crm.state, crm.project.rows(bad)) == ([], {}, [(reason, "refused") for reason in reasons])
    crm.configure(t=table | {"max_bad_rows": 0.5}, empty={"columns": {"id": "integer"}})
    crm.load()
    crm.load()
    assert crm.live("id, amount") == [(1, Decimal("1.5")), (4, Decimal("4.25"))] and crm.live(table="empty") == []
    assert crm.project.rows(bad) == [(reason, "loaded") for reason in reasons]


@pytest.mark.parametrize("kind", ["duckdb", pytest.param("snowflake", marks=[pytest.mark.snowflake, pytest.mark.slow])])
@pytest.mark.extended
def test_merge_and_replace_keep_history_and_follow_deletes(crm, kind, request):
    if kind == "snowflake":
        request.getfixturevalue("snowflake").use(crm.project)
    tables = {"t": {"key": "id"}, "whole": {"mode": "replace"}}
    crm.configure(**tables)
    others = "\nyield 'whole', [{'id': 1}, {'id': 1}, {'id': %d}]\nyield 'log', [{'id': %d, 'doc': {'a': 1}}]"
    report = crm.load("yield 't', [{'id': 1, 'v': 'a'}, {'id': 2, 'v': 'b'}, {'id': 1, 'v': 'c'}]" + others % (2, 2))
    assert report.notes == ("t: 1 row gave way to a later one with the same key.",)
    tables["t"]["hash_columns"] = ["v"]
    crm.configure({"history": True}, **tables)
    crm.load("yield 't', [{'id': 1, 'v': 'b'}, {'id': 2, '_fivetran_deleted': True}]" + others % (3, 3))
    versions = "select id, _fivetran_active, v from raw_crm.t__history order by id, _fivetran_start"
    (_, _, c), (*new, b), (*deleted, also_b) = crm.project.rows(versions)
    assert (new, deleted, len(b), len(c)) == ([1, True], [2, False], 64, 64) and b == also_b != c
    assert [
        crm.project.rows(f"select id from raw_crm.{t} where not _fivetran_deleted order by 1") for t in ("whole", "log")
    ] == [
        [(1,), (1,), (3,)],
        [(2,), (3,)],
    ]


def test_masked_values_are_stored_nowhere_and_a_misspelled_name_stops_the_load(crm):
    masks = {"exclude_columns": ["pin"], "hash_columns": ["email"], "columns": {"id": "integer"}, "max_bad_rows": 0.5}
    crm.configure(user=masks)
    crm.reads(f"yield 'users', [{{'id': id, 'Email': '{ANN}', 'pin': 'pin-4711'}} for id in (1, 'x')]")
    assert "it has email, which another table excludes or hashes" in crm.failure()
    crm.configure(users=masks | {"exclude_columns": ["pim"]})
    assert "its rows lack pim" in crm.failure()
    crm.configure(users=masks)
    assert crm.load().tables[0].rows_quarantined == 1
    assert holding(crm.project, ANN, "pin-4711") == []


@pytest.mark.extended
def test_an_erased_row_stays_out_and_a_moved_table_keeps_its_cursor(crm):
    crm.configure({"history": True}, t={"key": "id"})
    crm.load(f"state['n'] = state.get('n', 0) + 1\nyield 't', [{{'id': 1, 'email': '{ANN}'}}, {{'id': 2}}]")
    settings = crm.project.settings
    assert erasing.erase(settings, erasing.prepare(settings, "crm.t", f"email={ANN}")).left == []
    crm.configure({"history": True, "schema": "moved"}, t={"key": "id"})
    assert crm.load().tables[0].counts.erased == 1
    assert (crm.project.rows("select id from moved.t__history"), crm.state) == ([(2,)], {"n": 2})
    assert holding(crm.project, ANN) == []


@pytest.mark.extended
@pytest.mark.skipif(sys.platform != "linux", reason="it reads its memory from /proc")
def test_memory_does_not_grow_with_what_is_yielded(crm):
    crm.reads(
        """
        used = lambda: int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE >> 20
        for n in range(4000):
            if n == 1000:
                start = used()
            yield "t", [{"id": n, "text": f"{n:05}" * 10_000}]
        print(used() - start)
        raise SystemExit
        """,
        "import mmap",
    )
    script = "from rowcall.config.read import *; from rowcall.operations.load import *; load(read_project(), 'crm')"
    assert int(forks.python("-c", script, cwd=crm.project.root).stdout) < 75  # Of 150 MB that were yielded.
