"""Types and functions, as Databricks spells them."""

import re

from rowcall.core.column_types import ColumnType
from rowcall.warehouse.dialect import DIGEST_BITS, Columns, Dialect

_SQL_TYPES = {
    "text": "STRING",
    "integer": "BIGINT",
    "float": "DOUBLE",
    "timestamp": "TIMESTAMP_NTZ",
    "timestamptz": "TIMESTAMP_LTZ",
}
_LANDS_AS = {"json": "STRING", "time": "STRING", "float[1]": "ARRAY<DOUBLE>"}
_COLUMN_TYPES = {sql: ours for ours, sql in _SQL_TYPES.items()} | {"VARIANT": "json", "FLOAT": "float"}
_NESTED = ("ARRAY", "MAP", "STRUCT", "VARIANT")
_EVERY_DIGIT = (
    "map('ignoreNullFields', 'false', 'timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSSXXX',"
    " 'timestampNTZFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS')"
)


class DatabricksDialect(Dialect):
    dialect, quote_mark = "databricks", "`"

    def quote(self, name: str) -> str:
        return self.identifier(name)

    def literal(self, text: str) -> str:
        """Databricks would replace `${name}` even within a literal, so that is written as two."""
        return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("${", "$' '{") + "'"

    def type_sql(self, column_type: ColumnType) -> str:
        return (_SQL_TYPES | _LANDS_AS).get(column_type, column_type.upper())

    def cast(self, expression: str, column_type: ColumnType, *, or_null: bool = False) -> str:
        return f"{'try_cast' if or_null else 'cast'}({expression} as {self.type_sql(column_type)})"

    def cast_leniently(self, expression: str, sql_type: str) -> str:
        return f"try_cast({expression} as {sql_type})"

    def as_text(self, expression: str, column_type: ColumnType) -> str:
        if column_type == "timestamptz":
            return f"concat({self.cast(_utc(expression), 'text')}, '+00')"
        return f"hex({expression})" if column_type == "binary" else self.cast(expression, "text")

    def from_text(self, text: str, column_type: ColumnType) -> str:
        return f"unhex({text})" if column_type == "binary" else self.cast(text, column_type)

    def in_utc(self, time: str) -> str:
        return _utc(time)

    def without_ending(self, text: str, character: str) -> str:
        return f"trim(trailing {self.literal(character)} from {text})"

    def update_from(self, table: str, assignment: str, rows: str, condition: str) -> str:
        source = f"(select distinct * from ({rows}) as given)"
        return f"merge into {table} as t using {source} as n on {condition} when matched then update set {assignment}"

    def uncollated(self, text: str) -> str:
        return f"cast(cast({text} as binary) as string)"

    def add_microseconds(self, time: str, count: str) -> str:
        return f"timestampadd(microsecond, {count}, {time})"

    def row_digest(self, columns: Columns, *, ignores_nulls: bool = False) -> str:
        """In the key, each value's text follows its length. `conv` takes 64 bits, so the digest is read in halves."""
        assert not ignores_nulls, "Only the landing exports tables."
        texts = (self._exact(self.identifier(name), kind) for name, kind in columns.items())
        parts = [f"coalesce(concat(cast(length({text}) as string), ':', {text}), '-')" for text in texts]
        md5, digits = f"md5(concat({', '.join([*parts, repr('')])}))", DIGEST_BITS // 8
        upper, lower = (f"cast(conv(substr({md5}, {at}, {digits}), 16, 10) as decimal(13,0))" for at in (1, digits + 1))
        return f"({upper} * {16**digits} + {lower})"

    def _exact(self, value: str, kind: str) -> str:
        """SQL for a text that no other value of the type has. Only NULL gives NULL."""
        if kind.upper().startswith(_NESTED):
            return f"to_json(named_struct('v', {value}), {_EVERY_DIGIT})"
        if kind == "BINARY" or "COLLATE" in kind:
            return f"hex({value})"
        return self.cast(f"unix_micros({value})" if kind == "TIMESTAMP_LTZ" else value, "text")


def stored_type(described: str) -> str:
    """Spells a type that DESCRIBE gives so that no other warehouse means another by it."""
    kind = described if described.upper().startswith(_NESTED[:3]) else described.upper()
    return {"TIMESTAMP": "TIMESTAMP_LTZ", "INT": "INTEGER"}.get(kind, kind)


def column_type(sql_type: str) -> ColumnType:
    """Takes a `stored_type`. All that is nested counts as JSON, which may hold any text."""
    if re.fullmatch(r"(TINY|SMALL)INT|INTEGER", sql_type):
        return "integer"
    if sql_type.startswith(("STRING", "VARCHAR", "CHAR")):
        return "text"
    return "json" if sql_type.upper().startswith(_NESTED) else _COLUMN_TYPES.get(sql_type, sql_type.lower())


def _utc(time: str) -> str:
    return f"convert_timezone(current_timezone(), 'UTC', cast({time} as timestamp_ntz))"
