"""What a table or a subquery has of the rows of one raw table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

_KEEP_THE_TEXT = (
    *(exp.Column, exp.Identifier, exp.Paren, exp.Cast, exp.DataType, exp.DataTypeParam),
    *(exp.Trim, exp.Lower, exp.Upper, exp.Collate, exp.Var),
)
_KEEP_VALUES_APART = (
    *_KEEP_THE_TEXT,
    *(exp.Literal, exp.Coalesce, exp.Nullif, exp.Concat, exp.ConcatWs, exp.DPipe, exp.MD5, exp.SHA2),
)


@dataclass(frozen=True)
class RowPath:
    """One way by which a raw row becomes a row of a table, or a part of one."""

    values: Mapping[str, exp.Expr]
    """Columns that equal an expression over the raw row. One that is not `held` is another table's, equal by a join."""
    held: frozenset[str]
    """The columns whose value comes from the raw row, wholly or in part."""
    is_optional: bool = False
    """It came by an outer join, so the row is somebody else's, and would be there without it."""
    marks: tuple[Mapping[str, exp.Expr], ...] = ()
    """For each union on the way, the constant columns that tell its branch from the others."""

    def identifiers(self, keys: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
        """The sets of columns that stand for one of these sets of raw columns, in whatever state the row was."""
        found: list[tuple[str, ...]] = []
        for key in keys if all(self.marks) else ():
            parts = {
                name: used
                for name, value in self.values.items()
                if (used := raw_columns(value)) <= set(key) and _is_made_of(value, _KEEP_VALUES_APART)
            }
            whole: list[tuple[str, ...]] = [(name,) for name, used in parts.items() if used == set(key)]
            found += whole or ([tuple(parts)] if key and set().union(*parts.values()) == set(key) else [])
        return list(dict.fromkeys(found))

    def copies_of(self, column: str) -> list[str]:
        """The columns that have a raw column's text, but for its letter case."""
        own = (name for name, value in self.values.items() if raw_columns(value) == {column})
        return [name for name in own if name in self.held and _is_made_of(self.values[name], _KEEP_THE_TEXT)]

    def within(self, stored: Mapping[str, object]) -> "RowPath":
        """As it is in a table with these columns. An older version may lack some."""
        return RowPath(
            {name: value for name, value in self.values.items() if name in stored},
            self.held.intersection(stored),
            self.is_optional,
            tuple({name: value for name, value in marks.items() if name in stored} for marks in self.marks),
        )


@dataclass(frozen=True)
class TableLineage:
    """What a table or a subquery has of the raw table, from which it is made."""

    paths: tuple[RowPath, ...] = ()
    mixed: frozenset[str] = frozenset()
    """The columns that take values from many raw rows, as `max` and `string_agg` do, or in a way that is not known."""
    totals: frozenset[str] = frozenset()
    """The columns that count, sum or rank many rows. They hold nobody's value, but change when a row goes."""
    is_joined: bool = False
    """Rows of another table are in it only where they have a partner among the raw rows."""
    is_unknown: bool = False
    """It is made by something else than SQL that can be followed."""

    @property
    def columns(self) -> set[str]:
        """The columns that can hold a raw row's values."""
        return {*self.mixed, *(name for path in self.paths for name in path.held)}

    @property
    def has_values(self) -> bool:
        return self.is_unknown or bool(self.columns)


def raw_columns(value: exp.Expr) -> set[str]:
    return {column.name for column in value.find_all(exp.Column)}


def _is_made_of(value: exp.Expr, kinds: tuple[type[exp.Expr], ...]) -> bool:
    return all(isinstance(node, kinds) for node in value.walk())
