"""join_on_constant: a literal stands where a part of a lookup's key should come from the row.

`and address.kind = 'billing'` and `and version.status = 'current'` are written the same way, and are right. So a
literal beside other conditions is a finding only where many rows share what it picks, and there is a sign that
they should not: the project knows that attribute elsewhere, or the lookup has a rule for every combination.
"""

import re
from collections.abc import Iterator

from sqlglot import exp

from rowcall.audit.probe import Probe
from rowcall.audit.steps import Join, Step
from rowcall.audit.wording import SAMPLES, show_samples
from rowcall.core.relation import Relation
from rowcall.ledger.findings import Finding
from rowcall.lineage.tree import aliases, driving_tables, free_columns, spans_rows, stored_columns, trace

_IDENTIFIER = re.compile(r"(^|_)(id|key|code|number|sku|currency|date|day|month)$")
_FLAGS = {"0", "1", "y", "n", "t", "f", "yes", "no", "true", "false"}
_MOST_VALUES = 50


def check(probe: Probe, step: Step) -> Iterator[Finding]:
    for join in step.joins:
        for condition in join.on if join.is_plain else ():
            pinned = _pinned(join, condition)
            if pinned and not _is_pivot(join, pinned) and (finding := _check_literal(probe, join, condition, pinned)):
                yield finding


def _pinned(join: Join, condition: exp.Expr) -> exp.Expr | None:
    """The lookup's side of `lookup.column = 'literal'`."""
    if isinstance(condition, exp.EQ):
        for side, other in ((condition.left, condition.right), (condition.right, condition.left)):
            is_value = isinstance(other, exp.Literal) and not (join.links and other.name.lower() in _FLAGS)
            if is_value and aliases(side) == {join.alias} and not any(map(spans_rows, trace(side, join.step.select))):
                return side
    return None


def _is_pivot(join: Join, pinned: exp.Expr) -> bool:
    """The same lookup is joined again, for another value."""
    select = join.step.select
    others = (_pinned(other, c) for other in join.step.joins if other is not join for c in other.on)
    return any(other and stored_columns(other, select) == stored_columns(pinned, select) for other in others)


def _check_literal(probe: Probe, join: Join, condition: exp.Expr, pinned: exp.Expr) -> Finding | None:
    rest = [c for c in join.on if c is not condition and aliases(c) == {join.alias}]
    lookup = exp.Select().from_(join.node.this.copy()).where(*rest)
    passed_over = lookup.where(exp.not_(exp.paren(condition))).select(exp.cast(pinned, "text")).distinct()
    others = [value for (value,) in probe.rows(passed_over.order_by("1").limit(_MOST_VALUES))]
    if not others:
        return None
    twin = None
    if join.links:
        key: list[exp.Expr] = [c.copy() for link in join.links for c in free_columns(link) if c.table == join.alias]
        is_part_of_key = probe.repeats(lookup, key) and not probe.repeats(lookup, [*key, pinned])
        if not is_part_of_key or not probe.repeats(join.step.rows_before(join.index), join.left_columns(join.links)):
            return None
        twin = _twin(probe, join, pinned, others)
        if not twin and not _is_grid_of_rules(probe, join, lookup, key, pinned):
            return None
    elif probe.count(lookup.where(condition)) != 1:
        return None
    return probe.finding(
        "join_on_constant",
        f"The join to {probe.joined(join)} is fixed to {probe.show(condition)}, so every row gets the same match.",
        f"Join on the row's own value{f', which {twin} seems to hold' if twin else ''}.",
        show_samples("Never used", ([value] for value in others[:SAMPLES])),
        join=join,
    )


def _linked_names(join: Join) -> set[str]:
    stored = {name for link in join.links for _, name in stored_columns(link, join.step.select)}
    return stored | {column.name.lower() for link in join.links for column in free_columns(link)}


def _twin(probe: Probe, join: Join, pinned: exp.Expr, values: list[str]) -> str | None:
    """A column of another table with a like name, which holds values that the literal passes over."""
    db, lookups = probe.db, driving_tables(join.node.this)
    names = {name for _, name in stored_columns(pinned, join.step.select)}
    kin = probe.lineage_of(lookups)
    candidates: list[tuple[Relation, str]] = [
        (table, column)
        for table in reversed(list(probe.stored))
        if table not in kin
        for column in probe.columns(table)
        if column not in _linked_names(join)
        and any(f"_{column}".endswith(f"_{name}") or name.endswith(f"_{column}") for name in names)
    ]
    for table, column in candidates:
        listed = f"lower({db.cast(db.quote(column), 'text')}) in ({', '.join('?' * len(values))})"
        if db.rows(f"select 1 from {db.name(table)} where {listed} limit 1", [value.lower() for value in values]):
            return f"{probe.stored[table].name}.{column}"
    return None


def _is_grid_of_rules(probe: Probe, join: Join, lookup: exp.Select, key: list[exp.Expr], pinned: exp.Expr) -> bool:
    """A few categories, with a row for each combination."""
    if any(_IDENTIFIER.search(name) for name in _linked_names(join)):
        return False
    cells = probe.rows(lookup.select(pinned.copy(), *key).limit(_MOST_VALUES + 1))
    are_words = all(isinstance(value, str) for cell in cells for value in cell[1:])
    combinations = len({cell[0] for cell in cells}) * len({cell[1:] for cell in cells})
    return are_words and combinations == len(cells) <= _MOST_VALUES
