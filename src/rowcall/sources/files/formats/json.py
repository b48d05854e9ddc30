"""JSON objects as rows. Values keep their spelling, so no number loses a digit."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, chain
from operator import methodcaller

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from rowcall.sources.files.formats.block import (
    BLOCK_CELLS,
    MAX_NESTING,
    BadRow,
    Block,
    CellCount,
    Reading,
    Refused,
    bad_rows,
    check_lengths,
    check_width,
    numbered,
)
from rowcall.sources.files.formats.json_records import TOO_DEEP, LongRecord, split_records
from rowcall.sources.files.formats.json_wrappers import check_not_wrapped, note_other_lists
from rowcall.sources.files.formats.streams import utf8_chunks

_NULL = msgspec.Raw(b"null")
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ALL_BUT_BRACKETS = re.compile(rb'"(?:[^"\\]|\\.)*"?|[^][{}"]+', re.DOTALL)
_SPARSE = 4
"""Objects are sparse if they have less than this fraction of all their keys."""
Object = dict[str, msgspec.Raw]


def read_json(stream: Iterator[bytes], reading: Reading, *, has_lines: bool) -> Iterator[Block]:
    chunks = utf8_chunks(stream, reading.settings.encoding)
    start = next(chunks, b"")
    may_be_wrapped = reading.settings.records is None and not start.lstrip().startswith(b"[")
    objects = _Objects(reading)
    try:
        key, look_at = reading.settings.records, partial(note_other_lists, reading=reading)
        for first, records in split_records(chain([start], chunks), key, look_at, has_lines=has_lines):
            if may_be_wrapped and first == 1:
                is_alone = not has_lines and sum(map(bool, records)) == 1
                check_not_wrapped(records, reading, is_alone=is_alone)
            yield from objects.blocks(first, records)
    except LongRecord as error:
        if may_be_wrapped:
            check_not_wrapped([error.record], reading, is_alone=True)
            raise Refused(f"{error} If it holds the rows, set `records` to their key.") from None
        raise


class _Objects:
    """The objects of one file."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._cells = reading, CellCount()
        self._names: dict[str, str] = {}

    def blocks(self, first: int, records: list[bytes]) -> Iterator[Block]:
        text = pa.array(records, pa.binary()).cast(pa.string())
        lines = numbered(first, len(records))
        _check_limits(text, first)
        bad: list[BadRow] = []
        try:
            objects = list(map(_OBJECT.decode, records))
        except msgspec.DecodeError:
            filled = pc.indices_nonzero(pc.not_equal(pc.ascii_trim_whitespace(text), "")).to_pylist()
            decoded = {i: row for i in filled if (row := _try(records[i], first + i, bad)) is not None}
            objects, kept = list(decoded.values()), pa.array(decoded, pa.int64())
            self._reading.lines_skipped += len(records) - len(filled)
            text, lines = text.take(kept), lines.take(kept)
        keys = list(dict.fromkeys(chain.from_iterable(objects)))
        if not self._names.keys() >= set(keys):
            every = list(dict.fromkeys([*self._names, *keys]))
            check_width(len(every))
            self._names = dict(zip(every, self._reading.names.of_keys(every), strict=True))
        values = sum(map(len, objects))
        self._cells.add(len(objects), values, len(self._names))
        read = self._sparse if values * _SPARSE < len(objects) * len(keys) else self._dense
        step = max(BLOCK_CELLS // (len(keys) or 1), 1)
        for start in range(0, len(objects) or 1, step):
            part = slice(start, start + step)
            columns = pa.table(dict(zip(map(self._names.get, keys), read(objects[part], keys), strict=True)))
            yield Block(columns, lines[part], text[part].take, bad_rows([] if start else bad))

    def _is_json(self, key: str) -> bool:
        return self._reading.settings.columns.get(self._names[key]) == "json"

    def _dense(self, objects: Sequence[Object], keys: Sequence[str]) -> Iterator[pa.Array]:
        for key in keys:
            yield _column(list(map(methodcaller("get", key, _NULL), objects)), self._is_json(key))

    def _sparse(self, objects: Sequence[Object], keys: Sequence[str]) -> Iterator[pa.Array]:
        """Python touches only the values that are there."""
        found: dict[str, dict[int, msgspec.Raw]] = defaultdict(dict)
        for index, members in enumerate(objects):
            for key, value in members.items():
                found[key][index] = value
        places, nothing = numbered(0, len(objects)), pa.nulls(len(objects), pa.string())
        for key in keys:
            if values := found.get(key):
                column = _column(list(values.values()), self._is_json(key))
                yield column.take(pc.index_in(places, pa.array(values, pa.int64())))
            else:
                yield nothing


def _try(record: bytes, line: int, bad: list[BadRow]) -> Object | None:
    try:
        return _OBJECT.decode(record)
    except msgspec.DecodeError as error:
        reason = "not a JSON object" if isinstance(error, msgspec.ValidationError) else "not valid JSON"
        bad.append((line, reason, record.decode()))
        return None


def _check_limits(text: pa.Array, first: int) -> None:
    if check_lengths(text, first) <= MAX_NESTING:
        return
    brackets = pc.add(pc.count_substring(text, "["), pc.count_substring(text, "{"))
    for index in pc.indices_nonzero(pc.greater(brackets, MAX_NESTING)).to_pylist():
        steps = (1 if c in b"[{" else -1 for c in _ALL_BUT_BRACKETS.sub(b"", text[index].as_py().encode()))
        if any(depth > MAX_NESTING for depth in accumulate(steps)):
            raise Refused(f"the record at line {first + index:,} {TOO_DEEP}")


def _column(values: Sequence[msgspec.Raw], keep_json: bool) -> pa.Array:
    """Strings lose their quotes; numbers, booleans, objects and arrays stay as JSON text."""
    raw = pa.array(list(map(bytes, values)), pa.binary()).cast(pa.string())
    raw = pc.if_else(pc.equal(raw, "null"), None, raw)
    if keep_json:
        return raw
    is_string = pc.fill_null(pc.starts_with(raw, '"'), False)
    strings = ",".join(raw.filter(is_string).to_pylist())
    return pc.replace_with_mask(raw, is_string, pa.array(msgspec.json.decode(f"[{strings}]"), pa.string()))
