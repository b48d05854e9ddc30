"""CSV and its relatives: finds a file's delimiter and header, and reads the records below."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from typing import TypeVar

from rowcall.sources.files.formats.bare_nulls import bare_nulls
from rowcall.sources.files.formats.block import (
    MAX_RECORD_BYTES,
    Block,
    Reading,
    Unclear,
    check_width,
    too_long,
    without_empty_rows,
)
from rowcall.sources.files.formats.cells import Row
from rowcall.sources.files.formats.dialects import DialectCheck, dialect_of
from rowcall.sources.files.formats.fields import FieldParser
from rowcall.sources.files.formats.footer import without_footer
from rowcall.sources.files.formats.header import (
    LONG_SAMPLE_ROWS,
    SAMPLE_ROWS,
    Header,
    accept,
    find_header,
    without_repeats,
)
from rowcall.sources.files.formats.later_headers import one_table
from rowcall.sources.files.formats.preface import COMMENT_LINES
from rowcall.sources.files.formats.records import (
    Dialect,
    OpenQuote,
    Run,
    count_lines,
    grammar,
    offset_of_line,
    split_runs,
)
from rowcall.sources.files.formats.streams import utf8_chunks

_DELIMITERS = ",;\t|"
_EXCEL_HINT = re.compile(rb'"?sep=([^\r\n"])"?[\r\n]', re.IGNORECASE)
_PADDED_LINE = re.compile(rb"[^\r\n]*+(?<=[,;\t|])")
_SAMPLE_BYTES = 1 << 20

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
T = TypeVar("T")
R = TypeVar("R")
_PARTS_AHEAD = 4


@dataclass(frozen=True)
class _Structure:
    dialect: Dialect
    first: Row
    """The header, or the first row if there is none."""
    width: int
    """Of the rows."""


def read_delimited(
    stream: Iterator[bytes], reading: Reading, usual_delimiter: str, *, in_threads: bool
) -> Iterator[Block]:
    chunks = utf8_chunks(stream, reading.settings.encoding)
    start = b""
    for chunk in chunks:
        start += chunk
        if len(start) >= _SAMPLE_BYTES:
            break
    structure = _find_structure(start, reading, usual_delimiter)
    if structure is None:
        if any(chunk.strip() for chunk in chunks):
            raise too_long(1)
        reading.lines_skipped += count_lines(start)
        return
    reading.delimiter = structure.dialect.delimiter
    check_width(max(structure.width, len(structure.first.cells)))
    start = start[offset_of_line(start, structure.first.line) :]
    blocks = without_footer(_blocks(start, chunks, structure, reading, in_threads), reading)
    yield from one_table(blocks, structure.first, reading)


def _blocks(
    start: bytes, chunks: Iterator[bytes], structure: _Structure, reading: Reading, in_threads: bool
) -> Iterator[Block]:
    dialect, cells, settings = structure.dialect, structure.first.cells, reading.settings
    if settings.quote is None and len(cells) > 1 and all(re.fullmatch("'.*'", cell) for cell in cells):
        raise Unclear(
            "its fields stand in single quotes", "Set `quote: single`, or `quote: double`.", {"quote": "single"}
        )
    is_padded = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:]) and not dialect.has_escapes
    dialect = replace(dialect, is_padded=is_padded)
    # Where every field is quoted, the header's too, "" is the only way to write "no value".
    quoted = dialect.delimiter.join(f"{dialect.quote}{cell}{dialect.quote}" for cell in cells)
    quotes_everything = bool(dialect.quote) and start.startswith(quoted.encode())
    runs = split_runs(chain([start], chunks), dialect, structure.first.line)
    if settings.header is False:
        header, names = None, reading.names.by_position(structure.width)
        width = structure.width if structure.first.extent <= len(names) < structure.width else len(names)
    else:
        header = start[: offset_of_line(start, 2)].decode(errors="ignore").rstrip("\r\n")
        names, width = reading.names.of_header(cells[: structure.width]), structure.width
        runs = (run if index else _below_header(run, dialect) for index, run in enumerate(runs))
    rows = start[offset_of_line(start, 2) :] if header else start
    nulls = bare_nulls(rows, dialect, settings, has_quoted_header=quotes_everything)
    parser = FieldParser(dialect, names, width, header, quotes_everything, nulls)
    other_rules = DialectCheck(settings, dialect, width, is_quoted=quotes_everything)

    def parse(run: Run) -> tuple[Block, int, Unclear | None]:
        block, skipped = parser.parse(run)
        return block, skipped, other_rules.check(run, block)

    try:
        for block, skipped, doubt in _map_ahead(parse, runs) if in_threads else map(parse, runs):
            reading.lines_skipped += skipped
            if doubt and not reading.doubts:
                reading.doubts.append(doubt)
            filled = without_empty_rows(block, reading)
            yield without_repeats(filled, cells[:width], reading) if header else filled
    except OpenQuote as error:
        doubt = other_rules.explain(error.text, error.line)
        raise (Unclear(doubt.cause, f"{doubt.advice} Or {error}", doubt.settings) if doubt else error) from None


def _find_structure(start: bytes, reading: Reading, usual: str) -> _Structure | None:
    """The delimiter under which most rows are as wide as the header."""
    settings = reading.settings
    if settings.header is not False and settings.header_line in (None, 1) and len(reading.names.required) > 1:
        dialect = dialect_of(settings, settings.delimiter or usual)  # The usual case.
        record = grammar(dialect).record.match(start)
        if record and (below := grammar(dialect).record.match(start, record.end())):
            first, *rest = _sample(start[: below.end()].decode(), dialect)
            width = len(first.cells)
            has_last_delimiter = first.extent < width or not 0 < len(rest[0].cells) <= width
            if reading.names.has_required(first.cells) and not has_last_delimiter:
                return _Structure(dialect, first, width)
    hint = _EXCEL_HINT.match(start)
    lines = (LONG_SAMPLE_ROWS if _PADDED_LINE.match(start) else SAMPLE_ROWS) + (settings.header_line or 0)
    preface = COMMENT_LINES.match(start, len(start) - len(start.lstrip()))
    lines += count_lines(start[: preface.end()]) if preface else 0
    text = start[: min(offset_of_line(start, lines), _SAMPLE_BYTES)].decode(errors="ignore")
    fixed = settings.delimiter or (hint[1].decode() if hint else None)
    options: list[tuple[Dialect, list[Row], Header]] = []
    for delimiter in fixed or dict.fromkeys([usual, *(d for d in _DELIMITERS if d in text)]):
        dialect = dialect_of(settings, delimiter)
        sample = [row for row in _sample(text, dialect) if row.cells and not (hint and row.line == 1)]
        if header := find_header(sample, reading):
            options.append((dialect, sample, header))
    if not options:
        return None

    def rank(option: tuple[Dialect, list[Row], Header]) -> tuple[object, ...]:
        dialect, _, header = option
        width = len(header.row.cells)
        return header.fit > 1, width > 1, header.fit, width, dialect.delimiter == usual

    dialect, sample, header = max(options, key=rank)
    accept(header, sample, reading, dialect.delimiter)
    return _Structure(dialect, header.row, _row_width(header.row, sample))


def _row_width(header: Row, sample: Sequence[Row]) -> int:
    """A last delimiter may stand on the header alone, or on all the rows alone. On some rows only, it is a fault."""
    rows = [row for row in sample if row.line > header.line and row.extent and row.cells != header.cells]
    widths = Counter(len(row.cells) for row in rows)
    if not rows or len(header.cells) in widths:
        return len(header.cells)
    width = max(widths, key=lambda width: (widths[width], width))
    named = sum(len(row.cells) == width and row.extent <= len(header.cells) for row in rows)
    return width if width >= header.extent and named * 2 > widths[width] else len(header.cells)


def _sample(text: str, dialect: Dialect) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=dialect.delimiter,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar="\\" if dialect.has_escapes else None,
    )
    line = 1
    for cells in reader:
        yield Row(line, cells)
        line = reader.line_num + 1


def _below_header(run: Run, dialect: Dialect) -> Run:
    header = grammar(replace(dialect, is_padded=False)).record.match(run.text)
    assert header  # A run holds whole records.
    lines = count_lines(header[0])
    text = run.text[header.end() :]
    original = text if run.original is run.text else run.original[offset_of_line(run.original, lines + 1) :]
    return Run(text, run.first_line + lines, run.line_count - lines, run.bad, run.blanked_lines, original)


def _map_ahead(work: Callable[[T], R], parts: Iterator[T]) -> Iterator[R]:
    """Maps in threads, which Arrow lets run at once, a few parts ahead of the caller. Results and errors keep order."""
    with ThreadPoolExecutor(_PARTS_AHEAD) as workers, ThreadPoolExecutor(1) as cutter:
        started: Iterator[Future[R]] = (workers.submit(work, part) for part in parts)
        coming = deque(cutter.submit(next, started, None) for _ in range(_PARTS_AHEAD))
        while result := coming.popleft().result():
            coming.append(cutter.submit(next, started, None))
            yield result.result()
