"""What `rowcall trace` asks of a source whose files the warehouse holds only in part, or not at all."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Protocol

from rowcall.core.column_types import ColumnType
from rowcall.ledger.files import FileEntry
from rowcall.warehouse.spool import Spool


class Rereader(Protocol):
    """Reads a table's files from the store again. Each method raises RowcallError if that version cannot be had."""

    key: tuple[str, ...]
    """The table's."""

    def header(self, entry: FileEntry) -> list[str]:
        """Gives the file's columns in their order, under the table's names."""

    def rows(self, entry: FileEntry) -> AbstractContextManager[tuple[Spool, Mapping[str, ColumnType]]]:
        """Gives the good rows that can be read of the file, also if it is refused, and their columns."""
