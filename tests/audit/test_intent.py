"""An inner join that loses rows is an error if it looks them up, nothing if it chooses them, and else a warning."""

# ruff: noqa: E501

import re
from dataclasses import replace
from functools import cache

import pytest

from rowcall.audit.model import audit_model, read_query
from rowcall.audit.probe import Probe
from rowcall.dbt_project.declared import Declared, Key
from rowcall.dbt_project.graph import Graph, Node
from rowcall.ledger.connect import HOOKS
from rowcall.warehouse.duckdb import DuckDBWarehouse

# Order 6 is of an unknown customer, in an unknown currency. Customer 4 is deleted.
TABLES = """
create schema rowcall_work_s;
use rowcall_work_s;
create table orders as from (values
    (1, 1, 'a', 'EUR', 'SAVE', 1, date '2024-01-01', 10), (2, 1, 'a', 'EUR', null, 1, date '2024-01-02', 20),
    (3, 2, 'a', 'EUR', null, 2, date '2024-01-02', 30), (4, 3, 'b', 'USD', null, 2, date '2024-02-01', 40),
    (5, 3, 'b', 'USD', null, null, date '2024-02-01', 50), (6, 9, 'x', 'XXX', null, 1, date '2024-03-01', 900)
) t(order_id, customer_id, sku, currency, coupon_code, agent_id, day, amount);
create table customers as from (values
    (1, 'gold', date '2024-01-01', false), (2, 'basic', date '2023-01-01', false), (3, 'basic', date '2023-01-01', false),
    (4, 'basic', date '2023-01-01', true)
) t(id, tier, joined_on, _fivetran_deleted);
create table visits as from (values (1, 1), (2, 4)) t(visit_id, customer_id);
create table lines as from (values (1, 1), (1, 2), (2, 1), (3, 1), (4, 1), (77, 1)) t(order_id, position);
create table refunds as from (values (1, 2, 5), (2, 3, 5)) t(refund_id, order_id, refunded);
create table order_notes as from (values (2, 'x'), (3, 'y')) t(order_id, note);
create table events as from (values (1, 'seen'), (1, 'paid'), (2, 'seen')) t(order_id, kind);
create table promos as from (values ('new year', 'a', date '2024-01-01', date '2024-01-05')) t(promo, sku, starts, ends);
create table coupons as from (values ('SAVE', 5)) t(code, percent);
create table agents as from (values (1, 'A'), (2, 'B')) t(agent_id, name);
create table products as from (values ('a', 'A'), ('b', 'B')) t(sku, title);
create table rates as from (values ('EUR', date '2024-01-01', 1.1), ('EUR', date '2024-01-02', 1.2), ('USD', date '2024-02-01', 1)) t(currency, day, rate);
create table holidays as from (values (date '2024-01-01', 'New Year')) t(day, holiday);
create table vip_customers as from (values (1, 'A'), (2, 'B'), (3, 'C')) t(customer_id, manager);
create table trial as from (values (1, 'a'), (2, 'b'), (3, 'a')) t(user_id, variant);
create table calls as from (values (1, 1), (2, 7), (3, 7)) t(call_id, caller);
create table accepted as from (values ('EUR'), ('USD')) t(currency);
create table kunden as from (values (1, 'A')) t(person_id, name);
create table prices as from (values ('a', date '2024-01-02', date '9999-01-01', 1), ('b', date '2024-01-01', date '9999-01-01', 2)) t(sku, valid_from, valid_to, price);
create table snap_customers as select id as customer_id, tier, date '2024-01-02' as dbt_valid_from, null::date as dbt_valid_to from customers;
create table shifts as from (values (1, date '2024-01-01', date '2024-01-03')) t(agent_id, starts, ends);
create table people as from (values ('1', 'A'), ('n/a', 'B')) t(id, name);
"""
VIEWS = {
    "known_orders": "select * from s.orders where order_id < 6",
    "stg_shop__customers": "select id as customer_id, tier from s.customers where not _fivetran_deleted",
    "int_enriched": "select customer_id, upper(tier) as tier from s.stg_shop__customers",
    "int_gold": "select * from s.stg_shop__customers where tier = 'gold'",
    "stg_shop__orders": "select order_id as id, customer_id as buyer, day from s.orders",
}
NOTHING = Declared((), frozenset(), (), True, False, False, False)


def placed(sql):
    return re.sub(r"\bs\.", "rowcall_work_s.", sql)


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    with DuckDBWarehouse(tmp_path_factory.mktemp("audit") / "w.duckdb", HOOKS).write() as db:
        db.execute(TABLES)
        for name, sql in VIEWS.items():
            db.execute(f"create view {name} as {placed(sql)}")
        tables = sorted(table for table in db.relations() if table.schema == "rowcall_work_s")
        stored = {table: Node(table.name, table.name, "model", (), relation=table) for table in tables}
        columns = cache(db.columns)

        def query_of(node):
            return read_query(db, columns, placed(VIEWS[node.name])) if node.name in VIEWS else None

        def audit(sql, **declared):
            db.rows(placed(sql))
            known = {name: replace(NOTHING, **changes) for name, changes in declared.items()}
            model = Node("m", "m", "model", ())
            probe = Probe(db, Graph(stored.values()), model, columns, stored, (), False, known, query_of)
            return audit_model(probe, placed(sql), NOTHING)

        yield audit


