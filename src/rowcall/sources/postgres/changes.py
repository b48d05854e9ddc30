"""Collects one table's changes, in bounded memory, and reduces them to one row for each key."""

from collections import defaultdict

import pyarrow as pa

from rowcall.core.names import DELETED
from rowcall.sources.postgres.catalog import SourceTable
from rowcall.sources.postgres.pgoutput import LoggedLayout
from rowcall.sources.postgres.rows import DELETE, MOVED, PARTIAL, LoggedRows, picked
from rowcall.sources.postgres.snapshot import Snapshot
from rowcall.sources.postgres.tuples import Tuples
from rowcall.sources.postgres.values import Unfit, typed
from rowcall.sources.postgres.versions import TableVersions
from rowcall.warehouse.change import Change, unchanged_flag
from rowcall.warehouse.local import local_session
from rowcall.warehouse.spool import Spool

_LOOKUP_KEYS = 20_000
_FEW_ROWS = 1000


class TableChanges:
    """`versions` gets every row, also once the table must be read again.

    With `trusts_only_keys`, the log tells which rows changed, and their values are looked up. That holds whatever DDL
    came and went in between.
    """

    def __init__(
        self, table: SourceTable, versions: TableVersions | None = None, *, trusts_only_keys: bool = False
    ) -> None:
        self.table, self.versions, self.trusts_only_keys = table, versions, trusts_only_keys
        self.count = 0
        self.reread_because: str | None = None
        """Set when the log cannot tell what the table holds."""
        self.growth: defaultdict[int, int] = defaultdict(int)
        """Inserts less deletes, by partition."""
        self._rows, self._keys = Spool(), Spool()
        self._partial: set[str] = set()
        self._needs_lookup = self._is_truncated = False
        self._looks_up_all = trusts_only_keys or any(column.is_generated for column in table.columns)
        self._key_names = [f"key_{index}" for index in range(len(table.key))]

    def close(self) -> None:
        self._rows.close()
        self._keys.close()

    def give_up(self, reason: str) -> None:
        self.reread_because = self.reread_because or reason
        self.close()

    def truncate(self, oids: set[int], time: int) -> None:
        self.count += 1
        if oids >= self.table.parts.keys():
            self.close()
            self.growth.clear()
            self._is_truncated = True
            if self.versions:
                self.versions.truncate(time)
        else:
            self.give_up("one of its partitions was truncated")

    def add(self, part: "PartChanges", tuples: Tuples, places: pa.Array, times: pa.Array) -> None:
        """Takes the tuples at these places. `times` are those of all the tuples' commits."""
        rows = LoggedRows(part.layout, part.key, tuples, places, times)
        self.count += rows.changes
        for oid, growth in rows.growth() if self.table.is_partitioned else ():
            self.growth[oid] += growth
        if not part.is_readable:
            self.give_up("its columns or its replica identity changed for a while")
        if self.versions:
            self.versions.add(rows)
        if self.reread_because:
            return
        self._needs_lookup |= rows.has_partial or self._looks_up_all
        texts, flags = {}, {}
        for column, place in zip(self.table.columns, part.places, strict=True):
            texts[column.raw_name] = pa.nulls(rows.count, pa.string()) if place is None else rows.texts(place)
            if place is not None and (is_unchanged := rows.unchanged(place)) is not None:
                self._partial.add(column.raw_name)
                flags[unchanged_flag(column.raw_name)] = is_unchanged
        keys = [texts[column.raw_name] for column in self.table.key_columns]
        if any(key.null_count for key in keys):
            self.give_up("the log left out a key")
            return
        try:
            batch = typed(self.table.columns, list(texts.values()))
        except Unfit:
            self.give_up("a value does not fit its column's type")
            return
        for name, flag in flags.items():
            batch = batch.append_column(name, flag)
        places = pa.arange(self._rows.row_count, self._rows.row_count + rows.count)
        self._keys.append(pa.table([*keys, places, rows.kind], [*self._key_names, "place", "kind"]))
        self._rows.append(batch)

    def reduce(self, source: str, snapshot: Snapshot) -> Change:
        """A deleted key takes the values of its last row. A live one whose last row is not enough is looked up."""
        is_few = not self._needs_lookup and 0 < self._keys.row_count <= _FEW_ROWS
        rows = self._last_of_few() if is_few else self._last_rows(snapshot)
        self.close()
        return Change(
            source,
            self.table.relation,
            self.table.column_types,
            rows,
            key=self.table.key,
            has_deletes=not is_few or any(batch[DELETED].true_count for batch in rows.batches()),
            partial=tuple(sorted(self._partial)),
            is_complete=self._is_truncated,
        )

    def _last_of_few(self) -> Spool:
        """A query would take many times as long."""
        last: dict[tuple[object, ...], tuple[int, bool]] = {}
        events = pa.Table.from_batches(self._keys.batches())
        for *key, place, kind in zip(*(column.to_pylist() for column in events.columns), strict=True):
            earlier = last.get(tuple(key), (place,))[0]
            last[tuple(key)] = (earlier, True) if kind == DELETE else (place, False)
        places, deletes = zip(*last.values(), strict=True)
        return Spool(pa.Table.from_batches(self._rows.batches()).take(list(places)).append_column(DELETED, [deletes]))

    def _last_rows(self, snapshot: Snapshot) -> Spool:
        keys, rows = ", ".join(self._key_names), Spool()
        columns = {**dict.fromkeys(self._key_names, "text"), "place": "integer", "kind": "integer"}
        with local_session() as db, db.temp_table(self._keys, columns) as events:
            # Place and kind travel as one number, so that a plain max finds the last kind.
            outcomes = f"""(
                select {keys}, coalesce(max(place) filter (kind <> {DELETE}), max(place)) as place,
                    max(place * 4 + kind) % 4 as last_kind,
                    last_kind <> {DELETE} and ({self._looks_up_all} or last_kind = {MOVED}
                        or (last_kind = {PARTIAL} and count(*) > 1)) as is_looked_up
                from {events} group by {keys}
            )"""
            kept = f"select place, last_kind = {DELETE} as {DELETED} from {outcomes} where not is_looked_up"
            for batch in picked(self._rows, db.stream(f"{kept} order by place")):
                rows.append(batch)
            for wanted in db.stream(f"select {keys} from {outcomes} where is_looked_up") if self._needs_lookup else ():
                for start in range(0, wanted.num_rows, _LOOKUP_KEYS):
                    texts = [column.to_pylist() for column in wanted.slice(start, _LOOKUP_KEYS).columns]
                    for batch in snapshot.rows(self.table, texts):
                        rows.append(batch.append_column(DELETED, pa.repeat(False, batch.num_rows)))
        return rows


class PartChanges:
    """Where a table's columns stand in the logged rows of one of its partitions, or of itself."""

    def __init__(self, changes: TableChanges, layout: LoggedLayout) -> None:
        table = changes.table
        logged = {(column.name, column.type_oid): place for place, column in enumerate(layout.columns)}
        self.changes, self.layout = changes, layout
        self.places = [logged.get((column.name, column.type_oid)) for column in table.columns]
        self.identity = {place for place, column in enumerate(layout.columns) if column.is_identity}
        by_name = {column.name: place for place, column in enumerate(layout.columns)}
        self.key = [by_name.get(column.name, -1) for column in table.key_columns]
        absent = [column for column, place in zip(table.columns, self.places, strict=True) if place is None]
        has_values = all(column.is_generated for column in absent)
        if changes.trusts_only_keys:  # Columns that have swapped names for a while are out of order.
            places = [place for place in self.places if place is not None]
            has_values = table.is_partitioned or places == sorted(places)
            self.places = [place if place in self.key else None for place in self.places]
        self.is_readable = self.identity.issuperset(self.key) and has_values
