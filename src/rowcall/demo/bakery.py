"""A team's own dbt project, which knows nothing of Rowcall, and the two edits of its bad day."""

from pathlib import Path

QUERY = "select * from revenue order by day"
_ORDERS = """\
order_id,day,item,cents
1,2026-03-02,rye loaf,480
2,2026-03-02,croissant,220
3,2026-03-03,rye loaf,480
4,2026-03-03,plum cake,1450
"""
_REVENUE = "select day, count(*) as orders, sum(cents) / 100 as euros from {{ ref('orders') }} group by day\n"
_FILES = {
    "dbt_project.yml": "name: bakery\nprofile: bakery\nmodels: {bakery: {+materialized: table}}\n",
    "profiles.yml": "bakery:\n  target: prod\n  outputs:\n    prod: {type: duckdb, path: bakery.duckdb}\n",
    "seeds/orders.csv": _ORDERS,
    "seeds/orders.yml": "seeds:\n  - name: orders\n    columns:\n      - {name: order_id, data_tests: [unique]}\n",
    "models/revenue.sql": _REVENUE,
}


def write_project(folder: Path) -> None:
    for name, text in _FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def repeat_an_order(folder: Path) -> None:
    (folder / "seeds/orders.csv").write_text(_ORDERS + _ORDERS.splitlines(keepends=True)[-1], encoding="utf-8")


def mistake_cents_for_euros(folder: Path) -> None:
    """No test notices that."""
    (folder / "seeds/orders.csv").write_text(_ORDERS, encoding="utf-8")
    (folder / "models/revenue.sql").write_text(_REVENUE.replace(" / 100", " / 1"), encoding="utf-8")