LOOKUPS = {
    "by the table's id": "select * from s.orders o join s.customers c on c.id = o.customer_id",
    "through a view": "select * from s.orders join s.stg_shop__customers using (customer_id)",
    "through a view of any name": "select * from s.orders join s.int_enriched using (customer_id)",
    "a key of another name": "select * from s.stg_shop__orders o join s.stg_shop__customers c on c.customer_id = o.buyer",
    "a deleted partner": "select * from s.visits join s.stg_shop__customers using (customer_id)",
    "an orphan, beside partners that are filtered out": "select * from s.orders join s.int_gold using (customer_id)",
    "from a child to its parent": "select * from s.lines join s.orders using (order_id)",
    "a natural key": "select * from s.orders join s.products using (sku)",
    "a key of two columns": "select * from s.orders join s.rates using (currency, day)",
    "no key matches": "select o.*, title from s.orders o join s.products p on p.sku = upper(o.sku)",
    "before the first version": "select * from s.known_orders o join s.snap_customers c on c.customer_id = o.customer_id and o.day >= c.dbt_valid_from and (o.day < c.dbt_valid_to or c.dbt_valid_to is null)",
    "a price of the day": "select * from s.known_orders o join s.prices p on p.sku = o.sku and o.day between valid_from and valid_to",
}
CHOICES = {
    "refunds": "select * from s.orders join s.refunds using (order_id)",
    "refunds, by the order's id": "select o.* from s.stg_shop__orders o join s.refunds r on r.order_id = o.id",
    "refunds, in ctes": "with a as (select * from s.orders), b as (select order_id as o, refunded from s.refunds) select * from a join b on o = order_id",
    "refunds, after a lookup": "select * from s.known_orders o join s.customers c on c.id = o.customer_id join s.refunds r on r.order_id = o.order_id",
    "one to many": "select * from s.orders join s.events using (order_id)",
    "many to many": "select * from s.lines join s.events using (order_id)",
    "a filtered sibling": "select * from s.lines join (select * from s.events where kind = 'paid') using (order_id)",
    "intervals that overlap": "select * from s.orders o join s.shifts h on h.agent_id = o.agent_id and o.day <= h.ends and o.day + o.amount >= h.starts",
    "the orders in an interval": "select * from (select * from s.promos union all select 'x', 'x', date '2000-01-01', date '2000-01-02') p join s.orders o on o.day between p.starts and p.ends",
}
UNKNOWN = {
    "a few rows without a key": "select * from s.orders join s.agents using (agent_id)",
    "promotions": "select * from s.orders join s.promos on day between starts and ends",
    "promotions, by two bounds": "select * from s.orders join s.promos on day >= starts and day < ends",
    "promotions of a product": "select * from s.orders o join s.promos p on p.sku = o.sku and day between starts and ends",
    "one to one": "select * from s.orders join s.order_notes using (order_id)",
    "totals": "select * from s.orders join (select order_id, sum(refunded) as r from s.refunds group by 1) using (order_id)",
    "siblings": "select * from s.lines join s.refunds using (order_id)",
    "holidays": "select * from s.orders join s.holidays using (day)",
    "a list of customers": "select * from s.orders join s.vip_customers using (customer_id)",
    "a list of its own": "select * from s.orders o join s.trial t on t.user_id = o.customer_id",
    "a list of values": "select o.* from s.orders o join s.accepted a on a.currency = o.currency",
    "a key that few rows have": "select * from s.orders o join s.coupons c on c.code = o.coupon_code",
    "a filter in another model": "select * from s.known_orders join s.int_gold using (customer_id)",
    "a second condition": "select * from s.known_orders o join s.customers c on c.id = o.customer_id and c.joined_on = o.day",
    "a filter that guards a cast": "with p as (select id::int as id, name from s.people where id <> 'n/a') select * from s.orders o join p on p.id = o.customer_id",
}  # fmt: skip


@pytest.mark.parametrize(
    ("sql", "severities"),
    [
        pytest.param(sql, severities, id=name)
        for cases, severities in ((LOOKUPS, ["error"]), (CHOICES, []), (UNKNOWN, ["warning"]))
        for name, sql in cases.items()
    ],
)
def test_only_a_lookup_that_loses_rows_is_an_error(audit, sql, severities):
    findings = audit(sql)
    assert [(f.check, f.severity) for f in findings] == [("join_drops_rows", s) for s in severities], findings


def test_a_relationships_test_says_which_way_a_key_points(audit):
    sql = "select * from s.orders o join s.kunden k on k.person_id = o.customer_id"
    assert [f.severity for f in audit(sql)] == ["warning"]
    assert [f.severity for f in audit(sql, orders={"foreign_keys": {("customer_id", "kunden")}})] == ["error"]
    sql = "select * from s.orders join s.products using (sku)"
    assert [f.severity for f in audit(sql, products={"foreign_keys": {("sku", "orders")}})] == ["warning"]


def test_a_tested_identifier_is_looked_up_however_few_rows_match(audit):
    sql = "select * from s.calls o join s.kunden k on k.person_id = o.caller"
    assert [f.severity for f in audit(sql)] == ["warning"]
    assert [f.severity for f in audit(sql, kunden={"keys": (Key("test", ("person_id",)),)})] == ["error"]


@pytest.mark.parametrize(
    ("left", "words"),
    [
        ("select * from s.orders", "1 of 6 rows from orders:"),
        ("select * from s.orders where amount > 10", "1 of 5 rows from orders (after filters):"),
        ("select o.* from s.orders o cross join range(4)", "4 of 24 rows from weeks:"),
        ("select customer_id from s.orders group by 1", "1 of 4 rows from weeks:"),
    ],
)
def test_a_count_names_the_rows_that_it_is_of(audit, left, words):
    [finding] = audit(f"with weeks as ({left}) select * from weeks w join s.customers c on c.id = w.customer_id")
    assert words in finding.summary


def test_no_message_names_a_working_schema(audit):
    [finding] = audit(
        "select * from s.orders o join s.customers c on c.id = coalesce(o.customer_id, (select min(id) from s.customers))"
    )
    assert "from customers" in finding.summary.lower() and "rowcall_work" not in finding.message
