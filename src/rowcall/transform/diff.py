"""How one state of a table differs from another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rowcall.audit.names import may_be_quantity
from rowcall.core.names import folded_name
from rowcall.core.relation import Relation
from rowcall.dbt_project.declared import Declared
from rowcall.dbt_project.graph import Node
from rowcall.warehouse.interface import Session
from rowcall.warehouse.table_diff import GAIN, GAINED, LOST, TableDiff
from rowcall.warehouse.values import plain_rows

_EXAMPLES = 3
_Row = dict[str, Any]


@dataclass(frozen=True)
class ChangedRow:
    before: _Row
    after: _Row


@dataclass(frozen=True)
class Examples:
    added: list[_Row] = field(default_factory=list)
    removed: list[_Row] = field(default_factory=list)
    changed: list[ChangedRow] = field(default_factory=list)


@dataclass(frozen=True)
class MovedSum:
    column: str
    before: float
    after: float

    @property
    def change(self) -> str:
        """Says how far it has moved, and not from where: `+3.2%`, or `100 times as much`."""
        if not self.before:
            return "from nothing"
        share = (self.after - self.before) / abs(self.before)
        if self.after / self.before >= 2:
            return f"{self.after / self.before:,.1f}".removesuffix(".0") + " times as much"
        return f"{share:+.1%}" if abs(share) >= 0.001 else f"{'up' if share > 0 else 'down'} by under 0.1%"

    def __str__(self) -> str:
        places = 2 if abs(self.after - self.before) >= 0.01 else 9
        before, after = (f"{total:,.{places}f}".removesuffix(".00") for total in (self.before, self.after))
        return f"{self.column} {before} -> {after} ({self.change})"


@dataclass(frozen=True)
class Diff:
    """Rows are compared in the columns that both have. Without a key, a changed row is one removed and one added."""

    added: int = 0
    removed: int = 0
    changed: int = 0
    key: tuple[str, ...] = ()
    columns_added: tuple[str, ...] = ()
    columns_removed: tuple[str, ...] = ()
    columns_retyped: tuple[str, ...] = ()
    examples: Examples = field(default_factory=Examples)
    sums: tuple[MovedSum, ...] = ()
    """The columns of quantities whose sums differ, with the one that has moved furthest first."""

    @property
    def is_empty(self) -> bool:
        return self == Diff(key=self.key)

    @property
    def column_changes(self) -> list[str]:
        added, removed = (f"+{name}" for name in self.columns_added), (f"-{name}" for name in self.columns_removed)
        return [*added, *removed, *self.columns_retyped]


def keys_of(node: Node, declared: Declared) -> list[list[str]]:
    """What may tell a model's rows apart, best first."""
    if node.kind == "snapshot":
        return [["dbt_scd_id"]]
    keys = [*(key.columns for key in declared.keys), node.unique_key]
    return [[folded_name(column) for column in key] for key in keys if key]


def compare(db: Session, old: Relation | None, new: Relation, keys: Sequence[Sequence[str]] = ()) -> Diff:
    """`keys` are the model's, best first. Without one that fits, a first column that is a unique id serves."""
    before, after = db.columns(old) if old else {}, db.columns(new)
    shared = [name for name in after if name in before]
    retyped = [name for name in shared if not db.same_type(before[name], after[name])]
    columns: dict[str, Any] = {
        "columns_added": tuple(name for name in after if name not in before) if old else (),
        "columns_removed": tuple(name for name in before if name not in after),
        "columns_retyped": tuple(f"{name} ({before[name]} to {after[name]})" for name in retyped),
    }
    if not (old and shared):
        added, removed = (db.value(f"select count(*) from {db.name(table)}") if table else 0 for table in (new, old))
        rows = plain_rows(db.arrow(f"select * from {db.name(new)} limit {_EXAMPLES}"))
        return Diff(added, removed, examples=Examples(rows), **columns)
    aliases = {name: f"c{place}" for place, name in enumerate(shared)}

    def side(table: Relation) -> str:
        kinds, values = db.columns(table), []
        for name, alias in aliases.items():
            value = db.column(table, name)
            if name in retyped:  # 1 and 1.0 are the same value.
                are_numbers = all(map(_is_number, (before[name], after[name])))
                value = db.cast(value, "float") if are_numbers else db.as_text(value, kinds[name])
            values.append(f"{value} as {alias}")
        return f"select {', '.join(values)} from {db.name(table)}"

    key = next((tuple(key) for key in keys if key and aliases.keys() >= {*key}), None) or _id(db, old, new, shared[0])
    every, by = list(aliases.values()), [aliases[name] for name in key or shared]
    diff = TableDiff(db, side(old), side(new), every, by)
    if not any(counts := diff.counts()):
        return Diff(key=key, **columns)
    kind = f"case when {LOST} = 0 then 'added' when {GAINED} = 0 then 'removed' else 'changed' end"
    placed = (
        f"select *, dense_rank() over (order by {', '.join(by)}) as place from {diff.differing(every)} as differing"
    )
    found = db.arrow(
        f"select {kind} as kind, * from ({placed}) as placed"
        f" qualify dense_rank() over (partition by {kind} order by place) <= {_EXAMPLES}"
        f" and row_number() over (partition by place, sign({GAIN}) order by {GAIN}) = 1 order by place, {GAIN}"
    )
    numbers = [name for name in shared if _is_number(before[name]) and _is_number(after[name]) and name not in key]
    sums = _moved_sums(db, old, new, [name for name in numbers if may_be_quantity(name)])
    return Diff(*counts, key, examples=_examples(plain_rows(found), aliases), sums=sums, **columns)


def _moved_sums(db: Session, old: Relation, new: Relation, names: Sequence[str]) -> tuple[MovedSum, ...]:
    """Floats sum to another last digit in another order, so twelve digits count. NaN and infinities are left out."""

    def sums(table: Relation) -> list[float]:
        values = (db.cast(db.column(table, name), "float") for name in names)
        select = ", ".join(f"sum(case when abs({value}) < 1e290 then {value} end)" for value in values)
        return [float(f"{total or 0:.12g}") for total in db.rows(f"select {select} from {db.name(table)}")[0]]

    every = map(MovedSum, names, sums(old), sums(new)) if names else ()
    moved = (each for each in every if not math.isclose(each.before, each.after, rel_tol=1e-11, abs_tol=1e-9))
    return tuple(sorted(moved, key=lambda m: -abs(m.after - m.before) / max(abs(m.before), abs(m.after))))


def _is_number(kind: str) -> bool:
    return (kind.startswith(("decimal", "float", "double")) and not kind.endswith("]")) or kind.endswith(
        ("int", "integer")
    )


def _id(db: Session, old: Relation, new: Relation, first: str) -> tuple[str, ...]:
    def is_unique(table: Relation) -> bool:
        return bool(db.value(f"select count(*) = count(distinct {db.column(table, first)}) from {db.name(table)}"))

    return (first,) if f"_{first}".endswith(("_id", "_key")) and is_unique(old) and is_unique(new) else ()


def _examples(found: list[_Row], aliases: dict[str, str]) -> Examples:
    """A changed row comes as its old state, and then its new."""
    rows: dict[str, list[_Row]] = {"added": [], "removed": [], "changed": []}
    for row in found:
        rows[row["kind"]].append({name: row[alias] for name, alias in aliases.items()})
    pairs = zip(rows["changed"][::2], rows["changed"][1::2], strict=True)
    return Examples(rows["added"], rows["removed"], [ChangedRow(*pair) for pair in pairs])
