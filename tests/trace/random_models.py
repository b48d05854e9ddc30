"""Random models over random rows, and what plain DuckDB gives for them with and without one row.

Every query has the columns k, g, v and w. Each raw row has a `w` of its own, joins and groups add those up, and no
condition reads it. So a result changes in just the rows that a missing raw row was a part of.
"""

import itertools
import random
from collections import Counter
from dataclasses import dataclass, field, replace

import duckdb

TABLES, ROWS = ("a", "b"), 7
CONDITIONS = [
    "{0}.v > 1",
    "{0}.g != 'x'",
    "{0}.k is not null",
    "({0}.v < 3 or {0}.g = 'y')",
    "{0}.k not in (2, 5)",
    "coalesce({0}.v, 0) between 0 and 2",
]
COLUMNS = "{0}.k, {0}.g, {0}.v, {0}.w"


@dataclass(frozen=True)
class Clause:
    text: str
    before: str
    after: str
    """Queries for the rows that come to it, and for those that pass it."""
    is_join: bool = False


@dataclass(frozen=True)
class Query:
    sql: str
    """With <name> for a table or a model."""
    only_shrinks: bool = True
    """Without a raw row it gains no row. Otherwise a gained row could change a group that the raw row is not in."""
    clauses: tuple[Clause, ...] = ()
    shown: str | None = None
    """The outputs of a last SELECT over it, which leaves `w` out."""


