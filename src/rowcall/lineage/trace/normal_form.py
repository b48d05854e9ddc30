"""Rewrites a resolved query into the few forms that a trace follows: plain SELECTs, SELECT DISTINCT, and UNION ALL.

LIMIT and DISTINCT ON become QUALIFY, and EXCEPT and INTERSECT become joins. ORDER BY then decides nothing, and goes.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlglot import exp

from rowcall.lineage.reading import Unreadable
from rowcall.lineage.trace.row_sets import OWN_PREFIX
from rowcall.lineage.tree import spans_rows

STANDS_FOR = "stands_for"
"""In the `meta` of a filter or a join that was made here: what the author wrote."""
_AGGREGATES = {
    "mean", "fsum", "favg", "product", "geomean", "mad", "entropy", "histogram", "weighted_avg", "count_star",
    "arbitrary", "json_group_array", "reservoir_quantile",
}  # fmt: skip
"""Those that sqlglot takes for plain functions. With any other, the warehouse refuses the trace's query."""
_ENDINGS = ("order", "limit", "offset")


def normal_form(query: exp.Query, dialect: str) -> exp.Subquery:
    """Takes `query` apart."""
    whole = subquery(query, "model")
    for call in [call for call in whole.find_all(exp.Anonymous) if call.name.lower() in _AGGREGATES]:
        call.replace(exp.AnonymousAggFunc(this=call.name, expressions=call.expressions))
    for node in reversed([node for node in whole.walk() if isinstance(node, exp.Query) and node is not whole]):
        if _is_followed(node):
            place = node.replace(exp.Null())
            place.replace(_rewritten(node, dialect))
    return whole


def subquery(query: exp.Expr, alias: str) -> exp.Subquery:
    return exp.Subquery(this=query, alias=exp.TableAlias(this=exp.to_identifier(alias, quoted=True)))


def named(value: exp.Expr, name: str) -> exp.Alias:
    return exp.Alias(this=value.copy(), alias=exp.to_identifier(name, quoted=True))


def _is_followed(node: exp.Expr) -> bool:
    """Whether the query gives rows to the model by FROM clauses alone. Any other is only ever run as it is."""
    while node.parent:
        node = node.parent
        if not isinstance(node, exp.Query | exp.From | exp.Join) or node.args.get("with_"):
            return False
    return True


def _rewritten(query: exp.Query, dialect: str) -> exp.Query:
    order, limit, offset = (query.args.pop(key, None) for key in _ENDINGS)
    distinct = query.args.get("distinct") if isinstance(query, exp.Select) else None
    if isinstance(query, exp.Select):
        _spell_out(query)
    if not (limit or offset or distinct):
        return _of_set_operation(query) if isinstance(query, exp.SetOperation) else query
    if query.is_star:
        query.args.update(order=order, limit=limit, offset=offset)
        return query
    names, on = query.named_selects, distinct.args.get("on") if distinct else None
    keys = _as_outputs(query, on.expressions) if on else []
    ordering = [each.copy() for each in order.expressions] if order and (limit or offset or on) else []
    for each, column in zip(ordering, _as_outputs(query, [each.this for each in ordering]), strict=True):
        each.set("this", column)
    every = query.named_selects
    if isinstance(query, exp.SetOperation):
        query = _of_set_operation(query)
    elif distinct:
        query.set("distinct", None)
        if on:
            written = f"distinct on ({', '.join(key.name.lower() for key in on.expressions)})"
            query = _first_rows(query, every if limit or offset else names, keys, ordering, (0, 1), written)
        else:
            query = _select(query, every, distinct=exp.Distinct())
    if not (limit or offset):
        return query
    written = " ".join(part.sql(dialect).strip().lower() for part in (limit, offset) if part)
    skipped, taken = _number(offset) if offset else 0, _number(limit) if limit else None
    return _first_rows(query, names, [], ordering, (skipped, None if taken is None else skipped + taken), written)


def _spell_out(select: exp.Select) -> None:
    """Makes GROUP BY and each window independent of the list of outputs and of the WINDOW clause."""
    if (group := select.args.get("group")) and not select.is_star:
        outputs = [output.unalias() for output in select.selects]
        keys = [outputs[int(key.name) - 1] if key.is_int else key for key in group.expressions]
        keys += [output for output in outputs if not spans_rows(output)] if group.args.pop("all", None) else []
        group.set(
            "expressions", [exp.cast(key, "varchar") if isinstance(key, exp.Literal) else key.copy() for key in keys]
        )
        if not any(group.args.values()):
            select.set("group", None)
    defined = {window.name: window for window in select.args.pop("windows", None) or ()}
    for window in select.find_all(exp.Window) if defined else ():
        while window.parent_select is select and window.alias in defined:
            base = defined[window.alias].copy()
            window.set("alias", base.args.get("alias"))
            for key in ("partition_by", "order", "spec"):
                window.set(key, window.args.get(key) or base.args.get(key))


