"""Excel workbooks. Cells become text, as a CSV of the sheet would hold them; a row's line is its number."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from typing import IO, Any

import openpyxl
import pyarrow as pa
from openpyxl.utils.exceptions import InvalidFileException

from rowcall.sources.files.formats.block import (
    BLOCK_CELLS,
    BadRow,
    Block,
    CellCount,
    Reading,
    Refused,
    Unclear,
    bad_rows,
    check_expansion,
)
from rowcall.sources.files.formats.cells import Row
from rowcall.sources.files.formats.footer import without_footer
from rowcall.sources.files.formats.header import LONG_SAMPLE_ROWS, SAMPLE_ROWS, accept, find_header, without_repeats
from rowcall.sources.files.formats.later_headers import one_table
from rowcall.sources.files.formats.sheet import Sheet
from rowcall.sources.files.formats.streams import CHUNK_BYTES, check_zip

_BLOCK_ROWS = 20_000
_XML_COST = 8
"""Each byte of XML takes far longer to read than one of CSV, so less of it is free."""
_DAMAGE = (zipfile.BadZipFile, InvalidFileException, zlib.error, LookupError, ValueError, SyntaxError, EOFError)
_NEVER_CALCULATED = re.compile(rb'fullCalcOnLoad="(?:1|true)"')
_SHORT_NOTE_ROWS = 3


def read_workbook(file: IO[bytes], reading: Reading) -> Iterator[Block]:
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which hold no data.
            archive = zipfile.ZipFile(file)
            check_zip(archive)
            check_expansion(reading.size * _XML_COST, sum(part.file_size for part in archive.infolist()) * _XML_COST)
            sheet = _choose_sheet(openpyxl.load_workbook(file, read_only=True, data_only=True), reading)
            if sheet is not None:
                book = archive.read("xl/workbook.xml") if "xl/workbook.xml" in archive.namelist() else b""
                yield from _read_sheet(sheet, reading, has_placeholders=bool(_NEVER_CALCULATED.search(book)))
    except _DAMAGE:
        raise Refused("it is cut off, damaged, locked by a password or not an .xlsx workbook.") from None


def _choose_sheet(workbook: Any, reading: Reading) -> Sheet | None:
    if wanted := reading.settings.sheet:
        if wanted not in (titles := [sheet.title for sheet in workbook.worksheets]):
            raise Refused(f"it has no sheet {wanted!r}, only {', '.join(map(repr, titles))}. Change `sheet`.")
        others = (sheet for sheet in workbook.worksheets if sheet.title != wanted)
        reading.left_out |= dict.fromkeys(sheet.title for sheet in others if _holds_rows(sheet, reading))
        return Sheet(workbook[wanted], reading)
    sheets = [Sheet(sheet, reading) for sheet in workbook.worksheets]
    filled = {sheet: rows for sheet in sheets if (rows := list(islice(sheet.rows(), SAMPLE_ROWS)))}
    if len(filled) < 2:
        return next(iter(filled), None)
    tables = [sheet for sheet, rows in filled.items() if not _is_notes(rows, reading)]
    if len(tables) != 1:
        names = ", ".join(repr(sheet.title) for sheet in tables or filled)
        first = {"sheet": tables[0].title} if tables else {}
        raise Unclear(f"several of its sheets hold data ({names})", "Set `sheet` to the one to load.", first)
    reading.note(f"Sheets that were not read: {', '.join(s.title for s in filled if s is not tables[0])}")
    return tables[0]


def _holds_rows(sheet: Any, reading: Reading) -> bool:
    """For a sheet that is not read, whose faults must not refuse the file."""
    try:
        rows = list(islice(Sheet(sheet, reading).rows(), SAMPLE_ROWS))
    except (Refused, *_DAMAGE):
        return True
    return bool(rows) and not _is_notes(rows, reading)


def _is_notes(rows: list[Row], reading: Reading) -> bool:
    """Lines of prose, one to a row."""
    if any(len(row.filled) > 1 or row.value_columns or reading.names.has_required(row.cells) for row in rows):
        return False
    return len(rows) <= _SHORT_NOTE_ROWS or sum(len(row.cells[-1].split()) > 3 for row in rows) * 2 >= len(rows)


def _read_sheet(sheet: Sheet, reading: Reading, *, has_placeholders: bool) -> Iterator[Block]:
    """A workbook that `has_placeholders` asks to be calculated, and its writer may have put 0 for each result."""
    rows = sheet.rows()
    sample = list(islice(rows, LONG_SAMPLE_ROWS + (reading.settings.header_line or 0)))
    width = max((len(row.cells) for row in sample), default=0)
    padded = [Row(row.line, row.cells + [""] * (width - len(row.cells))) for row in sample]
    header = find_header(padded, reading, sheet.spans)
    if header is None:
        return
    accept(header, sample, reading, ",")
    first = last = header.row.line
    cells = None if reading.settings.header is False else header.row.cells[: header.row.extent]
    names = reading.names.of_header(cells) if cells else reading.names.by_position(width)
    start = first + bool(cells)
    blocks = _blocks(chain((row for row in sample if row.line >= start), rows), start, names, reading)
    blocks = without_footer((without_repeats(block, cells or [], reading) for block in blocks), reading)
    for block in one_table(blocks, header.row, reading):
        last = block.lines[-1].as_py() if len(block.lines) else last
        yield block
    unknown = [*sheet.without_result, *((sheet.zero_results or []) if has_placeholders else [])]
    # What stands above the header or in the footer is no data.
    footer = min((line for doubt in reading.doubts for line in doubt.lines), default=last + 1)
    if lines := [line for line in unknown if first <= line <= min(last, footer - 1)]:
        raise Refused(
            f"a formula in row {min(lines):,} has no stored result, as in a workbook that a program wrote. Open it in "
            "a spreadsheet and save it, or have the program write values."
        )


def _blocks(rows: Iterator[Row], line: int, names: list[str], reading: Reading) -> Iterator[Block]:
    """`line` is the first that they may come from."""
    batch: list[Row] = []
    count, size = CellCount(), 0
    for row in rows:
        reading.lines_skipped += row.line - line
        line = row.line + 1
        count.add(1, len(row.cells) - row.cells.count(""), max(len(names), len(row.cells)))
        batch.append(row)
        size += len("".join(row.cells)) + len(row.cells)
        if len(batch) >= min(_BLOCK_ROWS, BLOCK_CELLS // len(names)) or size > CHUNK_BYTES:
            yield _block(batch, names)
            batch, size = [], 0
    yield _block(batch, names)


def _block(batch: list[Row], names: list[str]) -> Block:
    good = [row for row in batch if len(row.cells) <= len(names)]
    bad: list[BadRow] = [
        (row.line, "a value to the right of the last column", ",".join(row.cells))
        for row in batch
        if len(row.cells) > len(names)
    ]
    columns = zip_longest(names, *(row.cells for row in good))

    def records(indices: pa.Array) -> pa.Array:
        cells = (good[index].cells for index in indices.to_pylist())
        return pa.array([",".join(row) + "," * (len(names) - len(row)) for row in cells], pa.string())

    return Block(
        pa.table({name: pa.array([cell or None for cell in cells], pa.string()) for name, *cells in columns}),
        pa.array([row.line for row in good], pa.int64()),
        records,
        bad_rows(bad),
    )
