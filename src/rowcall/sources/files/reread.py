"""Reads a file again that the ledger knows, to look for a row in it."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cached_property

from rowcall.config.files import FileSource
from rowcall.config.project import Project
from rowcall.core.column_types import ColumnType
from rowcall.core.errors import RowcallError
from rowcall.ledger.files import FileEntry
from rowcall.sources.files.column_names import ColumnNames, NameCollision
from rowcall.sources.files.formats import read_blocks
from rowcall.sources.files.formats.block import Reading, Refused
from rowcall.sources.files.read import TableReader
from rowcall.sources.files.stores import open_store
from rowcall.sources.files.stores.interface import Store, StoredFile
from rowcall.warehouse.spool import Spool


class FileRereader:
    def __init__(self, project: Project, source: FileSource, table: str, known: Mapping[str, ColumnType]) -> None:
        """`known` are the columns that the raw table has."""
        self._project, self._source, self._settings, self._known = project, source, source.tables[table], known
        self.key = self._settings.key

    def header(self, entry: FileEntry) -> list[str]:
        reading = Reading(self._settings, ColumnNames(self._settings, self._known))
        with self._store.fetch(self._version(entry)) as stream, suppress(Refused, NameCollision):
            for block in read_blocks(stream, entry.file, reading):
                return list(block.rows.column_names)
        raise RowcallError("its header cannot be read")

    @contextmanager
    def rows(self, entry: FileEntry) -> Iterator[tuple[Spool, Mapping[str, ColumnType]]]:
        file = self._version(entry)
        with self._store.fetch(file) as stream:
            read = TableReader(self._settings, self._known).examine(stream, file)
        with closing(read):
            if read.refusal and not read.rows_read:
                raise RowcallError("no row of it can be read")
            yield read.rows, read.columns

    @cached_property
    def _store(self) -> Store:
        if not self._source.is_on:
            raise RowcallError("its source is switched off")
        return open_store(self._project, self._source)

    def _version(self, entry: FileEntry) -> StoredFile:
        file = None if entry.is_elsewhere else self._store.stat(entry.file)
        if not file or file.version != entry.version:
            raise RowcallError("the store no longer has that version of it")
        return file
