"""Finds the header among the first rows of a file, below any titles, summaries and empty rows."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from rowcall.sources.files.formats.block import Block, Reading, Refused, Unclear
from rowcall.sources.files.formats.cells import Row, is_value, kind_of
from rowcall.sources.files.formats.preface import without_preface
from rowcall.sources.files.values.text import holds_any

SAMPLE_ROWS = 60
LONG_SAMPLE_ROWS = 500
"""Where short rows are padded, a long summary would otherwise pass for the table."""
ROWS_TO_COMPARE = 20
_DIGIT = re.compile(r"\d")
_YEAR = re.compile(r"(?:19|20)\d\d")
_CODE = re.compile(r"([^\W\d]{1,8}[-_#]?)\d+")
Spans = Mapping[int, Mapping[int, int]]
"""Merged cells: by line and first column, the last column."""


@dataclass(frozen=True)
class Header:
    row: Row
    """Under `header: false`, the first row of data."""
    fit: float
    """The share of the sample that is as wide as this row; above 1 if it names the declared columns."""
    doubt: Unclear | None = None


def find_header(sample: Sequence[Row], reading: Reading, spans: Spans | None = None) -> Header | None:
    """None when every row is empty."""
    settings, line = reading.settings, reading.settings.header_line
    rows = [row for row in sample if row.extent and row.line >= (line or 1)]
    if not rows:
        return None
    if not line:
        body = without_preface(rows, has_header=settings.header is not False)
        # Declared columns find their header among the comments too.
        above = [row for row in rows if row.line < body[0].line] if reading.names.required else []
        is_named = settings.header is not False and any(reading.names.has_required(row.cells) for row in above)
        rows = rows if is_named and not any(reading.names.has_required(row.cells) for row in body) else body
    widths = Counter(len(row.cells) for row in rows)

    def header(row: Row, bonus: int = 0, doubt: Unclear | None = None) -> Header:
        alike = sum(other.extent <= len(row.cells) and len(other.cells) >= row.extent for other in rows)
        return Header(row, max(widths[len(row.cells)], alike if row.extent > 1 else 0) / len(rows) + bonus, doubt)

    def named() -> Row | None:
        candidates = rows[: 1 if line else None] if reading.names.required else []
        return next((row for row in candidates if reading.names.has_required(row.cells)), None)

    if settings.header is False:
        return header(rows[0], bonus=len(rows[0].cells) == len(reading.names.declared))
    if not (found := named()):
        rows = _with_groups_joined(rows, spans or {})
        found = named()
    if found or line:
        return header(found or rows[0], bonus=bool(found))
    row, doubt = _below_summary(rows) or _below_titles(rows, widths)
    if settings.header is None and not doubt and _reads_like_data(row, rows[rows.index(row) + 1 :]):
        doubt = Unclear(
            f"its line {row.line} reads like the rows below it, not like column names",
            "Set `header: false` and name the columns in `columns`, in order; or set `header: true`.",
            {"header": False} | ({"header_line": row.line} if row is not rows[0] else {}),
        )
    return header(row, doubt=doubt)


def _which_line(first: Row, other: Row, *, is_likely: bool = True, has_tables: bool = False) -> Unclear:
    several = "it seems to hold several tables, and " if has_tables else ""
    return Unclear(
        f"{several}it is not clear whether the column names stand in line {first.line} or in line {other.line}",
        f"Set `header_line: {other.line}` or `header_line: {first.line}`.",
        {"header_line": other.line} if is_likely else {},
    )


def _below_titles(rows: Sequence[Row], widths: Counter[int]) -> tuple[Row, Unclear | None]:
    width = max(widths, key=lambda w: (widths[w], w == len(rows[0].cells)))
    body = [row for row in rows if len(row.cells) == width]
    extent = max(row.extent for row in body)
    first = next(row for row in body if row.extent * 2 > extent)
    titles = rows[: rows.index(first)]
    if not titles:
        return first, None
    # A header that is as wide as its rows but for a last delimiter, on it or on them.
    *higher, last = titles
    is_as_wide = max(first.extent, 2) <= last.extent <= width and last.line + 1 == first.line
    if is_as_wide and not last.value_columns and all(title.extent < last.extent for title in higher):
        return last, None
    if any(title.extent >= first.extent for title in titles) and not _is_set_apart(first, titles):
        return rows[0], None
    values_below = set().union(*(row.value_columns for row in body if row.line > first.line))
    if values_below - first.value_columns and (not first.value_columns or _is_set_apart(first, titles)):
        return first, None
    if first.value_columns:  # Data under a header of another width, whose rows are bad; or under titles alone.
        return first if _is_set_apart(first, titles) and all(t.extent == 1 for t in titles) else rows[0], None
    return first, None if _is_set_apart(first, titles) else _which_line(rows[0], first)


def _below_summary(rows: Sequence[Row]) -> tuple[Row, Unclear | None] | None:
    """A row of names with values under them, below rows that have several cells too."""
    widest = 0
    for index, (before, row) in enumerate(pairwise(rows[:-1]), 1):
        widest = max(widest, before.extent)
        below = rows[index + 1 : index + 1 + ROWS_TO_COMPARE]
        is_apart = row.line > before.line + 1 and below[0].line == row.line + 1
        is_wider = row.extent > widest
        if widest < 2 or not (is_wider or is_apart or _may_start_anew(rows, index)) or not _is_names(row, below):
            continue
        above, values = rows[:index], _columns_of_values(row, below)
        is_new = any(all(kind_of(other.cell(column)) == "text" for other in above) for column in values)
        is_header = (is_wider and is_apart) or (values and (is_wider or is_apart)) or (is_new and len(values) > 1)
        if not is_header or any(_words(other) == _words(row) for other in above):
            continue
        is_list = all(len(other.filled) <= 2 and 0 not in other.value_columns for other in above)
        is_table = len(above) > 2 and not above[0].value_columns and all(other.value_columns for other in above[1:])
        is_plain = is_list and not is_table and not _words(above[0]) <= _words(row)
        is_padded = len(above[0].cells) >= row.extent
        if is_wider and (values or is_padded) and (is_plain or len(above) == 1):
            return row, None
        has_tables = _holds_a_table(above)
        is_likely = (is_wider or is_new or len(rows) - index > len(above)) and not has_tables
        return row, _which_line(
            rows[0], row, is_likely=is_likely and not _words(above[0]) <= _words(row), has_tables=has_tables
        )
    return None


def _holds_a_table(rows: Sequence[Row]) -> bool:
    """Whether a row of names has two rows below it. In two columns these must hold values, or it is a summary."""
    titles = next((index for index, row in enumerate(rows) if row.extent > 1), 0)
    for index, (names, *below) in enumerate(zip(rows, rows[1:], rows[2:], strict=False)):
        fits = not names.value_columns and all(1 < row.extent <= names.extent for row in below)
        if fits and (
            len(names.filled) > 2 or (index == titles and all(row.value_columns for row in rows[index + 1 :]))
        ):
            return True
    return False


def _words(row: Row) -> set[str]:
    return {row.cell(index).lstrip("\ufeff").lower() for index in row.filled}


def _may_start_anew(rows: Sequence[Row], index: int) -> bool:
    """A row with no digit between rows that have some, near the top."""
    if not 1 < index <= ROWS_TO_COMPARE or _DIGIT.search("".join(rows[index].cells)):
        return False
    return all(_DIGIT.search("".join(rows[index + step].cells)) for step in (-1, 1))


def _is_names(row: Row, below: Sequence[Row]) -> bool:
    has_no_gap = len(row.filled) > max(row.extent - 1 - row.filled[0], 1)
    return (
        has_no_gap and not row.value_columns and below[0].extent <= len(row.cells) and row.extent <= len(below[0].cells)
    )


def _columns_of_values(row: Row, below: Sequence[Row]) -> list[int]:
    return [i for i in row.filled if kind_of(row.cell(i)) and _usual_kind(below, i) not in ("text", None)]


def _usual_kind(rows: Sequence[Row], column: int) -> str | None:
    kinds = Counter(filter(None, (kind_of(row.cell(column)) for row in rows)))
    return max(kinds, key=lambda kind: (kinds[kind], kind != "text"), default=None)


def _is_set_apart(row: Row, titles: Sequence[Row]) -> bool:
    """By an empty line, or as a spreadsheet saves a title: one cell, padded to the table's width."""
    return row.line > titles[-1].line + 1 or all(
        title.cells[0].startswith("#") or (title.extent == 1 and len(title.cells) == len(row.cells)) for title in titles
    )


