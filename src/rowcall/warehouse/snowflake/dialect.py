"""Names, text and types, as Snowflake spells them."""

from typing import Self

from rowcall.core.column_types import MAX_PRECISION, ColumnType
from rowcall.core.names import snowflake_column, stored_name
from rowcall.core.relation import Relation

MOST_BYTES = {"text": 128 << 20, "json": 128 << 20, "binary": 64 << 20}
_SQL_TYPES = {
    "text": f"VARCHAR({MOST_BYTES['text']})",  # Without a length, these two hold an eighth of that.
    "binary": f"BINARY({MOST_BYTES['binary']})",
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


class Address(tuple[str, ...]):
    """The parts of a schema's, table's or policy's name, in the letter case in which Snowflake stores them.

    That of a schema or a table leaves the database out, if it is the session's own.
    """

    def __new__(cls, *parts: str) -> Self:
        return super().__new__(cls, parts)

    def __str__(self) -> str:
        return ".".join(self)

    @classmethod
    def of(cls, *names: str) -> Self:
        """From Rowcall's own, lower-case names."""
        return cls(*map(stored_name, names))

    @property
    def sql(self) -> str:
        return ".".join(map(identifier, self))

    @property
    def parent(self) -> "Address":
        return Address(*self[:-1])

    @property
    def relation(self) -> Relation:
        return Relation(self[-2].lower(), self[-1].lower(), str(self.parent.parent).lower())


def information_schema(database: Address) -> str:
    return f"{database.sql}.information_schema" if database else "information_schema"


def identifier(stored: str) -> str:
    return '"' + stored.replace('"', '""') + '"'


def quote(column: str) -> str:
    return identifier(stored_name(snowflake_column(column)))


def literal(text: str) -> str:
    """For the places that take no parameter."""
    return "'" + text.replace("\\", "\\\\").replace("'", "''").replace("\n", "\\n").replace("\r", "\\r") + "'"


def type_sql(column_type: ColumnType) -> str:
    return _SQL_TYPES.get(column_type, column_type.upper())


def column_type(name: str, precision: int | None, scale: int | None) -> ColumnType:
    """From the name that the information schema or the connector gives to a type."""
    if name in ("NUMBER", "FIXED"):
        precision, scale = precision or MAX_PRECISION, scale or 0  # A command's result may give 0, or none.
        return "integer" if (precision, scale) == (38, 0) else f"decimal({precision},{scale})"
    return _COLUMN_TYPES.get(name, name.lower())


def result_type(name: str, precision: int | None, scale: int | None) -> str:
    """SQL for the type that the connector gives to a column of a result."""
    if name == "FIXED":
        return f"NUMBER({precision or MAX_PRECISION},{scale or 0})"
    return {"REAL": "FLOAT", "TEXT": "VARCHAR"}.get(name, name)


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
