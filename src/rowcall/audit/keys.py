"""Follows a join's column back through CTEs and stored models, to tell whose key it is."""

import re
from dataclasses import dataclass

from sqlglot import exp

from rowcall.audit.names import is_table_of, thing_of
from rowcall.audit.probe import Probe
from rowcall.core.names import folded_name
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Node
from rowcall.lineage.tree import conjuncts, free_columns, walk_back


@dataclass(frozen=True)
class Origin:
    """A column of a stored table that the join's column comes from."""

    node: Node
    column: str
    is_narrowed: bool
    """Whether a SELECT between it and the join leaves rows out on purpose."""

    @property
    def is_own_key(self) -> bool:
        """By its name, as `customers.id` and `dim_customer.customer_id` are."""
        thing = thing_of(self.column)
        return not thing or is_table_of(self.node.name, thing)


@dataclass(frozen=True)
class Side:
    column: exp.Column
    origins: tuple[Origin, ...]
    """The nearest first."""

    @property
    def names(self) -> set[str]:
        return {self.column.name.lower(), *(origin.column for origin in self.origins)}

    @property
    def is_own_key(self) -> bool:
        return any(origin.is_own_key for origin in self.origins)

    def is_named_after(self, other: "Side") -> bool:
        """As `product_sku` is, after a table of products."""
        starts = {name[: gap.start()] for name in self.names for gap in re.finditer("_|$", name)}
        return any(is_table_of(origin.node.name, start) for origin in other.origins for start in starts)


@dataclass(frozen=True)
class Equality:
    """A join's condition that equates one column of each side."""

    link: exp.Expr
    left: Side
    right: Side


def side_of(probe: Probe, column: exp.Column, select: exp.Select) -> Side:
    """It goes only through driving tables: a key that is merely joined in says nothing of the rows."""

    def query_of(table: Relation) -> exp.Query | None:
        return probe.query_of(probe.stored[table]) if table in probe.stored else None

    origins = (
        Origin(probe.stored[hop.table], hop.expression.name, any(map(_narrows, hop.selects)))
        for hop in walk_back(column, select, only_driving=True, query_of=query_of)
        if hop.table and hop.table in probe.stored
    )
    return Side(column, tuple(dict.fromkeys(origins)))


def refers_to(probe: Probe, one: Side, other: Side) -> bool:
    """Whether a relationships test, or else the names, make `one` a foreign key to `other`."""
    if _is_tested_against(probe, one, other) or _is_tested_against(probe, other, one):
        return _is_tested_against(probe, one, other)
    return not one.is_own_key and (other.is_own_key or (one.is_named_after(other) and not other.is_named_after(one)))


def _is_tested_against(probe: Probe, one: Side, other: Side) -> bool:
    return any(
        (origin.column, target.node.id) in declared.foreign_keys
        for origin in one.origins
        if (declared := probe.declared.get(origin.node.id))
        for target in other.origins
        if target.node is not origin.node
    )


def is_tested_key(probe: Probe, side: Side) -> bool:
    return any(
        [folded_name(part) for part in key.columns] == [origin.column]
        for origin in side.origins
        if (declared := probe.declared.get(origin.node.id))
        for key in declared.keys
    )


def _narrows(select: exp.Select) -> bool:
    """Leaving out deleted rows is no choice: a row that refers to one has lost its partner."""
    conditions = conjuncts(select.args.get("where"))
    return (
        any("delete" not in column.name.lower() for condition in conditions for column in free_columns(condition))
        or any(not join.side for join in select.args.get("joins") or [])
        or any(select.args.get(clause) for clause in ("having", "qualify", "limit"))
    )
