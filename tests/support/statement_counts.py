"""Counts what Rowcall and dbt send to a warehouse's emulator, once a project has as many publications as it keeps."""

import os
import re

from rowcall.api import raise_alerts, request_drift_check, trim_ledger
from rowcall.operations.load import load
from tests.support.project import TestProject

LIMITS = {
    "From a put to a published mart of two models": 80,
    "A build of two changed tables": 50,
    "Each further changed table": 6,
    "An idle build": 8,
    "An idle sweep": 12,
    "Whole-table reads when 1,000 rows reach a large incremental model": 0,
}
_FURTHER = 3
_EVENTS = """{{ config(materialized='incremental', unique_key='id') }}
select id, n from {{ source('shop', 'orders') }}
{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"""


class Shop:
    """A source of files, and a staging view of it."""

    def __init__(self, folder, database):
        self.database, self.project, self.files = database, TestProject(folder), 0
        target = getattr(database, "target", {"warehouse": database.settings})
        self.project.configure(targets={"local": target | {"keep_publications": 1}})
        orders = {"files": "*.csv", "key": ["id"], "columns": {"id": "integer", "n": "integer"}}
        self.project.configure(sources={"shop": {"url": "landing", "tables": {"orders": orders}}})
        self.model("sources.yml", "sources: [{name: shop, schema: raw_shop, tables: [{name: orders}]}]")
        self.model("staging/stg.sql", "select id, n from {{ source('shop', 'orders') }}")

    def model(self, path, text):
        self.project.write(f"dbt/models/{path}", text)

    def add_marts(self, *numbers):
        for number in numbers:
            self.model(f"marts/sales/mart_{number}.sql", f"select id, n + {number} as n from {{{{ ref('stg') }}}}")

    def put(self, rows=1):
        return self.deliver("".join(f"{(self.files + 1) * 10_000 + row},1\n" for row in range(rows)))

    def deliver(self, lines):
        """Loads a file, as its event would have it, and gives the statements."""
        self.files += 1
        self.project.write(f"landing/{self.files}.csv", f"id,n\n{lines}")
        os.utime(self.project.root / f"landing/{self.files}.csv", (self.files, self.files))
        return self.sent(lambda: load(self.project.settings, "shop", [f"{self.files}.csv"]))

    def build(self):
        return self.sent(self.project.build)

    def sweep(self):
        """The steps of flows/sweep.py."""
        settings = self.project.settings
        loaded, built = self.sent(lambda: load(settings, "shop")), self.build()
        if request_drift_check(settings):
            built += [each["sql"] for each in self.database.statements()] + self.build()
        raise_alerts(settings)
        trim_ledger(settings)
        return loaded + built + [each["sql"] for each in self.database.statements()]

    def sent(self, run):
        self.database.statements()
        failures = run().failures
        assert not failures, failures
        return [each["sql"] for each in self.database.statements()]

    def settle(self, rounds):
        for _ in range(rounds):
            self.put()
            self.build()


def count_small_tables(folder, database):
    shop = Shop(folder, database)
    shop.add_marts(1, 2)
    shop.settle(2)
    put, build = shop.put(), shop.build()
    shop.add_marts(*range(3, 3 + _FURTHER))
    shop.settle(2)
    shop.put()
    further = (len(shop.build()) - len(build)) / _FURTHER
    counts = len(put) + len(build), len(build), further, len(shop.build()), len(shop.sweep())
    return dict(zip(LIMITS, counts, strict=False))


def count_large_reads(folder, database):
    shop = Shop(folder, database)
    shop.model("marts/sales/events.sql", _EVENTS)
    database.enlarge("orders", "events")
    shop.settle(1)
    shop.put(1000)
    sent = shop.build() + shop.sweep()
    assert shop.project.value("select count(*) from sales.events") == 1001
    return {list(LIMITS)[-1]: len(whole_reads(sent))}


def whole_reads(statements):
    """Rowcall's statements that take rows from the model, its versions or its source.

    A count and a clone take none, and Snowflake skips the partitions that have no new row, or no deleted one.
    """
    table = r'\b(from|join)\s+(\S+\.)?"?(events(_\d+)?|orders|stg)\b"?'
    pruned = rf'count\(\*\) {table}( where "_fivetran_deleted")?\)|{table} where "_fivetran_synced" > '
    own = (re.sub(pruned, "", sql, flags=re.I) for sql in statements if '"app": "dbt"' not in sql)
    return [sql for sql in own if re.search(table, sql, re.I) and not re.search("limit 0$", sql)]
