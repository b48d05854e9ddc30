"""Rows below the header that are no data: a further row of that header, and the header of another table."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, takewhile

import pyarrow as pa
import pyarrow.compute as pc

from rowcall.sources.files.formats.block import Block, Reading, Unclear
from rowcall.sources.files.formats.cells import Row, is_value, kind_of
from rowcall.sources.files.formats.footer import names_a_total
from rowcall.sources.files.values.text import matches

_MOST_HEADER_ROWS = 3
_COMPARED = 24
_NEAR_LINES = 6
_MOST_EXAMINED = 200


def one_table(blocks: Iterator[Block], header: Row, reading: Reading) -> Iterator[Block]:
    """Leaves out the rows that `header_rows` counts, and notices others that name columns."""
    settings, known = reading.settings, len(reading.doubts)
    search = _Search(header, reading)
    first: list[Row] = []
    for block in _below_header(blocks, header.line + (settings.header_rows or 1), reading):
        if len(first) < _COMPARED:
            first += _good_rows(block, 0, _COMPARED - len(first))
        if settings.footer_lines != 0:
            search.add(block)
        yield block
    is_open = settings.header_rows is None and settings.header is not False
    if is_open and (doubt := further_header_rows(first)):
        reading.doubts.insert(known, doubt)
    elif doubt := search.finish():
        if not doubt.lines:
            raise doubt
        reading.doubts.insert(known, doubt)


def _below_header(blocks: Iterator[Block], line: int, reading: Reading) -> Iterator[Block]:
    """Counts rows, since a cell may have several lines. With none such, the data starts at `line`."""
    left = (reading.settings.header_rows or 1) - 1
    for block in blocks:
        if left and (skipped := _rows_between(block, 0, line + _MOST_EXAMINED, reading)[:left]):
            left, last = left - len(skipped), skipped[-1].line
            reading.lines_skipped += len(skipped)
            reading.note(*((reading.delimiter or ",").join(row.cells) for row in skipped))
            block = replace(block, bad=block.bad.filter(pc.greater(block.bad["line"], last)))
            block = block.only(pc.greater(block.lines, last))
        yield block


def further_header_rows(rows: Sequence[Row]) -> Unclear | None:
    """`rows` are the first below the column names. Units, questions or types among them are unlike the rest."""
    if len(rows) < 3 or any(is_value(a) and is_value(b) for a, b in zip(rows[0].cells, rows[-1].cells, strict=False)):
        return None
    for count in range(min(_MOST_HEADER_ROWS, len(rows) - 2), 0, -1):
        verdicts = [_is_unlike(row, rows[count:]) for row in rows[:count]]
        if None not in verdicts:
            return Unclear(
                f"its line {rows[0].line:,} reads like a part of the header, not like the rows below it",
                f"Set `header_rows: {count + 1}` to leave that out, or `header_rows: 1` if it is data.",
                {"header_rows": count + 1} if all(verdicts) else {},
                [row.line for row in rows[:count]],
            )
    return None


def _is_unlike(row: Row, below: Sequence[Row]) -> bool | None:
    """True if no cell could be data, False if that is in doubt, and None if the row reads like those below."""
    over_values = unseen = could_be_data = has_gap = value_columns = 0
    for index in range(len(row.cells)):
        cell, column = row.cell(index), [text for other in below if (text := other.cell(index))]
        is_full = len(column) == len(below)
        is_of_values = is_full and all(map(is_value, column))
        value_columns += is_of_values
        if is_of_values and is_value(cell):
            return None
        if not cell:
            has_gap |= is_full
        elif is_of_values:
            over_values += kind_of(cell) == "text"
        elif cell not in column and (len(set(column)) * 3 <= len(column) or row.cells.count(cell) > 1):
            unseen += kind_of(cell) == "text"
        else:
            could_be_data += 1
    if not value_columns or not (over_values or has_gap) or over_values + unseen + has_gap < 2:
        return None
    words = [row.cell(index) for index in row.filled]
    is_repeated = len(set(words)) < len(words)
    if could_be_data and not over_values and not is_repeated:
        return None
    return not could_be_data and (len(set(words)) > 1 if over_values else is_repeated and unseen > 1)


class _Search:
    """Looks for the header of a second table. A block is examined once the one after it is there."""

    def __init__(self, header: Row, reading: Reading) -> None:
        self._header, self._reading = header, reading
        self._window: deque[Block] = deque(maxlen=3)
        self._probe: int | None = None
        self._examined = 0
        self._found: tuple[Row, bool] | None = None
        """The row of names, and whether that is beyond doubt."""
        self._records_below = 0

    def add(self, block: Block) -> None:
        if self._found:
            self._records_below += len(block.lines) + len(block.bad)
        elif len(block.lines) or len(block.bad):
            if self._probe is None and len(block.lines):
                kinds = [kind_of(column[0].as_py() or "") for column in block.rows.columns[:_COMPARED]]
                self._probe = next((index for index, kind in enumerate(kinds) if kind in ("number", "date")), None)
            self._window.append(block)
            if len(self._window) > 1:
                self._examine(self._window[-2])

    def finish(self) -> Unclear | None:
        if self._window and not self._found:
            self._examine(self._window[-1])
        if not self._found:
            return None
        row, is_sure = self._found
        footer = self._records_below + (self._reading.settings.footer_lines or 0)
        return Unclear(
            f"it holds several tables: its line {row.line:,} names other columns than line {self._header.line:,}",
            f"Deliver the tables apart, or choose one, as by `header_line: {self._header.line}` and "
            f"`footer_lines: {footer}`. Set `footer_lines: 0` if that line is data.",
            {},
            [] if is_sure else [row.line],
        )

    def _examine(self, block: Block) -> None:
        if self._examined >= _MOST_EXAMINED:
            return
        for row in self._candidates(block):
            self._examined += 1
            if not _could_be_names(row) or _lower(row) == _lower(self._header):
                continue
            span = row.line - _NEAR_LINES, row.line + _NEAR_LINES
            near = [other for each in self._window for other in _rows_between(each, *span, self._reading)]
            above, below = [r for r in near if r.line < row.line], [r for r in near if r.line > row.line]
            if (is_sure := _starts_a_table(row, above, below, self._header)) is not None:
                between = list(takewhile(lambda r: len(r.filled) < 2 or names_a_total(r), reversed(above)))
                end = between[-1].line if between else row.line
                lines = chain.from_iterable((each.lines, each.bad["line"]) for each in self._window)
                self._records_below = sum(pc.sum(pc.greater_equal(some, end), min_count=0).as_py() for some in lines)
                self._found = row, is_sure
                return

    def _candidates(self, block: Block) -> list[Row]:
        """Bad rows, rows with a word in a column of values, and rows below an empty line that lack such a value."""
        count, places = len(block.lines), pa.array([], pa.uint64())
        has_gaps = count > 0 and block.lines[-1].as_py() - block.lines[0].as_py() >= count
        if count:
            probe = pa.nulls(count, pa.string()) if self._probe is None else block.rows[self._probe]
            if has_gaps or (pc.max(probe).as_py() or "") >= "A":  # Most blocks need no closer look.
                follows_gap = pc.fill_null(pc.greater(pc.pairwise_diff(block.lines), 1), False)
                places = pc.indices_nonzero(
                    pc.or_(matches(probe, r"(?s)\pL.*"), pc.and_(follows_gap, pc.is_null(probe)))
                )
        good = [row for place in places[:_MOST_EXAMINED].to_pylist() for row in _good_rows(block, place, 1)]
        return sorted([*good, *_bad_rows(block.bad[:_MOST_EXAMINED], self._reading)], key=lambda row: row.line)


def _could_be_names(row: Row) -> bool:
    words = [row.cell(index) for index in row.filled]
    has_no_gap = len(words) > 1 and len(words) == row.extent - row.filled[0]
    return has_no_gap and len(set(words)) == len(words) and all(kind_of(word) == "text" for word in words)


def _starts_a_table(row: Row, above: Sequence[Row], below: Sequence[Row], header: Row) -> bool | None:
    """True if it surely does, False if it may, and None if it reads like one more row."""
    data = [other for other in above if len(other.filled) > 1][-3:]
    below = [other for step, other in enumerate(below[:3], 1) if other.line == row.line + step]
    if not (data and below and below[0].extent <= max(row.extent, len(row.cells))):
        return None
    is_apart = above[-1] is not data[-1] or (row.line > data[-1].line + 1 and "\n" not in "".join(data[-1].cells))
    is_over_values = any(all(index in other.value_columns for other in below[:2]) for index in row.filled)
    were_values = [index for index in row.filled if sum(index in r.value_columns for r in data) * 2 > len(data)]
    if is_apart and (is_over_values or len(were_values) > 1):
        return True
    if not is_over_values or len(were_values) < 2:
        return None
    return len(were_values) > 2 or any(row.cell(index) == header.cell(index) for index in row.filled)


def _lower(row: Row) -> list[str]:
    return [row.cell(index).lower() for index in row.filled]


def _good_rows(block: Block, start: int, count: int) -> list[Row]:
    columns = (column.slice(start, count).to_pylist() for column in (block.lines, *block.rows.columns))
    return [Row(line, [cell or "" for cell in cells]) for line, *cells in zip(*columns, strict=True)]


def _bad_rows(bad: pa.Table, reading: Reading) -> list[Row]:
    delimiter = reading.delimiter or ","
    return [Row(row["line"], [cell.strip('"') for cell in row["record"].split(delimiter)]) for row in bad.to_pylist()]


def _rows_between(block: Block, first: int, last: int, reading: Reading) -> list[Row]:
    """The good and the bad rows of these lines, in order."""
    start, end = pc.less(block.lines, first).true_count, pc.less_equal(block.lines, last).true_count
    bad = block.bad.filter(pc.and_(pc.greater_equal(block.bad["line"], first), pc.less_equal(block.bad["line"], last)))
    return sorted([*_good_rows(block, start, end - start), *_bad_rows(bad, reading)], key=lambda row: row.line)
