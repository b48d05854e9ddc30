"""Loading files."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

import duckdb

from benchmarks.measure import PEERS, ROWCALL, Bench, Timing, expect, project_with, timed

_COLUMNS = {"user_id": "integer", "movie_id": "integer", "rating": "decimal(3,1)", "timestamp": "integer"}
_READ_CSV = """
import duckdb, sys
types = "{'userId': 'bigint', 'movieId': 'bigint', 'rating': 'decimal(3,1)', 'timestamp': 'bigint'}"
load = f"create table t as from read_csv(?, header = true, columns = {types})"
duckdb.connect("bare.duckdb").execute(load, [sys.argv[1]])
"""
_LOAD_PATH = """
import sys
from rowcall.config.read import read_project
from rowcall.orchestration.flows import run_flow
run_flow(read_project(), "load_folder", source="bench", paths=sys.argv[1:])
"""


def write_ratings(path: Path, rows: int, first: int = 0) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    duckdb.sql(
        "select i // 150 + 1 as userId, hash(i) % 27000 + 1 as movieId, (hash(i + 1) % 10 + 1) / 2 as rating,"
        f" 800000000 + hash(i + 2) % 900000000 as timestamp from range({first}, {first + rows}) as numbers(i)"
    ).write_csv(str(path))


def _source(folder: Path) -> dict[str, object]:
    return {"url": str(folder), "tables": {"ratings": {"files": "*.csv", "columns": _COLUMNS}}}


def _rowcall(folder: Path, rows: int) -> Callable[[Path], Timing]:
    def load(scratch: Path) -> Timing:
        timing = timed([*ROWCALL, "load"], project_with(scratch, "bench", _source(folder)))
        expect(scratch, "select count(*) from raw_bench.ratings", rows)
        return timing

    return load


def _dlt(folder: Path, rows: int) -> Callable[[Path], Timing]:
    python = PEERS / "python"
    return lambda scratch: timed([python, "-P", Path(__file__).with_name("dlt_load.py"), folder, str(rows)], scratch)


def large_csv(bench: Bench) -> None:
    for rows in (2_000_000, 20_000_000):
        file = bench.folder / f"large-{rows}" / "ratings.csv"
        write_ratings(file, rows)
        bench.in_turn(
            f"Load a CSV of {rows:,} ratings",
            {
                "Rowcall": _rowcall(file.parent, rows),
                "DuckDB": lambda scratch, file=file: timed([sys.executable, "-c", _READ_CSV, file], scratch),
                "dlt": _dlt(file.parent, rows),
            },
        )
        file.unlink()


def many_files(bench: Bench) -> None:
    folder = bench.folder / "many"
    for number in range(1000):
        write_ratings(folder / f"{number}.csv", 1000, first=number * 1000)
    bench.in_turn("Load 1,000 files of 1,000 rows", {"Rowcall": _rowcall(folder, 10**6), "dlt": _dlt(folder, 10**6)})


def small_into_large(bench: Bench) -> None:
    """The same 1,000 rows, into a table with a long history and into one with almost none."""
    numbers = count()

    def with_history(files: int) -> Path:
        folder = bench.folder / f"history-{files}" / "landing"
        write_ratings(folder / "first.csv", 100)
        content = (folder / "first.csv").read_text()
        for number in range(1, files):
            (folder / f"{number}.csv").write_text(content.replace("\n1,", f"\n{number + 1},"))
        root = project_with(folder.with_name("project"), "bench", _source(folder))
        timed([*ROWCALL, "load"], root)
        return root

    def load(root: Path, is_named: bool, _: Path) -> Timing:
        name = f"new-{(number := next(numbers))}.csv"
        write_ratings(root.with_name("landing") / name, 1000, first=10**8 + number * 1000)
        timing = timed([sys.executable, "-P", "-c", _LOAD_PATH, name] if is_named else [*ROWCALL, "load"], root)
        expect(root, f"select count(*) from raw_bench.ratings where _file = '{name}'", 1000)
        return timing

    large, small = with_history(100_000), with_history(1)
    for how, is_named in (("named as by an event", True), ("found by listing all", False)):
        bench.in_turn(
            f"Load 1 new file beside 100,000 loaded ones (10 million rows), {how}",
            {"Rowcall": partial(load, large, is_named), "beside 1 loaded file": partial(load, small, is_named)},
        )
