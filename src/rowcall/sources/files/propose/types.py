"""Proposes a type for a column of text: one that the loader's own casts accept for every value, losing nothing."""

from dataclasses import dataclass, field

import pyarrow as pa

from rowcall.config.files import FileTable
from rowcall.core.column_types import ColumnType, is_number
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
# Codes that only look like numbers.
_NOT_NUMBERS = ("zip", "postcode", "postal", "phone", "fax", "mobile", "isbn", "version", "ip")


@dataclass(frozen=True)
class Typed:
    type: ColumnType = "text"
    settings: dict[str, str] = field(default_factory=dict)
    """What the values prove about their spelling. A later file may be too small to prove it again."""
    doubt: str | None = None


def propose_type(db: LocalSession, relation: str, column: str) -> Typed:
    db.execute(
        f"create or replace temp table distinct_values as select distinct trim({db.quote(column)}) as v"
        f" from {relation} where trim({db.quote(column)}) <> ''"
    )

    def any_value(condition: str, *parameters: str) -> bool:
        return bool(db.value(f"select 1 from distinct_values where {condition} limit 1", parameters))

    if not any_value("true"):
        return Typed()
    for kind, shape in _CANDIDATES.items():
        if any_value("not regexp_full_match(v, ?)", shape) or (is_number(kind) and _is_code(column)):
            continue
        # A float would lose the digits of a long number, and a column of them holds ids.
        if kind == "float" and any_value(r"regexp_matches(v, '^-?\d{16}') or length(v) > 24"):
            continue
        table = FileTable(files="*", columns={"v": kind})
        caster = Caster(Reading(table, ColumnNames(table)))
        try:
            if any(caster.cast({"v": batch["v"].cast(pa.string())})[1] for batch in db.stream("from distinct_values")):
                continue
        except Ambiguous as doubt:
            if "two-digit" in str(doubt) and any_value(r"regexp_full_match(v, '\d+\.\d\.\d+')"):
                return Typed()  # A version, such as 1.2.10
            if isinstance(doubt, MixedCurrencies):
                return Typed(doubt="it holds amounts in several currencies, and a number would lose their signs")
            return Typed(doubt=f"it holds {doubt}, and declare its type")
        settings = {"date_order": caster.date_order} if caster.date_order else {}
        if caster.decimal_mark and (caster.decimal_mark == "," or any_value("contains(v, ',')")):
            settings["decimal_mark"] = caster.decimal_mark
        return Typed(kind, settings)
    return Typed()


def _is_code(column: str) -> bool:
    return any(word in _NOT_NUMBERS or word.removesuffix("code") in _NOT_NUMBERS for word in column.split("_"))
