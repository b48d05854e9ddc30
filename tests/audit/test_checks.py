"""Each check on one model's SQL: the faults that it must find, and the look-alikes that it must not."""

# ruff: noqa: E501

from functools import cache

import pytest

from rowcall.audit.model import audit_model
from rowcall.audit.probe import Probe
from rowcall.config.audit import Allowance
from rowcall.dbt_project.declared import Declared, Key
from rowcall.dbt_project.graph import Graph, Node
from rowcall.ledger.connect import HOOKS
from rowcall.warehouse.duckdb import DuckDBWarehouse

# Order 4 is of an unknown customer, and order 5 of none. Customer 3 has no order.
TABLES = """
create schema s;
create table s.orders as from (values
    (1, 1, 'paid', 'high', '10', date '2024-01-05'), (2, 1, 'paid', 'low', '2,5', date '2024-02-05'),
    (3, 2, 'paid', 'high', ' ', date '2024-03-05'), (4, 9, 'draft', 'low', 'n/a', date '2024-03-05'),
    (5, null, 'draft', 'low', null, date '2024-03-05')
) t(order_id, customer_id, status, priority, amount, day);
create table s.paid as from s.orders where status = 'paid';
create table s.customers as from (values (1, 'gold', 'DE', true), (2, 'basic', 'FR', false), (3, 'gold', 'DE', true))
    t(customer_id, tier, country, is_active);
create table s.policies as from (values ('gold', 'high', 1), ('gold', 'low', 4), ('basic', 'high', 8), ('basic', 'low', 24))
    t(tier, priority, hours);
create table s.addresses as from (values (1, 'billing', 'a'), (1, 'shipping', 'b'), (2, 'billing', 'c'))
    t(customer_id, kind, street);
create table s.versions as from (values
    (1, date '2024-02-01', date '2024-03-01', 'old'), (1, date '2024-03-01', date '9999-01-01', 'current'),
    (2, date '2024-01-01', date '9999-01-01', 'current')
) t(customer_id, valid_from, valid_to, state);
create table s.rates as from (values ('EUR', 'USD', 1.1), ('EUR', 'GBP', 0.9)) t(currency, to_currency, rate);
create table s.prices as from (values (1, 'EUR'), (2, 'EUR'), (3, 'GBP')) t(id, currency);
create table s.banned as from (values (77)) t(customer_id);
create table s.nothing as from s.banned limit 0;
create table s.kinds as from (values ('paid', 'a', 1), ('paid', 'b', 2), ('draft', 'a', 3), ('draft', 'b', 4)) t(status, plan, n);
create view s.staff as from (values (1, null), (2, 1), (3, 1)) t(id, boss_id);
"""
JOINED = "from s.orders o join s.customers c on c.customer_id = o.customer_id"
DROPS, MULTIPLIES, NEVER = "join_drops_rows", "join_multiplies_rows", "join_never_matches"
CONSTANT, CAST = "join_on_constant", "cast_loses_values"


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    with DuckDBWarehouse(tmp_path_factory.mktemp("audit") / "w.duckdb", HOOKS).write() as db:
        db.execute(TABLES)
        tables = sorted(table for table in db.relations() if table.schema == "s")
        stored = {table: Node(table.name, table.name, "model", (), relation=table) for table in tables}
        model, columns = Node("m", "m", "model", ()), cache(db.columns)

        def audit(sql, key=None, allowed=()):
            db.rows(sql)  # Every case is SQL that runs.
            repeats = bool(key and db.rows(f"select 1 from ({sql}) group by {key} having count(*) > 1"))
            probe = Probe(db, Graph(stored.values()), model, columns, stored, (), repeats)
            keys = (Key("test", (key,)),) if key else ()
            allowances = tuple(Allowance(check=check) for check in allowed)
            return audit_model(probe, sql, Declared(keys, frozenset(), allowances, True, False, False, False))

        yield audit


