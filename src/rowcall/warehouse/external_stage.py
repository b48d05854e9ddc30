"""CSV files that the warehouse reads from a bucket by itself, so that their rows never pass through the worker."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime

from rowcall.core.column_types import ColumnType


@dataclass(frozen=True)
class StoredRows:
    """Rows that are in the warehouse already, in a scratch table."""

    table: str
    row_count: int


@dataclass(frozen=True)
class Copied:
    """What the warehouse found in one object."""

    modified: datetime
    start: Sequence[str]
    """Its first lines."""
    last: str
    line_count: int
    byte_count: int
    """Without the line ends."""


@dataclass(frozen=True)
class LineFormat:
    """How the lines below one header become rows."""

    delimiter: str
    fields: tuple[str, ...]
    columns: Mapping[str, ColumnType]
    """The fields, and then the columns that come from a file's path."""
    spellings: Mapping[str, str]
    """For each column that is not text, a pattern that its values must match. It has no backslash."""
    key: tuple[str, ...]
    quoted_empty_is_null: bool
    needs_row_id: bool
    header: tuple[str, ...]
    """Its cells in lower case. A line that starts and ends with one of them may be a header again."""
    doubtful: tuple[str, ...]
    """Texts that no line may hold, once a delimiter stands at each of its ends."""


@dataclass(frozen=True)
class Member:
    """A file that has a line format's header."""

    key: str
    """Its whole path in the bucket."""
    path: str
    modified: datetime
    path_values: Mapping[str, str | None]


@dataclass(frozen=True)
class Parsed:
    rows: StoredRows
    """Those of the clean files, with `_file`, `_line` and `_modified`."""
    clean: Mapping[str, int]
    """The paths in which every line is a sound row, each with its number of rows."""


class CopiedLines(ABC):
    """The lines of some objects, as yet unsplit."""

    @abstractmethod
    def files(self, first_lines: int) -> dict[str, Copied]:
        """By their whole path in the bucket. One that could not be read as UTF-8 text is left out."""

    @abstractmethod
    def parse(self, layout: LineFormat, members: Sequence[Member]) -> AbstractContextManager[Parsed]:
        """Runs DDL."""
