"""Keeps the traced rows in scratch tables, and finds them again by their values in a table or a query."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from rowcall.core.column_types import ColumnType
from rowcall.lineage.reading import Unreadable
from rowcall.warehouse.interface import Session

ID, COPIES = "rowcall__id", "rowcall__copies"
"""Of a row of a RowSet: its number; and, where equal rows are kept once, how many there were."""
OWN_PREFIX = "rowcall__"
"""Starts the name of each column that a trace adds."""
FEW_ROWS = 1000
"""Up to so many rows, their values are also written into the SQL. A warehouse then skips most of a large table, and
applies the filter below a GROUP BY or a window, which it does not do with a join."""
_MOST_LISTED_CHARACTERS = 20_000
_KINDS = {
    "integer": r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|NUMBER\(\d+,0\)",
    "decimal": r"(DECIMAL|NUMBER)\(\d+,\d+\)",
    "float": "FLOAT|DOUBLE",
    "text": r"VARCHAR(\(\d+\))?|STRING",
    "timestamp": "TIMESTAMP(_NTZ)?",
    "timestamptz": "TIMESTAMP(_L?TZ| WITH TIME ZONE)",
    "json": "JSON|VARIANT|OBJECT|ARRAY",
    "binary": r"BLOB|BINARY(\(\d+\))?",
}
"""Rowcall's names for the warehouses' types, where they differ."""
_NOT_COMPARABLE = ("GEOGRAPHY", "GEOMETRY", "VECTOR")
_TOLERANCE = "1e-11"


@dataclass(frozen=True)
class Column:
    sql: str
    type: str
    """The warehouse's own."""

    @property
    def kind(self) -> ColumnType:
        return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, self.type)), self.type.lower())

    @property
    def can_be_listed(self) -> bool:
        """Whether its text keeps all of a value. That of a timestamp with nanoseconds would not."""
        return self.kind in ("integer", "text", "date") or self.type == "TIMESTAMP"

    @property
    def is_comparable(self) -> bool:
        return not self.type.startswith(_NOT_COMPARABLE)


@dataclass(frozen=True)
class Rows:
    sql: str
    """What follows FROM, without an alias."""
    columns: Mapping[str, Column]
    """By their names in lower case."""

    def where(self, condition: str) -> "Rows":
        return Rows(f"(select * from {self.sql} as r where {condition})", self.columns)

    def listed(self, names: Iterable[str] | None = None, alias: str = "") -> list[str]:
        """Gives SQL for these columns, or for all."""
        return [
            f"{alias and f'{alias}.'}{self.columns[name].sql}" for name in (self.columns if names is None else names)
        ]


@dataclass(frozen=True)
class RowSet(Rows):
    """A scratch table, which also has the column ID."""

    count: int = 0
    values: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    """SQL for each value of some columns, if there are FEW_ROWS."""
    approximate: frozenset[str] = frozenset()
    """The floats that are sums of many, whose last digits differ from run to run."""

    def narrowing(self, targets: Mapping[str, str]) -> str:
        """Gives a condition that its rows meet, and few others do. `targets` are SQL for some of its columns."""
        conditions = []
        for name in (name for name in self.values if name in targets):
            known = ", ".join(filter(None, self.values[name]))
            tests = [f"({targets[name]}) in ({known})"] * bool(known)
            tests += [f"({targets[name]}) is null"] * (None in self.values[name])
            conditions.append(f"({' or '.join(tests) or 'false'})")
        return " and ".join(conditions) or "true"

    def narrowed(self, rows: Rows) -> Rows:
        """Leaves out most of the rows that are not among its own."""
        alike = (name for name, own in self.columns.items() if rows.columns[name].type == own.type)
        return rows.where(self.narrowing({name: rows.columns[name].sql for name in alike}))

    def equals(self, rows: Rows) -> str:
        """Gives the condition that joins it, as `w`, to the same values in `rows`, as `r`."""
        conditions = []
        for name, own in self.columns.items():
            mine, theirs = f"w.{own.sql}", f"r.{rows.columns[name].sql}"
            if rows.columns[name].type != own.type:  # A union, a contract or an earlier build has settled the type.
                theirs = f"cast({theirs} as {own.type})"
            near = f" or abs({mine} - {theirs}) < {_TOLERANCE} * abs({mine})" if name in self.approximate else ""
            conditions.append(f"({mine} is not distinct from {theirs}{near})")
        return " and ".join(conditions) or "true"

    def within(self, rows: Rows) -> str:
        """Gives what follows FROM for those of `rows`, as `r`, that it has, as `w`."""
        return f"{self.narrowed(rows).sql} as r inner join {self.sql} as w on {self.equals(rows)}"