def _reads_like_data(row: Row, rest: Sequence[Row]) -> bool:
    """More of its cells are like those below them than are words above values."""
    texts = {cell.strip() for other in rest[:ROWS_TO_COMPARE] for cell in other.cells}
    if not row.value_columns and not any(row.cell(i) in texts or _CODE.fullmatch(row.cell(i)) for i in row.filled):
        return False
    words = _words(row)
    below = [other for other in rest[:ROWS_TO_COMPARE] if _words(other) != words]
    alike, unlike = [], 0
    for index in row.filled:
        cell = row.cell(index)
        if not (kind := kind_of(cell)):
            continue
        usual, column = _usual_kind(below, index), [other.cell(index) for other in below]
        if kind != "text" and usual in (kind, None):
            alike.append(index)
        elif kind == "text" and usual not in ("text", None):
            unlike += 1
        elif kind == "text" and (cell in column or _is_code_like(cell, column)):
            alike.append(index)
    # A table with a column for each year, or for each of 1, 2 and 3.
    numbers = [int(row.cell(index)) for index in alike if row.cell(index).isdecimal()]
    if len(numbers) == len(alike):
        years = all(_YEAR.fullmatch(row.cell(i)) and below and not _YEAR.fullmatch(below[0].cell(i)) for i in alike)
        if (years and len(set(numbers)) > 1) or (unlike and all(b - a == 1 for a, b in pairwise(numbers))):
            return False
    return len(alike) > unlike


