"""Names, text and types, as Snowflake spells them."""

from rowcall.column_types import ColumnType
from rowcall.names import stored_name

_SQL_TYPES = {
    "text": "VARCHAR",
    "integer": "BIGINT",
    "timestamp": "TIMESTAMP_NTZ",
    "timestamptz": "TIMESTAMP_TZ",
    "json": "VARIANT",
}
_COLUMN_TYPES = {
    "REAL": "float",
    "TIMESTAMP_NTZ": "timestamp",
    **dict.fromkeys(("TIMESTAMP_TZ", "TIMESTAMP_LTZ"), "timestamptz"),
    **dict.fromkeys(("VARIANT", "OBJECT", "ARRAY"), "json"),
}


def quote(name: str) -> str:
    return '"' + stored_name(name).replace('"', '""') + '"'


def literal(text: str) -> str:
    """For the places that take no parameter."""
    return "'" + text.replace("\\", "\\\\").replace("'", "''").replace("\n", "\\n").replace("\r", "\\r") + "'"


def type_sql(column_type: ColumnType) -> str:
    return _SQL_TYPES.get(column_type, column_type.upper())


def column_type(name: str, precision: int | None, scale: int | None) -> ColumnType:
    """From the name that the information schema or the connector gives to a type."""
    if name in ("NUMBER", "FIXED"):
        return "integer" if (precision, scale) == (38, 0) else f"decimal({precision},{scale})"
    return _COLUMN_TYPES.get(name, name.lower())


def cast(expression: str, to: ColumnType, *, or_null: bool) -> str:
    prefix = "try_" if or_null else ""
    if to == "json":  # A cast would make one JSON string of the text. `d` lets a key repeat, as JSON does.
        return f"{prefix}parse_json({expression}, 'd')"
    if to == "binary" and or_null:
        return f"try_to_binary({expression}, 'utf-8')"
    converted = f"{prefix}cast({expression} as {type_sql(to)})"
    if or_null and to in ("date", "time", "timestamp", "timestamptz"):  # It would read 20240101 as epoch seconds.
        return f"case when try_cast({expression} as FLOAT) is null then {converted} end"
    return converted