def among(rows: Rows, sets: Sequence[RowSet]) -> Rows:
    """Gives each of `rows` whose values are in one of the sets, once. It uses no EXISTS, which Snowflake may refuse."""
    parts, sets = [], [_without_near_equals(each) for each in sets]
    for place, own in enumerate(sets):
        part = f"select r.* from {own.within(rows)}"
        for earlier in sets[:place]:
            joined = f"({part}) as r left join {earlier.sql} as w on {earlier.equals(rows)}"
            part = f"select r.* from {joined} where w.{ID} is null"
        parts.append(part)
    return Rows(f"({' union all '.join(parts)})", rows.columns)


def _without_near_equals(rows: RowSet) -> RowSet:
    """Keeps one of the rows that differ only in the last digits of a sum, since a join would find each."""
    joined = f"{rows.sql} as w left join {rows.sql} as r on {rows.equals(rows)} and r.{ID} < w.{ID}"
    return replace(rows, sql=f"(select w.* from {joined} where r.{ID} is null)") if rows.approximate else rows


@dataclass(frozen=True)
class Scratch:
    """Makes RowSets, which last as long as the stack."""

    db: Session
    stack: ExitStack

    def describe(self, sql: str) -> Rows:
        types = self.db.query_types(f"{sql} as described")
        if len({name.lower() for name in types}) < len(types):
            raise Unreadable("two of its columns differ only in letter case")
        own = {name: kind for name, kind in types.items() if not name.lower().startswith(OWN_PREFIX)}
        return Rows(sql, {name.lower(): Column(self.db.identifier(name), kind) for name, kind in own.items()})

    def count(self, rows: str, what: str = "count(*)") -> int:
        return int(self.db.value(f"select {what} from {rows} as counted") or 0)

    def store(self, select: str, approximate: Collection[str] = ()) -> RowSet:
        numbered = f"as select *, row_number() over (order by 1) as {ID} from ({select}) as kept"
        rows = self.describe(self.stack.enter_context(self.db.scratch_table(numbered)))
        count, floats = self.count(rows.sql), {name for name, column in rows.columns.items() if column.kind == "float"}
        values = self._values(rows) if count <= FEW_ROWS else {}
        return RowSet(rows.sql, rows.columns, count, values, frozenset(floats.intersection(approximate)))

    def distinct(self, rows: Rows, names: Iterable[str], approximate: Collection[str] = ()) -> RowSet:
        """Keeps each combination of values that these columns have, with its COPIES."""
        columns = rows.listed(names)
        grouping = f"group by {', '.join(columns)}" if columns else "having count(*) > 0"
        select = f"select {', '.join([*columns, f'count(*) as {COPIES}'])} from {rows.sql} as r {grouping}"
        return self.store(select, approximate)

    def merged(self, sets: Sequence[RowSet]) -> list[RowSet]:
        """Makes one of the sets that have the same columns."""
        alike: dict[object, list[RowSet]] = {}
        for each in sets:
            alike.setdefault((frozenset(each.columns.items()), each.approximate), []).append(each)
        merged = []
        for first, *others in alike.values():
            selects = (
                f"select {', '.join([*first.listed(), f'1 as {COPIES}'])} from {s.sql}" for s in (first, *others)
            )
            merged.append(self.store(" union ".join(selects), first.approximate) if others else first)
        return merged

    def _values(self, rows: Rows) -> dict[str, list[str | None]]:
        db = self.db
        listed = (name for name, column in rows.columns.items() if column.can_be_listed)
        kinds = {name: rows.columns[name].kind for name in sorted(listed, key=lambda n: rows.columns[n].kind == "text")}
        texts = ", ".join(db.as_text(rows.columns[name].sql, kind) for name, kind in kinds.items())
        found, values, room = db.rows(f"select {texts} from {rows.sql}") if kinds else [], {}, _MOST_LISTED_CHARACTERS
        for place, (name, kind) in enumerate(kinds.items()):
            own = list(dict.fromkeys(row[place] for row in found))
            size = sum(len(text or "") + 4 for text in own)
            if size <= room and all(text.isprintable() for text in own if text):
                values[name], room = [None if text is None else self._literal(text, kind) for text in own], room - size
        return values

    def _literal(self, text: str, kind: str) -> str:
        if kind == "integer":
            return str(int(text))
        return self.db.literal(text) if kind == "text" else self.db.from_text(self.db.literal(text), kind)
