"""Reads tables for their profiles, many by one statement."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from rowcall.anomalies.profile import Reading
from rowcall.anomalies.sample import STEPS, Sample
from rowcall.audit.names import may_be_quantity
from rowcall.core.names import DELETED, FILE, LINE, SYNCED
from rowcall.warehouse.dialect import Columns
from rowcall.warehouse.interface import Sql

_NUMBER = re.compile(r"(U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DECIMAL|NUMBER|FLOAT|DOUBLE)(\([\d, ]+\))?")
_BOOKKEEPING = re.compile(r"_(fivetran|rowcall|dlt|airbyte|sdc)_.*|_file(_deleted)?|_line|_modified|dbt_.*")
_MOST_COLUMNS, _SETS_AT_ONCE = 200, 50
_FIRST_ROWS, _SLICE_ROWS, _FIRST_LINES = 50_000, 20_000, 1000
_FEWEST_COMPARED = 100
_SLICES = "rowcall_slices"
_SLOTS, _ZERO, _MIDDLE = 10_000, 0, 5_000
"""Each column of quantities has so many slots: one for the number 0, and one for each bucket."""
_TOTALS, _COUNTS, _REPEATS = -3, -2, -1
"""The slots of the table's own figures, and of each delivery's counts and repeated rows."""


@dataclass(frozen=True)
class Arrivals:
    """Says how the rows that have arrived are found without reading the others."""

    rows: str
    """What follows FROM."""
    time: str | None = None
    """SQL for when a row arrived, in UTC."""
    since: str | None = None
    are_loads: bool = False
    """Whether Rowcall has loaded them, so that each delivery can be told."""


@dataclass
class Look:
    """What to read of one table: its `arrivals` if it has them, or else all its rows unless it `only_counts`."""

    db: Sql
    table: str
    columns: Columns
    arrivals: Arrivals | None = None
    only_counts: bool = False
    keys: Collection[str] = ()
    words: Collection[str] | None = None
    """Given for a raw table, whose other columns of text may hold numbers."""

    @cached_property
    def profiled(self) -> dict[str, str]:
        """SQL for each column that is profiled, by its name in lower case."""
        names = (name for name in self.columns if not _BOOKKEEPING.fullmatch(name.lower()))
        return {name.lower(): self.db.identifier(name) for name in list(names)[:_MOST_COLUMNS]}

    @cached_property
    def quantities(self) -> dict[str, str]:
        """SQL for each of them that may hold quantities, as a float."""
        found = {}
        for stored, kind in self.columns.items():
            name = stored.lower()
            is_text = kind in ("VARCHAR", "STRING") and self.words is not None and name not in self.words
            is_quantity = name not in self.keys and may_be_quantity(stored)
            if name in self.profiled and is_quantity and (is_text or _NUMBER.fullmatch(kind)):
                found[name] = self.db.cast(self.db.identifier(stored), "float", or_null=is_text)
        return found

    def column(self, name: str) -> str | None:
        return next((self.db.identifier(stored) for stored in self.columns if stored.lower() == name), None)

    @property
    def _deleted(self) -> str | None:
        is_flag = any(name.lower() == DELETED and kind == "BOOLEAN" for name, kind in self.columns.items())
        return self.column(DELETED) if is_flag else None

    @property
    def _is_first(self) -> bool:
        return bool(self.arrivals and self.arrivals.time and not self.arrivals.since)

    @property
    def _has_files(self) -> bool:
        return bool(self.arrivals and self.arrivals.are_loads and self.column(FILE) and self.column(LINE))

    def selects(self) -> Iterator[str]:
        """Each gives a delivery's time and file, a slot and a text of numbers."""
        yield self._totals()
        if not self.only_counts:
            yield self._counts()
            if self._has_files and self.profiled:
                yield self._repeats()
            quantities = list(enumerate(self.quantities.values()))
            for start in range(0, len(quantities), _SETS_AT_ONCE):
                yield self._sizes(quantities[start : start + _SETS_AT_ONCE])

    @property
    def _is_new(self) -> list[str]:
        if not (self.arrivals and self.arrivals.since):
            return []
        return [f"{self.arrivals.time} > {self.db.timestamp(datetime.fromisoformat(self.arrivals.since))}"]

    @property
    def _rows(self) -> str:
        tests = [*self._is_new, *([f"not coalesce({self._deleted}, false)"] if self._deleted else [])]
        rows = f"{self.arrivals.rows if self.arrivals else self.table}{_where(tests)}"
        return f"(select * from {rows}{f' limit {_FIRST_ROWS}' if self._is_first else ''}) as profiled"

    @property
    def _sliced(self) -> str:
        """The rows, with the number of slices into which so many are cut."""
        slices = self.db.cast(f"1 + floor(count(*) / {_SLICE_ROWS})", "integer")
        return f"{self._rows}, (select {slices} as {_SLICES} from {self._rows}) as slices"

    @property
    def _groups(self) -> list[str]:
        """The columns that tell the deliveries apart."""
        has_deliveries = self.arrivals and self.arrivals.are_loads and not self._is_first
        return list(filter(None, map(self.column, (SYNCED, FILE)))) if has_deliveries else []

    @property
    def _grouped(self) -> str:
        return f" group by {', '.join(self._groups)}" if self._groups else ""

    @property
    def _delivery(self) -> str:
        time, file, *_ = (*self._groups, "''", "''")
        return f"{self.db.as_text(time, 'timestamp') if self._groups else time}, coalesce({file}, '')"

    def _totals(self) -> str:
        deleted = f"(select count(*) from {self.table} where {self._deleted})" if self._deleted else "0"
        newest = "''"
        if self.arrivals and self.arrivals.time:
            last = self.db.as_text(f"max({self.arrivals.time})", "timestamp")
            newest = f"coalesce((select {last} from {self.arrivals.rows}{_where(self._is_new)}), '')"
        return f"{newest}, '', {_TOTALS}, {self._listed([f'(select count(*) from {self.table})', deleted])}"

    def _counts(self) -> str:
        counts = ["count(*)", *(f"count({value})" for value in self.profiled.values())]
        return f"{self._delivery}, {_COUNTS}, {self._listed(counts)} from {self._rows}{self._grouped}"

    def _repeats(self) -> str:
        """Equal rows have one hash, so a slice of the hashes has the same share of repeats as all rows."""
        row = f"hash({', '.join(self.profiled.values())})"
        counts = self._listed(["count(*)", f"count(distinct {row})"])
        return f"{self._delivery}, {_REPEATS}, {counts} from {self._sliced} where {self._in_slice(row)}{self._grouped}"

    def _in_slice(self, hashed: str) -> str:
        return f"{self.db.cast(f'{hashed} % 1000003', 'integer')} % {_SLICES} = 0"

    def _sizes(self, quantities: Sequence[tuple[int, str]]) -> str:
        """After a file's first lines, one slice of its lines stands for all."""
        slots = {f"rowcall_{place}": self._slot(place, value) for place, value in quantities}
        weight, rows, line = "1", self._rows, self.column(LINE)
        if self._has_files:
            weight = f"case when {line} <= {_FIRST_LINES} then 1 else {_SLICES} end"
            rows = f"{self._sliced} where {line} <= {_FIRST_LINES} or {self._in_slice(f'hash({line})')}"
        values = ", ".join([*self._groups, f"{weight} as weight", *(f"{sql} as {name}" for name, sql in slots.items())])
        count = self._listed([self.db.cast("sum(weight)", "integer")])
        sets = ", ".join(f"({', '.join([*self._groups, name])})" for name in slots)
        return (
            f"{self._delivery}, coalesce({', '.join(slots)}, null), {count}"
            f" from (select {values} from {rows}) as slots group by grouping sets ({sets})"
        )

    def _slot(self, place: int, value: str) -> str:
        """The bounds keep out NaN and infinities."""
        bucket = self.db.cast(f"round(ln(nullif(abs({value}), 0)) * {STEPS / math.log(10)})", "integer")
        return (
            f"case when {value} = 0 then {place * _SLOTS + _ZERO}"
            f" when abs({value}) between 1e-30 and 1e30 then {place * _SLOTS + _MIDDLE} + {bucket} end"
        )

    def _listed(self, numbers: Sequence[str]) -> str:
        return f"concat_ws(',', {', '.join(self.db.cast(number, 'text') for number in numbers)}, '')"

    def reading(self, rows: Sequence[Sequence[Any]]) -> Reading:
        """Takes the rows of its `selects`."""
        samples: dict[tuple[str, str], Sample] = defaultdict(self._empty)
        quantities, stored, deleted, newest = list(self.quantities), 0, 0, ""
        for time, file, slot, text in sorted((row for row in rows if row[2] is not None), key=lambda row: row[2]):
            first, *more = map(int, text.split(",")[:-1])
            if slot == _TOTALS:
                stored, deleted, newest = first, more[0], time
            elif slot == _COUNTS:
                sample = samples[time, file]
                sample.rows = first
                sample.nulls = {name: first - filled for name, filled in zip(self.profiled, more, strict=True)}
            elif slot == _REPEATS:
                if first >= min((sample := samples[time, file]).rows, _FEWEST_COMPARED) > 0:
                    sample.repeats = round(sample.rows * (1 - more[0] / first))
            elif (place := divmod(int(slot), _SLOTS))[1] == _ZERO:
                samples[time, file].zeros[quantities[place[0]]] = first
            else:
                samples[time, file].sizes[quantities[place[0]]][place[1] - _MIDDLE] = first
        if self.only_counts or not self.arrivals:
            return Reading(stored - deleted, deleted, whole=samples.get(("", "")))
        arrived = [(file or time[:19], sample) for (time, file), sample in sorted(samples.items()) if sample.rows]
        return Reading(stored - deleted, deleted, arrived, self._has_files, newest=newest or None)

    def _empty(self) -> Sample:
        return Sample(zeros=dict.fromkeys(self.quantities, 0), sizes={name: {} for name in self.quantities})


def read_all(db: Sql, looks: Sequence[Look]) -> list[Reading]:
    query = " union all ".join(f"select {n}, {select}" for n, look in enumerate(looks) for select in look.selects())
    rows = defaultdict(list)
    for place, *row in db.rows(query):
        rows[place].append(row)
    return [look.reading(rows[place]) for place, look in enumerate(looks)]


def _where(conditions: Sequence[str]) -> str:
    return f" where {' and '.join(conditions)}" if conditions else ""
