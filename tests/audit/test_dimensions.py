"""Which dimensions a fact can join."""

from collections import defaultdict

import pytest

from rowcall.audit.checks.dimensions import Stars
from rowcall.core.relation import Relation
from rowcall.dbt_project.declared import Declared
from rowcall.dbt_project.graph import Graph, Node

FACT = "select 1 as sale_id, 2 as customer_id, 3 as ship_to_address_id, 4 as seller_id, date '2024-01-01' as sold_on"


@pytest.mark.parametrize(
    ("dimensions", "unreachable"),
    [
        ({"dim_customers": "2 as customer_id"}, []),
        ({"dim_customers": "2 as id"}, []),
        ({"dim_customers": "'2' as customer_id"}, []),
        ({"dim_customers": "'x' as customer_key, 2 as customer_id"}, []),
        ({"dim_addresses": "3 as address_id"}, []),
        ({"dim_employees": "4 as employee_id"}, []),
        ({"dim_dates": "date '2024-01-01' as date_day"}, []),
        ({"dim_customers": "2 as customer_id, 7 as region_id", "dim_regions": "7 as region_id"}, []),
        ({"dim_customers": "99 as customer_id"}, ["dim_customers"]),
        ({"dim_customers": "2 as customer_id", "dim_products": "unnest([1, 2]) as product_id"}, ["dim_products"]),
    ],
)
def test_a_dimension_is_reached_by_name_by_value_or_through_another(project, dimensions, unreachable):
    tables = {"fct_sales": FACT, **{name: f"select {columns}" for name, columns in dimensions.items()}}
    nodes = [Node(name, name, "model", (), relation=Relation("main", name), pipeline="shop") for name in tables]
    declared = defaultdict(lambda: Declared((), frozenset(), (), True, False, False, False))
    with project.warehouse.write() as db:
        for name, sql in tables.items():
            db.execute(f"create table {name} as {sql}")
        findings = Stars(db, Graph(nodes), declared, db.columns).unreachable(lambda _: True)
        assert [finding.subject for finding in findings] == unreachable
