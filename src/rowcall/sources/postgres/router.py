"""Sorts the log's rows by their tables, a block at a time, and keeps each table's in their order."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from rowcall.sources.postgres.changes import PartChanges, TableChanges
from rowcall.sources.postgres.pgoutput import LoggedColumn, LoggedLayout, Messages, RowRun, Truncate
from rowcall.sources.postgres.tuples import Tuples, decode_rows


class Router:
    """Rows wait until their block ends, or until something happens that their table must see after them."""

    def __init__(self, tables: Collection[TableChanges]) -> None:
        self._owners = {oid: changes for changes in tables for oid in changes.table.parts}
        self._parts: dict[int, PartChanges] = {}
        self._widths: dict[int, int] = {}
        self._last_columns: dict[int, tuple[LoggedColumn, ...]] = {}
        """By a table's OID, and by that of each of its partitions."""
        self._block: Messages | None = None
        self._first = 0
        self._times: list[int | None] = []

    def add(self, run: RowRun, time: int | None) -> None:
        """Without the time of their commit, they are not wanted."""
        if run.rows is not self._block or not self._times:
            self.hand_over()
            self._block, self._first = run.rows, run.first
        self._times += [time] * run.count

    def set_layout(self, layout: LoggedLayout) -> None:
        changes = self._owners.get(layout.oid)
        oids = {layout.oid, changes.table.oid if changes else layout.oid}
        if any(self._last_columns.get(oid, layout.columns) != layout.columns for oid in oids):
            self.hand_over()
        self._last_columns |= dict.fromkeys(oids, layout.columns)
        self._widths[layout.oid] = len(layout.columns)
        if changes:
            self._parts[layout.oid] = PartChanges(changes, layout)

    def truncate(self, truncate: Truncate, time: int) -> None:
        if tables := {self._owners[oid] for oid in truncate.oids if oid in self._owners}:
            self.hand_over()
            for changes in tables:
                changes.truncate(set(truncate.oids), time)

    def hand_over(self) -> None:
        """Gives the rows that wait to their tables."""
        if not (self._block and self._times):
            return
        times, self._times = pa.array(self._times, pa.int64()), []
        messages = self._block.slice(self._first, len(times)).filter(times.is_valid())
        for tuples in decode_rows(messages, self._widths):
            self._route(tuples, times.drop_null().take(tuples.messages))

    def _route(self, tuples: Tuples, times: pa.Array) -> None:
        """Partitions may order their columns differently. Those that do not go together."""
        oids = tuples.oids.dictionary_encode()
        parts = [self._parts.get(oid) for oid in oids.dictionary.to_pylist()]
        tables = pa.array([part.changes.table.oid if part else None for part in parts], pa.int64()).take(oids.indices)
        order = pc.sort_indices(tables)[: len(tables) - tables.null_count]
        firsts: dict[object, int] = {}
        alike = [firsts.setdefault(part and (part.changes, part.layout.columns), at) for at, part in enumerate(parts)]
        runs, start = pc.run_end_encode(pa.array(alike).take(oids.indices).take(order)), 0
        for first, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            if part := parts[first]:
                part.changes.add(part, tuples, order[start:end], times)
            start = end
