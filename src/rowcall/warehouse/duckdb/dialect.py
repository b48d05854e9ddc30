"""Types and functions, as DuckDB spells them."""

import re

from rowcall.core.column_types import ColumnType
from rowcall.core.names import quoted
from rowcall.warehouse.dialect import DIGEST_BITS, HASH_DIGITS, Columns, LoadingDialect, exact_float

_SQL_TYPES = {"text": "VARCHAR", "integer": "BIGINT", "float": "DOUBLE", "binary": "BLOB"}
_COLUMN_TYPES = {sql: ours for ours, sql in _SQL_TYPES.items()} | {"TIMESTAMP WITH TIME ZONE": "timestamptz"}
_IN_SORT_ORDER = "'asc nulls last'"


class DuckDBDialect(LoadingDialect):
    dialect = "duckdb"

    def quote(self, name: str) -> str:
        return quoted(name)

    def literal(self, text: str) -> str:
        return literal(text)

    def type_sql(self, column_type: ColumnType) -> str:
        return _SQL_TYPES.get(column_type, column_type.upper())

    def cast(self, expression: str, column_type: ColumnType, *, or_null: bool = False) -> str:
        return f"{'try_cast' if or_null else 'cast'}({expression} as {self.type_sql(column_type)})"

    def cast_leniently(self, expression: str, sql_type: str) -> str:
        return f"try_cast({expression} as {sql_type})"

    def uncollated(self, text: str) -> str:
        return f"decode(encode({text}))"

    def add_microseconds(self, time: str, count: str) -> str:
        return f"make_timestamp(epoch_us({time}) + {count})"

    def epoch_seconds(self, time: str) -> str:
        return f"try(epoch_us({time})) // 1000000"

    def length(self, value: str, *, is_binary: bool) -> str:
        return f"{'octet_length' if is_binary else 'strlen'}({value})"

    def byte_length(self, text: str) -> str:
        return f"strlen({text})"

    def json_text(self, document: str, name: str) -> str:
        return f"json_extract_string({document}, '$.{name}')"

    def vector(self, numbers: str, dimensions: int) -> str:
        return f"cast({numbers} as float[{dimensions}])"

    def sha256(self, text: str) -> str:
        return f"sha256({text})"

    def hash_number(self, text: str) -> str:
        return f"cast('0x' || left(md5({text}), {HASH_DIGITS}) as bigint)"

    def hash_in_order(self, text: str, order: str) -> str:
        return f"md5(string_agg({text}, '' order by {order}))"

    def row_digest(self, columns: Columns, *, ignores_nulls: bool = False) -> str:
        key = row_key(columns)
        if ignores_nulls:
            parts = (
                f"case when {quoted(name)} is not null then '{place}:' || hex({row_key({name: kind})}) || ',' end"
                for place, (name, kind) in enumerate(columns.items())
            )
            key = f"concat({', '.join(parts)})"
        return f"cast(md5_number({key}) >> {128 - DIGEST_BITS} as hugeint)"

    def exact_text(self, value: str, kind: ColumnType) -> str:
        match kind:
            case "binary":
                return f"lower(hex({value}))"
            case "float":
                return exact_float(value)
            case "timestamptz":  # A cast would go through ICU, which takes ten times as long.
                in_utc = f"cast(make_timestamp(epoch_us({value})) as varchar) || '+00'"
                return f"case when isfinite({value}) then {in_utc} else cast({value} as varchar) end"
        return super().exact_text(value, kind)


def column_type(sql_type: str) -> ColumnType:
    return _COLUMN_TYPES.get(sql_type, sql_type.lower())


def literal(value: object) -> str:
    """SQL for a value's text, for the places that take no parameter."""
    return "'" + str(value).replace("'", "''") + "'"


def row_key(columns: Columns) -> str:
    """SQL for a row's values as bytes. Two rows have the same key only if no reader can tell them apart.

    So it also tells apart what `=` takes as equal: 'a' and 'A' under a collation, a month and 30 days, 0.0 and -0.0.
    """
    values = []
    for name, kind in columns.items():
        values.append(column := quoted(name))
        if kind in ("FLOAT", "DOUBLE"):  # A sort key drops the sign of a zero.
            values.append(f"{column} = 0 and signbit({column})")
        elif re.search(r"\b(FLOAT|DOUBLE)\b", kind) and "TIME ZONE" not in kind:  # A zone's text varies by session.
            values.append(f"{column}::varchar")
    values.append("''")  # A short key of fixed length would be an integer.
    return f"create_sort_key({', '.join(f'{value}, {_IN_SORT_ORDER}' for value in values)})"
