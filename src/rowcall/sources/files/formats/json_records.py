"""Cuts JSON text into records: its lines, the items of an array, or values that simply follow one another.

A record's line is its position wherever it has no line to itself.
"""

import mmap
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain
from typing import Any

import msgspec

from rowcall.sources.files.formats.block import MAX_NESTING, MAX_RECORD_BYTES, Refused, too_long
from rowcall.sources.files.formats.streams import CHUNK_BYTES, end_of_lines, on_disk, size_of

MAX_DOCUMENT_BYTES = 512 << 20
WHOLE_OBJECT = "."
TOO_DEEP = f"is nested more than {MAX_NESTING} levels deep, which is the limit."
_BLOCK_RECORDS = 20_000
_LISTED_AT_ONCE = 4_000_000
_JOINED = re.compile(rb"\}[ \t]*+\{")
_SPACE = re.compile(rb"[\s\x1e]*+")
_NEXT_ITEM = re.compile(rb"\s*+(?:,\s*+|\]\s*+\Z)")
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
Records = tuple[int, list[bytes]]
"""The first one's line, and their texts."""


def split_records(
    chunks: Iterator[bytes], key: str | None, look_at: Callable[[memoryview], None], *, has_lines: bool
) -> Iterator[Records]:
    """`key` leads to the array of records in each of the text's values. `look_at` gets each of those values."""
    start = next(chunks, b"")
    chunks = chain([start], chunks)
    key = None if key == WHOLE_OBJECT else key
    return _batches(_items(chunks, key, look_at)) if key or not _is_lines(start.lstrip(), has_lines) else _lines(chunks)


@cache
def _value() -> re.Pattern[bytes]:
    """Finds where a value ends, by its brackets alone."""
    nested = rb"(?!)"
    for _ in range(MAX_NESTING + 1):
        nested = rb'[\[{](?:[^][{}"]++|%s|%s)*+[]}]' % (_STRING, nested)
    return re.compile(rb'%s|%s|[^][{}",\s]++' % (nested, _STRING), re.DOTALL)


def _is_lines(start: bytes, has_lines: bool) -> bool:
    line, line_end, _ = start.partition(b"\n")
    line = line.strip()
    if line.startswith(b"["):
        return has_lines and b"\n{" in start and line.endswith(b"]")
    if not line.startswith((b"{", b"\x1e")) or (line_end and _is_valid(line)):
        return True
    if line == b"{" or line.startswith(b"\x1e") or not (line_end or len(start) < CHUNK_BYTES // 2):
        return False
    first = _value().match(start)
    return not (first and b"\n" in first[0] and _is_valid(first[0]))


def _is_valid(text: bytes) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _lines(chunks: Iterator[bytes]) -> Iterator[Records]:
    rest, line = b"", 1
    for chunk in chain(chunks, [None]):
        text = rest + (chunk or b"")
        end = len(text) if chunk is None else end_of_lines(text)
        records, rest = text[:end].splitlines(), text[end:]
        if _JOINED.search(text):
            records = [record for joined in records for record in _apart(joined)]
        for offset in range(0, len(records), _BLOCK_RECORDS):
            yield line + offset, records[offset : offset + _BLOCK_RECORDS]
        line += len(records)
        if len(rest) > MAX_RECORD_BYTES:
            raise too_long(line)


def _apart(line: bytes) -> list[bytes]:
    """The objects of a line. What follows the last whole one is a record too, and so a bad row."""
    if not _JOINED.search(line) or _is_valid(line):
        return [line]
    records, position = [], _after_space(line, 0)
    while line.startswith(b"{", position) and (found := _value().match(line, position)):
        records.append(found[0])
        position = _after_space(line, found.end())
    return records + ([line[position:]] if position < len(line) else [])


def _after_space(text: Any, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _batches(items: Iterable[Any]) -> Iterator[Records]:
    first, size = 1, 0
    batch: list[bytes] = []
    for item in items:
        if (length := len(item)) > MAX_RECORD_BYTES:
            raise LongRecord(first + len(batch), item)
        batch.append(bytes(item))
        size += length
        if size > CHUNK_BYTES or len(batch) == _BLOCK_RECORDS:
            yield first, batch
            first, size, batch = first + len(batch), 0, []
    if batch:
        yield first, batch


class LongRecord(Refused):
    def __init__(self, line: int, record: Any) -> None:
        super().__init__(str(too_long(line)))
        self.record = record


def _items(chunks: Iterator[bytes], key: str | None, look_at: Callable[[memoryview], None]) -> Iterator[Any]:
    with on_disk(chunks) as file:
        if size_of(file) > MAX_DOCUMENT_BYTES:
            raise Refused(
                f"it is JSON of more than {MAX_DOCUMENT_BYTES >> 20} MB without lines. Save it as JSON Lines."
            )
        if not size_of(file):
            return
        text = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    try:
        for whole in _values(text):
            value = _at(whole, key) if key else whole
            if key:
                look_at(whole)
            if value[0] == ord("["):
                yield from _array(value)
            elif not key:
                yield value
            elif bytes(value[:4]) != b"null":
                raise Refused(f"its {key} is no array of rows. Change `records`.")
    except msgspec.DecodeError as error:
        raise Refused(f"it is cut off or not valid JSON: {error}.") from None
    except RecursionError:
        raise Refused(f"it {TOO_DEEP}") from None


def _values(text: memoryview) -> Iterator[memoryview]:
    position = _after_space(text, 0)
    try:
        yield memoryview(msgspec.json.decode(text, type=msgspec.Raw))
    except msgspec.DecodeError:
        while position < len(text):
            if not (found := _value().match(text, position)):
                msgspec.json.decode(text[position:], type=msgspec.Raw)  # For its account of the fault.
                raise Refused(f"it {TOO_DEEP}") from None
            yield text[position : found.end()]
            position = _after_space(text, found.end())


def _array(text: memoryview) -> Iterator[Any]:
    """A list of all the items is quicker, but costs memory for each."""
    commas = sum(bytes(text[at : at + CHUNK_BYTES]).count(b",") for at in range(0, len(text), CHUNK_BYTES))
    if commas <= _LISTED_AT_ONCE:
        yield from msgspec.json.decode(text, type=list[msgspec.Raw])
        return
    msgspec.json.decode(text, type=msgspec.Raw)
    position, value = _after_space(text, 1), _value()
    while position < len(text):
        if not ((found := value.match(text, position)) and (gap := _NEXT_ITEM.match(text, found.end()))):
            raise Refused(f"it {TOO_DEEP}")
        yield text[position : found.end()]
        position = gap.end()


@cache
def _decoder_of(key: str) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(msgspec.defstruct("Holder", [("value", msgspec.Raw)], rename={"value": key}))


def _at(value: memoryview, path: str) -> memoryview:
    """A dot is part of a key if there is such a key, and otherwise leads into an object."""
    keys = path.split(".")
    while keys:
        for length in range(len(keys), 0, -1):
            try:
                value, keys = memoryview(_decoder_of(".".join(keys[:length])).decode(value).value), keys[length:]
                break
            except msgspec.ValidationError:
                continue
        else:
            raise Refused(f"it has no key {path}. Change `records`, or remove the file if it is an error's answer.")
    return value
