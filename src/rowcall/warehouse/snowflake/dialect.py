"""Names, text, types and functions, as Snowflake spells them.

A session has the account's time zone and formats, as dbt's does. So the SQL here names each one that it relies on.
"""

import re
from collections.abc import Mapping
from typing import Self

import pyarrow as pa

from rowcall.core.column_types import MAX_PRECISION, ColumnType, decimal_size
from rowcall.core.names import quoted, snowflake_column, stored_name
from rowcall.core.relation import Relation
from rowcall.warehouse.arrow_types import arrow_type
from rowcall.warehouse.dialect import DIGEST_BITS, HASH_DIGITS, Columns, LoadingDialect, exact_float
from rowcall.warehouse.interface import ExportColumn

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
_TIME_FORMATS = {
    "DATE": "YYYY-MM-DD",
    "TIME": "HH24:MI:SS.FF9",
    "TIMESTAMP_NTZ": "YYYY-MM-DD HH24:MI:SS.FF9",
    "TIMESTAMP_TZ": "YYYY-MM-DD HH24:MI:SS.FF9TZH:TZM",
    "TIMESTAMP_LTZ": "YYYY-MM-DD HH24:MI:SS.FF9TZH:TZM",
}
_TEXT_FORMATS = {
    "date": "YYYY-MM-DD",
    "time": "HH24:MI:SS.FF6",
    "timestamp": "YYYY-MM-DD HH24:MI:SS.FF6",
    "timestamptz": "YYYY-MM-DD HH24:MI:SS.FF6 TZH:TZM",
}
"""Hashes of texts in these formats are stored, so they must stay."""
_HAS_ZONE = ".*[0-9]:[0-9]{2}.*(Z|[-+][0-9]{2}(:?[0-9]{2})?) *"
_EXPORTED_AS_THEY_ARE = ("text", "integer", "float", "boolean", "date", "timestamp", "timestamptz", "binary")


