"""The report, as a browser sees it."""

import os
import shutil
from contextlib import closing, contextmanager
from itertools import combinations
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright

from rowcall.operations.report.drawing import draw_neighbourhood
from rowcall.operations.report.flow import Box
from rowcall.operations.report.layout import BOX_HEIGHT, lay_out
from rowcall.operations.report.page import write_report
from tests.support.faults import PLANTED
from tests.support.own_dbt import write_files

HELD = "fct_cases held back · 3 rows · readers have nothing"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = '"><img src=x onerror=document.title=1></script>'
SHOP = {
    "staging/stg_orders.sql": "select id, amount from {{ source('shop', 'orders') }}",
    "marts/sales/revenue.sql": "select id, amount * 100 as cents from {{ ref('stg_orders') }}",
    "properties.yml": f"""
sources:
  - name: shop
    schema: raw_shop
    config: {{loaded_at_field: _fivetran_synced, freshness: {{warn_after: {{count: 1, period: day}}}}}}
    tables: [{{name: orders}}]
models:
  - name: revenue
    description: What was sold. {MARKUP}
    config: {{meta: {{owner: Finance}}}}
    columns: [{{name: cents, description: In cents., data_tests: [not_null]}}]
exposures: [{{name: board, type: dashboard, owner: {{name: "Kim's team"}}, depends_on: [ref('revenue')]}}]
""",
}


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert path, "Chromium is missing: install it."
    with sync_playwright() as playwright, closing(playwright.chromium.launch(executable_path=path, args=QUIET)) as own:
        yield own


@contextmanager
def opened(browser, file):
    """It fails if the page asks for anything but itself, or has an error."""
    with closing(browser.new_page(offline=True)) as page:
        asked, errors = [], []
        page.on("request", lambda request: asked.append(request.url.partition("#")[0]))
        page.on("pageerror", errors.append)
        page.on("console", lambda message: errors.append(message.text))
        page.goto(file.as_uri())
        yield page
        assert (set(asked), errors) == ({file.as_uri()}, [])


def seen(page):
    return " ".join(page.inner_text("body").split())


def test_the_page_accounts_for_every_row_and_shows_data_as_text(desk, browser, tmp_path):
    desk.cli("report", "--output", tmp_path / "page.html")
    with opened(browser, tmp_path / "page.html") as page:
        text = seen(page)
        assert page.title() == "Rowcall: desk"
    assert "13 rows read = 12 loaded + 1 quarantined" in text
    assert "raw_desk.cases 5 4 1 4 0" in text
    for box in ("cases*.csv 1 file", "cases raw · 4 rows", "stg_cases view · 4 rows", HELD):
        assert box in text
    assert all(f"{severity} {check} {subject}" in text for check, subject, severity in PLANTED)
    assert "2 errors and 7 warnings" in text and "warning test case_terms unique_case_terms_case_id" in text
    assert "desk held back" in text and "sound published" in text
    assert "<script>document.title = 1</script>" in text and "<b>soon</b>" in text


def test_a_model_is_found_by_a_search_and_its_page_leads_on(project, browser):
    orders = {"files": "*.csv", "key": ["id"], "columns": {"id": "integer", "amount": "integer"}}
    project.configure(sources={"shop": {"url": "landing", "tables": {"orders": orders}}})
    write_files(project.root / "dbt/models", SHOP)
    for number, lines in enumerate(("1,10\n2,20\n", "2,25\n3,5\n", "4,\n"), 1):
        project.write(f"landing/{number}.csv", f"id,amount\n{lines}")
        os.utime(project.root / f"landing/{number}.csv", (number, number))
        project.load("shop")
        project.build()
    first = write_report(project.settings).read_text()
    with opened(browser, file := write_report(project.settings)) as page:  # This one is from the memo.
        page.keyboard.press("/")
        page.keyboard.type("FINANCE cents")
        assert page.locator("#index tbody tr:visible a").all_inner_texts() == ["revenue"]
        page.keyboard.press("Enter")
        page.wait_for_url("**#model.pipelines.revenue")
        page.reload()
        text = seen(page)
        assert "Needs attention" not in text
        for fact in (
            f"What was sold. {MARKUP}",
            "Owner Finance",
            "Exposure board (Kim's team)",
            "1 added, 0 removed, 1 changed; in sum cents +33.3% files shop: 2.csv",
            "cents integer In cents. stg_orders.amount originally shop.orders.amount",
            "failed not_null_revenue_cents 1 row fails it",
            "select id, amount * 100 as cents from {{ ref('stg_orders') }}",
        ):
            assert fact in text
        rows, times = page.locator("article:target figure").all()
        assert rows.locator("g.bar text:first-of-type").all_text_contents() == ["2", "3", "4"]
        assert (rows.locator("g.held").count(), times.locator("g.bar").count()) == (1, 2)

        page.locator("article:target svg a", has_text="raw · 4 rows").click()
        page.wait_for_url("**#source.pipelines.shop.orders")
        assert "Freshness pass: its newest row is" in seen(page) and "5 rows read = 5 loaded" in seen(page)
        assert page.title() == "Rowcall: project"
    assert first.partition("<h3>Columns")[2] == file.read_text().partition("<h3>Columns")[2]


def test_an_empty_project_has_a_report(project):
    assert "Nothing has been built" in write_report(project.settings).read_text()


def test_a_neighbourhood_is_two_steps_each_way_and_counts_what_it_leaves_out():
    parents = {"a": [], "b": ["a"], "c": ["b"], "d": ["c"], "far": ["m00"], "too far": ["far"]}
    parents |= {f"m{n:02}": ["d"] for n in range(300)}
    boxes = {id: Box(id, "", "model", "error" if id == "m299" else "") for id in parents}
    children = {id: [child for child in parents if id in parents[child]] for id in parents}
    drawing = draw_neighbourhood(SimpleNamespace(parents=parents, boxes=boxes), "d", children)
    assert sorted(drawing.boxes) == ["b", "c", "d", "far", *(f"m0{n}" for n in range(7)), "m299"]
    assert drawing.left_out == 292


@given(st.lists(st.sets(st.integers(0, 20), max_size=3), min_size=1, max_size=20))
def test_no_box_covers_another_and_parents_stand_to_the_left(picks):
    parents = {str(n): sorted({str(pick % n) for pick in picked}) if n else [] for n, picked in enumerate(picks)}
    layout = lay_out(parents, {id: 50 + 10 * len(id) for id in parents})
    places = layout.places
    assert all(places[p].x + places[p].width < places[id].x for id in parents for p in parents[id])
    assert all(a.x != b.x or abs(a.y - b.y) >= BOX_HEIGHT for a, b in combinations(places.values(), 2))
    assert all(0 <= p.y <= layout.height - BOX_HEIGHT and p.x + p.width <= layout.width for p in places.values())
