"""Decodes `pgoutput`'s inserts, updates and deletes: many at once, a column at a time, whatever their tables.

A cut or damaged message fails them all.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce

import pyarrow as pa
import pyarrow.compute as pc

from rowcall.sources.postgres.pgoutput import WRONG_LENGTH, DamagedMessage, Messages

_INSERT, _UPDATE, _DELETE, _NEW, _KEY, _OLD, _TEXT, _NULL, _UNCHANGED = (pa.scalar(c, pa.uint8()) for c in b"IUDNKOtnu")
_ONE, _THREE, _FIVE, _EIGHT, _HALF_A_WORD = (pa.scalar(n, pa.int64()) for n in (1, 3, 5, 8, 32))
_NOWHERE = pa.scalar(None, pa.int64())


@dataclass(frozen=True)
class _Field:
    """One column of many tuples."""

    kinds: pa.Array
    starts: pa.Array
    ends: pa.Array


@dataclass
class Tuples:
    """Rows with one number of columns, in the log's order. An update's old row, if it has one, comes just before."""

    data: pa.Array
    fields: list[_Field]
    messages: pa.Array
    """The place of each one's message."""
    oids: pa.Array
    tags: pa.Array
    is_old: pa.Array
    follows_old: pa.Array
    _columns: dict[int, tuple[pa.Array, pa.Array]] = field(default_factory=dict)

    @property
    def is_insert(self) -> pa.Array:
        return pc.equal(self.tags, _INSERT)

    @property
    def is_delete(self) -> pa.Array:
        return pc.equal(self.tags, _DELETE)

    def values(self, place: int) -> pa.Array:
        """Each value's text, as bytes. NULL where it is `unchanged`."""
        return self._column(place)[0]

    def unchanged(self, place: int) -> pa.Array:
        """Where the log leaves out a large value, since the update did not touch it and the old row lacks it."""
        return self._column(place)[1]

    @cached_property
    def places_with_unchanged(self) -> list[int]:
        return [place for place, each in enumerate(self.fields) if pc.equal(each.kinds, _UNCHANGED).true_count]

    def _column(self, place: int) -> tuple[pa.Array, pa.Array]:
        if place not in self._columns:
            own, count = self.fields[place], len(self.oids)
            # Seen as 32-bit offsets, the starts and ends alternate: every other text lies between two values.
            pairs = pc.add(own.starts, pc.shift_left(own.ends, _HALF_A_WORD))
            both = pa.Array.from_buffers(pa.binary(), 2 * count - 1, [None, pairs.buffers()[1], self.data.buffers()[1]])
            values = both.take(pc.if_else(pc.equal(own.kinds, _TEXT), pa.arange(0, 2 * count, 2), _NOWHERE))
            is_unchanged = pc.equal(own.kinds, _UNCHANGED)
            if is_unchanged.true_count and self.follows_old.true_count:
                old = pc.if_else(pc.and_(is_unchanged, self.follows_old), pa.arange(-1, count - 1), _NOWHERE)
                values = pc.coalesce(values, values.take(old))
                is_unchanged = pc.and_(is_unchanged, values.is_null())
            self._columns[place] = values, is_unchanged
        return self._columns[place]


def decode_rows(messages: Messages, widths: Mapping[int, int]) -> list[Tuples]:
    """`widths` has the number of columns of each table, by its OID."""
    data = messages.data
    _require(pc.less_equal(pc.add(messages.starts, _EIGHT), messages.ends), WRONG_LENGTH)
    oids = _number(data, pc.add(messages.starts, _ONE), 4)
    tables = oids.dictionary_encode()
    known = [widths.get(oid, -1) for oid in tables.dictionary.to_pylist()]
    width = pa.array(known, pa.int64()).take(tables.indices)
    _require(pc.equal(width, _number(data, pc.add(messages.starts, 6), 2)), "a row does not match its table")
    return [_decode(messages, oids, pc.indices_nonzero(pc.equal(width, each)), each) for each in set(known)]


