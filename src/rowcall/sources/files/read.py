"""Reads one file as its table's settings say: every record ends up a row or a bad row.

It needs no warehouse and no server.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import ceil
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from rowcall.config.file_pattern import FilePattern
from rowcall.config.files import FileFormat, FileTable
from rowcall.core.column_types import ColumnType, widen
from rowcall.core.names import DELETED, FILE, LINE, MODIFIED, snake_case
from rowcall.core.wording import counted
from rowcall.raw.masking.masker import Masker, mask_of
from rowcall.sources.files.changes import with_deletes_marked
from rowcall.sources.files.column_names import UNNAMED, ColumnNames, NameCollision
from rowcall.sources.files.formats import read_blocks
from rowcall.sources.files.formats.block import (
    BAD_ROWS,
    Block,
    Reading,
    Refused,
    Unclear,
    bad_rows,
    check_expansion,
    check_width,
)
from rowcall.sources.files.formats.file_names import is_part
from rowcall.sources.files.masking import check_masked_columns, masked_records, withheld, withhold_all
from rowcall.sources.files.stores.interface import StoredFile
from rowcall.sources.files.values.cast import Caster, explain, flags
from rowcall.sources.files.values.text import Ambiguous
from rowcall.warehouse.arrow_types import column_type_of
from rowcall.warehouse.merge import DELETED_IN_FILE
from rowcall.warehouse.spool import Spool

_FLAG_AS_DATA = snake_case(DELETED)
"""A table that has or declares this column still gets the file's flag in it."""
_LINE_COST = 64
"""In bytes. However short a line is, it takes as long as one of this size."""
_CAUSES = {
    "field": "Check `delimiter`, `quote` and `header_line`.",
    "the key is empty": "Change `key`.",
    "the period is empty": "Change `period`.",
    "JSON": "Check `format` and `records`.",
    "not a valid": "Change its type in `columns`, or say how it is spelled.",
}


@dataclass
class ReadFile:
    file: StoredFile
    rows: Spool = field(default_factory=Spool)
    """With `_file`, `_line` and `_modified`. Empty when the file is refused."""
    columns: dict[str, ColumnType] = field(default_factory=dict)
    bad: Spool = field(default_factory=Spool)
    """`line`, `reason`, `record` and `file`."""
    rows_read: int = 0
    lines_skipped: int = 0
    preamble: str | None = None
    left_out: tuple[str, ...] = ()
    """Its sheets or lists that hold rows and were not read."""
    refusal: str | None = None
    first_bad: tuple[int, str] | None = None
    doubt: Unclear | None = None
    """Why it is refused, if a setting settles that."""
    format: FileFormat | None = None

    def refuse(self, reason: str) -> None:
        self.refusal = reason
        self.rows.close()

    def close(self) -> None:
        self.rows.close()
        self.bad.close()