class SnowflakeDialect(LoadingDialect):
    dialect = "snowflake"

    def literal(self, text: str) -> str:
        return literal(text)

    def type_sql(self, column_type: ColumnType) -> str:
        return _SQL_TYPES.get(column_type, column_type.upper())

    def cast(self, expression: str, column_type: ColumnType, *, or_null: bool = False) -> str:
        prefix = "try_" if or_null else ""
        if column_type == "json":  # A cast would make one JSON string. `d` lets a key repeat, as JSON does.
            return f"{prefix}parse_json({expression}, 'd')"
        if column_type == "binary" and or_null:
            return f"try_to_binary({expression}, 'utf-8')"
        if column_type in _TEXT_FORMATS and or_null:
            converted = f"try_{self.from_text(expression, column_type)}"
            if column_type == "timestamptz":
                zoned = self.with_zone(f"try_{self.from_text(expression, 'timestamp')}", "timestamp")
                converted = f"case when regexp_like({expression}, '{_HAS_ZONE}') then {converted} else {zoned} end"
            # It would read 20240101 as epoch seconds.
            return f"case when try_cast({expression} as FLOAT) is null then {converted} end"
        if column_type in _TEXT_FORMATS and re.fullmatch("'[^']*'", expression):
            return self.from_text(expression, column_type)
        return f"{prefix}cast({expression} as {self.type_sql(column_type)})"

    def from_text(self, text: str, column_type: ColumnType) -> str:
        if column_type in _TEXT_FORMATS:
            return f"to_{self.type_sql(column_type).lower()}({text}, 'AUTO')"
        return self.cast(text, column_type)

    def as_text(self, expression: str, column_type: ColumnType) -> str:
        if column_type in _TEXT_FORMATS:
            value = _at_utc(expression) if column_type == "timestamptz" else expression
            return f"to_char({value}, '{_TEXT_FORMATS[column_type]}')"
        if column_type in ("json", "binary"):
            return f"{'to_json' if column_type == 'json' else 'hex_encode'}({expression})"
        return super().as_text(expression, column_type)

    def in_utc(self, time: str) -> str:
        return self.cast(_at_utc(self.cast(time, "timestamptz")), "timestamp")

    def with_zone(self, time: str, column_type: ColumnType) -> str:
        if column_type == "timestamptz":
            return time
        text = f"to_char({self.cast(time, 'timestamp')}, '{_TIME_FORMATS['TIMESTAMP_NTZ']}')"
        return self.from_text(f"{text} || '+00:00'", "timestamptz")

    def is_among(self, values: Mapping[str, ColumnType], query: str) -> str:
        """IN is documented only for WHERE, and not under OR. A scalar subquery may stand anywhere."""

        def key(parts: Mapping[str, ColumnType]) -> str:
            return " || chr(31) || ".join(self.as_text(f"({sql})", kind) for sql, kind in parts.items())

        listed = {f"listed_{place}": kind for place, kind in enumerate(values.values())}
        keys = f"select distinct {key(listed)} as listed_key from ({query}) as listed ({', '.join(listed)})"
        lookup = f"(select object_agg(listed_key, to_variant(true)) from ({keys}) as listed_keys)"
        has_value = " or ".join(f"({sql}) is not null" for sql in values)
        return f"(case when {has_value} then get({lookup}, {key(values)}) is not null end)"

    def same_type(self, one: ColumnType, other: ColumnType) -> bool:
        return one == other or {one, other} == {"integer", "decimal(38,0)"}

    def uncollated(self, text: str) -> str:
        return f"collate({text}, '')"

    def add_microseconds(self, time: str, count: str) -> str:
        return f"dateadd(microsecond, {count}, {time})"

    def epoch_seconds(self, time: str) -> str:
        return f"cast(date_part(epoch_second, {time}) as bigint)"

    def length(self, value: str, *, is_binary: bool) -> str:
        return f"length({value})"

    def byte_length(self, text: str) -> str:
        return f"octet_length({text})"

    def json_text(self, document: str, name: str) -> str:
        return f"cast(get_path(parse_json({document}), '{name}') as varchar)"

    def vector(self, numbers: str, dimensions: int) -> str:
        return f"cast(cast(parse_json({numbers}) as array) as vector(float, {dimensions}))"

    def sha256(self, text: str) -> str:
        return f"sha2({text}, 256)"

    def hash_number(self, text: str) -> str:
        return _md5_number(text, HASH_DIGITS)

    def hash_in_order(self, text: str, order: str) -> str:
        return f"md5(listagg({text}, '') within group (order by {order}))"

    def row_digest(self, columns: Columns, *, ignores_nulls: bool = False) -> str:
        """A NULL never adds to the key here."""
        parts = (
            f"coalesce('{place}:' || {_key_text(quoted(name), kind)} || ',', '')"
            for place, (name, kind) in enumerate(columns.items())
        )
        return _md5_number(f"concat('', {', '.join(parts)})", DIGEST_BITS // 4)

    def exact_text(self, value: str, kind: ColumnType) -> str:
        match kind:
            case "binary":
                return f"lower(hex_encode({value}))"
            case "float":
                return exact_float(value, in_halves=True)
            case "date":
                return f"to_char({value}, 'YYYY-MM-DD')"
            case "timestamp":
                return f"rtrim(rtrim(to_char({value}, 'YYYY-MM-DD HH24:MI:SS.FF9'), '0'), '.')"
            case "timestamptz":
                in_utc = self.cast(_at_utc(value), "timestamp")
                return f"{self.exact_text(in_utc, 'timestamp')} || '+00'"
        return super().exact_text(value, kind)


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
        return ".".join(map(quoted, self))

    @property
    def parent(self) -> "Address":
        return Address(*self[:-1])

    @property
    def relation(self) -> Relation:
        return Relation(self[-2].lower(), self[-1].lower(), str(self.parent.parent).lower())


def information_schema(database: Address) -> str:
    return f"{database.sql}.information_schema" if database else "information_schema"


def quote(column: str) -> str:
    return quoted(stored_name(snowflake_column(column)))


def literal(text: str) -> str:
    """For the places that take no parameter."""
    return "'" + text.replace("\\", "\\\\").replace("'", "''").replace("\n", "\\n").replace("\r", "\\r") + "'"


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


def export_column(db: LoadingDialect, name: str, value: str, kind: str) -> ExportColumn:
    """Reads one of Snowflake's types as one that Delta and Spark have."""

    def as_text(sql: str) -> ExportColumn:
        return ExportColumn(name, sql, pa.string())

    if kind == "integer":  # Each is a NUMBER(38,0).
        wide = ExportColumn(name, value, arrow_type("decimal(38,0)"))
        return ExportColumn(name, value, pa.int64(), f"{value} not between {-(2**63)} and {2**63 - 1}", wide)
    if kind in ("timestamp", "timestamptz"):
        text = _key_text(_at_utc(value), "TIMESTAMP_TZ") if kind == "timestamptz" else _key_text(value, "TIMESTAMP_NTZ")
        return ExportColumn(
            name, value, arrow_type(kind), f"date_trunc('microsecond', {value}) <> {value}", as_text(text)
        )
    if kind in _EXPORTED_AS_THEY_ARE or decimal_size(kind):
        return ExportColumn(name, value, arrow_type(kind))
    if kind == "time":
        return as_text(f"rtrim(rtrim(to_char({value}, 'HH24:MI:SS.FF9'), '0'), '.')")
    if kind in ("geography", "geometry"):
        return as_text(f"st_asewkt({value})")
    if kind in ("json", "map", "vector"):
        return as_text(f"to_json(cast({value} as {'array' if kind == 'vector' else 'variant'}))")
    return as_text(db.cast(value, "text"))


def _at_utc(time: str) -> str:
    return f"convert_timezone('UTC', {time})"


def _md5_number(text: str, digits: int) -> str:
    return f"to_number(left(md5({text}), {digits}), '{'X' * digits}')"


def _key_text(column: str, kind: str) -> str:
    """A value that can be long, or hold a comma, stands as its own MD5."""
    if kind in _TIME_FORMATS:
        return f"to_char({_at_utc(column) if kind == 'TIMESTAMP_LTZ' else column}, '{_TIME_FORMATS[kind]}')"
    if kind == "FLOAT":
        return exact_float(column, in_halves=True)
    if kind in ("VARCHAR", "BINARY"):
        return f"md5({column})"
    if kind in ("GEOGRAPHY", "GEOMETRY"):
        return f"md5(st_asewkb({column}))"
    if kind in ("VARIANT", "OBJECT", "ARRAY", "MAP", "VECTOR"):
        value = f"cast({column} as {'array' if kind == 'VECTOR' else 'variant'})"
        # JSON leaves out a float's last digit, and does not tell a date from its text. The hash does.
        return f"md5(to_json({value})) || cast(hash({value}) as varchar)"
    return f"cast({column} as varchar)"


def count_tags(schema: Address) -> str:
    """Gives SQL for the number of a schema's tags, with those that it inherits."""
    references = f"{information_schema(schema.parent)}.tag_references({literal(schema.sql)}, 'schema')"
    return f"(select count(*) from table({references}))"
