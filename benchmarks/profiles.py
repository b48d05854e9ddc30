"""The share of a build that profiles and anomaly checks take. It is timed inside one process, without Prefect."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import duckdb

from benchmarks.measure import Bench, project_with
from rowcall.anomalies.run import AnomalyCheck
from rowcall.config.read import read_project
from rowcall.operations.load import load
from rowcall.transform.build import build

_ORDERS = """select range as id, range % 9973 as customer_id, (range * 7919 % 100000 / 100)::decimal(9, 2) as amount,
    range % 7 + 1 as quantity, random() as discount, 'note ' || range % 1000 as note, date '2024-01-01' as placed_on"""
_WHOLE = "select * exclude (_file, _line, _modified) from {{ source('shop', 'orders') }}"
_INCREMENT = (
    "{{ config(materialized='incremental') }} select *, _fivetran_synced as synced_at"
    " from {{ source('shop', 'orders') }} where {{ synced_since_last_build('_fivetran_synced') }}"
)


def profile_cost(bench: Bench) -> None:
    for what, models, first, each in (
        ("100 new rows in 150 small models", dict.fromkeys(range(150), _WHOLE), 100, 100),
        ("1 million new rows in one table", {0: _WHOLE}, 1_000_000, 1_000_000),
        ("10 new rows in an incremental model of 5 million", {0: _INCREMENT}, 5_000_000, 10),
    ):
        source = {"url": "landing", "quiet_period": "0s", "tables": {"orders": {"files": "*.parquet"}}}
        root = project_with(bench.folder / f"profiles-{first}", "shop", source)
        (marts := root / "dbt/models/marts/sales").mkdir(parents=True)
        (marts / "sources.yml").write_text("sources: [{name: shop, schema: raw_shop, tables: [{name: orders}]}]")
        for number, sql in models.items():
            (marts / f"mart_{number}.sql").write_text(sql)
        _share(root, 0, first)
        shares = [_share(root, first + round * each, each) for round in range(bench.rounds)]
        print(f"| Profiles, of a build with {what} | {median(shares):.1%} | |", flush=True)


def _share(root: Path, start: int, rows: int) -> float:
    (root / "landing").mkdir(exist_ok=True)
    duckdb.sql(f"{_ORDERS} from range({start}, {start + rows})").write_parquet(str(root / f"landing/{start}.parquet"))
    project, seconds = read_project(start=root), []
    load(project, "shop")

    def timing(method: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = method(*arguments)
            seconds.append(time.perf_counter() - started)
            return result

        return timed

    with patch.multiple(AnomalyCheck, run=timing(AnomalyCheck.run), save=timing(AnomalyCheck.save)):
        started = time.perf_counter()
        if failures := build(project).failures:
            raise SystemExit(f"The build failed: {failures}")
    return sum(seconds) / (time.perf_counter() - started)
