"""Collects all of one table's logged rows, with their commits' times, for its history.

It goes on where the raw table must be read again, as after DDL. So rows wait as text, under the names and types that
they were logged with, until the table's new types are known.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from rowcall.core.names import DELETED, INFERRED, START
from rowcall.ledger.postgres import Outline
from rowcall.raw.history.from_log import FIRST_PLACE, IS_COMMITTED, PLACE, ByLog, absent_flag
from rowcall.raw.shape import converted_sql
from rowcall.sources.postgres.catalog import SourceTable
from rowcall.sources.postgres.clock import CommitClock, as_time
from rowcall.sources.postgres.pgoutput import LoggedLayout
from rowcall.sources.postgres.rows import LoggedRows, picked
from rowcall.sources.postgres.values import Column, Unfit, typed
from rowcall.warehouse.arrow_types import arrow_type
from rowcall.warehouse.change import unchanged_flag
from rowcall.warehouse.local import compute, local_session
from rowcall.warehouse.spool import Spool

_EVENT_COLUMNS = {
    "place": "integer",
    "time": "integer",
    "is_deleted": "boolean",
    "is_moved": "boolean",
    "era": "integer",
}


class TableVersions:
    """`known` is the table as of the last sync. It must have had the same key. `as_text` had become text."""

    def __init__(
        self,
        table: SourceTable,
        known: Outline,
        as_text: Collection[str],
        *,
        is_altered: bool,
        trusts_stored_values: bool,
    ) -> None:
        self._table, self._is_altered, self._trusts_stored_values = table, is_altered, trusts_stored_values
        hashed = {each.number for each in (*known.columns, *table.outline.columns) if each.is_hashed}
        secrets = {*table.excluded.values(), *hashed}
        present = {column.raw_name for column in table.columns}
        self._old = {
            each.name: Column(each.name, each.raw_name, each.type, "", each.type_oid, each.element, each.is_generated)
            for each in known.columns
            if each.number not in secrets and each.name not in table.excluded
        }
        self._old |= {name: replace(old, type="text") for name, old in self._old.items() if name in as_text}
        self._former = [c for c in self._old.values() if c.raw_name not in present and not c.is_generated]
        self._numbers = {each.name: each.number for each in known.columns} | dict(known.excluded)
        self._secrets = [name for name, number in self._numbers.items() if number in secrets]
        self._lasting = {c.name for c in table.columns if c.name in self._old and not c.is_generated}
        self._rows, self._events, self._typed = Spool(), Spool(), Spool()
        self._variants: dict[tuple[str, int], str] = {}
        """The column of `_rows` for each name and type in the log."""
        self._partial: set[str] = set()
        self._truncations: list[int] = []
        self._keys = [f"key_{index}" for index in range(len(table.key))]
        self._unfit: set[str] = set()

    def close(self) -> None:
        for spool in (self._rows, self._events, self._typed):
            spool.close()

    def truncate(self, time: int) -> None:
        self._truncations.append(time)

    def add(self, rows: LoggedRows) -> None:
        """Rows that it cannot take leave a gap, which the reading of the table closes."""
        table, logged = self._table, rows.layout.columns
        places = {column.name: place for place, column in enumerate(logged)}
        key = [places.get(column.name) for column in table.key_columns]
        if not all(place is not None and logged[place].is_identity for place in key) or self._may_leak(rows.layout):
            return
        texts = {}
        is_unknown = pa.repeat(not self._lasting <= places.keys(), rows.count)
        for column in (*table.columns, *self._former):
            if (place := places.get(column.name)) is not None:
                variant = self._variants.setdefault((column.name, logged[place].type_oid), f"v{len(self._variants)}")
                texts[variant] = rows.texts(place)
                if (is_unchanged := rows.unchanged(place)) is not None:
                    self._partial.add(column.raw_name)
                    texts[unchanged_flag(column.raw_name)] = is_unchanged
                    is_unknown = is_unknown if self._trusts_stored_values else pc.or_(is_unknown, is_unchanged)
        texts |= {absent_flag(c.raw_name): pa.repeat(c.name not in places, rows.count) for c in self._former}
        numbers = pa.arange(self._rows.row_count, self._rows.row_count + rows.count)
        events = [numbers, rows.times, rows.is_deleted, rows.is_moved, pa.repeat(len(self._truncations), rows.count)]
        keys = [rows.texts(place) for place in key if place is not None]
        self._events.append(pa.table([*keys, *events], [*self._keys, *_EVENT_COLUMNS]))
        self._rows.append(pa.table(texts | {INFERRED: is_unknown}))

    def _may_leak(self, layout: LoggedLayout) -> bool:
        """Whether DDL may have given an excluded or hashed column, for a while, the name of one that is stored."""
        if not (self._is_altered and self._secrets):
            return False
        names = [column.name for column in layout.columns]
        numbers = [self._numbers[name] for name in names if name in self._numbers]
        return numbers != sorted(numbers) or not {*self._secrets} <= {*names}

    def finish(self, table: SourceTable, clock: CommitClock, *, was_read: bool, may_differ: bool = False) -> ByLog:
        """`table` has the types that the raw table gets. What it gives lasts until `close`."""
        columns = [*table.columns, *self._former]
        for batch in self._committed():
            self._typed.append(self._with_types(batch, columns))
        types = {column.raw_name: column.type for column in columns}
        self._rows.close()
        self._events.close()
        return ByLog(
            self._typed,
            types | {_as_text(name): "text" for name in sorted(self._unfit)},
            clock.since,
            clock.now,
            partial=tuple(sorted(self._partial)),
            former=tuple(column.raw_name for column in self._former),
            generated=tuple(column.raw_name for column in table.columns if column.is_generated),
            truncated_at=as_time(self._truncations[0]) if self._truncations else None,
            may_differ=may_differ,
            was_read=was_read,
        )

    def _committed(self) -> Iterator[pa.Table]:
        """The rows, each with its event. A truncation deletes what the rows before it have left."""
        if not self._rows.row_count:
            return
        keys, columns = ", ".join(self._keys), dict.fromkeys(self._keys, "text") | _EVENT_COLUMNS
        with local_session() as db, db.temp_table(self._events, columns) as logged:
            events = f"select {keys}, place, place * 2 as step, time, is_deleted, is_moved from {logged}"
            if self._truncations:
                events += f""" union all
                    select {keys}, place, place * 2 + 1, {self._truncations}[era + 1], true, false from {logged}
                    where era < {len(self._truncations)}
                    qualify row_number() over (partition by {keys}, era order by place desc) = 1"""
            if not self._partial:
                last = f"select max(step * 2 + is_deleted::int) as last, time from ({events}) group by {keys}, time"
                query = f"select last // 4 as place, time, last % 2 = 1 as is_deleted from ({last}) order by place"
            else:
                query = _LINEAGE.format(events=events, keys=keys, place=PLACE, first=FIRST_PLACE, last=IS_COMMITTED)
            yield from picked(self._rows, db.stream(query))

    def _with_types(self, batch: pa.Table, columns: Sequence[Column]) -> pa.Table:
        arrays = {}
        for column in columns:
            variants = {oid: v for (name, oid), v in self._variants.items() if name == column.name}
            texts = {oid: batch[v].combine_chunks() for oid, v in variants.items() if v in batch.column_names}
            if not texts:
                continue
            values = [self._values(column, oid, text) for oid, text in texts.items()]
            arrays[column.raw_name] = found = values[0] if len(values) == 1 else _first_of(values)
            if found.null_count > (text := _first_of([*texts.values()])).null_count:
                self._unfit.add(column.raw_name)
                arrays[_as_text(column.raw_name)] = pc.if_else(found.is_null(), text, None)
        for name in (*map(unchanged_flag, self._partial), *(absent_flag(c.raw_name) for c in self._former)):
            arrays[name] = batch[name].fill_null(False) if name in batch.column_names else pa.repeat(False, len(batch))
        start = pc.add(pa.scalar(as_time(0)), batch["time"].cast(pa.duration("us")))
        arrays |= {START: start, DELETED: batch["is_deleted"], INFERRED: batch[INFERRED]}
        arrays |= {name: batch[name] for name in (PLACE, FIRST_PLACE, IS_COMMITTED) if self._partial}
        rows = pa.table(arrays)
        for name in self._table.key:
            rows = rows.filter(rows[name].is_valid()) if rows[name].null_count else rows
        return rows

    def _values(self, column: Column, type_oid: int, texts: pa.Array) -> pa.Array:
        """NULL where a value does not fit. One of an earlier type is converted as the stored ones are."""
        if type_oid == column.type_oid:
            return _fitting(column, texts)
        if column.hashed_type:
            return _fitting(replace(column, hashed_type="text"), texts)
        old = self._old.get(column.name)
        old = old if old and old.type_oid == type_oid else replace(column, type="text", element=None)
        with local_session() as db:
            converted = converted_sql(db, "v", old.type, column.type)
        return compute(converted, v=_fitting(old, texts)).cast(arrow_type(column.type))


# A row keeps the place of its first event while its key changes. An event `is_moved` if it follows the deletion of
# the row's old key.
_LINEAGE = """
with recursive
events as materialized (
    select *, max(case when is_first then step end) over (partition by {keys} order by step) as first_of_key
    from (
        select *, is_moved or lag(is_deleted, 1, true) over later as is_first,
            lead(time) over later is distinct from time as is_last
        from ({events}) window later as (partition by {keys} order by step)
    )
),
moves as materialized (
    select new.step, old.first_of_key as earlier from events as new join events as old on old.step = new.step - 2
    where new.is_moved
),
firsts (step, first_step) as (
    select step, earlier from moves where earlier not in (select step from moves)
    union all
    select moves.step, firsts.first_step from moves join firsts on firsts.step = moves.earlier
)
select place, time, is_deleted, events.step as {place}, coalesce(first_step, first_of_key) as {first}, is_last as {last}
from events left join firsts on firsts.step = events.first_of_key order by place
"""


def _as_text(column: str) -> str:
    """The column for the values that do not fit."""
    return f"{column}__text"


def _first_of(arrays: Sequence[pa.Array]) -> pa.Array:
    kind = arrays[0].type
    if isinstance(kind, pa.BaseExtensionType):
        return pc.coalesce(*(array.storage for array in arrays)).cast(kind)
    return pc.coalesce(*arrays)


def _fitting(column: Column, texts: pa.Array) -> pa.Array:
    """Halves the values until it has those that do not fit, which become NULL."""
    try:
        return typed([column], [texts]).column(0).combine_chunks()
    except Unfit:
        if len(texts) == 1:
            return pa.nulls(1, arrow_type(column.type))
        half = len(texts) // 2
        return pa.concat_arrays([_fitting(column, texts[:half]), _fitting(column, texts[half:])])
