"""SQL that reads any table with only the types that Delta and Spark have, and without losing a digit."""

import re
from collections.abc import Sequence

import pyarrow as pa

from rowcall.core.relation import Relation
from rowcall.warehouse.interface import ExportColumn, Loading

UNFIT_FOR_A_NAME = re.compile(r"[\s,;{}()=]+")
"""Delta takes these in a column's name only with column mapping, which many readers lack."""


def export_columns(db: Loading, table: Relation) -> list[ExportColumn]:
    """It reads the table, if the type of a column depends on its values."""
    columns = db.export_columns(table)
    if unsure := [column for column in columns if column.misfit]:
        counts = ", ".join(f"count(case when {column.misfit} then 1 end)" for column in unsure)
        misfits = dict(zip(unsure, db.rows(f"select {counts} from {db.name(table)}")[0], strict=True))
        columns = [column.wider if column.wider and misfits[column] else column for column in columns]
    return columns


def row_bytes(db: Loading, columns: Sequence[ExportColumn]) -> list[str]:
    """Gives SQL for the length of each column whose values vary in it."""
    return [
        db.length(_flat(db, column), is_binary=column.type == pa.binary())
        for column in columns
        if column.type in (pa.string(), pa.binary()) or pa.types.is_nested(column.type)
    ]


def _flat(db: Loading, column: ExportColumn) -> str:
    return db.cast(column.sql, "text") if pa.types.is_nested(column.type) else column.sql
