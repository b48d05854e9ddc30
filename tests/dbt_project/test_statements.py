"""What a statement reads and writes, and which statements of a hook wait for the gate."""

import pytest

from rowcall.core.relation import Relation
from rowcall.dbt_project.sql_names import SqlNames
from rowcall.dbt_project.statements import read_statements
from rowcall.dbt_project.waiting_hooks import Effect, WaitingHooks


def read(sql, dialect="duckdb"):
    [statement] = read_statements(sql, SqlNames(dialect, "db"))
    return statement


@pytest.mark.parametrize(
    ("sql", "reads", "writes"),
    [
        ("with a as (from a), b as (from a) select * from b, db.s.t, range(3), unnest([1])", "a s.t", ""),
        ("with recursive a as (select 1 union all from a) from a, other.s.t", "other.s.t", ""),
        ("insert into e.a (x) select * from s.t; -- a comment", "s.t", "e.a"),
        ("update s.t set a = 1 from s.u", "s.u", "s.t"),
        ("merge into s.t using s.u on true when matched then delete", "s.u", "s.t"),
        ("create table s.t (a int references s.u (a))", "", "s.t"),
        ("truncate e.b", "", "e.b"),
        ("drop view if exists e.b", "", "e.b"),
        ("copy s.t to 'out.csv'", "s.t", ""),
        ("create index i on s.t (a)", "", ""),
        ("grant select on s.t to reader", "", ""),
    ],
)
def test_the_tables_of_a_statement(sql, reads, writes):
    found = read(sql)
    assert [sorted(str(each.relation) for each in some) for some in (found.reads, found.writes)] == [
        reads.split(),
        writes.split(),
    ]
    assert not found.unobservable


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        *(("duckdb", f"from {rows}") for rows in ("'x.csv'", "read_parquet('x')", "query_table('s.t')", "own_macro()")),
        *(("snowflake", f"select * from {rows}") for rows in ("@stage", "identifier('s.t')", "table(own(1))")),
        ("duckdb", "call refresh()"),
        ("duckdb", "select from from where"),
        ("snowflake", "copy into s.t from @stage"),
    ],
)
def test_what_may_read_anything_says_so(dialect, sql):
    assert read(sql, dialect).unobservable


def test_generators_and_exports_read_nothing_unseen_on_snowflake():
    assert not read(
        "select * from table(generator(rowcount => 1)), lateral flatten(input => x)", "snowflake"
    ).unobservable
    export = read("copy into @stage from s.t", "snowflake")
    assert (export.exports, export.unobservable) == (True, None)


def effect(sql):
    found = read(sql)
    writes = frozenset(each.relation for each in found.writes)
    names = frozenset(relation for relation, _, _ in SqlNames("duckdb", "db").relations(sql))
    return Effect(sql, names, writes, found.changes_rows, found.exports)


@pytest.mark.parametrize(
    "hooks",
    [
        ["WAITS truncate e.a", "WAITS insert into e.a from w.own", "WAITS grant select on e.a to r", "analyze w.own"],
        ["update w.own set n = 1", "WAITS copy w.own to 'x'", "alter table w.own add primary key (n)"],
        ["create table e.t as from w.own", "update w.own set n = t.n from e.t", "drop table e.t"],
        ["insert into e.a from w.own", "delete from w.own where n > 1", "WAITS insert into e.b from w.own"],
        ["WAITS insert into e.log values (1)", "update w.own set n = 1", "insert into e.needed from w.own"],
    ],
)
def test_hooks_that_write_elsewhere_wait_unless_a_later_statement_or_model_needs_them(hooks):
    waiting = WaitingHooks(Relation("w", "own"), {Relation("e", "needed")})
    ran = [sql for hook in hooks for sql in waiting.take(effect(hook.removeprefix("WAITS ")))]
    assert ran == [hook for hook in hooks if not hook.startswith("WAITS")]
    assert [f"WAITS {each.sql}" for each in waiting.waiting] == [hook for hook in hooks if hook.startswith("WAITS")]
