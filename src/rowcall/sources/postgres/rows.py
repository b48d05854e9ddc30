"""One table's logged rows, in Arrow."""

from collections.abc import Iterator, Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from rowcall.sources.postgres.pgoutput import DamagedMessage, LoggedLayout
from rowcall.sources.postgres.tuples import Tuples
from rowcall.warehouse.spool import Spool

# What a row is.
WHOLE = 0
DELETE = 1
PARTIAL = 2  # It lacks values that its key has had.
MOVED = 3  # It lacks values that the key had whose deletion comes just before it.


class LoggedRows:
    """The tuples at `places`, which have one layout. A changed key is two rows: the old one's deletion, and the new.

    `key` has the places of the key's columns, and `times` the commit's time for each of all the tuples.
    """

    def __init__(
        self, layout: LoggedLayout, key: Sequence[int], tuples: Tuples, places: pa.Array, times: pa.Array
    ) -> None:
        self.layout, self._tuples, self._times = layout, tuples, times
        follows_old = tuples.follows_old.take(places) if tuples.follows_old.true_count else None
        self.changes = len(places) - (follows_old.true_count if follows_old else 0)
        has_new_key = None
        if follows_old and follows_old.true_count:
            olds = pc.if_else(follows_old, pc.subtract(places.cast(pa.int64()), 1), None)
            same = [pc.equal(tuples.values(at).take(places), tuples.values(at).take(olds)) for at in key]
            has_new_key = pc.and_not(follows_old, reduce(pc.and_, same).fill_null(False))
            is_needless = pa.concat_arrays([pc.and_not(follows_old, has_new_key)[1:], pa.array([False])])
            places, has_new_key = (each.filter(pc.invert(is_needless)) for each in (places, has_new_key))
        self._places, self.count = places, len(places)
        self.is_deleted = tuples.is_old.take(places)
        self.kind = self.is_deleted.cast(pa.int8())
        flags = {at: tuples.unchanged(at).take(places) for at in tuples.places_with_unchanged}
        self._unchanged = {at: is_unchanged for at, is_unchanged in flags.items() if is_unchanged.true_count}
        if self._unchanged:
            is_partial = pc.and_not(reduce(pc.or_, self._unchanged.values()), self.is_deleted)
            partial = PARTIAL if has_new_key is None else pc.if_else(has_new_key, MOVED, PARTIAL)
            self.kind = pc.if_else(is_partial, partial, self.kind).cast(pa.int8())
        self._texts: dict[int, pa.Array] = {}

    @property
    def times(self) -> pa.Array:
        return self._times.take(self._places)

    @property
    def is_moved(self) -> pa.Array:
        return pc.equal(self.kind, MOVED)

    @property
    def has_partial(self) -> bool:
        return bool(self._unchanged)

    def growth(self) -> Iterator[tuple[int, int]]:
        """OIDs, each with a number of inserts, or less that of deletes."""
        tuples, places = self._tuples, self._places
        for sign, is_counted in ((1, tuples.is_insert), (-1, tuples.is_delete)):
            for found in tuples.oids.take(places).filter(is_counted.take(places)).value_counts().to_pylist():
                yield found["values"], sign * found["counts"]

    def texts(self, place: int) -> pa.Array:
        """NULL where a value is unchanged."""
        if place not in self._texts:
            try:
                self._texts[place] = self._tuples.values(place).take(self._places).cast(pa.string())
            except pa.ArrowInvalid:
                raise DamagedMessage("a value is not text") from None
        return self._texts[place]

    def unchanged(self, place: int) -> pa.Array | None:
        """None if no value is."""
        return self._unchanged.get(place)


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
