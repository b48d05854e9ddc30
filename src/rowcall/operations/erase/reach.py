"""What a table or a subquery has of the rows of one raw table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from rowcall.warehouse.interface import Relation

_KEEP_VALUES_APART = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.Paren, exp.Cast, exp.DataType, exp.DataTypeParam, exp.Trim),
    *(exp.Lower, exp.Upper, exp.Coalesce, exp.Nullif, exp.Concat, exp.ConcatWs, exp.DPipe, exp.MD5, exp.SHA2),
)


@dataclass(frozen=True)
class Trail:
    """One way by which a raw row becomes a row of a table, or a part of one."""

    values: Mapping[str, exp.Expr]
    """Columns that equal an expression over the raw row. One that is not `held` is another table's, equal by a join."""
    held: frozenset[str]
    """The columns whose value comes from the raw row, wholly or in part."""
    is_optional: bool = False
    """It came by an outer join, so the row is somebody else's, and would be there without it."""
    marks: tuple[Mapping[str, exp.Expr], ...] = ()
    """For each union on the way, the constant columns that tell its branch from the others."""
    origin: "tuple[Relation, Trail] | None" = None
    """The last stored table on the way in which the row has an identifier."""
    copies: Mapping[str, str] = field(default_factory=dict)
    """The held columns that are that table's, such as a surrogate key, with their names there."""

    def identifiers(self, keys: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
        """The sets of columns that stand for one of these sets of raw columns, in whatever state the row was."""
        found: list[tuple[str, ...]] = []
        for key in keys if all(self.marks) else ():
            parts = {
                name: used
                for name, value in self.values.items()
                if (used := raw_columns(value)) <= set(key)
                and all(isinstance(node, _KEEP_VALUES_APART) for node in value.walk())
            }
            whole: list[tuple[str, ...]] = [(name,) for name, used in parts.items() if used == set(key)]
            found += whole or ([tuple(parts)] if key and set().union(*parts.values()) == set(key) else [])
        return list(dict.fromkeys(found))


@dataclass(frozen=True)
class Pool:
    """A column that takes values from many raw rows, as `max` and `string_agg` do."""

    value: exp.Expr | None = None
    """What it picks or lists, over a raw row. None if that cannot be told."""
    is_list: bool = False


@dataclass(frozen=True)
class Reach:
    """What a table or a subquery has of the raw table. False if nothing."""

    trails: tuple[Trail, ...] = ()
    pools: Mapping[str, Pool] = field(default_factory=dict)
    is_unknown: bool = False
    """It is made from the raw table, by something else than SQL that can be read."""

    def __bool__(self) -> bool:
        return bool(self.trails or self.pools or self.is_unknown)

    @property
    def columns(self) -> set[str]:
        return {*self.pools, *(name for trail in self.trails for name in trail.held)}


def raw_columns(value: exp.Expr) -> set[str]:
    return {column.name for column in value.find_all(exp.Column)}


def add_pools(pools: dict[str, Pool], more: Mapping[str, Pool]) -> None:
    for name, pool in more.items():
        pools[name] = pool if pools.get(name, pool) == pool else Pool()
