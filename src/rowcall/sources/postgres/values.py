"""Turns Postgres's text into typed columns. COPY and the log both come through here, so they cannot differ."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from rowcall.core.column_types import MAX_PRECISION, ColumnType, is_number
from rowcall.raw.masking.masker import Masker
from rowcall.warehouse.arrow_types import arrow_type
from rowcall.warehouse.local import compute

_NUMERIC = 1700
_BY_OID = {
    **dict.fromkeys((20, 21, 23, 26), "integer"),
    **dict.fromkeys((700, 701), "float"),
    **dict.fromkeys((114, 3802), "json"),
    16: "boolean",
    17: "binary",
    1082: "date",
    1083: "time",
    1114: "timestamp",
    1184: "timestamptz",
}
_ARRAY_PART = re.compile(r'"((?:[^"\\]|\\.)*)"|[{}]|[^,{}]+', re.DOTALL)
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)


@dataclass(frozen=True)
class Column:
    name: str
    """As in Postgres."""
    raw_name: str
    type: ColumnType
    """In the raw table."""
    postgres_type: str
    type_oid: int
    element: ColumnType | None = None
    """The type of an array's elements."""
    is_generated: bool = False
    hashed_type: ColumnType | None = None
    """Of a column that is hashed: the type of its values."""
    masker: Masker | None = None
    """A hashed column needs one to be read."""


class Unfit(Exception):
    """These columns hold a value, such as `infinity`, that their type cannot hold on every warehouse."""

    def __init__(self, names: set[str]) -> None:
        self.names = names


def scalar_type(oid: int, modifier: int) -> ColumnType:
    """Text holds exactly whatever has no exact counterpart."""
    if oid != _NUMERIC or modifier < 0:
        return _BY_OID.get(oid, "text")
    precision, scale = (modifier - 4) >> 16, (((modifier - 4) & 0x7FF) ^ 0x400) - 0x400
    precision = max(precision - min(scale, 0), scale)
    return f"decimal({precision},{max(scale, 0)})" if precision <= MAX_PRECISION else "text"


def typed(columns: Sequence[Column], texts: Sequence[pa.Array]) -> pa.Table:
    arrays, unfit = {}, set()
    for column, text in zip(columns, texts, strict=True):
        try:
            arrays[column.raw_name] = _cast(text, column)
        except ValueError:
            unfit.add(column.name)
    if unfit:
        raise Unfit(unfit)
    return pa.table(arrays)


def _hashed(text: pa.Array, column: Column) -> pa.Array:
    """Hashes the typed values, as other sources do. Halves them until it has those that fit no type but text."""
    assert column.masker and column.hashed_type
    try:
        values = _cast(text, replace(column, type=column.hashed_type, hashed_type=None))
        return column.masker.hashes(column.raw_name, values)
    except (ValueError, OverflowError):
        if len(text) == 1:
            return column.masker.hashes(column.raw_name, text)
        return pa.concat_arrays([_hashed(text[: len(text) // 2], column), _hashed(text[len(text) // 2 :], column)])


def _cast(text: pa.Array, column: Column) -> pa.Array:
    if column.hashed_type:
        return _hashed(text, column)
    match column.type:
        case "boolean":
            return pc.equal(text, "t")
        case "binary":
            return compute("unhex(substr(hex, 3))", hex=text)
        case "time":
            return pc.utf8_replace_slice(text, 0, 0, "1970-01-01 ").cast(pa.timestamp("us")).cast(arrow_type("time"))
        case "json":
            if element := column.element:
                text = pa.array([value and _json_array(value, element) for value in text.to_pylist()], pa.string())
            if compute("json_valid(document)", document=text).false_count:
                raise ValueError
            return text.cast(arrow_type("json"))
    return text.cast(arrow_type(column.type))


def _json_array(literal: str, element: ColumnType) -> str:
    if literal.startswith("["):
        raise ValueError("JSON cannot say where an array's indexes start")

    def convert(part: re.Match[str]) -> str:
        if part[0] in ("{", "}", "NULL"):
            return {"{": "[", "}": "]", "NULL": "null"}[part[0]]
        value = part[0] if part[1] is None else _ESCAPED.sub(r"\1", part[1])
        if element == "boolean":
            return "true" if value == "t" else "false"
        is_bare = element == "json" or (is_number(element) and value[-1].isdigit())
        return value if is_bare else json.dumps(value, ensure_ascii=False)

    return _ARRAY_PART.sub(convert, literal)
