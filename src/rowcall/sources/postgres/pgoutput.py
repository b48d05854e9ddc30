"""Decodes version 1 of `pgoutput`, Postgres's own format for changes, but for its rows: `tuples` takes those."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from rowcall.core.errors import RowcallError

WRONG_LENGTH = "its length does not match its content"
_BEGIN, _COMMIT, _RELATION, _TRUNCATE, _TYPE, _ORIGIN, _MESSAGE = b"BCRTYOM"
_ROW_TAGS = pa.array(b"IUD", pa.uint8())
_uint32 = struct.Struct("!I").unpack_from
_tuple_header = struct.Struct("!BH").unpack_from


class DamagedMessage(RowcallError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"A message of Postgres's log is damaged: {reason}. No change was applied. If it happens again, "
            "run `rowcall resync` on the source."
        )


@dataclass(slots=True)
class Begin:
    commit_lsn: int
    commit_time: int
    xid: int


@dataclass(frozen=True)
class LoggedColumn:
    name: str
    type_oid: int
    is_identity: bool


@dataclass(frozen=True)
class LoggedLayout:
    """The columns of a table's rows from here on."""

    oid: int
    columns: tuple[LoggedColumn, ...]


@dataclass(frozen=True)
class Truncate:
    oids: tuple[int, ...]


@dataclass(frozen=True)
class Messages:
    """Each lies between its start and its end in `data`, which has a few bytes to spare after the last."""

    data: pa.Array
    starts: pa.Array
    ends: pa.Array

    @classmethod
    def of(cls, block: bytearray, starts: pa.Array, ends: pa.Array) -> Self:
        block += bytes(8)
        data = pa.Array.from_buffers(pa.uint8(), len(block), [None, pa.py_buffer(block)])
        return cls(data, starts, ends)

    def filter(self, mask: pa.Array) -> Self:
        return replace(self, starts=self.starts.filter(mask), ends=self.ends.filter(mask))

    def slice(self, first: int, count: int) -> Self:
        return replace(self, starts=self.starts.slice(first, count), ends=self.ends.slice(first, count))


@dataclass(slots=True)
class RowRun:
    """Inserts, updates and deletes that follow one another. `rows` are all those of their block."""

    rows: Messages
    first: int
    count: int


def decode(blocks: Iterable[Messages]) -> Iterator[RowRun | Begin | LoggedLayout | Truncate]:
    """Apply nothing until this has ended without an error: only then is the last transaction known to be whole."""
    begin: Begin | None = None
    for message in (each for block in blocks for each in _in_runs(block)):
        try:
            tag = None if isinstance(message, RowRun) else message[0]
            if isinstance(message, RowRun):
                if begin is None:
                    raise DamagedMessage("it stands outside a transaction")
                yield message
            elif tag == _BEGIN and begin is None:
                begin = Begin(*struct.unpack("!xQqI", message))
                yield begin
            elif tag == _MESSAGE:  # Of any program, inside a transaction or not. Its prefix may be in any encoding.
                at = message.index(0, 10) + 1
                if at + 4 + _uint32(message, at)[0] != len(message):
                    raise IndexError
            elif begin is None:
                raise DamagedMessage("it stands outside a transaction")
            elif tag == _COMMIT:
                if struct.unpack("!xBQ16x", message) != (0, begin.commit_lsn):
                    raise DamagedMessage("a commit does not match its transaction")
                begin = None
            elif tag == _RELATION:
                yield _layout(message)
            elif tag == _TRUNCATE:
                if len(message) != 6 + 4 * (count := _uint32(message, 1)[0]):
                    raise IndexError
                yield Truncate(struct.unpack_from(f"!{count}I", message, 6))
            elif tag in (_TYPE, _ORIGIN):
                end = _name(message, _name(message, 5)[1])[1] if tag == _TYPE else _name(message, 9)[1]
                if end != len(message):
                    raise IndexError
            else:
                raise DamagedMessage("its kind is unknown, or out of place")
        except (IndexError, ValueError, struct.error):
            raise DamagedMessage(WRONG_LENGTH) from None
    if begin:
        raise DamagedMessage("the log ends inside a transaction")


def _in_runs(block: Messages) -> Iterator[RowRun | bytes]:
    is_row = pc.and_(pc.is_in(block.data.take(block.starts), _ROW_TAGS), pc.less(block.starts, block.ends))
    rows, others, done = block.filter(is_row), block.filter(pc.invert(is_row)), 0
    places, data = pc.indices_nonzero(pc.invert(is_row)).to_pylist(), memoryview(block.data.buffers()[1])
    bounds = zip(places, others.starts.to_pylist(), others.ends.to_pylist(), strict=True)
    for number, (place, start, end) in enumerate(bounds):
        if count := place - number - done:
            yield RowRun(rows, done, count)
            done += count
        yield bytes(data[start:end])
    if count := len(rows.starts) - done:
        yield RowRun(rows, done, count)


def _layout(message: bytes) -> LoggedLayout:
    at = _name(message, _name(message, 5)[1])[1]
    width = _tuple_header(message, at)[1]
    at += 3
    columns = []
    for _ in range(width):
        name, end = _name(message, at + 1)
        columns.append(LoggedColumn(name, _uint32(message, end)[0], bool(message[at] & 1)))
        at = end + 8
    if at != len(message):
        raise IndexError
    return LoggedLayout(_uint32(message, 1)[0], tuple(columns))


def _name(message: bytes, at: int) -> tuple[str, int]:
    end = message.index(0, at)
    return message[at:end].decode(), end + 1
