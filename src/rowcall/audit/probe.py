"""What a check on one model works with."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from rowcall.audit.steps import Join
from rowcall.audit.wording import how_to_allow
from rowcall.core.relation import Relation
from rowcall.dbt_project.declared import Declared
from rowcall.dbt_project.graph import Graph, Node
from rowcall.ledger.findings import Finding
from rowcall.lineage.reading import Columns
from rowcall.lineage.tree import branches, label, sources, spans_rows, stored_table
from rowcall.lineage.written import readable
from rowcall.warehouse.interface import Session


@dataclass(frozen=True)
class Probe:
    db: Session
    graph: Graph
    node: Node
    columns: Columns
    stored: Mapping[Relation, Node]
    """The project's tables and views that exist."""
    answers: Collection[Relation]
    """Those that hold only a language model's answers, where a missing row is just not answered yet."""
    has_repeated_key: bool
    """Whether a test of the model's key has failed to pass."""
    declared: Mapping[str, Declared] = field(default_factory=dict)
    query_of: Callable[[Node], exp.Query | None] = lambda _: None
    """Another model's SQL, where it can be read."""

    def sql(self, query: exp.Expr) -> str:
        return query.sql(dialect=self.db.dialect, comments=False)

    def rows(self, query: exp.Expr) -> list[tuple[Any, ...]]:
        return self.db.rows(self.sql(query))

    def count(self, rows: exp.Select) -> int:
        return int(self.rows(rows.select("count(*)", append=False))[0][0])

    def has_any(self, rows: exp.Select) -> bool:
        return bool(self.rows(rows.select("1", append=False).limit(1, copy=False)))

    def repeats(self, rows: exp.Select, key: Collection[exp.Expr]) -> bool:
        return bool(self.rows(grouped(rows, key).having("count(*) > 1").limit(1)))

    def columns_of(self, node: Node) -> list[str]:
        return list(self.columns(node.relation)) if node.relation else []

    def lineage_of(self, tables: Collection[Relation]) -> set[Relation | None]:
        """These tables, what they are made from and what is made from them."""
        ids = [self.stored[table].id for table in tables if table in self.stored]
        return {self.graph.nodes[id].relation for id in self.graph.downstream(self.graph.upstream(ids))}

    def show(self, expression: exp.Expr) -> str:
        """As its author would write it."""
        return readable(expression, self.db.dialect, self.label)

    def label(self, source: exp.Expr) -> str:
        """The name that the model's author knows it by."""
        node = stored_table(source, self.stored)
        return node.name if node else label(source)

    def joined(self, join: Join) -> str:
        """With its alias, where the step joins that table more than once."""
        name = self.label(join.node.this)
        is_twice = sum(self.label(other.node.this) == name for other in join.step.joins) > 1
        return f"{name} as {join.alias.lower()}" if is_twice and name != join.alias.lower() else name

    def join_names(self, join: Join) -> tuple[str, ...]:
        """What an allowance may call it."""
        alias, source = join.alias.lower(), join.node.this
        names = (f"{join.step.name}.{alias}".lstrip("."), alias, self.label(source), self.label(_rows_of(source)[0]))
        return tuple(dict.fromkeys(name.lower() for name in names))

    def whose(self, rows: exp.Select) -> str:
        """The table or CTE that a count of these rows is of."""
        source, is_filtered = _rows_of(rows.args["from_"].this)
        steps = {"filters": is_filtered or rows.args.get("where"), "other joins": rows.args.get("joins")}
        after = " and ".join(name for name, is_there in steps.items() if is_there)
        return self.label(source) + (f" (after {after})" if after else "")

    def finding(
        self,
        check: str,
        summary: str,
        advice: str,
        samples: str = "",
        *,
        join: Join | None = None,
        counts: tuple[int, int] = (0, 0),
        is_warning_only: bool = False,
    ) -> Finding:
        """`counts` are the rows that were found, and those that were looked at."""
        names, node = self.join_names(join) if join else (), self.node
        which = names[0] if join and join.step.has_other_joins else None
        advice = f"{advice} {how_to_allow(check, node, self.declared.get(node.id), which)}"
        return Finding(node.id, check, node.name, summary, advice, samples, is_warning_only, names, *counts)


def _rows_of(source: exp.Expr) -> tuple[exp.Expr, bool]:
    """The innermost source whose rows these are, one for one, and whether some of them are left out."""
    is_filtered = False
    while len(selects := branches(source)) == 1 and (select := selects[0]).args.get("from_"):
        has_aggregate = any(spans_rows(column) and not column.find(exp.Window) for column in select.selects)
        reshapes = any(select.args.get(clause) for clause in ("joins", "laterals", "group", "distinct"))
        if reshapes or has_aggregate or any(column.find(exp.Explode, exp.Unnest) for column in select.selects):
            break
        is_filtered |= any(select.args.get(clause) for clause in ("where", "qualify", "limit"))
        source = next(iter(sources(select).values()))
    return source, is_filtered


def named(expressions: Collection[exp.Expr], prefix: str) -> list[exp.Expr]:
    return [exp.alias_(expression, f"{prefix}_{index}") for index, expression in enumerate(expressions)]


def grouped(rows: exp.Select, by: Collection[exp.Expr]) -> exp.Select:
    """Gives `key_<n>` and `row_count`."""
    return rows.select(*named(by, "key"), "count(*) as row_count").group_by(*(part.copy() for part in by), copy=False)
