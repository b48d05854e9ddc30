"""The direct path: the warehouse reads a source's clean files from its external stage.

A file is clean if it is so plainly written that SQL reads it exactly as the engine's own reader does. Anything in doubt
is not clean. That costs only time, since such a file then goes through the reader.
"""

import csv
import re
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress

from rowcall.config.files import FileSource
from rowcall.core import progress
from rowcall.core.column_types import ColumnType, decimal_size, is_number
from rowcall.core.errors import SettingsError
from rowcall.core.names import ROW_ID, snake_case
from rowcall.core.wording import counted
from rowcall.ledger.files import FileEntry
from rowcall.sources.files.batch import Batch
from rowcall.sources.files.changes import names_an_operation
from rowcall.sources.files.column_names import ColumnNames, is_delete_flag
from rowcall.sources.files.formats.bare_nulls import BARE_NULLS
from rowcall.sources.files.formats.block import Reading
from rowcall.sources.files.formats.cells import Row
from rowcall.sources.files.formats.file_names import compression_of, format_of
from rowcall.sources.files.formats.footer import may_be_footer
from rowcall.sources.files.formats.header import SAMPLE_ROWS, find_header
from rowcall.sources.files.formats.later_headers import further_header_rows
from rowcall.sources.files.plan import Plan, Table, entry_of
from rowcall.sources.files.stores.interface import REQUESTS_AT_ONCE, FileUnreadable, Store, StoredFile, split_url
from rowcall.warehouse.external_stage import Copied, CopiedLines, LineFormat, Member
from rowcall.warehouse.interface import Loading, WarehouseError

_FILES_AT_ONCE = 1000  # The most that one COPY INTO may name.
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
"""The types that both warehouses print alike. A row's id is a hash of its values as text."""


class DirectReader:
    """Reads the files of one table. `known` are the columns that it has already."""

    def __init__(self, source: FileSource, store: Store, plan: Plan, known: Iterable[str], notes: list[str]) -> None:
        self._stage, self._prefix = (source.stage or "").removeprefix("@"), split_url(source.url or "")[1]
        if not re.fullmatch(r"[A-Za-z_][\w$]*(\.[A-Za-z_][\w$]*){0,2}", self._stage, re.ASCII):
            raise SettingsError(f"`stage` of the source {plan.table.source} must be a name, such as stages.shop_s3.")
        self._store, self._plan, self._table, self._notes = store, plan, plan.table, notes
        self._names = ColumnNames(plan.table.settings, known)

    def shares(self, files: Sequence[StoredFile]) -> list[list[StoredFile]]:
        """The files that are worth trying, in as many parts as it takes."""
        hopeful = [file for file in files if may_be_clean(self._table, file) and not file.problem]
        return [hopeful[start : start + _FILES_AT_ONCE] for start in range(0, len(hopeful), _FILES_AT_ONCE)]

    def read(self, db: Loading, files: Sequence[StoredFile]) -> Generator[Batch, None, None]:
        """A batch for each header, of the files that prove clean. Each is good until the next is asked for."""
        progress.say(f"Copying {counted(len(files), 'file')} from the stage {self._stage}")
        try:
            with db.copy_lines(self._stage, [file.path for file in files]) as lines:
                for header, group in self._by_header(lines, files).items():
                    if layout := layout_of(self._table, header, self._names):
                        plain = [
                            f for f, copy in group.items() if has_plain_ends(self._table, copy, layout, self._names)
                        ]
                        yield from self._parse(lines, layout, plain) if plain else ()
        except WarehouseError as error:
            self._notes.append(f"The stage {self._stage} cannot be read. {error}")

    def _parse(self, lines: CopiedLines, layout: LineFormat, files: Sequence[StoredFile]) -> Iterator[Batch]:
        with lines.parse(layout, [self._member(file) for file in files]) as parsed:
            if entries := [self._entry(file, parsed.clean[file.path]) for file in files if file.path in parsed.clean]:
                yield Batch(self._plan, entries, columns=_columns(layout), stored_rows=parsed.rows)

    def _by_header(self, lines: CopiedLines, files: Sequence[StoredFile]) -> dict[str, dict[StoredFile, Copied]]:
        """COPY INTO cannot ask for a version, so the store must show the same one after it as before."""
        copies = lines.files(first_lines=SAMPLE_ROWS)
        if not copies.keys() & {self._prefix + file.path for file in files}:
            self._notes.append(
                f"The stage {self._stage} gave no file of {self._table.relation}. If they are plain text, check that "
                "its URL is the source's url, with / at the end."
            )
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            unchanged = list(pool.map(self._is_unchanged, files))
        groups: dict[str, dict[StoredFile, Copied]] = defaultdict(dict)
        for file in compress(files, unchanged):
            copied = copies.get(self._prefix + file.path)
            if copied and is_complete_copy(file, copied):
                groups[copied.start[0]][file] = copied
        return groups

    def _is_unchanged(self, file: StoredFile) -> bool:
        try:
            return self._store.stat(file.path) == file
        except FileUnreadable:  # The worker tries it next, and reports it.
            return False

    def _member(self, file: StoredFile) -> Member:
        values = self._table.pattern.values(file.path)
        return Member(self._prefix + file.path, file.path, file.content_modified, values)

    def _entry(self, file: StoredFile, rows: int) -> FileEntry:
        return entry_of(file, "loaded", settings=self._table.reading_hash, rows_read=rows, rows_loaded=rows)


