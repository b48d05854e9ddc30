"""Reads a model's SQL into a tree in which every column names its table and every CTE stands where it is read.

Any SELECT in a FROM clause of that tree can be run by itself, which is how the checks ask about one step.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.optimizer.qualify import qualify

from rowcall.core.relation import Relation
from rowcall.lineage.tree import conjuncts, relation_of, sources
from rowcall.warehouse.interface import Session

Columns = Callable[[Relation], Iterable[str]]
UNKNOWN_FORM = "it has a form that the audit does not know"
# What SQL of an unforeseen shape, or another version of sqlglot, can make the audit raise.
SURPRISES = (SqlglotError, RecursionError, AssertionError, LookupError, AttributeError, TypeError, ValueError)
_MOST_COPIES = 5000

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # What it cannot read is a finding, and no line in a log.


class Unreadable(Exception):
    """Compiled SQL can hold a row's value that a macro put there, so only `quoted` may quote it."""

    def __init__(self, message: str, quoted: str = "") -> None:
        super().__init__(message)
        self.quoted = quoted


class ReadingCrashed(Unreadable):
    """It is no known limit of the audit that the SQL has met."""


def parse(sql: str, dialect: str) -> exp.Query:
    try:
        tree = sqlglot.parse_one(sql, read=dialect)
    except (SqlglotError, RecursionError, AssertionError) as error:
        first = error.errors[0] if isinstance(error, ParseError) and error.errors else None
        place = f" in line {first['line']} of the compiled SQL" if first else ""
        raise Unreadable(f"it cannot be parsed{place}", f"Near {first['highlight']!r}." if first else "") from None
    if not isinstance(tree, exp.Query):
        raise Unreadable("it is a PIVOT statement" if isinstance(tree, exp.Pivot) else "it is not a query")
    return tree


def resolve(tree: exp.Query, db: Session, columns: Columns) -> exp.Query:
    """Spells out `*` and USING from the warehouse's columns. Changes `tree`."""
    if named := [table for table in tree.find_all(exp.Table) if table.catalog]:
        own = db.own_database()
        for table in named:
            table.meta["other_database"] = "" if table.catalog.lower() == own else table.catalog.lower()
    schema: dict[str, dict[str, dict[str, str]]] = {}
    for relation in filter(None, map(relation_of, tree.find_all(exp.Table))):
        if names := dict.fromkeys(map(db.quote, columns(relation)), "unknown"):
            schema.setdefault(db.quote(relation.schema), {})[db.quote(relation.name)] = names
    try:
        for select in list(tree.find_all(exp.Select)):
            _hoist_joins(select)
        for table in tree.find_all(exp.Table):
            _name_series(table)
        if any(not isinstance(join.parent, exp.Select) for join in tree.find_all(exp.Join)):
            raise Unreadable("it has a join in parentheses")
        qualified = _qualify(tree, db.dialect, schema)
        for _ in list(qualified.find_all(exp.Select)):  # Each pass gets at least one SELECT further.
            if not _rename_repeated_columns(qualified):
                break
            qualified = _qualify(qualified, db.dialect, schema)
        for select in qualified.find_all(exp.Select):
            _undo_coalesce_of_using(select)
        return _Inliner().query(qualified, {})
    except SqlglotError as error:
        quoted = str(error).splitlines()[0].partition(". Line")[0]
        raise Unreadable("its names cannot be resolved", f"{quoted}.") from None
    except RecursionError:
        raise Unreadable("it is nested too deeply") from None
    except SURPRISES as error:
        raise ReadingCrashed(UNKNOWN_FORM, repr(error)) from None


def _qualify(query: exp.Query, dialect: str, schema: Mapping[str, object]) -> exp.Query:
    try:
        return qualify(query, dialect=dialect, schema=dict(schema))
    except (ValueError, AssertionError):  # How sqlglot turns down a form that it parses, such as UNPIVOT in FROM.
        raise Unreadable(UNKNOWN_FORM) from None


