"""Proposes a type for a column of text: one that the loader's own casts accept for every value, losing nothing."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from rowcall.config.files import FileTable
from rowcall.core.column_types import MAX_PRECISION, ColumnType, is_number
from rowcall.sources.files.column_names import ColumnNames
from rowcall.sources.files.formats.block import Reading
from rowcall.sources.files.values.cast import Caster
from rowcall.sources.files.values.numbers import MixedCurrencies
from rowcall.sources.files.values.text import Ambiguous
from rowcall.warehouse.local import LocalSession

# What every value must look like, before the casts are asked.
_NUMBER = r"[-(]?[$€£¥₹]? ?-?(0|[1-9][\d,.']*|0?[.,]\d+)([eE][-+]?\d+)? ?[€]?\)?"
_CANDIDATES = {
    "boolean": r"(?i)true|false|yes|no",
    "integer": r"-?(0|[1-9]\d*|[1-9]\d{0,2}([,.']\d{3})+)",
    "decimal(18,2)": _NUMBER,
    "decimal(18,4)": _NUMBER,
    "decimal(18,6)": _NUMBER,
    "float": _NUMBER,
    "date": r"[^:]*\d[^:]*[-/. ][^:]*",
    "timestamp": r".*\d.*[-/. ].*",
    "json": r"(?s)[\[{].*",
}
_DIGITS = r"trim(regexp_replace(regexp_replace({}, '[eE].*', ''), '\D', '', 'g'), '0')"
# A float holds any 15 digits, and those that were printed from a float. Among large numbers, that is mostly luck.
_TOO_LONG_FOR_A_FLOAT = (
    f"regexp_matches(v, '^-?[0-9]{{16}}|[eE]-?[3-9][0-9][0-9]') or (length({_DIGITS.format('v')}) > 15 and"
    f" (regexp_matches(v, '^-?[0-9]{{8}}') or {_DIGITS.format('v')} is distinct from "
    f"{_DIGITS.format('try_cast(v as double)::varchar')}))"
)
# Codes that only look like numbers.
_NOT_NUMBERS = ("zip", "postcode", "postal", "phone", "fax", "mobile", "isbn", "version", "ip")


@dataclass(frozen=True)
class Typed:
    type: ColumnType = "text"
    settings: dict[str, str] = field(default_factory=dict)
    """What the values prove about their spelling. A later file may be too small to prove it again."""
    doubt: str | None = None


def propose_type(db: LocalSession, relation: str, column: str, given: Mapping[str, Any]) -> Typed:
    """`given` are the settings of spelling that the user has stated."""
    db.execute(
        f"create or replace temp table distinct_values as select distinct trim({db.quote(column)}) as v"
        f" from {relation} where trim({db.quote(column)}) <> ''"
    )

    def any_value(condition: str, *parameters: str) -> bool:
        return bool(db.value(f"select 1 from distinct_values where {condition} limit 1", parameters))

    if not any_value("true"):
        return Typed()
    for kind, shape in _CANDIDATES.items():
        if is_number(kind) and kind != "integer" and "id" in column.split("_"):  # As numbers, 1.10 and 1.1 are one id.
            continue
        if any_value("not regexp_full_match(v, ?)", shape) or (is_number(kind) and _is_code(column)):
            continue
        if kind == "float" and any_value(_TOO_LONG_FOR_A_FLOAT):
            scale = db.value(r"select max(length(regexp_extract(v, '[.,](\d+)\D*$', 1))) from distinct_values")
            if not 0 < scale < MAX_PRECISION:  # Whole numbers of this length are ids.
                continue
            kind = f"decimal({MAX_PRECISION},{scale})"
        table = FileTable.model_validate({"files": "*", "columns": {"v": kind}, **given})
        caster = Caster(Reading(table, ColumnNames(table)))
        try:
            with closing(db.stream("from distinct_values")) as batches:  # type: ignore[type-var]
                if any(caster.cast({"v": batch["v"].cast(pa.string())})[1] for batch in batches):
                    continue
        except Ambiguous as doubt:
            if "two-digit" in str(doubt) and any_value("regexp_full_match(v, ?)", r"\d+\.\d\.\d+"):
                return Typed()  # A version, such as 1.2.10
            if isinstance(doubt, MixedCurrencies):
                return Typed(doubt="it holds amounts in several currencies, and a number would lose their signs")
            return Typed(doubt=f"it holds {doubt}, and declare its type")
        if kind == "timestamp" and any_value("regexp_matches(v, ?)", r":\d\d[.,]\d{6}\d*[1-9]"):
            return Typed(doubt="its times are finer than the microseconds of a `timestamp`")
        settings = {"date_order": caster.date_order} if caster.date_order else {}
        if caster.decimal_mark and (caster.decimal_mark == "," or any_value("contains(v, ',')")):
            settings["decimal_mark"] = caster.decimal_mark
        return Typed(kind, settings)
    return Typed()


def _is_code(column: str) -> bool:
    return any(word in _NOT_NUMBERS or word.removesuffix("code") in _NOT_NUMBERS for word in column.split("_"))
