"""Anomalies as users meet them: through loads, builds and commands."""

import os
import random
import re
import shutil
from statistics import median

import pytest

from rowcall.operations.history import read_history
from rowcall.operations.report.page import write_report
from rowcall.operations.unload import unload
from rowcall.sandbox.markdown import as_markdown
from rowcall.sandbox.run import run_sandbox
from tests.support.adopted import Adopted, config
from tests.support.postgres import postgres, postgres_cluster, sync  # noqa: F401
from tests.support.project import TestProject

pytestmark = pytest.mark.extended

MODELS = {
    "sources.yml": "sources: [{name: shop, schema: raw_shop, tables: [{name: orders}]}]\n"
    "exposures: [{name: board, type: dashboard, owner: {name: Finance}, depends_on: [ref('totals')]}]",
    "marts/sales/orders.sql": "{{ config(materialized='incremental', unique_key='id') }}"
    " select id, cast(amount as decimal(12, 2)) as amount, nullif(city, 'n/a') as city, _fivetran_synced synced_at"
    " from {{ source('shop', 'orders') }} where {{ synced_since_last_build('_fivetran_synced') }}",
    "marts/sales/totals.sql": "select right(id, 1) as till, sum(amount) as amount from {{ ref('orders') }} group by 1",
}


class Shop(TestProject):
    def deliver(self, day, rows=100, factor=1, city="Lyon"):
        """Gives the amounts. No column has a declared type."""
        rng = random.Random(day)
        amounts = [round(12.4 * rng.lognormvariate(0, 0.4) * factor, 2) for _ in range(rows)]
        lines = "".join(f"{day * 10_000 + n},{amount},{city}\n" for n, amount in enumerate(amounts))
        self.write(path := f"landing/day-{day}.csv", f"id,amount,city\n{lines}")
        self.files = getattr(self, "files", 0) + 1
        os.utime(self.root / path, (day * 1000 + self.files,) * 2)
        assert not self.load("shop").failures
        return amounts

    def findings(self, **options):
        self.report = self.build(**options)
        return [(f.severity, f.check, f.subject) for f in self.report.findings]

    @property
    def published(self):
        return self.value("select count(*) from sales.orders")


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Ten publications, of which the fourth was in cents and was then corrected."""
    shop = Shop(tmp_path_factory.mktemp("anomalies") / "shop")
    orders = {"files": "*.csv", "key": ["id"]}
    shop.configure(sources={"shop": {"url": "landing", "quiet_period": "0s", "tables": {"orders": orders}}})
    for path, text in MODELS.items():
        shop.write(f"dbt/models/{path}", text)
    shop.found = []
    for day, factor in [(1, 1), (2, 1), (3, 1), (4, 100), (4, 1), *((day, 1) for day in range(5, 10))]:
        shop.deliver(day, factor=factor)
        shop.found.append(shop.findings())
        assert not shop.report.failures
    return shop


@pytest.fixture
def shop(history, tmp_path):
    return Shop(shutil.copytree(history.root, tmp_path / "shop"))


def test_before_ten_publications_a_gross_change_only_warns(history):
    assert history.found[3] == [("warning", "value_anomaly", "shop.orders")]
    assert not any(history.found[:3] + history.found[5:])


def test_a_delivery_in_cents_is_held_back_among_good_ones_until_it_is_corrected(shop):
    shop.deliver(10)
    cents = median(shop.deliver(11, factor=100))
    assert shop.findings() == [("error", "value_anomaly", "shop.orders")]
    summary = shop.report.findings[0].summary
    assert summary.startswith("amount is typically about 12, and in these 100 rows it is about 1,")
    assert abs(float(summary.split("about ")[2].split(".")[0].replace(",", "")) / cents - 1) < 0.1
    assert summary.endswith("It came with day-11.csv.")

    for day in (12, 13, 14):
        shop.deliver(day)
    shop.write("dbt/models/marts/sales/totals.sql", MODELS["marts/sales/totals.sql"] + " -- an edit")
    assert shop.findings() == [("error", "value_anomaly", "shop.orders")]
    assert shop.published == 900

    shop.deliver(11)
    assert shop.findings() == []
    assert shop.rows("select count(*), max(amount) < 100 from sales.orders") == [(1400, True)]
    printed = shop.cli("diff", "totals").stdout.splitlines()
    total = shop.value("select sum(amount) from sales.totals")
    assert printed[1].startswith("  In sum: amount ") and f"-> {total:,.2f} (+5" in printed[1]
    assert printed[2] == "  Exposures affected: board"


def test_publishing_accepts_a_change_as_the_new_normal(shop):
    shop.deliver(10, factor=100)
    assert shop.findings() == [("error", "value_anomaly", "shop.orders")]
    assert shop.findings(publish="sales", reason="We sell in yen now") == []
    with shop.warehouse.read() as db:
        assert "value_anomaly in shop.orders: We sell in yen now" in read_history(db)[0].causes[0]
    shop.deliver(11, factor=100)
    assert (shop.findings(), shop.published) == ([], 1100)
    orders = write_report(shop.settings).read_text().partition('<article id="model.pipelines.orders">')[2]
    plot = orders.partition("</figure>")[0]
    assert re.findall(r'class="bar (\w*)"', plot)[-3:] == ["", "anomaly", ""]
    assert "value_anomaly in shop.orders, accepted" in plot


def test_what_only_a_model_shows_is_found_there_and_later_rows_do_not_hide_it(shop):
    shop.deliver(10, city="n/a")
    assert shop.findings() == [("error", "null_anomaly", "orders")]
    assert "shop: day-10.csv" in shop.report.findings[0].summary
    for day in range(11, 16):
        shop.deliver(day)
    assert (shop.findings(), shop.published) == ([("error", "null_anomaly", "orders")], 900)

    shop.configure(audit={"allow": [{"model": "orders", "check": "null_anomaly", "max_rows": 100}]})
    assert (shop.findings(), shop.published) == ([], 1500)


def test_a_short_delivery_and_what_an_edit_or_an_unload_explains_only_warn(shop):
    shop.deliver(10, rows=8)
    assert shop.findings() == [("warning", "volume_anomaly", "shop.orders")]
    assert "about 100 rows, and this one has 8" in shop.report.findings[0].summary

    shop.write("dbt/models/marts/sales/totals.sql", MODELS["marts/sales/totals.sql"].replace("sum(", "100 * sum("))
    impact = "- `totals`. In sum: `amount` 100 times as much. Exposures affected: `board`."
    assert impact in as_markdown(run_sandbox(shop.settings, "mine")).splitlines()
    assert ("warning", "value_anomaly", "totals") in shop.findings()
    assert not shop.report.failures

    unload(shop.settings, "shop", [f"day-{day}.csv" for day in (2, 3, 5, 6, 7, 8, 9)])
    assert shop.findings() == [("warning", "volume_anomaly", "shop.orders")]
    assert shop.published == 208


def test_no_profile_holds_a_value_of_a_row(shop):
    shop.write("landing/day-10.csv", "id,amount,city\n987654,7654.32,Quimper\n")
    shop.load("shop")
    shop.build()
    profiles = shop.value("select string_agg(profile) from rowcall.models")
    assert "amount" in profiles
    assert not any(value in profiles for value in ("987654", "7654.32", "Quimper", "Lyon"))


def test_a_trickle_of_commits_in_cents_is_held_back(project, postgres):  # noqa: F811
    postgres.run("create table orders (id serial primary key, amount numeric(9, 2))")
    project.configure(sources={"app": {"url": postgres.url}})
    project.write("dbt/models/sources.yml", "sources: [{name: app, schema: raw_app, tables: [{name: orders}]}]")
    project.write("dbt/models/marts/sales/total.sql", "select sum(amount) n from {{ source('app', 'orders') }}")

    def sell(amount):
        postgres.run(f"insert into orders (amount) select {amount} * n from generate_series(1, 3) n")
        sync(project)
        return project.build().findings

    assert not any(sell(10) for _ in range(10))
    assert not sell(1000)
    [finding] = sell(1000)
    assert (finding.severity, finding.check) == ("error", "value_anomaly")
    assert "these 6 rows" in finding.summary and "the commits of app up to 0/" in finding.summary


def test_a_file_that_has_each_row_twice_is_found_in_a_table_without_a_key(project):
    project.configure(sources={"shop": {"url": "landing", "tables": {"orders": {"files": "*.csv"}}}})
    project.write("dbt/models/sources.yml", "sources: [{name: shop, schema: raw_shop, tables: [{name: orders}]}]")
    project.write("dbt/models/marts/sales/orders.sql", "select id from {{ source('shop', 'orders') }}")
    for day, (rows, copies) in enumerate([(90_000, 1), (15_000, 2)]):
        project.write(f"landing/{day}.csv", "id\n" + "".join(f"{day}-{n}\n" for n in range(rows)) * copies)
        project.load("shop")
        findings = project.build().findings
    [finding] = findings
    assert (finding.check, finding.subject) == ("volume_anomaly", "shop.orders")
    assert "in these 30,000 rows 50% do. It came with 1.csv." in finding.summary


def test_a_lookup_that_another_tool_doubles_after_a_long_rest_holds_back_the_mart_that_it_doubles(tmp_path):
    joined = config(materialized="table") + "select * from source(orders) join source(shops) using (shop)"
    sources = "sources: [{name: raw, tables: [{name: orders}, {name: shops}]}]"
    team = Adopted(tmp_path, {"models/sources.yml": sources, "models/sales.sql": joined})
    team.sql("create schema raw; create table raw.orders (shop int, amount double, tags text[])")
    team.sql("create table raw.shops as select range as shop from range(30)")
    for _ in range(10):
        team.sql("insert into raw.orders select range, 10 + range, ['a'] from range(30)")
        assert (report := team.build()).findings + report.warnings == ()
    team.sql("insert into raw.shops from raw.shops")
    assert [(f.severity, f.title) for f in team.build().findings] == [
        ("error", "volume_anomaly in sales"),
        ("warning", "volume_anomaly in raw.shops"),
    ]
    assert team.value("select count(*) from main.sales") == 300
    assert not team.build(publish="main", reason="Each shop has two tills").failures
    assert team.value("select count(*) from main.sales") == 600
