"""A model's SQL as a tree in which every column names its table and every CTE stands where it is read.

Any SELECT in a FROM clause of that tree can be run by itself, which is how the checks ask about one step.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.optimizer.qualify import qualify

from rowcall.warehouse.interface import Relation, Session

EPHEMERAL = "__dbt__cte__"
Columns = Callable[[Relation], Iterable[str]]
_MOST_COPIES = 5000


class Unreadable(Exception):
    """The message quotes only SQL."""


def parse(sql: str, dialect: str) -> exp.Query:
    try:
        tree = sqlglot.parse_one(sql, read=dialect)
    except (SqlglotError, RecursionError) as error:
        first = error.errors[0] if isinstance(error, ParseError) and error.errors else None
        place = f" near {first['highlight']!r} in line {first['line']} of the compiled SQL" if first else ""
        raise Unreadable(f"it cannot be parsed{place}") from None
    if not isinstance(tree, exp.Query):
        raise Unreadable("it is not a query")
    return tree


def resolve(tree: exp.Query, db: Session, columns: Columns) -> exp.Query:
    """Spells out `*` and USING from the warehouse's columns. Changes `tree`."""
    schema: dict[str, dict[str, dict[str, str]]] = {}
    for relation in filter(None, map(relation_of, tree.find_all(exp.Table))):
        if names := dict.fromkeys(map(db.quote, columns(relation)), "unknown"):
            schema.setdefault(db.quote(relation.schema), {})[db.quote(relation.name)] = names
    try:
        qualified = qualify(tree, dialect=db.dialect, schema=dict(schema))
        for select in qualified.find_all(exp.Select):
            _undo_coalesce_of_using(select)
        return _Inliner().query(qualified, {})
    except SqlglotError as error:
        raise Unreadable(str(error).splitlines()[0].partition(". Line")[0]) from None
    except RecursionError:
        raise Unreadable("it is nested too deeply") from None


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


def relation_of(table: exp.Expr) -> Relation | None:
    return Relation(table.db.lower(), table.name.lower()) if isinstance(table, exp.Table) and table.db else None


def sources(select: exp.Select) -> dict[str, exp.Expr]:
    """By alias, with the driving one first."""
    clauses = [select.args.get("from_"), *(select.args.get("joins") or [])]
    return {clause.this.alias_or_name: clause.this for clause in clauses if clause}


def branches(source: exp.Expr) -> list[exp.Select]:
    """The SELECTs whose rows a subquery gives. None for a table, a function or a pivot."""
    if isinstance(source, exp.Select):
        return [source]
    if isinstance(source, exp.Union):
        return [*branches(source.this), *branches(source.expression)]
    is_plain = isinstance(source, exp.Subquery | exp.SetOperation) and not source.args.get("pivots")
    return branches(source.this) if is_plain else []


def definitions(source: exp.Expr, name: str) -> Iterator[tuple[exp.Select, exp.Expr]]:
    """What a subquery's column stands for, in each of its branches."""
    selects = branches(source)
    is_by_name = any(isinstance(s.parent, exp.Union) and s.parent.args.get("by_name") for s in selects)
    for select in selects:
        names = (select if is_by_name else selects[0]).named_selects
        if name in names and len(names) == len(select.selects):
            yield select, select.selects[names.index(name)].unalias()


def conjuncts(condition: exp.Expr | None) -> list[exp.Expr]:
    if isinstance(condition, exp.And):
        return [*conjuncts(condition.left), *conjuncts(condition.right)]
    if isinstance(condition, exp.Paren | exp.Where):
        return conjuncts(condition.this)
    return [condition] if condition else []


def free_columns(expression: exp.Expr) -> list[exp.Column]:
    """Those that are not of a subquery within the expression."""

    def is_free(column: exp.Column) -> bool:
        node: exp.Expr = column
        while node is not expression and node.parent:
            node = node.parent
            if isinstance(node, exp.Select) and column.table in sources(node):
                return False
        return bool(column.table)

    return list(filter(is_free, expression.find_all(exp.Column)))


def aliases(expression: exp.Expr) -> set[str]:
    return {column.table for column in free_columns(expression)}


def spans_rows(expression: exp.Expr) -> bool:
    """Whether it holds an aggregate or a window of its own."""
    return any(
        isinstance(n, exp.AggFunc | exp.Window) for n in expression.walk(prune=lambda n: isinstance(n, exp.Query))
    )


def push_down(expression: exp.Expr, source: exp.Expr, branch: exp.Select) -> exp.Expr | None:
    """An expression over a subquery's columns, in the terms of one of its branches."""
    pushed = exp.Paren(this=expression.copy())
    for column in free_columns(pushed):
        meaning = next((found for select, found in definitions(source, column.name) if select is branch), None)
        if meaning is None or column.table != source.alias_or_name or spans_rows(meaning):
            return None
        column.replace(meaning.copy() if isinstance(meaning, exp.Column | exp.Func) else exp.paren(meaning))
    inner: exp.Expr = pushed.this.pop()
    return inner


def trace(expression: exp.Expr, select: exp.Select, seen: set[int] | None = None) -> Iterator[exp.Expr]:
    """The expression, and all that its columns stand for, down to the columns of stored tables."""
    seen = set() if seen is None else seen
    if id(expression) in seen:
        return
    seen.add(id(expression))
    yield expression
    for column in free_columns(expression):
        source = sources(select).get(column.table)
        if source is None:
            continue
        if relation := relation_of(source):
            yield exp.column(column.name.lower(), relation.name, relation.schema)
        elif branches(source):
            for branch, meaning in definitions(source, column.name):
                yield from trace(meaning, branch, seen)
        else:  # A function of other tables, such as UNNEST.
            yield from trace(source, select, seen)
    for inner in expression.walk(prune=lambda node: isinstance(node, exp.Select)):
        for value in inner.selects if isinstance(inner, exp.Select) else ():
            yield from trace(value, inner, seen)  # type: ignore[arg-type]


def stored_columns(expression: exp.Expr, select: exp.Select) -> list[tuple[Relation, str]]:
    """The columns of stored tables that an expression's value comes from."""
    found = (part for part in trace(expression, select) if isinstance(part, exp.Column) and part.db)
    return list(dict.fromkeys((Relation(column.db, column.table), column.name) for column in found))


def driving_tables(source: exp.Expr) -> set[Relation]:
    """The stored tables at the end of a source's chain of FROM clauses."""
    if relation := relation_of(source):
        return {relation}
    firsts = (first for branch in branches(source) for first in list(sources(branch).values())[:1])
    return {table for first in firsts for table in driving_tables(first)}


def label(source: exp.Expr) -> str:
    """The name that the model's author knows it by."""
    name: str = source.meta.get("cte") or (source.name if relation_of(source) else source.alias_or_name)
    return name.lower().removeprefix(EPHEMERAL)