def _columns(layout: LineFormat) -> dict[str, str]:
    return {**layout.columns, **({ROW_ID: "text"} if layout.needs_row_id else {})}


def may_be_clean(table: Table, file: StoredFile) -> bool:
    """Whether the file's name and its table's settings leave a chance that it is clean."""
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
        and settings.header_rows in (None, 1)
        and not (settings.null_values or settings.period or settings.deleted_when)
        and not settings.masked
        and "json" not in kinds
        and (table.identity != (ROW_ID,) or kinds <= _PRINTED_ALIKE)
    )


def is_complete_copy(file: StoredFile, copied: Copied) -> bool:
    """Whether the warehouse saw this version, and, where the size can tell, every line of it."""
    lines = copied.line_count
    line_ends = {count * width + mark for count in (lines - 1, lines) for width in (1, 2) for mark in (0, 3)}
    adds_up = file.path.lower().endswith(".gz") or file.size - copied.byte_count in line_ends
    return adds_up and copied.modified.replace(microsecond=0) == file.modified


def has_plain_ends(table: Table, copied: Copied, layout: LineFormat, names: ColumnNames) -> bool:
    """Whether the reader would take the file's first line for the header and its last for a row, with no doubt."""
    rows = [
        Row(line, next(csv.reader([text], delimiter=layout.delimiter)))
        for line, text in enumerate([*copied.start, copied.last], 1)
        if "\r" not in text
    ]
    settings = table.settings
    header = find_header(rows[:-1], Reading(settings, names))
    is_headed = header is not None and header.row is rows[0] and not header.doubt
    is_headed = is_headed and (settings.header_rows == 1 or not further_header_rows(rows[1:-1]))
    return is_headed and (settings.footer_lines == 0 or not may_be_footer(rows[-1], rows[1].cells[0]))


def layout_of(table: Table, header: str, names: ColumnNames) -> LineFormat | None:
    """Gives the format of the lines, or None unless the reader is sure to take this header and split it alike."""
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
    if settings.mode == "merge" and any(map(names_an_operation, fields)):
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
        table.identity == (ROW_ID,),
        header=tuple(cell.lower() for cell in cells),
        doubtful=(
            *(() if settings.escape else (f"{delimiter}\\N{delimiter}", "\\\\")),
            *(() if settings.unquoted_null is False else (f"{delimiter}{word}{delimiter}" for word in BARE_NULLS)),
        ),
    )


def _spelling(kind: ColumnType) -> str:
    """Gives a pattern for the values that the type holds without rounding."""
    if not (size := decimal_size(kind)):
        return _SPELLINGS[kind]
    whole, scale = min(size[0] - size[1], 18), min(size[1], 18)
    return "-?" + (f"[0-9]{{1,{whole}}}" if whole else "0") + (f"([.][0-9]{{1,{scale}}})?" if scale else "")