def _as_outputs(query: exp.Query, values: Iterable[exp.Expr]) -> list[exp.Expr]:
    """Gives each value as a column of the query, and adds the columns that this takes."""
    columns: list[exp.Expr] = []
    for value in values:
        outputs = {output.alias_or_name: output.unalias() for output in query.selects}
        is_output = isinstance(value, exp.Column) and not value.table and value.name in outputs
        name = value.name if is_output else next((name for name, own in outputs.items() if own == value), None)
        if name is None:
            if not isinstance(query, exp.Select) or isinstance(value, exp.Var):
                raise Unreadable("the ORDER BY of its LIMIT or DISTINCT ON has a form that a trace does not know")
            meaning = exp.paren(value)
            for column in [column for column in meaning.find_all(exp.Column) if not column.table]:
                column.replace(exp.paren(outputs[column.name]))
            query.append("expressions", named(meaning, name := f"order_{len(outputs)}_{OWN_PREFIX}"))
        columns.append(exp.column(name, "given", quoted=True))
    return columns


def _number(clause: exp.Expr) -> int:
    count, options = clause.args.get("expression") or clause.args.get("count"), clause.args.get("limit_options")
    if not (count and count.is_int) or (options and (options.args.get("percent") or options.args.get("with_ties"))):
        raise Unreadable("its LIMIT is not a plain number")
    return int(count.name)


def _select(query: exp.Query, names: Iterable[str], **clauses: Any) -> exp.Select:
    outputs = [named(exp.column(name, "given", quoted=True), name) for name in names]
    return exp.Select(expressions=outputs, from_=exp.From(this=subquery(query, "given")), **clauses)


def _first_rows(
    query: exp.Query,
    names: Sequence[str],
    keys: Sequence[exp.Expr],
    ordering: Sequence[exp.Expr],
    span: tuple[int, int | None],
    written: str,
) -> exp.Select:
    order = exp.Order(expressions=[each.copy() for each in ordering] or [exp.Ordered(this=exp.Literal.number(1))])
    place = exp.Window(this=exp.RowNumber(), partition_by=list(keys), order=order, over="OVER")
    place.meta[STANDS_FOR] = written
    tests = [place > span[0]] * bool(span[0]) + ([] if span[1] is None else [place <= span[1]])
    for test in tests:
        test.meta[STANDS_FOR] = written
    return _select(query, names, qualify=exp.Qualify(this=exp.and_(*tests, copy=False)) if tests else None)


def _of_set_operation(operation: exp.SetOperation) -> exp.Query:
    names, is_distinct = operation.named_selects, operation.args.get("distinct")
    if operation.is_star:
        return operation
    if isinstance(operation, exp.Union):
        if operation.args.get("by_name"):
            sides = (operation.this, operation.expression)
            names = list(dict.fromkeys(name for side in sides for name in side.named_selects))
            operation = exp.Union(this=_padded(sides[0], names), expression=_padded(sides[1], names))
        operation.set("distinct", False)
        return _select(operation, names, distinct=exp.Distinct()) if is_distinct else operation
    if not is_distinct:
        raise Unreadable(f"it has {operation.key.upper()} ALL")
    others, marker = operation.expression.named_selects, f"found_{OWN_PREFIX}"
    right = _select(operation.expression, others).select(named(exp.Literal.number(1), marker), copy=False)
    equal = (
        exp.NullSafeEQ(this=exp.column(own, "given", quoted=True), expression=exp.column(other, "other", quoted=True))
        for own, other in zip(names, others, strict=True)
    )
    join = exp.Join(this=subquery(right, "other"), on=exp.and_(*equal))
    unmatched = exp.column(marker, "other", quoted=True).is_(exp.null())
    join.meta[STANDS_FOR] = unmatched.meta[STANDS_FOR] = operation.key
    joined = _select(operation.this, names, joins=[join])
    if isinstance(operation, exp.Except):
        join.set("side", "LEFT")
        joined.set("where", exp.Where(this=unmatched))
    return _select(joined, names, distinct=exp.Distinct())


def _padded(query: exp.Query, names: Sequence[str]) -> exp.Select:
    own = query.named_selects
    outputs = [named(exp.column(name, "given", quoted=True) if name in own else exp.null(), name) for name in names]
    return exp.Select(expressions=outputs, from_=exp.From(this=subquery(query, "given")))
