"""CSV and its relatives. An empty field is NULL; a quoted empty field is the empty text."""

import csv
import io
import re
from collections.abc import Iterator
from functools import cache
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from rowcall.files.formats.block import (
    MAX_RECORD_BYTES,
    Block,
    Reading,
    check_width,
    numbered,
    too_long,
    without_empty_rows,
)
from rowcall.files.formats.header import SAMPLE_ROWS, Header, Row, accept, find_header
from rowcall.files.formats.records import Run, count_lines, grammar, split_runs
from rowcall.files.formats.streams import utf8_chunks
from rowcall.progress import counted

_DELIMITERS = ",;\t|"
_EXCEL_HINT = re.compile(rb'"?sep=([^\r\n"])"?[\r\n]', re.IGNORECASE)
_LINES = re.compile(rb"[^\r\n]*+(?:\r\n?|\n|\Z)")
_SAMPLE_BYTES = 1 << 20

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


def read_delimited(stream: Iterator[bytes], reading: Reading, usual_delimiter: str) -> Iterator[Block]:
    chunks = utf8_chunks(stream, reading.settings.encoding)
    start = b""
    for chunk in chunks:
        start += chunk
        if len(start) >= _SAMPLE_BYTES:
            break
    found = _find_layout(start, reading, usual_delimiter)
    if found is None:
        if any(chunk.strip() for chunk in chunks):
            raise too_long(1)
        reading.lines_skipped = count_lines(start)
        return
    delimiter, header = found
    reading.delimiter = delimiter
    check_width(len(header.cells))
    offset = _offset_of_line(start, header.line)
    is_padded = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    runs = split_runs(chain([start[offset:]], chunks), delimiter + " " * is_padded, header.line)
    # Where every field is quoted, the header's too, "" is the only way to write "no value".
    quotes_everything = start.startswith(delimiter.join(f'"{cell}"' for cell in header.cells).encode(), offset)
    parser = _Parser(delimiter, reading.names.of_header(header.cells), quotes_everything)
    for index, run in enumerate(runs):
        block = parser.parse(_below_header(run, delimiter) if index == 0 else run, reading)
        yield without_empty_rows(block, reading)


def _find_layout(start: bytes, reading: Reading, usual: str) -> tuple[str, Row] | None:
    """The delimiter under which most rows are as wide as the header."""
    if reading.settings.header_line in (None, 1) and len(reading.names.required) > 1:  # The usual case.
        delimiter = reading.settings.delimiter or usual
        record = grammar(delimiter).record.match(start)
        if record and reading.names.has_required((first := next(_sample(record[0].decode(), delimiter))).cells):
            return delimiter, first
    hint = _EXCEL_HINT.match(start)
    lines = SAMPLE_ROWS + (reading.settings.header_line or 0)
    blank = count_lines(start[: len(start) - len(start.lstrip())])
    text = start[: min(_offset_of_line(start, blank + lines), _SAMPLE_BYTES)].decode(errors="ignore")
    fixed = reading.settings.delimiter or (hint[1].decode() if hint else None)
    options: list[tuple[str, list[Row], Header]] = []
    for delimiter in fixed or dict.fromkeys([usual, *(d for d in _DELIMITERS if d in text)]):
        sample = [row for row in _sample(text, delimiter) if not (hint and row.line == 1)]
        if header := find_header(sample, reading):
            options.append((delimiter, sample, header))
    if not options:
        return None

    def rank(option: tuple[str, list[Row], Header]) -> tuple[object, ...]:
        delimiter, _, header = option
        width = len(header.row.cells)
        return header.fit > 1, width > 1, header.fit, width, delimiter == usual

    delimiter, sample, header = max(options, key=rank)
    accept(header, sample, reading, delimiter)
    return delimiter, header.row


def _sample(text: str, delimiter: str) -> Iterator[Row]:
    reader, line = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), 1
    for cells in reader:
        yield Row(line, cells)
        line = reader.line_num + 1


def _offset_of_line(text: bytes, line: int) -> int:
    match = next(islice(_LINES.finditer(text), line - 1, None), None)
    return match.start() if match else len(text)


def _below_header(run: Run, delimiter: str) -> Run:
    header = grammar(delimiter).record.match(run.text)
    assert header  # A run holds whole records.
    lines = count_lines(header[0])
    return Run(run.text[header.end() :], run.first_line + lines, run.line_count - lines, run.bad, run.blanked_lines)


class _Parser:
    def __init__(self, delimiter: str, names: list[str], quoted_empty_is_null: bool) -> None:
        self.delimiter, self.names = delimiter, names
        self.schema = pa.schema([(name, pa.string()) for name in names])
        self.convert = arrow_csv.ConvertOptions(
            column_types=self.schema,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=quoted_empty_is_null,
            check_utf8=False,
        )

    def parse(self, run: Run, reading: Reading) -> Block:
        invalid: list[arrow_csv.InvalidRow] = []
        rows = self._rows(run.text, invalid)
        reading.lines_skipped -= run.blanked_lines

        @cache
        def records() -> pa.Array:
            return pa.array(grammar(self.delimiter).record.findall(run.text), pa.binary()).cast(pa.string())

        if rows.num_rows + len(invalid) == run.line_count:
            lines = numbered(run.first_line, run.line_count)
        else:
            heights = pc.count_substring_regex(records(), r"\r\n?|\n").cast(pa.int64())
            lines = pc.subtract(pc.cumulative_sum(heights, start=run.first_line), heights)
        if not invalid:
            return Block(rows, lines, lambda at: pc.utf8_rtrim(records().take(at), "\r\n"), run.bad)

        bad = list(run.bad)
        places = pa.array([row.number - 1 for row in invalid], pa.int64())
        for row, line in zip(invalid, lines.take(places).to_pylist(), strict=True):
            if row.text.strip(f" \t{self.delimiter}"):
                bad.append(
                    (line, f"{counted(row.actual_columns, 'field')} where the header has {len(self.names)}", row.text)
                )
            else:
                reading.lines_skipped += 1
        kept = pc.indices_nonzero(pc.invert(pc.is_in(numbered(0, len(lines)), places)))
        return Block(rows, lines.take(kept), lambda at: pc.utf8_rtrim(records().take(kept.take(at)), "\r\n"), bad)

    def _rows(self, text: bytes, invalid: list[arrow_csv.InvalidRow]) -> pa.Table:
        if not text:
            return self.schema.empty_table()

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            invalid.append(row)
            return "skip"

        # Arrow would take the first bytes of a run for a byte-order mark, if they looked like one.
        text = b"\xef\xbb\xbf" + text if text.startswith(b"\xef\xbb\xbf") else text
        return arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(column_names=self.names, use_threads=False, block_size=len(text) + 1),
            arrow_csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            self.convert,
        )