FAULTS = {
    "inner join": (f"select o.*, c.tier {JOINED}", DROPS, "drops 2 of 5 rows from orders", "NULL, 9"),
    "using, star": ("select * from s.orders join s.customers using (customer_id)", DROPS, "2 of 5"),
    "from first": ("from s.orders join s.customers using (customer_id)", DROPS, "2 of 5"),
    "parentheses": (
        f"select 1 as n from ({JOINED.removeprefix('from ')}) join s.kinds using (status)",
        DROPS,
        "2 of 5",
    ),
    "a name twice": (f"with a as (select * {JOINED}), b as (select * from a) select * from b", DROPS, "2 of 5"),
    "natural": ("select * from s.orders natural join s.customers", DROPS, "2 of 5"),
    "comma": ("select 1 as n from s.orders o, s.customers c where o.customer_id = c.customer_id", DROPS, "2 of 5"),
    "unqualified": ("select order_id, tier from s.orders o join s.customers c on o.customer_id = c.customer_id", DROPS),
    "chain of ctes": (
        "with a as (select * from s.orders), b(id, t) as (select customer_id, tier from s.customers),"
        " j as (select a.*, t from a join b on customer_id = id), final as (select * from j) select * from final",
        DROPS,
        "join to b drops 2 of 5 rows from orders",
    ),
    "subquery": (f"select * from (select order_id, tier {JOINED}) as x", DROPS),
    "nested with": (f"with x as (with y as (select order_id {JOINED}) select * from y) select * from x", DROPS),
    "before group by": (f"select tier, count(*) as n {JOINED} group by 1", DROPS),
    "filter spares one": (f"select order_id {JOINED} where order_id < 5", DROPS, "1 of 4"),
    "filter on the lookup": (f"select order_id {JOINED} where c.country = 'DE'", DROPS, "2 of 5"),
    "one branch of a union": (f"select order_id {JOINED} union all select id from s.prices", DROPS),
    "after a left join": (
        "select 1 as n from s.orders o left join s.customers c using (customer_id) join s.policies p"
        " on p.tier = c.tier and p.priority = o.priority",
        DROPS,
        "join to policies drops 2",
    ),
    "gap in history": (
        "select 1 as n from s.paid o join s.versions v on v.customer_id = o.customer_id"
        " and o.day >= v.valid_from and o.day < v.valid_to",
        DROPS,
        "1 of 3",
    ),
    "self join": ("select e.id from s.staff e join s.staff b on b.id = e.boss_id", DROPS, "1 of 3"),
    "totals": (
        "select * from s.customers join (select customer_id, count(*) as n from s.orders group by 1) using (customer_id)",
        DROPS,
        "1 of 3",
    ),
    "letter case": (
        "select o.*, hours from s.orders o left join s.policies p on p.priority = upper(o.priority)",
        NEVER,
        "'high', 'low'",
    ),
    "no partner": ("select * from s.paid o left join s.banned b on b.customer_id = o.customer_id", NEVER),
    "one tier": (
        "select * from s.paid o left join s.policies p on p.priority = o.priority and p.tier = 'basic'",
        CONSTANT,
        "p.tier = 'basic'",
        "customers.tier",
    ),
    "one plan": ("select n from s.orders o join s.kinds k on k.status = o.status and 'a' = k.plan", CONSTANT),
    "one row": ("select * from s.orders left join s.customers c on c.customer_id = 1", CONSTANT),
    "cast": ("select try_cast(amount as integer) as n from s.orders", CAST, "2 values of amount", "'2,5', 'n/a'"),
    "cast, then dropped": (
        "with a as (select try_cast(amount as int) as n from s.orders) select * from a where n is not null",
        CAST,
        "2 values",
    ),
    "cast with a default": ("select coalesce(try_cast(amount as int), 0) as n from s.paid", CAST, "1 value "),
    "cast in a sum": ("select status, sum(try_cast(amount as int)) as n from s.orders group by 1", CAST, "2 values"),
    "cast in a branch": (
        "select case when amount = 'n/a' then 0 else try_cast(amount as int) end as n from s.orders",
        CAST,
        "1 value ",
    ),
    "strptime": ("select try_strptime(amount, '%d') as d from s.paid", CAST, "'2,5'"),
    "try": ("select try(amount::int) as n from s.paid", CAST, "'2,5'"),
}


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_is_found(audit, case):
    sql, check, *words = FAULTS[case]
    [finding] = audit(sql)
    assert finding.check == check and all(word in finding.message for word in words), finding.message
    assert f"'{check}'" in finding.advice
    assert audit(sql, allowed=[check]) == []


