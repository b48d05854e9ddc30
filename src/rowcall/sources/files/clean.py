"""Which files are clean: so plainly written that SQL reads them exactly as the engine's own reader does.

Anything in doubt is not clean. That costs only time, since such a file then goes through the reader.
"""

import csv
import re

from rowcall.core.column_types import ColumnType, decimal_size, is_number
from rowcall.core.names import snake_case
from rowcall.sources.files.column_names import ColumnNames, is_delete_flag
from rowcall.sources.files.formats.block import Reading
from rowcall.sources.files.formats.cells import Row
from rowcall.sources.files.formats.file_names import compression_of, format_of
from rowcall.sources.files.formats.footer import may_be_footer
from rowcall.sources.files.formats.header import find_header
from rowcall.sources.files.plan import Table
from rowcall.sources.files.stores.interface import StoredFile
from rowcall.warehouse.external_stage import Copied, LineFormat

_DELIMITERS = ",;\t|"
_MOST_FIELDS = 500
_DATE = "[12][0-9]{3}-[0-9]{2}-[0-9]{2}"
_SPELLINGS = {
    "integer": "-?[0-9]{1,18}",
    "float": "-?[0-9]{1,20}([.][0-9]{1,20})?([eE][-+]?[0-9]{1,2})?",
    "boolean": "(true|True|TRUE|false|False|FALSE|0|1)",
    "date": _DATE,
    "timestamp": _DATE + "([ T]([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,6})?Z?)?",
}
_PRINTED_ALIKE = {"text", "integer", "boolean", "date"}
"""On both warehouses. A row's id is a hash of its values as text."""


def may_be_clean(table: Table, file: StoredFile) -> bool:
    """As far as its name and its table's settings tell."""
    settings, kinds = table.settings, set(table.settings.columns.values())
    return (
        (settings.format or format_of(file.path)) in ("csv", "tsv")
        and (compression_of(file.path) is None or file.path.lower().endswith(".gz"))
        and settings.compression in (None, "gzip")
        and settings.header is not False
        and not settings.footer_lines
        and settings.quote in (None, "double")
        and settings.escape != "backslash"
        and settings.encoding == "utf-8"
        and settings.header_line in (None, 1)
        and not settings.null_values
        and "json" not in kinds
        and (not _needs_row_id(table) or kinds <= _PRINTED_ALIKE)
    )


def is_complete_copy(file: StoredFile, copied: Copied) -> bool:
    """The warehouse saw this version, and, where the size can tell, every line of it."""
    lines = copied.line_count
    line_ends = {count * width + mark for count in (lines - 1, lines) for width in (1, 2) for mark in (0, 3)}
    adds_up = file.path.lower().endswith(".gz") or file.size - copied.byte_count in line_ends
    return adds_up and copied.modified.replace(microsecond=0) == file.modified


def has_plain_ends(table: Table, copied: Copied, layout: LineFormat, names: ColumnNames) -> bool:
    """The reader would take its first line for the header and its last for a row, with no doubt."""
    rows = [
        Row(line, next(csv.reader([text], delimiter=layout.delimiter)))
        for line, text in enumerate([*copied.start, copied.last], 1)
        if "\r" not in text
    ]
    header = find_header(rows[:-1], Reading(table.settings, names))
    is_headed = header is not None and header.row is rows[0] and not header.doubt
    return is_headed and (table.settings.footer_lines == 0 or not may_be_footer(rows[-1], rows[1].cells[0]))


def layout_of(table: Table, header: str, names: ColumnNames) -> LineFormat | None:
    """None unless the reader is sure to take this first line for the header, and split it in the same way."""
    settings = table.settings
    delimiters = [d for d in _DELIMITERS if d in header and settings.delimiter in (None, d)]
    if len(delimiters) != 1:
        return None
    [delimiter] = delimiters
    cell = rf'(?:"[^"\r\0]+"|[^"\r\0{delimiter}]+)'
    if not re.fullmatch(rf"{cell}(?:[{delimiter}]{cell}){{1,{_MOST_FIELDS - 1}}}", header):
        return None
    [cells] = csv.reader([header], delimiter=delimiter)
    if not all(snake_case(cell) and cell == cell.strip() and not is_delete_flag(cell) for cell in cells):
        return None
    if cells[0].startswith("'"):
        return None
    if names.required and not names.has_required(cells):
        return None
    fields = names.of_header(cells)
    if not set(names.required) <= set(fields) or set(fields) & set(table.pattern.columns):
        return None
    columns = {name: settings.columns.get(name, "text") for name in (*fields, *table.pattern.columns)}
    has_fractions = any(is_number(kind) and kind != "integer" for kind in columns.values())
    if has_fractions and (settings.decimal_mark or ("," if delimiter == ";" else ".")) != ".":
        return None
    spellings = {name: _spelling(kind) for name, kind in columns.items() if kind != "text"}
    quotes_everything = header == delimiter.join(f'"{cell}"' for cell in cells)
    return LineFormat(
        delimiter,
        tuple(fields),
        columns,
        spellings,
        settings.key,
        quotes_everything,
        _needs_row_id(table),
        header=tuple(cell.lower() for cell in cells),
        doubtful=() if settings.escape else (f"{delimiter}\\N{delimiter}", "\\\\"),
    )


def _needs_row_id(table: Table) -> bool:
    return table.settings.mode == "replace" and not table.settings.key


def _spelling(kind: ColumnType) -> str:
    """Only values that the type holds without rounding."""
    if not (size := decimal_size(kind)):
        return _SPELLINGS[kind]
    whole, scale = min(size[0] - size[1], 18), min(size[1], 18)
    return "-?" + (f"[0-9]{{1,{whole}}}" if whole else "0") + (f"([.][0-9]{{1,{scale}}})?" if scale else "")
