"""Reads each of DuckDB's types as one that Delta and Spark have."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from rowcall.warehouse.arrow_types import arrow_type
from rowcall.warehouse.dialect import Dialect
from rowcall.warehouse.export import UNFIT_FOR_A_NAME
from rowcall.warehouse.interface import ExportColumn

_WIDEST = "decimal(38,0)"
_EXPORTED_AS = {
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


def export_column(db: Dialect, name: str, kind: Any) -> ExportColumn:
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


def _plain_type(db: Dialect, kind: Any) -> tuple[str, pa.DataType] | None:
    """Gives the exported type as SQL and for Arrow, or None if only JSON can hold the values."""
    if kind.id in ("union", "variant"):
        return None
    if kind.id not in ("list", "array", "map", "struct"):
        ours = str(kind).lower() if kind.id == "decimal" else _EXPORTED_AS.get(kind.id, "text")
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
