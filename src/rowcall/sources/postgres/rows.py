"""Logged rows on their way from Python's objects into Arrow."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from rowcall.sources.postgres.pgoutput import UNCHANGED, DamagedMessage, Layout, Values
from rowcall.warehouse.spool import Spool

# What a row is.
WHOLE = 0
DELETE = 1
PARTIAL = 2  # It lacks values that its key has had.
MOVED = 3  # It lacks values that the key had whose deletion comes just before it.


@dataclass
class LoggedRows:
    """Rows of one layout. A changed key is two: the old one's deletion, and the new row."""

    layout: Layout
    values: list[Values] = field(default_factory=list)
    kinds: list[int] = field(default_factory=list)
    commit_times: list[int] = field(default_factory=list)
    _columns: dict[int, tuple[pa.Array, pa.Array | None]] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return len(self.kinds)

    @cached_property
    def kind(self) -> pa.Array:
        return pa.array(self.kinds, pa.int8())

    @property
    def times(self) -> pa.Array:
        return pa.array(self.commit_times, pa.int64())

    @property
    def is_deleted(self) -> pa.Array:
        return pc.equal(self.kind, DELETE)

    @property
    def is_moved(self) -> pa.Array:
        return pc.equal(self.kind, MOVED)

    @cached_property
    def has_partial(self) -> bool:
        return max(self.kinds) > DELETE

    def texts(self, place: int) -> pa.Array:
        """NULL where a value is unchanged."""
        return self._column(place)[0]

    def unchanged(self, place: int) -> pa.Array | None:
        """None if no value is."""
        return self._column(place)[1]

    def _column(self, place: int) -> tuple[pa.Array, pa.Array | None]:
        if place not in self._columns:
            values, flags = [row[place] for row in self.values], None
            if self.has_partial and UNCHANGED in values:
                flags = pa.array([value is UNCHANGED for value in values])
                values = [None if value is UNCHANGED else value for value in values]
            try:
                self._columns[place] = pa.array(values, pa.binary()).cast(pa.string()), flags
            except (pa.ArrowInvalid, pa.ArrowTypeError):
                raise DamagedMessage("a value is not text") from None
        return self._columns[place]


def picked(rows: Spool, choices: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    """The rows at each choice's `place`, with its other columns. Places come in order."""
    choice, start = next(choices, None), 0
    for batch in rows.batches():
        end = start + batch.num_rows
        while choice is not None:
            here = choice.slice(0, pc.less(choice["place"], end).true_count)
            found, more = batch.take(pc.subtract(here["place"], start)), here.drop_columns("place")
            yield pa.table([*found.columns, *more.columns], [*found.column_names, *more.column_names])
            if here.num_rows < choice.num_rows:
                choice = choice.slice(here.num_rows)
                break
            choice = next(choices, None)
        start = end
