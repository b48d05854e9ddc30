"""SQL that reads any table with only the types that Delta and Spark have, and without losing a digit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import pyarrow as pa

from rowcall.core.column_types import decimal_size
from rowcall.core.relation import Relation
from rowcall.warehouse.arrow_types import arrow_type
from rowcall.warehouse.duckdb import DuckDBSession
from rowcall.warehouse.interface import Session

UNFIT_FOR_A_NAME = re.compile(r"[\s,;{}()=]+")
"""Delta takes these in a column's name only with column mapping, which many readers lack."""

_PLAIN = ("text", "integer", "float", "boolean", "date", "timestamp", "timestamptz", "binary")
_WIDEST = "decimal(38,0)"
_OF_DUCKDB = {
    **dict.fromkeys(("tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint", "uinteger"), "integer"),
    **dict.fromkeys(("hugeint", "uhugeint"), _WIDEST),
    **dict.fromkeys(("float", "double"), "float"),
    **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms"), "timestamp"),
    "timestamp with time zone": "timestamptz",
    "ubigint": "decimal(20,0)",
    "boolean": "boolean",
    "date": "date",
    "blob": "binary",
}


@dataclass(frozen=True)
class ExportColumn:
    name: str
    """In lower case."""
    sql: str
    type: pa.DataType
    misfit: str | None = None
    """A condition on a value that `type` cannot hold. If a row meets it, the column is read as `wider`."""
    wider: "ExportColumn | None" = None

    @property
    def order(self) -> Literal["time", "number"] | None:
        """What rows can be sorted by in it."""
        if pa.types.is_timestamp(self.type) or pa.types.is_date(self.type):
            return "time"
        return "number" if self.type == pa.int64() else None


def export_columns(db: Session, table: Relation) -> list[ExportColumn]:
    """It reads the table, if the type of a column depends on its values."""
    if isinstance(db, DuckDBSession):
        columns = [_of_duckdb(db, name, kind) for name, kind in db.types(table)]
        db.limit_memory(len(columns))
    else:
        columns = [_of_snowflake(db, name, db.column(table, name), kind) for name, kind in db.columns(table).items()]
    if unsure := [column for column in columns if column.misfit]:
        counts = ", ".join(f"count(case when {column.misfit} then 1 end)" for column in unsure)
        misfits = dict(zip(unsure, db.rows(f"select {counts} from {db.name(table)}")[0], strict=True))
        columns = [column.wider if column.wider and misfits[column] else column for column in columns]
    return columns


def row_bytes(db: Session, columns: Sequence[ExportColumn]) -> list[str]:
    """A term for each column whose values vary in length."""
    of_text, of_bytes = ("strlen", "octet_length") if db.dialect == "duckdb" else ("length", "length")
    return [
        f"{of_bytes if column.type == pa.binary() else of_text}({_flat(db, column)})"
        for column in columns
        if column.type in (pa.string(), pa.binary()) or pa.types.is_nested(column.type)
    ]


def epoch_seconds(db: Session, column: ExportColumn) -> str:
    """NULL for an infinite time."""
    if db.dialect == "duckdb":
        return f"try(epoch_us({column.sql})) // 1000000"
    return f"cast(date_part(epoch_second, {column.sql}) as bigint)"


def _flat(db: Session, column: ExportColumn) -> str:
    return db.cast(column.sql, "text") if pa.types.is_nested(column.type) else column.sql


def _of_duckdb(db: Session, name: str, kind: Any) -> ExportColumn:
    value = db.quote(name)
    text = ExportColumn(name.lower(), db.cast(value, "text"), pa.string())
    if kind.id == "timestamp_ns":
        short = db.cast(value, "timestamp")
        misfit = f"cast({short} as timestamp_ns) <> {value}"
        return ExportColumn(text.name, short, arrow_type("timestamp"), misfit, text)
    if kind.id in ("hugeint", "uhugeint"):
        misfit = f"{value} is not null and {db.cast(value, _WIDEST, or_null=True)} is null"
        return ExportColumn(text.name, db.cast(value, _WIDEST), arrow_type(_WIDEST), misfit, text)
    if not (plain := _plain_type(db, kind)):
        return replace(text, sql=db.cast(db.cast(value, "json"), "text"))
    return ExportColumn(text.name, f"cast({value} as {plain[0]})", plain[1])


def _plain_type(db: Session, kind: Any) -> tuple[str, pa.DataType] | None:
    """As SQL and for Arrow. None if only JSON can hold it."""
    if kind.id in ("union", "variant"):
        return None
    if kind.id not in ("list", "array", "map", "struct"):
        ours = str(kind).lower() if kind.id == "decimal" else _OF_DUCKDB.get(kind.id, "text")
        return db.type_sql(ours), arrow_type(ours)
    children = kind.children[:1] if kind.id == "array" else kind.children
    parts = {name: plain for name, child in children if (plain := _plain_type(db, child))}
    if len(parts) < len(children) or any(UNFIT_FOR_A_NAME.search(name) or not name for name in parts):
        return None
    sql, arrow = zip(*parts.values(), strict=True)
    if kind.id == "map":
        return f"map({', '.join(sql)})", pa.map_(*arrow)
    if kind.id == "struct":
        fields = ", ".join(f"{db.quote(name)} {each}" for name, each in zip(parts, sql, strict=True))
        return f"struct({fields})", pa.struct(zip(parts, arrow, strict=True))
    return f"{sql[0]}[]", pa.list_(arrow[0])


def _of_snowflake(db: Session, name: str, value: str, kind: str) -> ExportColumn:
    def as_text(sql: str) -> ExportColumn:
        return ExportColumn(name, sql, pa.string())

    if kind == "integer":  # Each is a NUMBER(38,0).
        wide = ExportColumn(name, value, arrow_type(_WIDEST))
        return ExportColumn(name, value, pa.int64(), f"{value} not between {-(2**63)} and {2**63 - 1}", wide)
    if kind in ("timestamp", "timestamptz"):
        text = f"to_char({value}, 'YYYY-MM-DD HH24:MI:SS.FF9{'TZH:TZM' if kind == 'timestamptz' else ''}')"
        return ExportColumn(
            name, value, arrow_type(kind), f"date_trunc('microsecond', {value}) <> {value}", as_text(text)
        )
    if kind in _PLAIN or decimal_size(kind):
        return ExportColumn(name, value, arrow_type(kind))
    if kind == "time":
        return as_text(f"rtrim(rtrim(to_char({value}, 'HH24:MI:SS.FF9'), '0'), '.')")
    if kind in ("geography", "geometry"):
        return as_text(f"st_asewkt({value})")
    if kind in ("json", "map", "vector"):
        return as_text(f"to_json(cast({value} as {'array' if kind == 'vector' else 'variant'}))")
    return as_text(db.cast(value, "text"))
