"""Finds the way around the tree that `reading` makes: sources, columns, and what each stands for."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from sqlglot import exp

from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Node

EPHEMERAL = "__dbt__cte__"
_NARROWING = ("having", "qualify", "limit", "offset")


def relation_of(table: exp.Expr) -> Relation | None:
    if not isinstance(table, exp.Table) or not table.db:
        return None
    return Relation(table.db.lower(), table.name.lower(), table.meta.get("other_database", ""))


def stored_table(source: exp.Expr, stored: Mapping[Relation, Node]) -> Node | None:
    return stored.get(relation) if (relation := relation_of(source)) else None


def sources(select: exp.Select) -> dict[str, exp.Expr]:
    """Gives the tables and subqueries that a SELECT reads, by alias, with the driving one first."""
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


def reads_unnamed_columns(node: exp.Expr) -> bool:
    """Whether it reads columns that it does not name, as `to_json(c)`, `object_construct(*)` and `#2` do."""
    if isinstance(node, exp.Star):
        return not isinstance(node.parent, exp.Count) and not node.find_ancestor(exp.Exists)
    if isinstance(node, exp.Dot):
        return isinstance(node.expression, exp.Func) and not node.this.find(exp.Column)
    return isinstance(
        node, exp.TableColumn | exp.Columns | exp.PositionalColumn | exp.Parameter | exp.DynamicIdentifier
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


@dataclass(frozen=True)
class Hop:
    """What a value stands for at one place on its way back."""

    expression: exp.Expr
    selects: tuple[exp.Select, ...]
    """Those that lie between here and where the walk began."""
    table: Relation | None = None
    """Set where the expression is a column of this stored table."""


def walk_back(
    expression: exp.Expr,
    select: exp.Select,
    *,
    only_driving: bool = False,
    query_of: Callable[[Relation], exp.Query | None] = lambda _: None,
) -> Iterator[Hop]:
    """Gives an expression of a SELECT and all that its columns stand for, down to the columns of stored tables.

    With `only_driving` it follows just a value that is made of one column of its SELECT's driving table. It goes on
    into a stored table if `query_of` gives the query that made it.
    """
    seen: set[int] = set()

    def of_value(value: exp.Expr, select: exp.Select, passed: tuple[exp.Select, ...]) -> Iterator[Hop]:
        if id(value) in seen:
            return
        seen.add(id(value))
        yield Hop(value, passed)
        for column in free_columns(value):
            source, name = sources(select).get(column.table), column.name
            if source and (table := relation_of(source)):
                yield Hop(exp.column(name.lower()), passed, table)
                if query := query_of(table):
                    outputs = (output for output in query.named_selects if output.lower() == name.lower())
                    yield from (hop for output in outputs for hop in of_output(query, output, passed))
            elif source and branches(source):
                yield from of_output(source, name, passed)
            elif source and not only_driving:  # A function of other tables, such as UNNEST.
                yield from of_value(source, select, passed)
        for inner in value.walk(prune=lambda node: isinstance(node, exp.Select)):
            if isinstance(inner, exp.Select) and not only_driving:
                yield from (hop for each in inner.selects for hop in of_value(each, inner, (*passed, inner)))

    def of_output(source: exp.Expr, name: str, passed: tuple[exp.Select, ...]) -> Iterator[Hop]:
        for branch, meaning in definitions(source, name):
            if not only_driving or _is_of_driving_table(meaning, branch):
                yield from of_value(meaning, branch, (*passed, branch))

    return of_value(expression, select, ())


def _is_of_driving_table(value: exp.Expr, select: exp.Select) -> bool:
    columns = set(free_columns(value))
    return len(columns) == 1 and not spans_rows(value) and [columns.pop().table] == list(sources(select))[:1]


def trace(expression: exp.Expr, select: exp.Select) -> Iterator[exp.Expr]:
    """The expression, and all that its columns stand for within its model."""
    return (hop.expression for hop in walk_back(expression, select))


def stored_columns(expression: exp.Expr, select: exp.Select) -> list[tuple[Relation, str]]:
    """The columns of stored tables that an expression's value comes from."""
    return list(dict.fromkeys((hop.table, hop.expression.name) for hop in walk_back(expression, select) if hop.table))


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


def has_filter(source: exp.Expr) -> bool:
    return any(select.args.get(clause) for select in _driving_selects(source) for clause in ("where", *_NARROWING))


def unfiltered(source: exp.Expr) -> exp.Expr:
    """A copy that has all the rows of its driving table."""
    source = source.copy()
    for select in _driving_selects(source):
        joining = [condition for condition in conjuncts(select.args.get("where")) if len(aliases(condition)) > 1]
        for clause in ("where", *_NARROWING):
            select.set(clause, None)
        select.where(*joining, copy=False)
    return source


def _driving_selects(source: exp.Expr) -> Iterator[exp.Select]:
    for select in branches(source):
        yield select
        for first in list(sources(select).values())[:1]:
            yield from _driving_selects(first)
