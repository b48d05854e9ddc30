"""The Arrow type that carries each column type."""

from functools import cache

import pyarrow as pa

from rowcall.core.column_types import ColumnType, decimal_size

JSON = pa.json_()
_ARROW_TYPES = {
    "text": pa.string(),
    "integer": pa.int64(),
    "float": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "binary": pa.binary(),
    "json": JSON,
}
_COLUMN_TYPES = {arrow: ours for ours, arrow in _ARROW_TYPES.items() if ours != "json"}
_BY_ID = {_ARROW_TYPES[ours].id: ours for ours in ("text", "integer", "float", "boolean", "date", "binary")}


@cache
def arrow_type(column_type: ColumnType) -> pa.DataType:
    size = decimal_size(column_type)
    return pa.decimal128(*size) if size else _ARROW_TYPES[column_type]


def column_type_of(arrow: pa.DataType) -> ColumnType:
    if arrow.id in _BY_ID:  # Hashing a type is slow.
        return _BY_ID[arrow.id]
    if pa.types.is_decimal(arrow):
        return f"decimal({arrow.precision},{arrow.scale})"
    return "json" if arrow == JSON else _COLUMN_TYPES[arrow]
