"""What a project accepts: by an allowance, or because it was there when the project was adopted."""

import pytest
import yaml

from rowcall.audit.baseline import Baselines
from rowcall.audit.status import read_audit_status
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.dbt_project.graph import Graph, Node
from rowcall.ledger.baselines import read_baselines
from rowcall.ledger.findings import Finding
from tests.support.own_dbt import plain_dbt, write_files
from tests.support.project import TestProject

TWO_JOINS = """
with joined as (
    select o.id, buyer.name, seller.name as seller from {{ ref('orders') }} as o
    join {{ ref('users') }} as buyer on buyer.id = o.buyer_id
    join {{ ref('users') }} as seller on seller.id = o.seller_id
) select * from joined"""


def orders(count, *, lost_buyers=0, lost_sellers=0):
    rows = (f"{n},{9 if n < lost_buyers else 1},{9 if n >= count - lost_sellers else 1}\n" for n in range(count))
    return "id,buyer_id,seller_id\n" + "".join(rows)


def found(report):
    return sorted((f.subject, f.check, f.severity, *f.join_names[1:2]) for f in report.findings)


def test_an_allowance_is_for_one_join_up_to_a_tolerance_and_an_edit_of_it_counts_at_once(project):
    meta = {"rowcall": {"allow": [{"check": "join_drops_rows", "join": "buyer", "max_rows": 2}]}}
    project.write("dbt/seeds/users.csv", "id,name\n1,A\n")
    project.write("dbt/seeds/orders.csv", orders(10, lost_buyers=2, lost_sellers=2))
    project.write("dbt/models/marts/m/sales.sql", f"{{{{ config(meta={meta}) }}}} {TWO_JOINS}")
    [finding] = project.build().findings
    assert "users as seller drops 2 of 8" in finding.summary and "'join': 'joined.seller'" in finding.advice

    seller = {"model": "sal*", "check": "join_drops_rows", "join": "joined.seller"}
    project.configure(audit={"allow": [seller | {"max_share": 0.25}]})
    report = project.build()
    assert not report.failures and not report.findings and project.value("select count(*) from m.sales") == 6

    wrong = [seller | {"model": "salse"}, seller | {"model": "sales", "join": "shops"}]
    project.configure(audit={"allow": [seller | {"max_share": 0.2}, *wrong]})
    with project.warehouse.read() as db:
        assert read_audit_status(db, project.settings).is_stale
    error, no_model, no_join = project.build().findings
    assert error.is_error and error.summary.endswith("Its allowance is for at most 20% of the rows.")
    assert (no_model.check, no_model.advice) == ("unknown_allowance", "Is it sales?")
    assert (no_join.check, no_join.advice) == ("unknown_allowance", "Its joins: joined.buyer, joined.seller.")

    project.write("dbt/models/marts/m/sales.sql", "{{ config(meta={'rowcall': {'allow': ['joins']}}) }} select 1 as n")
    with pytest.raises(RowcallError, match=r"sales: meta\.rowcall\.allow\.check: .*'join_drops_rows'"):
        project.build()


@pytest.mark.parametrize(
    ("allowance", "words"),
    [
        ({"check": "joins"}, "check: Input should be 'join_drops_rows'"),
        ({"check": "unused_model", "join": "a"}, "not about a join"),
        ({"check": "join_never_matches", "max_rows": 1}, "counts no rows"),
        ({"check": "join_drops_rows", "max_share": 5}, "max_share"),
    ],
)
def test_an_allowance_that_makes_no_sense_is_refused(project, allowance, words):
    project.configure(audit={"allow": [{"model": "m", **allowance}]})
    with pytest.raises(SettingsError, match=words):
        assert project.settings


@pytest.mark.extended
def test_what_is_found_at_adoption_is_shown_and_blocks_only_when_it_gets_worse(tmp_path):
    warehouse = {"type": "duckdb", "path": str(tmp_path / "shop.duckdb"), "schema": "main"}
    files = {
        "dbt_project.yml": "{name: shop, profile: shop}",
        "profiles.yml": yaml.safe_dump({"shop": {"target": "dev", "outputs": {"dev": warehouse}}}),
        "seeds/users.csv": "id,name\n1,A\n",
        "seeds/orders.csv": orders(10, lost_buyers=2),
        "models/int_sales.sql": "{{ config(materialized='ephemeral') }}" + TWO_JOINS,
        "models/sales.sql": "{{ config(materialized='table') }} select * from {{ ref('int_sales') }}",
    }
    folder = write_files(tmp_path / "shop", files)
    plain_dbt(folder, "build")
    settings = {"dbt": {"path": str(folder)}, "targets": {"local": {"warehouse": warehouse}}}
    project = TestProject(write_files(tmp_path / "project", {"rowcall.yml": yaml.safe_dump(settings)}))

    def build(*arguments, **options):
        write_files(folder, {"seeds/orders.csv": orders(*arguments, **options)})
        return found(project.build()), project.value("select count(*) from main.sales")

    buyer, seller = (
        ("int_sales", "join_drops_rows", "warning", "buyer"),
        ("int_sales", "join_drops_rows", "error", "seller"),
    )
    assert build(10, lost_buyers=2) == ([buyer], 8)
    assert build(100, lost_buyers=20) == ([buyer], 80)
    assert build(100, lost_buyers=20, lost_sellers=1) == ([seller, buyer], 80)
    assert build(100, lost_buyers=30) == ([(*buyer[:2], "error", "buyer")], 80)


@pytest.mark.parametrize(
    ("looks", "blocks"),
    [
        ([(9, 10), (10, 11)], True),
        ([(9, 10), (900, 1000)], False),
        ([(9, 10), (9, 9)], False),  # Sound rows went; no more are lost.
        ([(1000, 100_000), (1001, 100_001)], False),  # One new row, at a steady rate.
        ([(1000, 100_000), (1001, 100_000)], True),  # An old row has lost its partner.
        ([(1000, 100_000), (1200, 101_000)], True),
        ([(50, 100), (10, 100), (20, 100)], True),
        ([(50, 100), (50, 1000), (400, 1000)], True),
        ([(50, 100), None, (1, 100)], True),
        ([None, (1, 100)], True),
        (["crash", (5, 100)], False),
        (["crash", (5, 100), (6, 100)], True),
        (["crash", "crash"], False),
        ([None, "crash"], True),
    ],
    ids=str,
)
def test_worse_is_more_than_growth_explains_and_a_baseline_only_tightens(project, looks, blocks):
    graph = Graph([Node("m", "m", "model", ())])
    with project.warehouse.write() as db:
        for look in looks:
            check, (rows, total) = ("check_crashed", (0, 0)) if look == "crash" else ("join_drops_rows", look or (0, 0))
            baselines = Baselines(read_baselines(db), graph, {"m"}, may_tighten=True)
            judged = baselines.judge("m", [Finding("m", check, "m", "", "", rows=rows, total=total)] if look else [])
            baselines.save(db)
    assert [finding.is_error for finding in judged] == [blocks]
