"""`rowcall status` and the report, after builds in which things fail."""

import re
from html import unescape

from typer.testing import CliRunner

from rowcall.cli.app import app
from rowcall.operations.report.page import write_report
from rowcall.operations.status import read_status
from tests.support.shop import ORDERS, Shop

TESTS = """
models:
  - {name: sales, columns: [{name: note, data_tests: [{not_null: {name: has_note}}]}]}
  - {name: days, columns: [{name: day, data_tests: [{unique: {name: one_a_day, config: {severity: warn}}}]}]}
"""


def status_of(project):
    with project.warehouse.read() as db:
        return read_status(db, project.settings)


def command(project, monkeypatch):
    monkeypatch.setenv("ROWCALL_PROJECT", str(project.root))
    result = CliRunner().invoke(app, ["status"])
    return result.exit_code, " ".join(result.output.split())


def test_every_failure_and_warning_is_shown_with_what_readers_have(project, monkeypatch):
    shop = Shop(project, sales=f"select id, note from {ORDERS}", days=f"select day from {ORDERS}")
    project.write("dbt/models/marts/sales/totals.sql", "select count(*) as n from {{ ref('sales') }}")
    project.write("dbt/models/marts/sales/plain.sql", f"select id from {ORDERS}")
    project.write("dbt/models/marts/broken/broken.sql", f"select cast(note as integer) as n from {ORDERS} where id = 4")
    lookup = f"select o.id from {ORDERS} as o join {ORDERS} as p on p.id = o.day"
    project.write("dbt/models/intermediate/int_aside.sql", lookup)
    project.write("dbt/models/live.sql", "{{ config(schema='live') }} select id from {{ source('shop', 'orders') }}")
    project.write("dbt/models/tests.yml", TESTS)

    shop.deliver("1,1,a", "2,1,b")
    code, text = command(project, monkeypatch)
    assert code == 0 and "test one_a_day: 1 row fails it" in text and "live: a view that reads shop.orders" in text

    shop.deliver("1,1,a", "2,9,b")
    assert all(pipeline.status == "published" for pipeline in status_of(project).pipelines)
    code, text = command(project, monkeypatch)
    assert code == 1 and "Needs attention join_drops_rows in int_aside" in text

    shop.deliver("1,1,a", "2,1,b", "3,1,", "4,1,x")
    status = status_of(project)
    assert {m.name: (m.state, m.rows, m.held_rows) for m in status.models} == {
        "broken": ("failed", 0, None),
        "sales": ("failed a check", 2, 4),
        "plain": ("held back", 2, 4),
        "totals": ("skipped", 1, None),
        "days": ("published", 4, None),
        "live": ("published", None, None),
        "stg_shop__orders": ("built", None, None),
        "int_aside": ("built", None, None),
    }
    assert [(t.name, t.models, t.severity) for t in status.tests] == [
        ("has_note", ["sales"], "error"),
        ("one_a_day", ["days"], "warning"),
    ]
    assert "sales failed a check 2 rows 4 rows" in command(project, monkeypatch)[1]

    page = write_report(project.settings).read_text()
    text = " ".join(unescape(re.sub(r"<[^>]*>", " ", page)).split())
    assert "2 errors and 2 warnings" in text and "error test sales has_note" in text and "rowcall_work" not in page
    assert "totals skipped 1 row" in text and "Not gated : readers of 1 model" in text
    drawn = re.findall(r'<g class="([^"]*)".*?<text[^>]*>([^<]*)', page, re.S)
    boxes = {name: style.removesuffix(" chosen").split() for style, name in drawn}
    assert [boxes[name] for name in ("sales", "broken", "plain", "totals", "days")] == [
        *(["model", mark] for mark in ("error", "error", "held", "skipped")),
        ["published", "warning"],
    ]