SOUND = {
    "where": "select * from s.orders where status = 'paid'",
    "left join": "select * from s.orders left join s.customers using (customer_id)",
    "filter before": "with o as (select * from s.orders where status = 'paid') select * from o join s.customers using (customer_id)",
    "filter after": f"select order_id {JOINED} where status = 'paid'",
    "filter in having": f"select status, count(*) as n {JOINED} group by 1 having status = 'paid'",
    "filter after a name twice": f"with a as (select * {JOINED}) select * from a where status = 'paid'",
    "anti join by count": "select order_id from s.orders left join s.banned b using (customer_id) group by 1 having count(b.customer_id) = 0",
    "filter in on": f"select order_id {JOINED} and o.status = 'paid'",
    "filter two steps later": f"with a as (select upper(status) as s, tier {JOINED}), b as (select * from a) select * from b where s = 'PAID'",
    "filter on the using column": "select * from s.orders join s.customers using (customer_id) where customer_id < 5",
    "filter by subquery": f"select order_id {JOINED} where order_id in (select order_id from s.paid)",
    "filter on a later table": f"select 1 as n {JOINED} join s.kinds k on k.status = o.status where k.n = 1",
    "filtered lookup": "with c as (select * from s.customers where is_active) select * from s.paid join c using (customer_id)",
    "filter on the lookup": "select * from s.paid join s.customers using (customer_id) where country = 'DE'",
    "literal on the lookup": "select 1 as n from s.paid o join s.customers c on c.customer_id = o.customer_id and c.tier = 'gold'",
    "one to many": "select * from s.customers join s.orders using (customer_id)",
    "one to many, grouped": "select customer_id, count(*) as n from s.customers join s.orders using (customer_id) group by 1",
    "anti join": "select o.* from s.orders o left join s.banned b using (customer_id) where b.customer_id is null",
    "anti join, later": "with a as (select o.*, b.customer_id as b from s.orders o left join s.banned b using (customer_id)) select * from a where b is null",
    "semi and anti": "select * from s.orders semi join s.customers using (customer_id) anti join s.banned using (customer_id)",
    "exists": "select * from s.orders o where exists (select 1 from s.customers c join s.addresses a using (customer_id) where c.customer_id = o.customer_id)",
    "latest row": "select o.* from s.paid o join (select customer_id, max(day) as day from s.paid group by 1) l using (customer_id, day)",
    "above average": "select o.* from s.orders o join (select avg(order_id) as a from s.orders) x on o.order_id > x.a",
    "pairs": "select 1 as n from s.paid a join s.paid b on a.customer_id = b.customer_id and a.order_id < b.order_id",
    "shared out": f"select order_id {JOINED} union all select order_id from s.orders anti join s.customers using (customer_id)",
    "right join": "select * from s.orders right join s.customers using (customer_id)",
    "full join": "select * from s.orders full join s.customers using (customer_id)",
    "cross join": "select * from s.orders cross join s.rates",
    "empty left": "select * from s.nothing left join s.customers using (customer_id)",
    "empty right": "select * from s.customers left join s.nothing using (customer_id)",
    "unused cte": f"with dead as (select order_id {JOINED}) select * from s.orders",
    "unnest": "select order_id, part from s.orders, unnest(string_split(amount, ',')) as t(part)",
    "lateral": "select * from s.orders o join lateral (select tier from s.customers c where c.customer_id = o.customer_id) x on true",
    "as of": "select * from s.paid o asof left join s.versions v on v.customer_id = o.customer_id and o.day >= v.valid_from",
    "recursive": "with recursive t as (select id from s.staff where boss_id is null union all select e.id from s.staff e join t on e.boss_id = t.id) select * from s.staff join t using (id)",
    "values": "select * from s.orders join (values ('paid', 1), ('draft', 2)) v(status, n) using (status)",
    "series": "select * from range(3) r(n) left join s.customers c on c.customer_id = r.n",
    "struct": "with a as (select {'id': customer_id} as k from s.paid) select * from a join s.customers c on c.customer_id = a.k.id",
    "exclude, lambda": "select o.* exclude (amount), list_transform([1], lambda x: x + 1) as l from s.paid o join s.customers using (customer_id)",
    "pivot": "with p as (pivot s.addresses on kind in ('billing') using min(street) group by customer_id) select o.order_id from s.paid o left join p on p.customer_id = o.customer_id",
    "billing address": "select * from s.paid o left join s.addresses a on a.customer_id = o.customer_id and a.kind = 'billing'",
    "current version": "select * from s.paid o join s.versions v on v.customer_id = o.customer_id and v.state = 'current'",
    "one currency": "select * from s.prices p left join s.rates r on r.currency = p.currency and r.to_currency = 'USD'",
    "each tier": "select a.hours, b.hours as b from s.paid o join s.policies a on a.priority = o.priority and a.tier = 'gold' join s.policies b on b.priority = o.priority and b.tier = 'basic'",
    "first of each": "with a as (select *, row_number() over (partition by customer_id order by kind) as n from s.addresses) select * from s.paid o left join a on a.customer_id = o.customer_id and a.n = 1",
    "blank is no value": "select try_cast(amount as int) as n from s.orders where order_id in (1, 3, 5)",
    "cast, filtered later": "with a as (select order_id, try_cast(amount as int) as n from s.orders) select * from a where order_id = 1",
    "second format": "select coalesce(try_cast(amount as double), try_cast(replace(amount, ',', '.') as double)) as n from s.paid",
    "cast as a test": "select try_cast(amount as int) is null as is_bad from s.orders",
    "cast of the latest": "select try_cast(amount as int) as n from s.paid qualify row_number() over (order by order_id) = 1",
    "cast in a filtered sum": "select sum(try_cast(amount as int)) filter (where order_id = 1) as n from s.orders",
    "guarded cast": "select if(amount like '%,%', null, try_cast(amount as int)) as n from s.paid",
}  # fmt: skip


