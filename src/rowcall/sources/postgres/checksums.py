"""Finds the rows in which a table and its copy may differ, by checksums that each side computes for itself.

A key of one integer has an order that both sides agree on, so each range of keys gets one MD5 of all its rows. In any
other table each row is hashed alone, which takes about three times as long, and the ranges are ranges of that hash.
"""

import secrets
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from psycopg import sql

from rowcall.core.column_types import ColumnType, is_number
from rowcall.core.names import ROW_ID
from rowcall.core.ranges import place_among
from rowcall.sources.postgres.catalog import SourceTable
from rowcall.sources.postgres.snapshot import Snapshot
from rowcall.sources.postgres.values import Column
from rowcall.warehouse.dialect import HASH_DIGITS, exact_float
from rowcall.warehouse.interface import Loading

VALUES_IN_RANGE = 20_000
_RANGES_AT_ONCE = 256
_MOST_HASH_RANGES = 16_000  # A list of them all must fit an IN on Snowflake.
_MOST_SPANS = 500
_LONG_TEXT = 100
"""A longer one stands in its row as a hash, which bounds the size of a range."""
_ANY_LENGTH = ("text", "json", "binary")
_ARGUMENTS_AT_ONCE = 90  # Postgres takes 100.
_LOWEST, _HIGHEST = -(2**63), 2**63 - 1
_OID = 26


@dataclass(frozen=True)
class Suspects:
    """The rows that must be compared one by one, as a condition for each side."""

    in_source: str = "true"
    in_copy: str = "true"
    others: int = 0
    """The number of rows that the checksums have shown to be equal."""


def find_suspects(db: Loading, snapshots: Sequence[Snapshot], table: SourceTable, copy: str) -> Suspects:
    """`snapshots` are of one moment, and share the work. `copy` is SQL for the rows that the warehouse has."""
    if table.mask.hashed:  # Postgres does not get the key, so it cannot compute what the warehouse holds.
        return Suspects()
    checksums = _Checksums(db, snapshots, table, copy)
    match table.key_columns:
        case [key] if key.type == "integer" and key.type_oid != _OID:
            return checksums.by_key(key)
    return checksums.by_hash()


