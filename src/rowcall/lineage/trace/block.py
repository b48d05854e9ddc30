"""One SELECT of a model, which can be run with other outputs, with fewer clauses, or on other rows."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from sqlglot import exp

from rowcall.core.relation import Relation
from rowcall.lineage.reading import Unreadable
from rowcall.lineage.trace.graph import Graph
from rowcall.lineage.tree import aliases, conjuncts, free_columns, reads_unnamed_columns, sources

FILTERS = ("where", "having", "qualify")
_KNOWN_CLAUSES = {"expressions", "from_", "joins", "laterals", "group", "distinct", *FILTERS}


def own_nodes(expression: exp.Expr) -> list[exp.Expr]:
    """Gives all of an expression but what lies within its subqueries."""
    return list(expression.walk(prune=lambda node: isinstance(node, exp.Query)))


def filters(select: exp.Select, clause: str) -> list[exp.Expr]:
    return conjuncts(found.this) if (found := select.args.get(clause)) else []


def members(source: exp.Expr) -> list[exp.Select]:
    """Gives the SELECTs of a subquery in normal form, whose rows together are its rows."""
    if isinstance(source, exp.Select):
        return [source]
    if isinstance(source, exp.Union) and not source.args.get("distinct"):
        return [*members(source.this), *members(source.expression)]
    if isinstance(source, exp.Subquery) and not source.args.get("pivots"):
        return members(source.this)
    raise Unreadable("it has a pivot" if source.find(exp.Pivot) else "its columns cannot be told from its SQL")


class Blocks:
    """Writes the SQL of each part of a model once."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.dialect, self.identifier = graph, graph.models.db.dialect, graph.models.db.identifier
        self._known: dict[int, Block] = {}

    def of(self, select: exp.Select) -> "Block":
        if id(select) not in self._known:
            self._known[id(select)] = Block(self, select)
        return self._known[id(select)]

    def sql(self, source: exp.Expr) -> str:
        """Gives what follows FROM to read a table or a subquery."""
        if table := self.graph.table_of(source):
            return self.graph.sql(table)
        return f"({' union all '.join(self.of(select).sql for select in members(source))})"

    def text(self, expression: exp.Expr) -> str:
        return expression.sql(dialect=self.dialect, comments=False)