def _decode(messages: Messages, oids: pa.Array, places: pa.Array, width: int) -> Tuples:
    data, starts, limits = messages.data, messages.starts.take(places), messages.ends.take(places)
    tags, kinds, at = data.take(starts), data.take(pc.add(starts, _FIVE)), pc.add(starts, _EIGHT)
    is_old, is_new = pc.or_(pc.equal(kinds, _KEY), pc.equal(kinds, _OLD)), pc.equal(kinds, _NEW)
    is_right = pc.or_(pc.and_not(is_old, pc.equal(tags, _INSERT)), pc.and_not(is_new, pc.equal(tags, _DELETE)))
    _require(is_right, "a row is of the wrong kind")
    has_two = pc.and_(is_old, pc.equal(tags, _UPDATE))
    follows_old, ends = pa.repeat(False, len(at)), limits
    if has_two.true_count:
        seconds = _second_tuples(data, at.filter(has_two), limits.filter(has_two), width)
        ends = pa.concat_arrays([pc.replace_with_mask(limits, has_two, seconds), limits.filter(has_two)])
        at = pa.concat_arrays([at, pc.add(seconds, _THREE)])
        order = pc.sort_indices(at)
        follows_old = pc.greater_equal(order, len(places))
        own = pa.concat_arrays([pa.arange(0, len(places)), pc.indices_nonzero(has_two).cast(pa.int64())]).take(order)
        at, ends, places, tags = at.take(order), ends.take(order), places.take(own), tags.take(own)
        is_old = pc.and_not(is_old.take(own), follows_old)
    fields = list(_fields(data, at, ends, width))
    _require(pc.equal(fields[-1].ends if fields else at, ends), WRONG_LENGTH)
    tuples = Tuples(data, fields, places, oids.take(places), tags, is_old, follows_old)
    for place in tuples.places_with_unchanged:
        _require(pc.invert(pc.and_(tuples.unchanged(place), tuples.is_insert)), "a row is of the wrong kind")
    return tuples


def _second_tuples(data: pa.Array, at: pa.Array, limits: pa.Array, width: int) -> pa.Array:
    """Where the new rows of updates begin, whose old rows' values begin `at`."""
    for each in _fields(data, at, limits, width):
        at = each.ends
    _require(pc.less_equal(pc.add(at, _THREE), limits), WRONG_LENGTH)
    is_new = pc.and_(pc.equal(data.take(at), _NEW), pc.equal(_number(data, pc.add(at, _ONE), 2), width))
    _require(is_new, "an update lacks its new row")
    return at


def _fields(data: pa.Array, at: pa.Array, limits: pa.Array, width: int) -> Iterator[_Field]:
    for _ in range(width):
        kinds, after = data.take(at), pc.add(at, _ONE)
        is_text = pc.equal(kinds, _TEXT)
        if is_text.false_count:
            is_known = pc.or_(is_text, pc.or_(pc.equal(kinds, _NULL), pc.equal(kinds, _UNCHANGED)))
            _require(is_known, "a value is of an unknown kind")
        starts = pc.if_else(is_text, pc.add(at, _FIVE), after)
        at = pc.if_else(is_text, pc.add(starts, _number(data, after, 4)), after)
        _require(pc.less_equal(at, limits), WRONG_LENGTH)
        yield _Field(kinds, starts, at)


def _number(data: pa.Array, at: pa.Array, size: int) -> pa.Array:
    """The unsigned numbers of so many bytes, the highest first."""
    digits = [data.slice(offset).take(at).cast(pa.int64()) for offset in range(size)]
    return reduce(lambda high, low: pc.add(pc.shift_left(high, _EIGHT), low), digits)


def _require(condition: pa.Array, problem: str) -> None:
    if condition.false_count:
        raise DamagedMessage(problem)