def _hoist_joins(select: exp.Select) -> None:
    """sqlglot hangs the joins of `from (a join b)`, and of a query that begins with FROM, on the table."""
    while from_ := select.args.get("from_"):
        first = from_.this
        is_bracket = isinstance(first, exp.Subquery) and not first.alias and not isinstance(first.unnest(), exp.Query)
        if joins := first.args.get("joins"):
            first.set("joins", None)
            select.set("joins", [*joins, *(select.args.get("joins") or [])])
        elif is_bracket:
            from_.set("this", first.this)
        else:
            return


def _name_series(table: exp.Table) -> None:
    """sqlglot does not know that the column of `from range(9)` has the function's name."""
    if isinstance(table.this, exp.GenerateSeries) and not table.alias_column_names:
        name = "range" if table.this.args.get("is_end_exclusive") else "generate_series"
        alias = table.args["alias"].this if table.alias else exp.to_identifier(name)
        table.set("alias", exp.TableAlias(this=alias, columns=[exp.to_identifier(name)]))


def _rename_repeated_columns(query: exp.Query) -> bool:
    """As DuckDB does after `select *` over a join. Until then, sqlglot spells out no `*` that reads it."""
    renamed = False
    for select in query.find_all(exp.Select):
        seen: Counter[str] = Counter()
        for column in select.selects:
            if isinstance(column, exp.Alias):
                name = column.alias
                if seen[name]:
                    column.set("alias", exp.to_identifier(f"{name}_{seen[name]}", quoted=True))
                    renamed = True
                seen[name] += 1
    return renamed


def _undo_coalesce_of_using(select: exp.Select) -> None:
    """sqlglot spells a USING column as a coalesce of both sides. Unless a join keeps the right, it is the left."""
    joins = select.args.get("joins") or []
    if not joins or any(join.side in ("RIGHT", "FULL") for join in joins):
        return
    equated = [{c.left, c.right} for j in joins for c in conjuncts(j.args.get("on")) if isinstance(c, exp.EQ)]
    order = list(sources(select))
    for coalesce in [found for found in select.find_all(exp.Coalesce) if found.parent_select is select]:
        first, others = coalesce.this, coalesce.expressions
        are_columns = all(isinstance(part, exp.Column) and part.table in order for part in (first, *others))
        if are_columns and all(
            order.index(first.table) < order.index(other.table)
            and any(other in pair for pair in equated)
            and other.name == first.name
            for other in others
        ):
            coalesce.replace(first)


class _Inliner:
    def __init__(self) -> None:
        self.copies = 0

    def query(self, query: exp.Query, visible: Mapping[str, exp.Query]) -> exp.Query:
        ctes = dict(visible)
        if with_ := query.args.get("with_"):
            with_.pop()
            for cte in list(with_.expressions):
                reads_itself = any(not t.db and t.name == cte.alias for t in cte.this.find_all(exp.Table))
                if with_.recursive and reads_itself:
                    self.query(cte.this, {name: body for name, body in ctes.items() if name != cte.alias})
                    body = exp.select(*(exp.column(n, cte.alias, quoted=True) for n in _outputs(cte)))
                    body = body.from_(exp.table_(cte.alias, quoted=True).as_(cte.alias, table=True, quoted=True))
                    body.set("with_", exp.With(expressions=[cte], recursive=True))
                    ctes[cte.alias] = body
                else:
                    ctes[cte.alias] = self.query(cte.this, ctes)
        for node in list(query.walk(prune=lambda node: node is not query and isinstance(node, exp.Query))):
            if node is not query and isinstance(node, exp.Query):
                self.query(node, ctes)
            elif isinstance(node, exp.Table) and not node.db and node.name in ctes:
                self.copies += sum(1 for _ in ctes[node.name].find_all(exp.Select))
                if self.copies > _MOST_COPIES:
                    raise Unreadable("its CTEs read each other too many times over")
                parts = {
                    key: value for key, value in node.args.items() if key in ("alias", "pivots", "sample", "joins")
                }
                inlined = exp.Subquery(this=ctes[node.name].copy(), **parts)
                inlined.meta["cte"] = node.name.lower()
                node.replace(inlined)
        return query


def _outputs(cte: exp.CTE) -> list[str]:
    return list(cte.alias_column_names or cte.this.named_selects)