@dataclass
class World:
    seed: int
    rows: dict[str, list[tuple]] = field(default_factory=dict)
    models: dict[str, Query] = field(default_factory=dict)

    def __post_init__(self):
        self.random, self.numbers = random.Random(self.seed), itertools.count()
        pick, weights = self.random.choice, (37**power % 1_000_000_007 * 1000 for power in itertools.count(9))
        for name in TABLES:
            values = ((pick([1, 2, 2, 3, 4, None]), pick("xyz"), pick([0, 1, 2, 3, None])) for _ in range(ROWS))
            self.rows[name] = [(id, *row, next(weights)) for id, row in enumerate(values, 1)]

    def add_models(self, count):
        for number in range(count):
            query = self._query(self.random.choice([1, 2, 2]))
            shown = self.random.choice([None, None, None, "k, g", "distinct k, g"])
            self.models[f"m{number}"] = replace(query, shown=shown)

    def model_sql(self, name):
        query = self.models[name]
        sql = f"with last as ({query.sql}) select {query.shown} from last" if query.shown else query.sql
        for table in TABLES:
            sql = sql.replace(f"<{table}>", f"{{{{ source('s', '{table}') }}}}")
        for model in self.models:
            sql = sql.replace(f"<{model}>", f"{{{{ ref('{model}') }}}}")
        return sql

    def vanishing(self, sql, row):
        """Gives the rows of a query that are no longer there when it is built again without a raw row."""
        return self._result(sql, None) - self._result(sql, row)

    def count(self, name, row):
        vanished, shown = self.vanishing(self.models[name].sql, row), self.models[name].shown
        return len({each[:2] for each in vanished}) if "distinct" in (shown or "") else vanished.total()

    def _result(self, sql, without):
        builds = self.__dict__.setdefault("builds", {})
        if without not in builds:
            builds[without] = db = duckdb.connect(config={"threads": 1}), {}
            for name, rows in self.rows.items():
                kept = ", ".join(str(row).replace("None", "null") for row in rows if (name, row[0]) != without)
                db[0].execute(f"create table {name} (id int, k int, g text, v int, w bigint)")
                db[0].execute(f"insert into {name} values {kept}")
            for name, query in self.models.items():
                db[0].execute(f"create table {name} as {self._plain(query.sql)}")
        db, known = builds[without]
        if sql not in known:
            known[sql] = Counter(db.execute(self._plain(sql)).fetchall())
        return known[sql]

    def _plain(self, sql):
        for name in (*TABLES, *self.models):
            sql = sql.replace(f"<{name}>", name)
        return sql

    def _input(self, depth, only_shrinks=False):
        """Gives a query, what follows FROM to read it, and its alias."""
        alias = f"t{next(self.numbers)}"
        while depth:
            if (query := self._query(depth)).only_shrinks or not only_shrinks:
                return query, f"({query.sql}) as {alias}", alias
        models = [name for name, q in self.models.items() if not q.shown and (q.only_shrinks or not only_shrinks)]
        name = self.random.choice([*TABLES, *models[-4:]])
        shrinks = name in TABLES or self.models[name].only_shrinks
        return Query(f"select k, g, v, w from <{name}>", shrinks), f"<{name}> as {alias}", alias

    def _query(self, depth):
        makers = [self._filter, self._filter, self._join, self._join, self._union, self._group, self._first]
        return self.random.choice(makers)(depth - 1)

    def _where(self, select, aliases, most):
        clauses, sql = [], select
        for place, condition in enumerate(self.random.sample(CONDITIONS, self.random.randint(0, most))):
            text = condition.format(self.random.choice(aliases))
            after = f"{sql} {'and' if place else 'where'} {text}"
            clauses.append(Clause(text[1:-1] if text.startswith("(") else text, sql, after))
            sql = after
        return sql, clauses

    def _filter(self, depth):
        query, source, t = self._input(depth)
        outputs = self.random.choice([COLUMNS, "{0}.v as k, upper(lower({0}.g)) as g, {0}.k + 1 as v, {0}.w"])
        sql, clauses = self._where(f"select {outputs.format(t)} from {source}", [t], 2)
        return Query(sql, query.only_shrinks, (*query.clauses, *clauses))

    def _join(self, depth):
        side = self.random.choice(["inner", "inner", "left", "right", "full"])
        left, first, a = self._input(depth, side in ("right", "full"))
        right, second, b = self._input(0, side in ("left", "full"))
        on = self.random.choice([f"on {a}.k = {b}.k", f"on {a}.k = {b}.v and {a}.g = {b}.g", "using (k)"])
        outputs = f"coalesce({a}.k, {b}.k) as k, {a}.g, {b}.v, coalesce({a}.w, 0) + 3 * coalesce({b}.w, 0) as w"
        joined = f"select {outputs} from {first} {side} join {second} {on}"
        text = f"{side} join {second} {on}".replace("<", "").replace(">", "")
        join = Clause(text, f"({left.sql}) union all ({right.sql})", joined, is_join=True)
        sql, clauses = self._where(joined, [a, b], 1)
        shrinks = side == "inner" and left.only_shrinks and right.only_shrinks
        return Query(sql, shrinks, (*left.clauses, join, *clauses))

    def _union(self, depth):
        (one, *_), (other, *_) = self._input(depth), self._input(depth)
        sql = f"({one.sql}) {self.random.choice(['union', 'union all'])} (select k, g, v, w * 7 from ({other.sql}))"
        return Query(sql, one.only_shrinks and other.only_shrinks, one.clauses + other.clauses)

    def _group(self, depth):
        query, source, t = self._input(depth, only_shrinks=True)
        keys = self.random.choice([(f"{t}.k", f"min({t}.g)"), (f"{t}.k % 2", f"{t}.g"), ("1", "'all'")])
        select = f"select {keys[0]} as k, {keys[1]} as g, count(*) as v, sum({t}.w) as w from {source}"
        sql, clauses = self._where(select, [t], 1)
        grouped = f"{sql} group by all"
        clauses = [
            replace(
                c, **{at: getattr(c, at).replace(select, f"select {t}.w from {source}") for at in ("before", "after")}
            )
            for c in clauses
        ]
        if self.random.random() < 0.5:
            clauses.append(Clause(f"count({t}.v) > 1", grouped, grouped := f"{grouped} having count({t}.v) > 1"))
        return Query(grouped, False, (*query.clauses, *clauses))

    def _first(self, depth):
        query, source, t = self._input(depth, only_shrinks=True)
        select, order = f"select {COLUMNS.format(t)} from {source}", f"order by {t}.v desc, {t}.w, {t}.g, {t}.k"
        place = f"row_number() over (partition by {t}.k {order})"
        text, sql = self.random.choice(
            [
                (f"{place} = 1", f"{select} qualify {place} = 1"),
                (f"n{t} <= 2", f"select k, g, v, w from (select {t}.*, {place} as n{t} from {source}) where n{t} <= 2"),
                ("limit 3", f"{select} {order} limit 3"),
                ("distinct on (k)", f"select distinct on ({t}.k) {COLUMNS.format(t)} from {source} {order}"),
            ]
        )
        return Query(sql, False, (*query.clauses, Clause(text, select, sql)))
