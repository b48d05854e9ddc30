"""Loading rows from a Python function."""

import sys
from pathlib import Path

from benchmarks.measure import ROWCALL, Bench, Timing, expect, project_with, timed

_ROWS = 1_000_000
_PAGES = f"""
def pages():
    for first in range(0, {_ROWS}, 1000):
        yield [
            {{"id": n, "email": f"user{{n}}@example.org", "amount": n % 9973 / 4, "is_paid": n % 3 == 0,
             "updated_at": f"2024-01-{{n % 28 + 1:02}}T10:00:00Z"}}
            for n in range(first, first + 1000)
        ]
"""
_READ = """
def read(state):
    for page in pages():
        yield "orders", page
"""
# Parquet is dlt's quickest way into DuckDB.
_DLT = f"""
import dlt
pipeline = dlt.pipeline("bench", pipelines_dir="pipelines", destination="duckdb", dataset_name="raw")
pipeline.run(pages(), table_name="orders", loader_file_format="parquet")
with pipeline.sql_client() as client:
    assert client.execute_sql("select count(*) from orders") == [({_ROWS},)]
"""


def _rowcall(scratch: Path) -> Timing:
    source = {"python": "orders.py", "tables": {"orders": {"columns": {"updated_at": "timestamp"}}}}
    (project_with(scratch, "bench", source) / "orders.py").write_text(_PAGES + _READ)
    timing = timed([*ROWCALL, "load"], scratch)
    expect(scratch, "select count(distinct id) from raw_bench.orders where updated_at is not null", _ROWS)
    return timing


def _dlt(scratch: Path) -> Timing:
    return timed([sys.executable, "-P", "-c", _PAGES + _DLT], scratch)


def many_dicts(bench: Bench) -> None:
    bench.in_turn(f"Load {_ROWS:,} dicts from a generator", {"Rowcall": _rowcall, "dlt": _dlt})
