"""Counts the statements that Rowcall and dbt send to Snowflake's emulator. tests/snowflake/test_costs.py holds them."""

from benchmarks.measure import Bench
from tests.support.snowflake import ScratchDatabase
from tests.support.statement_counts import LIMITS, count_large_reads, count_small_tables


def statements(bench: Bench) -> None:
    for count in (count_small_tables, count_large_reads):
        database = ScratchDatabase()
        try:
            for work, found in count(bench.folder / count.__name__, database).items():
                print(f"| {work} | {found:g} | at most {LIMITS[work]} |", flush=True)
        finally:
            database.discard()