class Block:
    def __init__(self, blocks: Blocks, select: exp.Select) -> None:
        self._blocks, self.select, self.text, self.identifier = blocks, select, blocks.text, blocks.identifier
        self.joins: list[exp.Join] = select.args.get("joins") or []
        self.sources = {alias: source for alias, source in sources(select).items() if not self._obstacle(source)}
        """Those whose rows become a part of its rows, and that lead to a table."""
        self.outputs = {output.alias_or_name: output.unalias() for output in select.selects}
        if select.args.get("with_"):
            raise Unreadable("it has a recursive CTE")
        if other := next((key for key, value in select.args.items() if value and key not in _KNOWN_CLAUSES), None):
            raise Unreadable(f"it has a {other.upper()} clause")
        is_unnamed = any(reads_unnamed_columns(node) for part in self.parts for node in own_nodes(part))
        if is_unnamed or len(self.outputs) < len(select.selects):
            has_pivot = any(source.find(exp.Pivot) for source in sources(select).values())
            raise Unreadable("it has a pivot" if has_pivot else "its columns cannot be told from its SQL")

    def _obstacle(self, source: exp.Expr) -> str | None:
        """Says how a source is read, unless its rows can be followed."""
        if source.find(exp.Pivot):
            return "through a pivot"
        if isinstance(source.this, exp.Select) and source.this.args.get("with_"):
            return "in a recursive CTE"
        if _is_filter(source) or (isinstance(source.parent, exp.Join) and source.parent.method == "POSITIONAL"):
            return "by a join that pairs no rows by their values"
        is_plain = isinstance(source, exp.Table | exp.Subquery) and not source.alias_column_names
        has_more = any(value for key, value in source.args.items() if key not in ("this", "db", "catalog", "alias"))
        if not is_plain or has_more or aliases(source) or not self._blocks.graph.tables_in(source):
            return "in a subquery"
        return None

    @cached_property
    def asides(self) -> dict[Relation, str]:
        """The tables that it takes values from in a way that is not followed, each with that way."""
        ways = [(output, "in a subquery") for output in self.outputs.values()]
        others = (each for each in sources(self.select).values() if not _is_filter(each))
        ways += [(source, way) for source in others if (way := self._obstacle(source))]
        return {table: way for part, way in ways for table in self._blocks.graph.tables_in(part)}

    @cached_property
    def looked_up(self) -> dict[Relation, str]:
        """The tables that only decide which rows it keeps, as with IN, EXISTS or a SEMI JOIN."""
        parts = [*self.conditions, *filter(_is_filter, sources(self.select).values())]
        return {table: "only to choose rows" for part in parts for table in self._blocks.graph.tables_in(part)}

    @cached_property
    def conditions(self) -> list[exp.Expr]:
        """All that decides whether a row stays."""
        joining = (join.args.get(key) for join in self.joins for key in ("on", "match_condition"))
        found = [part for condition in joining for part in conjuncts(condition)]
        return found + [condition for clause in FILTERS for condition in filters(self.select, clause)]

    @cached_property
    def parts(self) -> list[exp.Expr]:
        """Its expressions, without its sources."""
        return [*self.outputs.values(), *self.conditions, *filter(None, [self.select.args.get("group")])]

    @cached_property
    def keys(self) -> list[exp.Expr] | None:
        """What it groups its rows by, which may be nothing. None if it does not group them."""
        if group := self.select.args.get("group"):
            return list(dict.fromkeys(group.expressions))
        calls = (node for part in self.parts for node in own_nodes(part) if isinstance(node, exp.AggFunc))
        return [] if self.select.args.get("having") or not all(map(_is_windowed, calls)) else None

    @property
    def has_subtotals(self) -> bool:
        group = self.select.args.get("group")
        return bool(group and group.find(exp.Rollup, exp.Cube, exp.GroupingSets))

    def windows(self, parts: Iterable[exp.Expr]) -> list[exp.Window]:
        return list(dict.fromkeys(node for part in parts for node in own_nodes(part) if isinstance(node, exp.Window)))

    def columns_read(self, outputs: Iterable[exp.Expr], clauses: Sequence[str] = FILTERS) -> list[exp.Column]:
        """Gives the columns of its sources that decide on its rows, and on these of their values."""
        later = {id(each) for clause in FILTERS if clause not in clauses for each in filters(self.select, clause)}
        others = (source for alias, source in sources(self.select).items() if alias not in self.sources)
        functions = [source for source in others if not source.args.get("pivots")]
        parts = [*outputs, *(each for each in self.conditions if id(each) not in later), *functions]
        found = (
            column for part in (*parts, *(self.select.args.get("laterals") or ())) for column in free_columns(part)
        )
        laterals = {lateral.alias_or_name for lateral in self.select.args.get("laterals") or ()}
        visible = laterals | {alias for alias, source in sources(self.select).items() if not _is_filter(source)}
        return list(dict.fromkeys(exp.column(c.name, c.table, quoted=True) for c in found if c.table in visible))

    @cached_property
    def sql(self) -> str:
        return self.query(self.named_outputs(), is_distinct=bool(self.select.args.get("distinct")))

    def named_outputs(self, names: Iterable[str] | None = None) -> list[str]:
        return [
            f"{self.text(self.outputs[n])} as {self.identifier(n)}" for n in (self.outputs if names is None else names)
        ]

    def query(
        self,
        outputs: Sequence[str],
        rows: Mapping[str, str] | None = None,
        *,
        narrowing: str = "true",
        kept: Mapping[str, int] | None = None,
        is_distinct: bool = False,
    ) -> str:
        """Gives SQL with these outputs, which reads `rows` in the place of some sources.

        `kept` limits the joins, the conditions of a clause or, with "group", the grouping to the first so many.
        """
        kept, select = kept or {}, self.select
        sql = f"select {'distinct ' * is_distinct}{', '.join(outputs)}"
        for clause in [select.args["from_"], *self.joins[: kept.get("joins")]] if select.args.get("from_") else ():
            sql += f" {self._reading(clause, rows or {})}"
        sql += "".join(f" {self.text(lateral)}" for lateral in select.args.get("laterals") or ())
        for clause in FILTERS:
            conditions = [f"({self.text(each)})" for each in filters(select, clause)[: kept.get(clause)]]
            conditions += [narrowing] if clause == "where" and narrowing != "true" else []
            sql += f" {clause} {' and '.join(conditions)}" if conditions else ""
            if clause == "where" and select.args.get("group") and kept.get("group", 1):
                sql += f" {self.text(select.args['group'])}"
        return sql

    def _reading(self, clause: exp.Expr, rows: Mapping[str, str]) -> str:
        if (alias := clause.this.alias_or_name) not in self.sources:
            return self.text(clause)
        given = exp.Var(this=f"{rows.get(alias) or self._blocks.sql(clause.this)} as {self.identifier(alias)}")
        rest = {key: v.copy() if isinstance(v, exp.Expr) else v for key, v in clause.args.items() if key != "this"}
        return self.text(type(clause)(this=given, **rest))


UNGROUPED = {"group": 0, "having": 0, "qualify": 0}
"""For `Block.query`: the rows as they are before GROUP BY."""


def _is_filter(source: exp.Expr) -> bool:
    return isinstance(source.parent, exp.Join) and source.parent.kind in ("SEMI", "ANTI")


def _is_windowed(call: exp.Expr) -> bool:
    while isinstance(call.parent, exp.Filter | exp.IgnoreNulls | exp.RespectNulls | exp.WithinGroup):
        call = call.parent
    return isinstance(call.parent, exp.Window) and call.arg_key == "this"
