"""Collects the rows that a function yields for one table, typed and masked, in bounded memory."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import chain, repeat
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rowcall.core.column_types import ColumnType, widen
from rowcall.core.errors import RowcallError
from rowcall.core.names import DELETED, LINE, snake_case
from rowcall.ledger.python_sources import KnownTable
from rowcall.raw.masking.masker import Masker
from rowcall.sources.files.batch import cast_rows
from rowcall.sources.files.column_names import NameCollision, is_delete_flag
from rowcall.sources.files.formats.block import BLOCK_CELLS, Block, Reading, Refused, check_width, numbered
from rowcall.sources.files.formats.parquet import plain_column
from rowcall.sources.files.masking import masked_records
from rowcall.sources.files.read import ReadFile, TableReader
from rowcall.sources.files.stores.interface import StoredFile
from rowcall.sources.files.values.cast import Caster
from rowcall.sources.python.items import Dicts
from rowcall.sources.python.table import Table
from rowcall.sources.python.values import EXACT_IN_FLOAT, Unstorable, as_array
from rowcall.warehouse.arrow_types import arrow_type
from rowcall.warehouse.merge import DELETED_IN_FILE
from rowcall.warehouse.spool import Spool

_WAITING_ROWS, _WAITING_BYTES = 50_000, 4 << 20


@dataclass
class Batch:
    """The rows of one table that commit together."""

    columns: dict[str, ColumnType] = field(default_factory=dict)
    rows: Spool = field(default_factory=Spool)
    """With `_line` and `_fivetran_deleted`."""
    bad: Spool = field(default_factory=Spool)
    has_deletes: bool = False
    long_integers: set[str] = field(default_factory=set)
    """The columns with an integer that a float cannot hold."""

    def close(self) -> None:
        self.rows.close()
        self.bad.close()


def wider(one: ColumnType, other: ColumnType, *, fits_float: bool) -> ColumnType:
    """JSON writes 2.0 as 2, so one column of an API has both integers and floats."""
    return "float" if {one, other} == {"integer", "float"} and fits_float else widen(one, other)


class Collector:
    """A row's `_line` counts on from the table's last load."""

    def __init__(self, table: Table, known: KnownTable, masker: Masker, started: datetime) -> None:
        self.table, self.known, self._masker = table, known, masker
        self.last_line = self._converted = known.last_line
        self.bad_rows = 0
        self.first_bad: tuple[int, str] | None = None
        self.batch = Batch()
        self._reader = TableReader(table.as_file_table, known.columns, masker)
        self._caster = Caster(Reading(table.as_file_table, self._reader.names))
        self._file = StoredFile(f"load-{started:%Y%m%dT%H%M%SZ}", "", started, 0)
        self._names: dict[str, str] = {}
        self._waiting: Dicts = []
        self._waiting_bytes = 0

    @property
    def rows_read(self) -> int:
        return self.last_line - self.known.last_line

    @property
    def seen(self) -> list[str]:
        """The names of the columns that this load's rows have had."""
        return [name for name in self._names.values() if name != DELETED_IN_FILE]

    def add(self, data: Dicts | Mapping[str, Any]) -> None:
        if isinstance(data, Mapping):
            self.flush()
            self.last_line += (count := len(next(iter(data.values()), ())))
            self._convert(data, count)
        elif data:
            self.last_line += len(data)
            try:  # A copy, since the function may go on to change a nested value.
                self._waiting += pickle.loads(packed := pickle.dumps(data))
                self._waiting_bytes += len(packed)
            except (pickle.PickleError, TypeError, AttributeError, RecursionError):
                self._waiting += data
                self._waiting_bytes = _WAITING_BYTES
            if len(self._waiting) >= _WAITING_ROWS or self._waiting_bytes >= _WAITING_BYTES:
                self.flush()

    def flush(self) -> None:
        """Converts the dicts that wait. Many small pages are converted as one, which is far quicker."""
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        keys = list(dict.fromkeys(chain.from_iterable(waiting)))
        step = max(BLOCK_CELLS // (len(keys) or 1), 1)
        for rows in (waiting[start : start + step] for start in range(0, len(waiting), step)):
            self._convert({key: list(map(dict.get, rows, repeat(key))) for key in keys}, len(rows))

    def take(self, last_line: int) -> Batch:
        """Hands over the rows up to this line, and drops any after it."""
        batch, self.batch = self.batch, Batch()
        if last_line < self.last_line:
            batch.rows, batch.bad = _up_to(batch.rows, LINE, last_line), _up_to(batch.bad, "line", last_line)
        return batch

    def _convert(self, given: Mapping[str, Any], count: int) -> None:
        result, first = ReadFile(self._file), self._converted + 1
        try:
            names = self._names_of(list(given))
            kept = [key for key in given if names[key] not in self._masker.mask.excluded]
            columns = {names[key]: self._array(names[key], given[key], first) for key in kept}
            block = Block(pa.table(columns), numbered(first, count), partial(masked_records, self._masker, columns))
            self._reader.take(block, self._caster, result)
        except (Refused, NameCollision) as refusal:
            raise RowcallError(f"{self.table.name} is refused: {refusal}") from None
        self._converted += count
        self.bad_rows += result.bad.row_count
        self.first_bad = self.first_bad or result.first_bad
        self.batch.bad.take(result.bad)
        self._keep(result)

    def _names_of(self, keys: list[str]) -> Mapping[str, str]:
        if new := [key for key in keys if key not in self._names]:
            for key in new:
                if not isinstance(key, str):
                    raise Refused(f"a row has a key of the type {type(key).__name__}. Each must be text.")
                if not (snake_case(key) or is_delete_flag(key) or key in self.table.settings.rename):
                    raise Refused(f"its key {key!r} has no letter or digit. Give it a name with `rename`.")
            check_width(len(every := [*self._names, *new]))
            self._names = dict(zip(every, self._reader.names.of_keys(every), strict=True))
        return self._names

    def _array(self, name: str, values: Any, first_line: int) -> pa.Array:
        if not isinstance(values, list):
            return plain_column(values, first_line)
        try:
            return as_array(values, is_json=self.table.declared.get(name) == "json")
        except Unstorable as error:
            raise Refused(
                f"{name} holds a value of the type {error}. Turn it into text, a number, a time, a list or a dict."
            ) from None

    def _keep(self, result: ReadFile) -> None:
        """Adds the good rows to the batch. Both are widened until they agree."""
        batch, given = self.batch, {name: kind for name, kind in result.columns.items() if name != DELETED_IN_FILE}
        for part in result.rows.batches():
            integers = (name for name, kind in given.items() if kind == "integer")
            ends = {name: pc.min_max(part[name]).as_py().values() for name in integers}
            batch.long_integers |= {n for n, both in ends.items() if any(abs(e or 0) > EXACT_IN_FLOAT for e in both)}
        types = batch.columns | {
            name: wider(batch.columns.get(name, kind), kind, fits_float=name not in batch.long_integers)
            for name, kind in given.items()
        }
        for name in self.table.key:
            check_key_type(self.table, name, batch.columns.get(name), given.get(name), types.get(name))
        batch.rows = cast_rows(batch.rows, batch.columns, types)
        with cast_rows(result.rows, given, types) as rows:
            for part in rows.batches():
                deleted = self._deleted(part)
                batch.has_deletes |= bool(deleted.true_count)
                # All parts have all columns, or the spool would open a file for each set of them.
                absent = {n: pa.nulls(len(part), arrow_type(k)) for n, k in types.items() if n not in given}
                columns = {name: part[name] if name in given else absent[name] for name in types}
                batch.rows.append(pa.table(columns | {LINE: part[LINE], DELETED: deleted}))
        batch.columns = types

    def _deleted(self, part: pa.RecordBatch) -> pa.Array:
        deleted = pa.repeat(False, len(part))
        for name in {DELETED_IN_FILE, self.table.hints.deleted_by}.intersection(part.column_names):
            flags = part[name]
            deleted = pc.or_(deleted, flags.fill_null(False) if flags.type == pa.bool_() else flags.is_valid())
        return deleted


def check_key_type(table: Table, name: str, old: str | None, new: str | None, both: str | None) -> None:
    """Where two types meet only as text, one key has two spellings: 1 and 1.0."""
    if old and new and old != new and both == "text" and {old, new} != {"integer", "text"}:
        raise RowcallError(
            f"{table.name} is refused: its key {name} is {new}, but {old} in earlier rows, so a row might not find its "
            "earlier version. Declare its type in `columns`."
        )


def _up_to(rows: Spool, column: str, last_line: int) -> Spool:
    kept = Spool()
    with rows:
        for part in rows.batches():
            kept.append(pa.table(part.filter(pc.less_equal(part[column], last_line))))
    return kept
