"""A shop whose tills deliver a file each day. One day's amounts are in cents, and one sale reaches no mart."""

import random
from pathlib import Path

import yaml

from rowcall.demo.example import write_csv
from rowcall.scaffold.template import create_project

SOURCE, QUERY = "tills", "select * from sales.daily_revenue order by day desc limit 2"
LOST_SALE = 17
_COLUMNS = {"sale_id": "integer", "day": "date", "status": "text", "amount": "decimal(9,2)"}
_MODELS = {
    "sources.yml": "sources:\n  - {name: tills, schema: raw_tills, tables: [{name: sales}]}\n",
    "marts/sales/daily_revenue.sql": "select day, count(*) as sales, sum(amount) as revenue\n"
    "from {{ source('tills', 'sales') }}\nwhere not _fivetran_deleted and status = 'paid'\ngroup by day\n",
}
_SALES_A_DAY = 60


def write_project(folder: Path) -> None:
    create_project(folder, examples=False)
    sales = {"files": "sales_*.csv", "key": ["sale_id"], "columns": _COLUMNS}
    source = {"url": "landing", "quiet_period": "0s", "tables": {"sales": sales}}
    settings = {"targets": {"local": {"warehouse": {"type": "duckdb"}}}, "sources": {SOURCE: source}}
    (folder / "rowcall.yml").write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
    for name, text in _MODELS.items():
        (path := folder / "dbt" / "models" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def deliver(folder: Path, day: int, *, in_cents: bool = False) -> None:
    rng, rows = random.Random(day), []
    for id in range((day - 1) * _SALES_A_DAY + 1, day * _SALES_A_DAY + 1):
        amount = round(12.4 * rng.lognormvariate(0, 0.5), 2)
        status = "PAID" if id == LOST_SALE else "paid"
        rows.append((id, f"2026-03-{day:02}", status, round(amount * 100) if in_cents else amount))
    write_csv(folder / "landing" / f"sales_{day:02}.csv", list(_COLUMNS), rows)
