"""Tables as they would have arrived, delivery by delivery: real data, and seeded series with seasons and trends."""

import math
import random
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import duckdb
import pyarrow as pa

DATA = Path(__file__).parents[2] / "shared" / "data"


@dataclass(frozen=True)
class Replay:
    name: str
    rows: pa.Table
    """The column `delivery` numbers the deliveries."""
    amount: str | None
    """A column that can come in another unit."""
    required: str
    """A column that can go NULL."""
    starts_anew: Callable[[int], bool] = lambda _: False
    """Whether the table is emptied before a delivery."""


def _by(period: str, time: str, query: str, **tables: pa.Table) -> pa.Table:
    with duckdb.connect() as db:
        for name, table in tables.items():
            db.register(name, table)
        return db.sql(
            f"select *, dense_rank() over (order by date_trunc('{period}', {time})) delivery from ({query})"
        ).to_arrow_table()


def movielens(file: str, period: str, *, replaces: bool = False) -> Replay:
    path = DATA / "ml-latest-small" / f"{file}.csv"
    query = f"select * exclude timestamp, make_timestamp(timestamp * 1000000) rated_at from '{path}'"
    amount = "rating" if file == "ratings" else None
    name = f"MovieLens {file} by {period}{', each replacing the last' if replaces else ''}"
    return Replay(name, _by(period, "rated_at", query), amount, amount or "tag", lambda _: replaces)


def chinook() -> Iterator[Replay]:
    script = (DATA / "chinook" / "Chinook_PostgreSql.sql").read_text(encoding="utf-8")
    tables = {}
    with sqlite3.connect(":memory:") as db:
        for table in ("invoice", "invoice_line"):
            for start in (f"CREATE TABLE {table}\n", f"INSERT INTO {table} ("):
                for part in script.split(start)[1:]:
                    db.execute(start + part.partition(");\n")[0].replace(" N'", " '") + ")")
            found = db.execute(f"select * from {table}")
            names = [column[0] for column in found.description]
            tables[table] = pa.Table.from_pylist([dict(zip(names, row, strict=True)) for row in found])
    day, lines = (
        "strptime(invoice_date, '%Y/%m/%d')",
        "select l.*, invoice_date from invoice_line l join invoice using (invoice_id)",
    )
    yield Replay("Chinook invoices by month", _by("month", day, "from invoice", **tables), "total", "billing_country")
    yield Replay("Chinook invoice lines by month", _by("month", day, lines, **tables), "unit_price", "quantity")


def seeded(seed: int) -> Iterator[Replay]:
    """Each shop has its own size, growth, weekends, month ends, season, prices and share of missing values."""
    for kind in ("daily", "at any hour", "month to date", "each day replacing the last"):
        rng = random.Random(f"{seed} {kind}")
        size, growth, weekend = 10 ** rng.uniform(1.3, 2.7), rng.uniform(-0.002, 0.01), rng.uniform(0.1, 1)
        price, spread, missing = 10 ** rng.uniform(0, 3), rng.uniform(0.2, 1.6), rng.uniform(0, 0.7)
        month_end, first = rng.uniform(1, 5), date(2024, 1, 1) + timedelta(rng.randrange(365))
        rows, new_months, elapsed = [], set(), 0.0
        for delivery in range(1, 201):
            days = rng.expovariate(4) if kind == "at any hour" else 1
            day, last_month = first + timedelta(int(elapsed + days)), (first + timedelta(int(elapsed))).month
            elapsed += days
            new_months |= {delivery} if day.month != last_month else set()
            expected = size * days * math.exp(growth * elapsed) * (1 + 0.4 * math.sin(elapsed / 58))
            expected *= (weekend if day.weekday() > 4 else 1) * (month_end if (day + timedelta(1)).day == 1 else 1)
            level = price * math.exp(elapsed / 1000) * rng.lognormvariate(0, 0.1)
            rows += [
                {
                    "order_id": len(rows) + n,
                    "amount": round(level * rng.lognormvariate(0, spread), 2),
                    "quantity": rng.choice((1, 1, 1, 2, 3, 12)),
                    "shipping": rng.choice((0, 0.5, 49.0)),
                    "coupon": None if rng.random() < missing + (0.2 if day.weekday() > 4 else 0) else "spring",
                    "country": None if rng.random() < 0.01 else "NL",
                    "delivery": delivery,
                }
                for n in range(max(round(expected * rng.lognormvariate(0, 0.2)), 1))
            ]
        anew = new_months if kind == "month to date" else range(201) if kind.startswith("each") else ()
        yield Replay(f"Seeded orders, {kind}", pa.Table.from_pylist(rows), "amount", "country", anew.__contains__)


def for_tuning() -> Iterator[Replay]:
    yield movielens("ratings", "month")
    yield movielens("ratings", "month", replaces=True)
    for seed in range(3):
        yield from seeded(seed)


def held_out() -> Iterator[Replay]:
    yield movielens("ratings", "week")
    yield movielens("tags", "week")
    yield from chinook()
    for seed in range(100, 105):
        yield from seeded(seed)