class _Checksums:
    def __init__(self, db: Loading, snapshots: Sequence[Snapshot], table: SourceTable, copy: str) -> None:
        self._db, self._snapshots, self._table, self._copy = db, snapshots, table, f"{copy} as copied"
        self._range_rows = max(VALUES_IN_RANGE // len(table.columns), 1)
        self._from = f"{table.identifier.as_string()} where {table.own_rows.as_string()}"
        # No text can pass for a NULL or for the end of a value, since nobody knows these beforehand.
        self._null, self._long, self._end = (f"'{secrets.token_urlsafe(6)}'" for _ in range(3))
        self._is_utf8 = snapshots[0].connection.info.parameter_status("server_encoding") in ("UTF8", "SQL_ASCII")

    def by_key(self, column: Column) -> Suspects:
        key, source_key = self._db.quote(column.raw_name), _name(column)
        starts = self._range_starts(key)
        ends = [*(start - 1 for start in starts[1:]), _HIGHEST]
        # The limit is for a range of which the copy lacks most rows.
        query = f"""
            select place - 1, total, checksum
            from unnest({_integers(starts)}, {_integers(ends)}) with ordinality as __range (__first, __last, place),
            lateral (
                select count(*) as total, {self._source_md5("string_agg(__line, '')")} as checksum from (
                    select {self._source_line()} as __line from {self._from} and {source_key} between __first and __last
                    order by {source_key} limit {self._range_rows + 1}
                ) as lines
            ) as sums where total > 0"""
        shares = min(len(self._snapshots), len(starts))
        copied = []
        with self._asking([f"{query} and place % {shares} = {share}" for share in range(shares)]) as answer:
            for first in range(0, len(starts), _RANGES_AT_ONCE):
                last = min(first + _RANGES_AT_ONCE, len(starts)) - 1
                copied += self._db.rows(
                    f"select cast({place_among(key, starts[first : last + 1], first)} as integer), count(*),"
                    f" {self._db.hash_in_order(self._copy_line(), key)} from {self._copy}"
                    f" where {key} between {starts[first]} and {ends[last]} group by 1"
                )
            differing, counts = _differing(answer(), copied)
        spans = _spans(differing)
        others = sum(counts.values()) - sum(counts.get(n, 0) for first, last in spans for n in range(first, last + 1))

        def within(name: str) -> str:
            return " or ".join(f"{name} between {starts[first]} and {ends[last]}" for first, last in spans) or "false"

        return Suspects(within(source_key), f"{within(key)} or {key} is null", others)

    def _range_starts(self, key: str) -> list[int]:
        ranked = f"select {key} as k, dense_rank() over (order by {key}) as n from {self._copy} where {key} is not null"
        found = self._db.rows(
            f"select distinct k from ({ranked}) as ranked where n % {self._range_rows} = 0 order by 1"
        )
        return sorted({_LOWEST, *(int(start) for (start,) in found)})

    def by_hash(self) -> Suspects:
        rows = self._db.value(f"select count(*) from {self._copy}")
        ranges = min(rows // self._range_rows + 1, _MOST_HASH_RANGES)
        in_source = (
            f"('x' || left({self._source_md5(self._source_line())}, {HASH_DIGITS}))::bit({HASH_DIGITS * 4})::int8"
        )
        in_copy = self._db.hash_number(self._copy_line())
        sums = f"select h % {ranges}, count(*), sum(h) from"
        # Without the offset, Postgres would hash each row twice.
        with self._asking([f"{sums} (select {in_source} as h from {self._from} offset 0) as t group by 1"]) as answer:
            copied = self._db.rows(f"{sums} (select {in_copy} as h from {self._copy}) as t group by 1")
            differing, counts = _differing(answer(), copied)
        if not differing:
            return Suspects("false", "false", sum(counts.values()))
        if self._has_repeated_key():  # Its rows lie in different ranges.
            return Suspects()
        wanted = f"% {ranges} in ({', '.join(map(str, differing))})"
        others = sum(counts.values()) - sum(counts.get(place, 0) for place in differing)
        return Suspects(f"{in_source} {wanted}", f"{in_copy} {wanted}", others)

    def _has_repeated_key(self) -> bool:
        key = ", ".join(map(self._db.quote, self._table.key or (ROW_ID,)))
        return bool(self._db.value(f"select 1 from {self._copy} group by {key} having count(*) > 1 limit 1"))

    @contextmanager
    def _asking(self, queries: Sequence[str]) -> Iterator[Callable[[], list[tuple[Any, ...]]]]:
        """Postgres works on them while the block has the warehouse work. Gives a way to wait for all their rows."""
        with ThreadPoolExecutor(len(queries)) as pool:
            asked = {
                pool.submit(s.ask, self._table, query): s for s, query in zip(self._snapshots, queries, strict=False)
            }
            try:
                yield lambda: [row for answer in asked for row in answer.result()]
            finally:
                for answer, snapshot in asked.items():
                    if not answer.done():
                        snapshot.connection.cancel_safe()

    def _source_md5(self, text: str) -> str:
        return f"md5({text})" if self._is_utf8 else f"md5(convert_to({text}, 'UTF8'))"

    def _source_line(self) -> str:
        parts = []
        for column in self._table.columns:
            text = _source_text(column)
            parts += [self._bounded(text, self._source_md5(text)) if column.type in _ANY_LENGTH else text]
            parts += [self._end_of(column.type)]
        calls = [parts[start : start + _ARGUMENTS_AT_ONCE] for start in range(0, len(parts), _ARGUMENTS_AT_ONCE)]
        return " || ".join(f"concat({', '.join(arguments)})" for arguments in calls)

    def _copy_line(self) -> str:
        parts = []
        for name, kind in self._table.column_types.items():
            text = self._db.exact_text(self._db.quote(name), kind)
            parts += [self._bounded(text, f"md5({text})") if kind in _ANY_LENGTH else f"coalesce({text}, '')"]
            parts += [self._end_of(kind)]
        return f"concat({', '.join(parts)})"

    def _bounded(self, text: str, md5: str) -> str:
        is_long = f"length({text}) > {_LONG_TEXT}"
        return f"case when {is_long} then {self._long} || {md5} else coalesce({text}, {self._null}) end"

    def _end_of(self, kind: ColumnType) -> str:
        return self._end if kind in _ANY_LENGTH else "','"


def _source_text(column: Column) -> str:
    """SQL for a value that `concat` spells as `exact_text` spells what a sync makes of it."""
    name = _name(column)
    # A cast to text is not always what COPY prints, and IS NULL also holds for a composite of NULLs.
    printed = f"case when num_nulls({name}) = 0 then concat({name}) end"
    match column.type:
        case "text" if column.postgres_type.partition("(")[0] in ("text", "character varying"):
            return f"{name}::text"
        case "json" if column.element:
            is_bare = column.element in ("json", "boolean") or is_number(column.element)
            return f"to_json({name if is_bare else f'({printed})::text[]'})::text"
        case "text" | "json":
            return printed
        case "binary":
            return f"encode({name}, 'hex')"
        case "float":  # A sync widens a `real` by its digits.
            return exact_float(name if column.postgres_type == "double precision" else f"{name}::text::float8")
        case "time":
            return f"(extract(epoch from {name}) * 1000000)::int8"
    return name


def _name(column: Column) -> str:
    return sql.Identifier(column.name).as_string()


def _integers(numbers: Sequence[int]) -> str:
    return f"'{{{','.join(map(str, numbers))}}}'::int8[]"


def _differing(source: list[tuple[Any, ...]], copy: list[tuple[Any, ...]]) -> tuple[list[int], dict[int, int]]:
    """From each range's number, count and checksum: the ranges that differ, and the count of each in the source."""
    differing = {int(place) for place, *_ in set(source) ^ set(copy)}
    return sorted(differing), {place: count for place, count, _ in source}


def _spans(places: Sequence[int]) -> list[tuple[int, int]]:
    """Few runs of ranges that cover these. The widest gaps between them stay out."""
    gaps = [index for index in range(1, len(places)) if places[index] - places[index - 1] > 1]
    cuts = sorted(sorted(gaps, key=lambda index: places[index - 1] - places[index])[: _MOST_SPANS - 1])
    return [(places[a], places[b - 1]) for a, b in pairwise([0, *cuts, len(places)]) if places]
