"""The one digest by which rows, and whole tables, are known to be equal.

A warehouse's own `hash()` cannot show that: DuckDB's is the same for `20240113-0000000` and `20240118-0000005`. Here a
row becomes a key that no other row has, and its digest is the first 80 bits of that key's MD5. A table's checksum has
the sum of its rows' digests, so it does not depend on their order. Checksums are stored, so the recipe must stay.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from rowcall.core.digest import digest
from rowcall.core.names import quoted
from rowcall.warehouse.checksums import exact_float
from rowcall.warehouse.interface import Session

DIGEST_BITS = 80
"""The sum of any table's digests then fits a number of 38 digits."""

Columns = Mapping[str, str]
"""The warehouse's own types, by the names as they are stored. `Session.query_types` gives them."""

_IN_SORT_ORDER = "'asc nulls last'"
_TIME_FORMATS = {
    "DATE": "YYYY-MM-DD",
    "TIME": "HH24:MI:SS.FF9",
    "TIMESTAMP_NTZ": "YYYY-MM-DD HH24:MI:SS.FF9",
    "TIMESTAMP_TZ": "YYYY-MM-DD HH24:MI:SS.FF9TZH:TZM",
    "TIMESTAMP_LTZ": "YYYY-MM-DD HH24:MI:SS.FF9TZH:TZM",
}


@dataclass(frozen=True)
class Summary:
    columns: Columns
    count: int
    total: int
    """The sum of the rows' digests."""

    @property
    def checksum(self) -> str:
        return digest(list(self.columns.items()), self.count, self.total)


def summarise(db: Session, rows: str) -> Summary:
    """Reads every row of what follows FROM, once."""
    columns = db.query_types(rows)
    [(count, total)] = db.rows(f"select count(*), sum({row_digest(db, columns)}) from {rows}")
    return Summary(columns, count, int(total or 0))


def row_digest(db: Session, columns: Columns, *, ignores_nulls: bool = False) -> str:
    """SQL for a row's digest, as an integer.

    With `ignores_nulls`, a column that is added at the end changes no row's digest until the row has a value in it.
    """
    if db.dialect != "duckdb":
        digits = DIGEST_BITS // 4
        return f"to_number(left(md5({_snowflake_key(columns)}), {digits}), '{'X' * digits}')"
    key = row_key(columns)
    if ignores_nulls:
        parts = (
            f"case when {quoted(name)} is not null then '{place}:' || hex({row_key({name: kind})}) || ',' end"
            for place, (name, kind) in enumerate(columns.items())
        )
        key = f"concat({', '.join(parts)})"
    return f"cast(md5_number({key}) >> {128 - DIGEST_BITS} as hugeint)"


def row_key(columns: Columns) -> str:
    """DuckDB's SQL for a row's values as bytes. Two rows have the same key only if no reader can tell them apart.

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


def _snowflake_key(columns: Columns) -> str:
    parts = (
        f"coalesce('{place}:' || {_snowflake_text(quoted(name), kind)} || ',', '')"
        for place, (name, kind) in enumerate(columns.items())
    )
    return f"concat('', {', '.join(parts)})"


def _snowflake_text(column: str, kind: str) -> str:
    """A value that can be long, or hold a comma, stands as its own MD5."""
    if kind in _TIME_FORMATS:
        return f"to_char({column}, '{_TIME_FORMATS[kind]}')"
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
