"""Looks upstream for rows that a model lacks, by putting the asked values in the terms of its inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from rowcall.core.relation import Relation
from rowcall.lineage.trace.block import Block, members, own_nodes
from rowcall.lineage.trace.result import OBSTACLES, reason_of
from rowcall.lineage.trace.tracer import Tracer
from rowcall.lineage.tree import aliases, push_down, sources

VALUE = "\0"
"""Stands for the column in the test of a Condition."""


@dataclass(frozen=True)
class Condition:
    """One `--where`."""

    column: str
    text: str = field(repr=False)
    test: str = field(repr=False)
    """SQL, with VALUE for the column."""
    value: exp.Expr
    """What the column is made of, at the table or the subquery that the search has come to."""

    def on(self, value: exp.Expr) -> "Condition":
        return Condition(self.column, self.text, self.test, value)

    def sql(self, dialect: str) -> str:
        return self.test.replace(VALUE, f"({_with_table(self.value, '').sql(dialect=dialect, comments=False)})")

    @property
    def names(self) -> set[str]:
        return {column.name.lower() for column in self.value.find_all(exp.Column)}


@dataclass(frozen=True)
class End:
    """Where one branch of the search has ended."""

    path: tuple[Relation, ...]
    """From the model that was asked about. None but the last has such rows."""
    conditions: Sequence[Condition]
    has_rows: bool = False
    not_followed: str | None = None


def all_of(conditions: Sequence[Condition], dialect: str) -> str:
    return " and ".join(f"({condition.sql(dialect)})" for condition in conditions)


def search(tracer: Tracer, path: tuple[Relation, ...], conditions: Sequence[Condition]) -> list[End]:
    """Gives the nearest tables that have such rows, or else where the search ends. It starts at the path's last."""
    graph, table = tracer.graph, path[-1]
    try:
        if graph.is_built(table):
            rows = tracer.rows_of(table).where(all_of(conditions, tracer.db.dialect))
            if tracer.db.rows(f"select 1 from {rows.sql} as r limit 1"):
                return [End(path, conditions, has_rows=True)]
        if not graph.is_made_by_sql(table):
            return [End(path, conditions)]
        return _in_subquery(tracer, path, graph.query(table), conditions)
    except OBSTACLES as obstacle:
        return [End(path, conditions, not_followed=reason_of(obstacle))]


def _in_subquery(
    tracer: Tracer, path: tuple[Relation, ...], source: exp.Expr, conditions: Sequence[Condition]
) -> list[End]:
    if table := tracer.graph.table_of(source):
        return search(tracer, (*path, table), conditions)
    ends: list[End] = []
    spelled = {name.lower(): name for name in members(source)[0].named_selects}
    for select in members(source):
        values = (_with_table(each.value, source.alias_or_name, spelled) for each in conditions)
        meanings = zip(conditions, (push_down(value, source, select) for value in values), strict=True)
        pushed = [each.on(meaning) for each, meaning in meanings if meaning and _is_plain(tracer, meaning, select)]
        constants = [each for each in pushed if not each.names]
        if not constants or tracer.db.value(f"select {all_of(constants, tracer.db.dialect)}"):
            ends += _in_select(tracer, path, tracer.blocks.of(select), conditions, pushed)
    return ends or [End(path, conditions)]


def _in_select(
    tracer: Tracer, path: tuple[Relation, ...], block: Block, asked: Sequence[Condition], pushed: Sequence[Condition]
) -> list[End]:
    """Searches the source that answers most of the conditions. Failing that, one that a join makes equal to it."""
    ways = {
        alias: [
            each.on(value)
            for each in pushed
            for value in [value for value in _equals(each.value, block) if aliases(value) == {alias}][:1]
        ]
        for alias in block.sources
    }
    if not (best := [each.column for each in max(ways.values(), key=len, default=[])]):
        names = ", ".join(each.column for each in asked)
        return [End(path, asked, not_followed=f"it computes {names}, so no row of an input has that value")]
    ends: list[End] = []
    for alias in (alias for alias, own in ways.items() if [each.column for each in own] == best):
        found = _in_subquery(tracer, path, sources(block.select)[alias], ways[alias])
        if any(end.has_rows for end in found):
            return found
        ends += found
    return ends


def _equals(value: exp.Expr, block: Block) -> Iterator[exp.Expr]:
    """Gives the value, and what a join or a COALESCE may make it equal to."""
    own = [value, *([value.this, *value.expressions] if isinstance(value, exp.Coalesce) else ())]
    yield from own
    for equal in (each for each in block.conditions if isinstance(each, exp.EQ)):
        yield from (other for one, other in ((equal.left, equal.right), (equal.right, equal.left)) if one in own)


def _is_plain(tracer: Tracer, value: exp.Expr, select: exp.Select) -> bool:
    """Whether the value is the same function of one row whenever it is computed."""
    is_of_one_row = not any(isinstance(node, exp.Query | exp.Explode) for node in own_nodes(value))
    return is_of_one_row and not any(c.kind in ("clock", "volatile") for c in tracer.chance.behind(value, select))


def _with_table(value: exp.Expr, alias: str, spelled: dict[str, str] | None = None) -> exp.Expr:
    """Gives a copy whose columns are those of `alias`, or of no table, in the letter case of `spelled`."""
    copy = exp.paren(value)
    for column in list(copy.find_all(exp.Column)):
        name = (spelled or {}).get(column.name.lower(), column.name)
        column.replace(exp.column(name, alias or None, quoted=True))
    inner: exp.Expr = copy.this.pop()
    return inner
