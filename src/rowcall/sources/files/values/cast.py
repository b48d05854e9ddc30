"""Casts the declared columns of one file, block by block."""

import pyarrow as pa
import pyarrow.compute as pc

from rowcall.core.column_types import ColumnType, is_number
from rowcall.sources.files.formats.block import Reading
from rowcall.sources.files.values import dates, numbers
from rowcall.sources.files.values.text import holds_any, matches, where
from rowcall.warehouse.arrow_types import JSON, arrow_type
from rowcall.warehouse.local import compute

_TRUE = pa.array(["true", "t", "yes", "y", "1", "on"])
_FALSE = pa.array(["false", "f", "no", "n", "0", "off"])
Columns = dict[str, pa.Array]


class Caster:
    """What one value proves about a file's decimal mark or date order holds for the rest of that file."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._types = reading.settings.columns
        self.decimal_mark: str | None = reading.settings.decimal_mark
        self.date_order: str | None = reading.settings.date_order
        self._currencies: dict[str, str] = {}
        self._null_values = reading.settings.null_values

    def cast(self, columns: Columns) -> tuple[Columns, Columns]:
        """The columns, typed; and for each that has bad values, a mask of them."""
        typed = dict(columns)
        text: Columns = {}
        failed: Columns = {}
        for name, kind in self._types.items():
            if name in columns and columns[name].type != arrow_type(kind):
                typed[name] = text[name] = _as_text(columns[name])
                if text[name].null_count > columns[name].null_count:
                    failed[name] = pc.and_(pc.is_valid(columns[name]), pc.is_null(text[name]))
        text = {name: values for name, values in text.items() if self._types[name] != "text"}
        quick = self._quick(text, columns)
        rest = {name: self._trimmed(values) for name, values in text.items() if name not in quick}
        typed |= quick | self._spelled(rest)
        for name, values in rest.items():
            if typed[name].null_count > values.null_count:
                failed[name] = pc.and_(
                    pc.is_valid(columns[name] if name in failed else values), pc.is_null(typed[name])
                )
        return typed, failed

    def _quick(self, text: Columns, given: Columns) -> Columns:
        """The columns that a program wrote, which Arrow can cast as they are."""
        if self._null_values:
            text = {name: self._trimmed(values) for name, values in text.items()}
        cast = {name: _plain(values, self._types[name]) for name, values in text.items()}
        quick = {name: values for name, values in cast.items() if values is not None}
        if self.decimal_mark == ".":
            return quick
        written = [name for name in text if is_number(self._types[name]) and given[name].type == pa.string()]
        with_points = [name for name in written if name in quick and holds_any(text[name], b".")]
        if self.decimal_mark is None and self._reading.delimiter != ";" and all(name in quick for name in written):
            self.decimal_mark = "." if with_points else None
            return quick
        return {name: values for name, values in quick.items() if name not in with_points}

    def _trimmed(self, text: pa.Array) -> pa.Array:
        trimmed = pc.utf8_trim_whitespace(text)
        return where(pc.invert(pc.is_in(trimmed, pa.array(["", *self._null_values]))), trimmed)

    def _spelled(self, text: Columns) -> Columns:
        types = self._types
        for name, values in text.items():
            if is_number(types[name]) and (sign := numbers.find_currency(name, values, self._currencies.get(name))):
                self._currencies[name] = sign
        unsigned = {name: numbers.without_signs(values) for name, values in text.items() if is_number(types[name])}
        if self.decimal_mark is None:
            self.decimal_mark = numbers.find_decimal_mark(
                unsigned, types, comma_is_usual=self._reading.delimiter == ";"
            )
        parts = {name: dates.split_dates(v) for name, v in text.items() if types[name] in ("date", "timestamp")}
        if not self._reading.settings.date_order:
            self.date_order = dates.find_date_order(parts, self.date_order)
        return {
            **{name: numbers.spelled_numbers(v, types[name], self.decimal_mark or ".") for name, v in unsigned.items()},
            **{name: dates.spelled_dates(v, types[name], self.date_order) for name, v in parts.items()},
            **{name: _booleans(v) for name, v in text.items() if types[name] == "boolean"},
            **{name: _json(v) for name, v in text.items() if types[name] == "json"},
        }


def explain(name: str, kind: ColumnType, given: pa.Array, failed: pa.Array) -> Columns:
    """The reasons why a column's values failed, the most telling first, each with a mask. No reason quotes a value."""
    reason = f"{name}: not a valid {kind}"
    hints = {"a word for no value, which `null_values` can name": r"(?i)\s*(?:n/?a|#n/a|nan|null|none|nil|\\N|-)\s*"}
    if kind in ("date", "timestamp"):
        hints["a plain number; format the column as a date"] = r"\d+(?:\.\d+)?"
    text = where(failed, _as_text(given))
    return {f"{reason} but {hint}": matches(text, pattern) for hint, pattern in hints.items()} | {reason: failed}


def flags(values: pa.Array) -> tuple[pa.Array, pa.Array]:
    """True or NULL; and a mask of the values that are no boolean."""
    text = pc.utf8_trim_whitespace(_as_text(values))
    read = _booleans(text)
    return where(read, read), pc.fill_null(pc.and_(pc.is_null(read), pc.not_equal(text, "")), False)


def _as_text(values: pa.Array) -> pa.Array:
    """NULL for bytes that are not UTF-8."""
    if pa.types.is_string(values.type):
        return values
    if values.type == pa.binary():
        return compute("try(decode(v))", v=values).cast(pa.string())
    return values.storage if values.type == JSON else values.cast(pa.string())


def _plain(text: pa.Array, kind: ColumnType) -> pa.Array | None:
    if is_number(kind):
        return numbers.plain_numbers(text, kind)
    return dates.plain_dates(text, kind) if kind in ("date", "timestamp") else None


def _booleans(text: pa.Array) -> pa.Array:
    words = pc.ascii_lower(text)
    is_true = pc.is_in(words, _TRUE)
    return where(pc.or_(is_true, pc.is_in(words, _FALSE)), is_true)


def _json(text: pa.Array) -> pa.Array:
    return where(compute("json_valid(v)", v=text), text).cast(JSON)
