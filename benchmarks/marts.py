"""A small change to a large incremental mart."""

import shutil
import sys
from functools import partial
from itertools import count
from pathlib import Path

import duckdb

from benchmarks.measure import DBT, ROWCALL, Bench, Timing, expect, project_with, timed, value

_ROWS, _CHANGED = 10_000_000, 10
_COLUMNS = "id, customer_id, amount, note, placed_at"
_MODELS = {
    "sources.yml": "sources: [{name: shop, schema: raw_shop, tables: [{name: orders}]}]",
    "staging/stg_orders.sql": f"select {_COLUMNS}, _fivetran_synced as synced_at"
    " from {{ source('shop', 'orders') }} where not _fivetran_deleted",
    "marts/sales/orders.sql": "{{ config(materialized='incremental', unique_key='id') }}"
    " select * from {{ ref('stg_orders') }} where {{ synced_since_last_build('synced_at') }}",
    "marts/sales/orders.yml": "models: [{name: orders, columns: [{name: id, data_tests: [unique, not_null]}]}]",
}
_CONTENT = f"select (count(*), sum(hash({_COLUMNS}))) from "


def large_mart(bench: Bench) -> None:
    source = {"url": "landing", "quiet_period": "0s", "tables": {"orders": {"files": "*.parquet", "key": ["id"]}}}
    root, bare, numbers = project_with(bench.folder / "mart", "shop", source), bench.folder / "bare-mart", count(1)
    for name, text in _MODELS.items():
        (path := root / "dbt" / "models" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    _deliver(root, 0, f"range({_ROWS})")
    timed([*ROWCALL, "load"], root)
    shutil.copytree(root, bare)
    first_build = timed([*ROWCALL, "build"], root)
    timed([*ROWCALL, "dbt", "parse"], bare)
    dbt = [*DBT, "build", "--profiles-dir", "../.rowcall/dbt/local"]
    timed(dbt, bare / "dbt")
    readers_file = root / ".rowcall" / "warehouse-published.duckdb"
    print(f"The mart takes {readers_file.stat().st_size / (1 << 20):,.0f} MB.", file=sys.stderr)

    def load(project: Path, is_appended: bool) -> None:
        number = next(numbers)
        first = _ROWS + number * _CHANGED
        ids = f"range({first}, {first + _CHANGED})" if is_appended else f"range({number}, {_ROWS}, {_ROWS // _CHANGED})"
        _deliver(project, number, ids)
        timed([*ROWCALL, "load"], project)

    def with_rowcall(is_appended: bool, _: Path) -> Timing:
        load(root, is_appended)
        timing = timed([*ROWCALL, "build"], root)
        expect(root, f"{_CONTENT} sales.orders", wanted := value(root, f"{_CONTENT} raw_shop.orders"))
        with duckdb.connect(readers_file, read_only=True) as reader:
            if reader.sql(f"{_CONTENT} sales.orders").fetchall() != [(wanted,)]:
                raise SystemExit("The readers' file has other rows than the raw table.")
        return timing

    def with_dbt(is_appended: bool, _: Path) -> Timing:
        load(bare, is_appended)
        timing = timed(dbt, bare / "dbt")
        expect(bare, f"{_CONTENT} marts.orders", value(bare, f"{_CONTENT} raw_shop.orders"))
        return timing

    for what, is_appended in (("new rows", True), ("scattered updates", False)):
        bench.in_turn(
            f"Build, audit and publish {_CHANGED} {what} of a mart of {_ROWS:,}",
            {
                "Rowcall": partial(with_rowcall, is_appended),
                "`dbt build`": partial(with_dbt, is_appended),
            },
            shows_writes=True,
        )

    def erase_one(_: Path) -> Timing:
        id = next(numbers)
        timing = timed([*ROWCALL, "erase", "shop.orders", "--where", f"id={id}", "--yes"], root)
        expect(root, f"select count(*) from sales.orders where id between {id} and {id + 1}", 1)
        return timing

    bench.in_turn("Erase one row of that mart", {"Rowcall": erase_one, "Its first build": lambda _: first_build})


def _deliver(root: Path, number: int, ids: str) -> None:
    (root / "landing").mkdir(exist_ok=True)
    duckdb.sql(
        f"select id, (hash(id) % 100000)::bigint as customer_id,"
        f" (hash(id, {number}) % 100000 / 100)::decimal(18, 2) as amount, 'note ' || hash(id + 1) % 1000000 as note,"
        f" timestamp '2020-01-01' + to_seconds(id) as placed_at from {ids} as ids(id)"
    ).write_parquet(str(root / "landing" / f"orders-{number:04}.parquet"))