@pytest.mark.parametrize("case", SOUND)
def test_a_look_alike_is_no_finding(audit, case):
    assert [finding.message for finding in audit(SOUND[case])] == []


FANNED = "from s.paid o join s.customers c using (customer_id) left join s.policies p on p.priority = o.priority"


@pytest.mark.parametrize(
    ("sql", "key", "found"),
    [
        (f"select order_id, hours {FANNED}", "order_id", True),
        (f"with a as (select md5(order_id::text) as k, hours {FANNED}) select distinct * from a", "k", True),
        (f"select order_id, hours {FANNED}", None, False),
        (f"select order_id, hours {FANNED}", "order_id || '-' || hours", False),
        (f"select order_id, hours {FANNED} where p.tier = c.tier", "order_id", False),
        (f"select order_id, min(hours) as hours {FANNED} group by 1", "order_id", False),
        (f"select order_id {FANNED} qualify row_number() over (partition by order_id) = 1", "order_id", False),
        ("select customer_id, tier from s.paid join s.customers using (customer_id)", "customer_id", False),
    ],
)
def test_repeats_are_a_finding_only_where_a_join_breaks_the_tested_key(audit, sql, key, found):
    findings = [(f.check, "join to policies adds 3 rows" in f.summary) for f in audit(sql, key)]
    assert findings == [(MULTIPLIES, True)] * found


def test_a_model_keyed_by_the_right_side_is_one_to_many_even_while_the_data_is_not(audit):
    sql = "select order_id from s.customers join (select * from s.paid where order_id = 3) using (customer_id)"
    assert audit(sql, "order_id") == []


def test_row_values_are_only_in_the_samples(audit):
    [finding] = audit("select try_cast(amount as integer) as n from s.orders")
    assert "n/a" in finding.samples and "n/a" not in finding.summary + finding.advice


@pytest.mark.parametrize(
    "sql",
    [
        "select x.* from query_table('s.orders') x join query_table('s.customers') y using (customer_id)",
        "select * from (unpivot s.orders on status, priority into name k value v) u join s.kinds on kinds.status = u.v",
        "select 1 as n from s.orders o join (s.customers c join s.addresses using (customer_id)) on c.customer_id = o.order_id",
    ],
)
def test_sql_that_cannot_be_followed_is_reported_as_not_checked(audit, sql):
    [finding] = audit(sql)
    assert (finding.check, finding.is_error) == ("not_checked", False)


def crash(*_):
    raise AttributeError("as with another version of sqlglot")


@pytest.mark.parametrize(
    "broken", ["rowcall.lineage.reading.qualify", "rowcall.audit.model.steps_of", "rowcall.audit.probe.Probe.rows"]
)
def test_a_crash_is_an_error_wherever_it_could_hide_one(audit, monkeypatch, broken):
    monkeypatch.setattr(broken, crash)
    assert [(f.check, f.is_error) for f in audit(f"select o.order_id {JOINED}")] == [("check_crashed", True)]
    assert [f.check for f in audit("select try_cast(amount as integer) as n from s.orders")] == ["not_checked"]
    assert [f.check for f in audit(f"select o.order_id {JOINED}", allowed=["not_checked"])] == ["not_checked"]
