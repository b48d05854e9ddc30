"""Column types, spelled the same on every warehouse.

Users declare `text`, `integer`, `decimal(p,s)`, `float`, `boolean`, `date`, `timestamp` and `json`.
Parquet and Postgres also bring `timestamptz`, `time` and `binary`.
"""

import re
from functools import cache
from typing import TypeAlias

ColumnType: TypeAlias = str

DECLARABLE = ("text", "integer", "decimal(p,s)", "float", "boolean", "date", "timestamp", "json")
MAX_PRECISION = 38
_INTEGER_DIGITS = 19


@cache
def decimal_size(column_type: ColumnType) -> tuple[int, int] | None:
    """Precision and scale, or None for a type that is no decimal."""
    match = re.fullmatch(r"decimal\((\d+),(\d+)\)", column_type)
    return (int(match[1]), int(match[2])) if match else None


def is_number(column_type: ColumnType) -> bool:
    return column_type in ("integer", "float") or column_type.startswith("decimal")


def declared_type(text: str) -> ColumnType:
    """The normal spelling of a type that a user wrote."""
    spelled = text.lower().replace(" ", "")
    if size := decimal_size(spelled):
        precision, scale = size
        if not (1 <= precision <= MAX_PRECISION and scale <= precision):
            raise ValueError(f"decimal(p,s) needs p from 1 to {MAX_PRECISION}, and s at most p")
        return f"decimal({precision},{scale})"
    if spelled.startswith("decimal"):
        raise ValueError('write a decimal with its size, in quotes: "decimal(10,2)"')
    if spelled not in DECLARABLE:
        raise ValueError(f"not a column type; use one of {', '.join(DECLARABLE)}")
    return spelled


def widen(one: ColumnType, other: ColumnType) -> ColumnType:
    """The narrowest type that holds every value of both, exactly."""
    if one == other:
        return one
    if {one, other} == {"date", "timestamp"}:
        return "timestamp"
    first, second = ((_INTEGER_DIGITS, 0) if t == "integer" else decimal_size(t) for t in (one, other))
    if first and second:
        scale = max(first[1], second[1])
        precision = max(first[0] - first[1], second[0] - second[1]) + scale
        if precision <= MAX_PRECISION:
            return f"decimal({precision},{scale})"
    return "text"
