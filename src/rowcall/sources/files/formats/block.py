"""What every reader gives, and the limits that it keeps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from rowcall.config.files import FileFormat, FileTable
from rowcall.core.errors import RowcallError
from rowcall.sources.files.column_names import ColumnNames

MAX_RECORD_BYTES = 16 << 20
MAX_COLUMNS = 2_000
MAX_NESTING = 100
MAX_EXPANSION = 200
"""How many times its own size a compressed file may hold, once that is above FREE_EXPANSION_BYTES."""
FREE_EXPANSION_BYTES = 256 << 20
FREE_CELLS = 16_000_000
BLOCK_CELLS = 2_000_000
_MOST_NOTED = 1 << 20

BAD_ROWS = pa.schema([("line", pa.int64()), ("reason", pa.string()), ("record", pa.string())])
BadRow = tuple[int, str, str]
_NO_BAD_ROWS = BAD_ROWS.empty_table()


class Refused(RowcallError):
    """Why a whole file cannot be loaded. The message follows "<file> is refused: "."""

    def __init__(self, reason: str, row: BadRow | None = None) -> None:
        super().__init__(reason)
        self.row = row


class Unclear(Refused):
    """A file can be read in two ways. `settings` choose the likelier one, if there is one.

    `lines` are given if the doubt touches only those: it then ends when they go to quarantine.
    """

    def __init__(self, cause: str, advice: str, settings: Mapping[str, object], lines: Sequence[int] = ()) -> None:
        super().__init__(f"{cause}. {advice}")
        self.cause, self.advice, self.settings, self.lines = cause, advice, settings, lines


@dataclass
class Reading:
    """A reader's instructions for one file, and what it notes about the file as a whole."""

    settings: FileTable
    names: ColumnNames
    size: int = 0
    """As it is stored."""
    lines_skipped: int = 0
    """Empty lines, titles, repeated headers and the footer."""
    preamble: str | None = None
    format: FileFormat | None = None
    delimiter: str | None = None
    doubts: list[Unclear] = field(default_factory=list)
    """Each has `lines`."""
    left_out: dict[str, None] = field(default_factory=dict)
    """The names of its sheets, or of its lists in JSON, that hold rows and were not read."""
    expanded: int = 0

    @property
    def is_json(self) -> bool:
        """JSON has no header, and its writers leave out a key whose value is null."""
        return self.format in ("json", "jsonl")

    def note(self, *lines: str) -> None:
        """Keeps text that is no row."""
        self.preamble = "\n".join(filter(None, [self.preamble, *lines]))[:_MOST_NOTED] or None

    def expand(self, size: int) -> None:
        """Counts unpacked bytes. All layers of a file share one limit, so that they cannot multiply."""
        self.expanded += size
        check_expansion(self.size, self.expanded)


@dataclass(frozen=True)
class Block:
    rows: pa.Table
    """Under the table's column names. Text formats give text."""
    lines: pa.Array
    records: Callable[[pa.Array], pa.Array]
    """The original text of the rows at these indices. Only bad rows need it."""
    bad: pa.Table = field(default_factory=lambda: _NO_BAD_ROWS)
    """Records that could not be split into columns."""

    def only(self, wanted: pa.Array) -> "Block":
        """With the rows that the mask chooses, and the same bad rows."""
        kept = pc.indices_nonzero(wanted)
        if len(kept) == len(self.lines):
            return self
        return Block(self.rows.take(kept), self.lines.take(kept), lambda at: self.records(kept.take(at)), self.bad)


class CellCount:
    """For formats that leave out empty cells. A table cannot, so they cost time that the file's size does not show."""

    def __init__(self) -> None:
        self._rows = self._filled = 0

    def add(self, rows: int, filled: int, columns: int) -> None:
        self._rows, self._filled = self._rows + rows, self._filled + filled
        if self._rows * columns > max(FREE_CELLS, self._filled * MAX_EXPANSION):
            raise Refused(
                f"its rows fill less than 1 in {MAX_EXPANSION} of the cells of its {columns:,} columns, which is the "
                "limit. Put the rare columns into one JSON value, or give each value a row."
            )


def bad_rows(rows: Sequence[BadRow]) -> pa.Table:
    return pa.table(list(zip(*rows, strict=True)), schema=BAD_ROWS) if rows else _NO_BAD_ROWS


def numbered(first: int, count: int) -> pa.Array:
    return pa.arange(first, first + count)


def without_empty_rows(block: Block, reading: Reading) -> Block:
    """Spreadsheets save an empty row as separators alone."""
    if any(column.null_count == 0 for column in block.rows.columns):
        return block
    filled = pa.repeat(False, len(block.lines))
    for column in block.rows.columns:
        filled = pc.or_(filled, pc.is_valid(column))
    reading.lines_skipped += len(block.lines) - pc.sum(filled, min_count=0).as_py()
    return block.only(filled)


def check_width(count: int) -> None:
    if count > MAX_COLUMNS:
        raise Refused(f"it has more than {MAX_COLUMNS:,} columns, which is the limit.")


def check_expansion(size: int, expanded: int) -> None:
    if expanded > max(FREE_EXPANSION_BYTES, size * MAX_EXPANSION):
        raise Refused(f"it expands to more than {MAX_EXPANSION} times its size, which is the limit. Save it unpacked.")


def too_long(line: int) -> Refused:
    return Refused(
        f"the record at line {line:,} is longer than {MAX_RECORD_BYTES >> 20} MB, which is the limit. "
        "Is a closing quote or a line end missing?"
    )


def check_lengths(values: pa.Array, first_line: int) -> int:
    """Refuses a value that is longer than a record may be, and gives the length of the longest."""
    lengths = pc.binary_length(values)
    if (longest := pc.max(lengths).as_py() or 0) > MAX_RECORD_BYTES:
        raise too_long(first_line + pc.index(lengths, longest).as_py())
    return longest