class TableReader:
    """Reads the files of one table. `known` are the columns that the table has already, best with their types."""

    def __init__(self, settings: FileTable, known: Iterable[str] = (), masker: Masker | None = None) -> None:
        self._settings = settings
        self._masker = masker or Masker.with_random_key(mask_of(settings))
        self._pattern = FilePattern(settings.files)
        self.names = ColumnNames(settings, [*known, *sorted(settings.masked)])
        self._types = dict(known) if isinstance(known, Mapping) else {}

    def read(self, stream: IO[bytes], file: StoredFile, *, was_loaded: bool = False) -> ReadFile:
        """A version that `was_loaded` before need not have the columns that were declared since."""
        result = self.examine(stream, file, was_loaded=was_loaded)
        if result.refusal:
            result.refuse(result.refusal)
        return result

    def examine(self, stream: IO[bytes], file: StoredFile, *, was_loaded: bool = False) -> ReadFile:
        """As `read`, but a refused file keeps the good rows that were found."""
        result = ReadFile(file)
        reading = Reading(self._settings, self.names)
        caster = Caster(reading)
        seen = set(self._pattern.columns)
        try:
            for block in read_blocks(stream, file.path, reading):
                seen.update(block.rows.column_names)
                check_width(len(seen))
                if not reading.is_json:
                    self._check_columns({*self._pattern.columns, *block.rows.column_names}, was_loaded)
                self.take(with_deletes_marked(block, self._settings, was_loaded=was_loaded), caster, result)
                if reading.format in ("csv", "tsv", "json", "jsonl"):
                    check_expansion(reading.size, (result.rows_read + reading.lines_skipped) * _LINE_COST)
            if not reading.is_json and seen == set(self._pattern.columns):
                self._check_may_be_empty(file)
            elif result.rows_read > result.bad.row_count:
                self._check_columns(seen, was_loaded=True)
            if result.rows_read > result.bad.row_count and not was_loaded:
                check_masked_columns(self._settings.masked - seen - self._settings.columns.keys())
            self._check_doubts(reading, result)
            self._check_rows(result)
            self._check_key_types(result)
        except (Refused, NameCollision) as refusal:
            if isinstance(refusal, Refused) and refusal.row:
                result.rows_read += 1
                _set_aside(result, self._unsplit(bad_rows([refusal.row])))
            result.refusal = str(refusal)
            result.doubt = refusal if isinstance(refusal, Unclear) else None
        result.lines_skipped, result.preamble, result.format = reading.lines_skipped, reading.preamble, reading.format
        result.left_out = tuple(reading.left_out)
        if self._masker.mask:  # A title or a footer may be a row that was taken for one.
            result.preamble = None
        if self._settings.masked - seen:  # Its values may be there under another name.
            withhold_all(result.bad)
        return result

    def _unsplit(self, bad: pa.Table) -> pa.Table:
        return withheld(bad) if self._masker.mask else bad

    def take(self, block: Block, caster: Caster, result: ReadFile) -> None:
        """Casts and masks a block's rows, and adds each to the result's good or bad ones."""
        count = len(block.lines)
        given = self._columns(block, result.file)
        given = {name: values for name, values in given.items() if name not in self._masker.mask.excluded}
        try:
            columns, failed = caster.cast(given)
        except Ambiguous as doubt:
            line = block.lines[doubt.index].as_py()
            row = (line, f"{doubt.column}: ambiguous", block.records(pa.array([doubt.index]))[0].as_py())
            raise Refused(f"at line {line:,}, {doubt.column} holds {doubt}.", row) from None
        problems: dict[str, pa.Array] = {}
        for name, mask in failed.items():
            problems |= explain(name, self._settings.columns[name], given[name], mask)
        if DELETED_IN_FILE in columns:
            columns[DELETED_IN_FILE], is_unknown = flags(columns[DELETED_IN_FILE])
            problems |= {f"{DELETED}: not a valid boolean": is_unknown} if is_unknown.true_count else {}
        for name in (*self._settings.key, *self._settings.period):
            if (empty := _empty(columns.get(name, pa.nulls(count)))).true_count:
                problems[f"{name}: the {'key' if name in self._settings.key else 'period'} is empty"] = empty
        columns = self._masker.apply(columns)
        result.columns |= {name: column_type_of(values.type) for name, values in columns.items()}
        rows = pa.table(
            {
                **columns,
                FILE: _constant(result.file.path, pa.string(), count),
                LINE: block.lines,
                MODIFIED: _constant(result.file.content_modified, pa.timestamp("us"), count),
            }
        )
        result.rows_read += count + len(block.bad)
        if block.bad:
            _set_aside(result, self._unsplit(block.bad))
        if problems:
            reasons = pc.case_when(pc.make_struct(*problems.values()), *problems)
            places = pc.indices_nonzero(pc.is_valid(reasons))
            records = masked_records(self._masker, given, places) if self._masker.mask else block.records(places)
            bad = [block.lines.take(places), reasons.take(places), records]
            _set_aside(result, pa.table(bad, schema=BAD_ROWS))
            rows = rows.filter(pc.is_null(reasons))
        result.rows.append(rows)

    def _columns(self, block: Block, file: StoredFile) -> dict[str, pa.Array]:
        """Leaves out what holds nothing and has no name or no type, as the padding of a spreadsheet."""
        count = len(block.lines)
        columns = {
            name: values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
            for name, values in zip(block.rows.column_names, block.rows.columns, strict=True)
            if name in self._settings.columns
            or not (values.null_count == count and (name.startswith(UNNAMED) or values.type == pa.null()))
        }
        if DELETED_IN_FILE in columns and self.names.knows(_FLAG_AS_DATA):
            columns.setdefault(_FLAG_AS_DATA, columns[DELETED_IN_FILE])
        for name, value in self._pattern.values(file.path).items():
            from_path = pa.repeat(pa.scalar(value, pa.string()), count)
            if name in columns and not columns[name].cast(pa.string()).equals(from_path):
                raise Refused(
                    f"its column {name} differs from the {{{name}}} of its path. Rename that part of `files`."
                )
            columns[name] = from_path
        return columns

    def _check_may_be_empty(self, file: StoredFile) -> None:
        settings = self._settings
        is_one_of_many = settings.parts or settings.mode == "partitions" or is_part(file.path)
        if self.names.required and settings.header is not False and not is_one_of_many:
            raise Refused("it is empty, without even a header. Upload it again, or remove it.")

    def _check_columns(self, seen: set[str], was_loaded: bool) -> None:
        seen = seen | ({_FLAG_AS_DATA} if DELETED_IN_FILE in seen else set())
        has_none = len(self.names.required) > 1 and seen.isdisjoint(self.names.required)
        hint = " If it has no header, set `header: false`." if has_none and self._settings.header is None else ""
        if missing := [name for name in self._settings.key if name not in seen]:
            raise Refused(f"it lacks the key column {', '.join(missing)}. Add it to the file, or change `key`.{hint}")
        if missing := [name for name in self._settings.period if name not in seen]:
            raise Refused(f"it lacks the column {', '.join(missing)}. Add it to the file, or change `period`.{hint}")
        if not was_loaded and (missing := [name for name in self._settings.columns if name not in seen]):
            raise Refused(
                f"it lacks the declared column {', '.join(missing)}. Add it to the file, or take it out of "
                f"`columns`.{hint}"
            )

    def _allows(self, result: ReadFile) -> bool:
        """Whether so many rows may go to quarantine."""
        share = 0 if self._settings.mode == "replace" else self._settings.max_bad_rows
        return result.bad.row_count / max(result.rows_read, 1) <= share

    def _check_doubts(self, reading: Reading, result: ReadFile) -> None:
        for doubt in reading.doubts:
            lines = pa.array(doubt.lines, pa.int64())
            bad = sum(pc.is_in(batch["line"], lines).true_count for batch in result.bad.batches())
            if bad < len(lines) or not self._allows(result):
                raise doubt

    def _check_rows(self, result: ReadFile) -> None:
        settings, bad = self._settings, result.bad.row_count
        if result.first_bad and not self._allows(result):
            line, reason = result.first_bad
            summary = f"{bad:,} of its {counted(result.rows_read, 'row')} {'is' if bad == 1 else 'are'} bad"
            summary += f" ({'' if bad == 1 else 'first '}at line {line:,}: {reason})"
            share = ceil(bad / result.rows_read * 1000) / 1000
            if share == 1:
                cause = next((advice for sign, advice in _CAUSES.items() if sign in reason.rpartition(": ")[2]), "")
                raise Refused(f"{summary}, so the file does not fit the table's settings. {cause}".rstrip())
            if settings.mode == "replace":
                raise Refused(
                    f"{summary}, and in `mode: replace` a row left out would read as a delete. "
                    "Fix the file, or change `columns`."
                )
            raise Refused(f"{summary}. Fix the file, or set `max_bad_rows: {share:g}` to load the rest.")
        is_whole_table = settings.mode == "replace" and not settings.parts
        if is_whole_table and not result.rows_read and settings.max_deleted_rows < 1:
            raise Refused("it has no rows, and would empty the table. Set `max_deleted_rows: 1` to allow that.")

    def _check_key_types(self, result: ReadFile) -> None:
        """Where two types meet only as text, one key has two spellings: 1 and 1.0."""
        types = {
            n: result.columns[n]
            for n in self._settings.key
            if n not in self._settings.columns and result.rows.row_count
        }
        for name, kind in types.items():
            before = self._types.get(name, kind)
            if kind != before and widen(kind, before) == "text" and {kind, before} != {"integer", "text"}:
                raise Refused(
                    f"its key {name} is {kind}, but {before} in earlier files, so a row might not find its earlier "
                    "version. Declare its type in `columns`."
                )
        self._types |= {name: widen(self._types.get(name, kind), kind) for name, kind in types.items()}


def _set_aside(result: ReadFile, bad: pa.Table) -> None:
    first = bad.slice(pc.index(bad["line"], pc.min(bad["line"])).as_py(), 1).to_pylist()[0]
    result.first_bad = min(filter(None, (result.first_bad, (first["line"], first["reason"]))))
    result.bad.append(bad.append_column("file", pa.repeat(result.file.path, bad.num_rows)))


def _constant(value: object, kind: pa.DataType, count: int) -> pa.Array:
    """Two bytes a row, however long the value."""
    zeros = pa.Array.from_buffers(pa.int16(), count, [None, pa.py_buffer(bytes(2 * count))])
    return pa.DictionaryArray.from_arrays(zeros, pa.array([value], kind), safe=False)


def _empty(key: pa.Array) -> pa.Array:
    if key.type == pa.string():
        return pc.fill_null(pc.equal(pc.utf8_trim_whitespace(key), ""), True)
    return pc.is_null(key)
