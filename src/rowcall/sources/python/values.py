"""Turns a column of Python values into Arrow, in the narrowest type that holds every value exactly."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from types import NoneType
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from rowcall.core.column_types import MAX_PRECISION
from rowcall.raw.masking.masker import plain_text
from rowcall.warehouse.arrow_types import JSON

EXACT_IN_FLOAT = 2**53
_WHOLE_DIGITS = 20
"""A decimal gets room for so many, so that a larger value seldom changes its column's type."""
_PLAIN = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), date: pa.date32()}
_PLAIN |= {datetime: pa.timestamp("us"), bytes: pa.binary()}
_KNOWN = {*_PLAIN, time, Decimal, dict, list, NoneType}
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class Unstorable(Exception):
    """No column can hold a value. The argument names its type."""


def as_array(values: list[Any], *, is_json: bool = False) -> pa.Array:
    """NaN becomes NULL, and a time with a zone becomes UTC. Values of several types become text."""
    if not (kinds := set(map(type, values))) <= _KNOWN or (float in kinds and len(kinds - {NoneType, int}) > 1):
        kinds = set(map(type, values := list(map(_native, values))))
    kinds.discard(NoneType)
    if not kinds:
        return pa.nulls(len(values))
    if is_json or kinds <= {dict, list}:
        return pa.array([None if value is None else _json(value) for value in values], pa.string()).cast(JSON)
    with suppress(OverflowError, UnicodeEncodeError, pa.ArrowInvalid):
        if kinds <= {int, float} and float in kinds:  # Arrow refuses an integer that a float cannot hold.
            numbers = pa.array(values, pa.float64())
            return pc.if_else(pc.is_nan(numbers), None, numbers)
        if len(kinds) == 1 and (kind := _PLAIN.get(next(iter(kinds)))):
            return pa.array(values, kind)
        if kinds == {time} and not any(value and value.tzinfo for value in values):
            return pa.array(values, pa.time64("us"))
    if kinds <= {int, Decimal} and (decimals := _decimals(values)) is not None:
        return decimals
    return pa.array([_text(_native(value)) for value in values], pa.string())


def _decimals(values: list[Any]) -> pa.Array | None:
    numbers = [None if value is None else Decimal(value) for value in values]
    if not all(number is None or number.is_finite() for number in numbers):
        return None
    given = [number for number in numbers if number is not None]
    scale = max(0, *(-int(number.as_tuple().exponent) for number in given))
    whole = max(0, *(number.adjusted() + 1 for number in given))
    if whole + scale > MAX_PRECISION:
        return None
    return pa.array(numbers, pa.decimal128(min(max(whole, _WHOLE_DIGITS) + scale, MAX_PRECISION), scale))


def _native(value: Any) -> Any:
    """Gives the value as one of Python's own types."""
    kind = type(value)
    if kind in _KNOWN:
        return None if kind is float and value != value else value
    if kind.__name__ in ("NaTType", "NAType"):
        return None
    if kind.__module__ == "numpy":
        return _native((value.astype("datetime64[us]") if kind.__name__ == "datetime64" else value).tolist())
    if isinstance(value, datetime):
        return datetime.fromisoformat(value.isoformat())
    if isinstance(value, date | time):
        return (date if isinstance(value, date) else time).fromisoformat(value.isoformat())
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    try:  # An enum, a UUID, a tuple, a dataclass and the like.
        plain = msgspec.to_builtins(value, builtin_types=(datetime, date, time, Decimal))
        return list(plain) if isinstance(plain, tuple) else plain
    except TypeError:
        for base in (str, int, float, Decimal, list):
            if isinstance(value, base):
                return _native(base(value))
        raise Unstorable(kind.__name__) from None


_ENCODER = msgspec.json.Encoder(enc_hook=_native, decimal_format="number")


def _json(value: Any) -> str:
    try:
        return _ENCODER.encode(value).decode()
    except UnicodeEncodeError:
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
        return _LONE_SURROGATE.sub(lambda found: f"\\\\u{ord(found[0]):04x}", text)
    except (TypeError, ValueError, RecursionError):
        raise Unstorable(f"{type(value).__name__} that cannot be written as JSON") from None


def _text(value: Any) -> str | None:
    """Half of a surrogate pair, as a text that was cut inside an emoji has, is spelled out."""
    if value is None:
        return None
    text = _json(value) if isinstance(value, dict | list) else plain_text(value)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