def _is_code_like(cell: str, column: Sequence[str]) -> bool:
    """As `A-1` above `A-2`."""
    codes = [_CODE.fullmatch(text) for text in (cell, *column)]
    return len(codes) > 1 and all(codes) and len({code[1] for code in codes if code}) == 1


def _with_groups_joined(rows: Sequence[Row], spans: Spans) -> list[Row]:
    """`Online` over `Units` and `Revenue` gives `Online Units` and `Online Revenue`, in the lower line."""
    start = next((index for index, row in enumerate(rows) if len(row.filled) > 1 or _has_group(row, spans)), len(rows))
    titles, rest = list(rows[:start]), list(rows[start:])
    while len(rest) > 1 and (groups := _groups(rest[0], rest[1], rest[2:], spans)):
        upper, lower = rest[:2]
        over = {column: upper.cell(first) for first, last in groups.items() for column in range(first, last + 1)}
        parts = ([over.get(index, upper.cell(index)), lower.cell(index)] for index in range(len(lower.cells)))
        rest[:2] = [Row(lower.line, [" ".join(dict.fromkeys(filter(None, pair))) for pair in parts])]
        if lower.line not in spans:
            break
    return titles + rest


def _has_group(row: Row, spans: Spans) -> bool:
    """A merged cell that starts in the first column, with no other beside it, is a title."""
    return any(first > 0 for first in spans.get(row.line, ())) and row.filled[0] > 0


def _groups(upper: Row, lower: Row, below: Sequence[Row], spans: Spans) -> Mapping[int, int]:
    """The first and last column of each group. A file that cannot merge cells leaves all but the first empty."""
    if lower.line != upper.line + 1 or len(lower.cells) < upper.extent or lower.extent < upper.extent:
        return {}
    has_corner = any(lower.cell(index) in ("", upper.cell(index)) for index in upper.filled)
    if merged := spans.get(upper.line):
        has_parts = all(sum(first <= index <= last for index in lower.filled) > 1 for first, last in merged.items())
        is_title = len(upper.filled) == 1 and upper.filled[0] <= lower.filled[0]
        return merged if has_parts and not is_title and (has_corner or not lower.value_columns) else {}
    groups = {first: end - 1 for first, end in pairwise([*upper.filled, lower.extent]) if end - first > 1}
    columns = [index for first, last in groups.items() for index in range(first, last + 1)]
    if not (groups and below and (has_corner or (upper.filled[0] > 0 and len(groups) > 1))) or lower.value_columns:
        return {}
    is_over_values = all(_usual_kind(below[:ROWS_TO_COMPARE], index) not in ("text", None) for index in columns)
    return groups if is_over_values and all(kind_of(lower.cell(index)) for index in columns) else {}


def accept(header: Header, sample: Sequence[Row], reading: Reading, delimiter: str) -> None:
    """Notes what stands above the header, so that no line goes unrecorded."""
    if header.doubt:
        raise header.doubt
    line = header.row.line
    reading.lines_skipped += line - 1
    reading.note(*(delimiter.join(row.cells[: row.extent]) for row in sample if row.line < line and row.extent))


def without_repeats(block: Block, header: Sequence[str], reading: Reading) -> Block:
    """Leaves out the header where it stands again, as in files that were joined."""
    named = {index: cell.strip().lower() for index, cell in enumerate(header) if cell.strip()}
    if not (named and len(block.lines)):
        return block
    # A column of numbers shows at a glance that it holds no name.
    numeric = next((index for index in named if is_value(block.rows[index][0].as_py() or "")), None)
    if numeric is None and len(named) == 1:  # In a list of words, one may be the column's name.
        return block
    initials = bytes({spell(name).encode()[0] for name in named.values() for spell in (str.lower, str.upper)})
    if numeric is not None and not any(holds_any(chunk, initials) for chunk in block.rows[numeric].chunks):
        return block

    def plain(column: pa.ChunkedArray) -> pa.Array:
        return pc.utf8_lower(pc.utf8_trim(column.combine_chunks(), '\ufeff" '))

    probe, names = max(named) if numeric is None else numeric, pa.array(named.values())
    places = pc.indices_nonzero(pc.is_in(plain(block.rows[probe]), names))
    if not len(places):
        return block
    rows = block.rows.take(places)
    is_same = has_all = pa.repeat(True, len(places))
    for index, name in named.items():
        cells = plain(rows[index]).fill_null("")
        is_same, has_all = pc.and_(is_same, pc.equal(cells, name)), pc.and_(has_all, pc.is_in(cells, names))
    for index in pc.indices_nonzero(pc.and_not(has_all, is_same))[:ROWS_TO_COMPARE].to_pylist():
        words = sorted(plain(rows[column][index : index + 1])[0].as_py() for column in named)
        if words == sorted(named.values()) and (len(named) > 2 or numeric is not None):
            line = block.lines[places[index].as_py()].as_py()
            raise Refused(f"line {line:,} names its columns again, in another order. Deliver the two parts apart.")
    reading.lines_skipped += is_same.true_count
    return block.only(pc.invert(pc.is_in(block.lines, block.lines.take(places.filter(is_same)))))
