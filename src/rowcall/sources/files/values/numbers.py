"""Numbers as people write them: `1,234.50`, `1.234,50`, `1 234`, `$5`, `(5)`. None is ever rounded."""

from collections.abc import Mapping
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from rowcall.core.column_types import ColumnType, decimal_size
from rowcall.sources.files.values.text import Ambiguous, first_true, holds_any, matches, where
from rowcall.warehouse.arrow_types import arrow_type

_SPACES = " \u00a0\u202f\u2009"
_CURRENCIES = "$€£¥₹"
_SIGNS = (
    (f"[{_SPACES}]*[{_CURRENCIES}][{_SPACES}]*", ""),
    ("^\u2212", "-"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^([\d.,].*)-$", r"-\1"),
    (r"^\+([\d.,])", r"\1"),
)
_POINT_FOR_THOUSANDS = r"-?[\d.]+\.\d{3}(?:,\d+|\.\d{3})"
_SAFE_DIGITS = 38  # Arrow's cast wraps around on longer numbers.


class MixedCurrencies(Ambiguous):
    pass


def _pattern(mark: str) -> str:
    groups = [",", "'", "\u2019", *_SPACES] if mark == "." else [r"\.", "'", "\u2019", *_SPACES]
    grouped = "|".join(rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+" for group in groups)
    lakh = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else ""
    return rf"-?(?:(?:\d+|{grouped}{lakh})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,3}})?"


_PATTERNS = {mark: _pattern(mark) for mark in ".,"}


def plain_numbers(text: pa.Array, kind: ColumnType) -> pa.Array | None:
    """The quick way, for a column in which every value is written as a program writes it."""
    if holds_any(text, b"xX" if kind == "integer" else b"" if kind == "float" else b"eE"):
        return None
    if decimal_size(kind) and (pc.max(pc.binary_length(text)).as_py() or 0) > _SAFE_DIGITS:
        return None
    try:
        numbers = text.cast(arrow_type(kind))
    except pa.ArrowInvalid:
        return None
    return None if kind == "float" and pc.any(pc.is_inf(numbers)).as_py() else numbers


def find_currency(column: str, text: pa.Array, known: str | None) -> str | None:
    """The one currency sign of a column. A number drops it, so amounts in two would be added up."""
    if not holds_any(text, b"$\xc2\xe2"):
        return known
    found = {sign: first_true(pc.match_substring(text, sign)) for sign in _CURRENCIES}
    places = sorted((index, sign) for sign, index in found.items() if index is not None)
    for index, sign in places:
        if sign != (known := known or sign):
            raise MixedCurrencies(
                f"amounts in both {known} and {sign}. Declare it as text, which keeps each sign", column, index
            )
    return known


def without_signs(text: pa.Array) -> pa.Array:
    """Leaves a leading minus, and no other sign or currency symbol."""
    if holds_any(text, b"$(+-\xc2\xe2"):
        for pattern, replacement in _SIGNS:
            text = pc.replace_substring_regex(text, pattern, replacement, max_replacements=1)
    return text


def find_decimal_mark(
    columns: Mapping[str, pa.Array], types: Mapping[str, ColumnType], *, comma_is_usual: bool
) -> str | None:
    """The mark that the values prove, as `1,5` does; None where they neither prove nor need one."""
    proofs = dict.fromkeys(".,", 0)
    doubt = None
    for name, text in columns.items():
        point, comma = (matches(text, _PATTERNS[mark]) for mark in ".,")
        proofs["."] += pc.and_not(point, comma).true_count
        proofs[","] += pc.and_not(comma, point).true_count
        # A program's 1.234 is in no doubt, unless commas are usual here or the column is whole.
        tail = r"[.,]\d{3}" if comma_is_usual else r"(?:,\d{3}|\.000)" if types[name] == "integer" else r",\d{3}"
        doubt = doubt or _first({name: text}, rf"-?[1-9]\d{{0,2}}{tail}")
    is_unsettled = bool(proofs["."]) == bool(proofs[","])
    # Where points are usual, one stray 1,5 must not turn every 1.234 into a thousand.
    is_stray = proofs[","] > proofs["."] and not comma_is_usual and not _first(columns, _POINT_FOR_THOUSANDS)
    if is_stray and (like_a_fraction := _first(columns, r"-?[1-9]\d{0,2}\.\d{3}")):
        doubt, is_unsettled = like_a_fraction, True
    if doubt and is_unsettled:
        raise Ambiguous(
            "a number such as 1,234 or 1.234, whose mark may set off thousands or decimals. "
            'Set `decimal_mark` to "." or ","',
            *doubt,
        )
    return max(proofs, key=lambda mark: proofs[mark]) if any(proofs.values()) else None


def _first(columns: Mapping[str, pa.Array], pattern: str) -> tuple[str, int] | None:
    """The column and the index of a value that matches."""
    found = ((name, first_true(matches(text, pattern))) for name, text in columns.items())
    return next(((name, index) for name, index in found if index is not None), None)


def spelled_numbers(text: pa.Array, kind: ColumnType, mark: str) -> pa.Array:
    """NULL where a value is no number, or does not fit the type exactly."""
    digits = where(matches(text, _PATTERNS[mark]), text)
    digits = pc.replace_substring(pc.replace_substring_regex(digits, rf"[^-+\deE{mark}]", ""), mark, ".")
    if kind == "float":
        numbers = digits.cast(pa.float64())
        words = where(matches(text, r"(?i)[-+]?(?:nan|inf|infinity)"), text).cast(pa.float64())
        return pc.coalesce(where(pc.is_finite(numbers), numbers), words)
    precision, scale = decimal_size(kind) or (19, 0)
    if kind != "integer":  # Excel shortens a long integer to 1.23457E+11, and its digits are gone.
        digits = _without_exponents(digits)
    fits = matches(digits, rf"-?0*\d{{0,{precision - scale}}}(?:\.\d{{0,{scale}}}0*)?")
    digits = pc.replace_substring_regex(where(fits, digits), r"^(-?)0*(\d*)(?:(\.\d*?)0*)?$", r"\10\2\3")
    numbers = digits.cast(pa.decimal128(precision, scale))
    if kind != "integer":
        return numbers
    in_range = pc.and_(pc.greater_equal(numbers, Decimal(-(2**63))), pc.less(numbers, Decimal(2**63)))
    return where(in_range, numbers).cast(pa.int64())


def _without_exponents(digits: pa.Array) -> pa.Array:
    has_exponent = matches(digits, ".*[eE].*")
    written_out = [format(Decimal(value), "f") for value in digits.filter(has_exponent).to_pylist()]
    return pc.replace_with_mask(digits, has_exponent, pa.array(written_out, pa.string()))
