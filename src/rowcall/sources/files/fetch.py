"""Downloads a few files ahead of the reader, and makes sure that each is read as one version."""

from collections import deque
from collections.abc import Generator, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from typing import IO

from rowcall.core import progress
from rowcall.core.column_types import ColumnType
from rowcall.raw.masking.masker import Masker
from rowcall.sources.files.content import Contents, hashing
from rowcall.sources.files.plan import Plan
from rowcall.sources.files.read import ReadFile, TableReader
from rowcall.sources.files.stores.interface import FileChanged, FileUnreadable, StoredFile
from rowcall.warehouse.spool import needing_room

_AHEAD_FILES = 8
_AHEAD_BYTES = 256 << 20


class Fetcher:
    def __init__(
        self, contents: Contents, plan: Plan, known: Mapping[str, ColumnType], problems: list[str], masker: Masker
    ) -> None:
        self._contents, self._plan, self._problems, self._masker = contents, plan, problems, masker
        self._known: dict[str, ColumnType] = {}
        self.missed: set[str] = set()
        """The paths of files that could not be had."""
        self.changed: set[str] = set()
        """Those of them that have changed since the listing."""
        self.learn(known)

    def learn(self, columns: Mapping[str, ColumnType]) -> None:
        """Columns that the table has, to which files' headers are matched."""
        self._known |= columns
        self._reader = TableReader(self._plan.table.settings, self._known, self._masker)

    def read_all(self, files: Iterable[StoredFile]) -> Generator[ReadFile, None, None]:
        """In order. A file that cannot be had is left out, and stays due."""
        if self._contents.store.is_local:  # Handing a file from thread to thread takes longer than opening it.
            yield from filter(None, map(self.read, files))
            return
        ahead: deque[tuple[StoredFile, Future[IO[bytes]]]] = deque()
        with ThreadPoolExecutor(_AHEAD_FILES) as pool:
            for file in files:
                ahead.append((file, pool.submit(self._fetch, file)))
                while len(ahead) >= _AHEAD_FILES or sum(waiting.size for waiting, _ in ahead) > _AHEAD_BYTES:
                    yield from filter(None, [self.read(*ahead.popleft())])
            while ahead:
                yield from filter(None, [self.read(*ahead.popleft())])

    def read(self, file: StoredFile, download: Future[IO[bytes]] | None = None) -> ReadFile | None:
        """None if the file is `missed`."""
        progress.say(f"Reading {self._plan.table.source}: {file.path}")
        try:
            return self._read_version(file, download)
        except FileChanged:
            self.changed.add(file.path)
        except FileUnreadable as error:
            self._problems.append(str(error))
        self.missed.add(file.path)
        return None

    def with_checksums(self, files: Sequence[StoredFile]) -> list[StoredFile]:
        """For files that this worker does not read. Without one, touching such a file would make it the newest."""
        return self._contents.each(self._find_checksum, files) if self._plan.table.goes_by_time else list(files)

    def _find_checksum(self, file: StoredFile) -> StoredFile:
        for entry in self._plan.entries_of(file):
            if entry.version == file.version and entry.checksum:
                return replace(file, checksum=entry.checksum)
        return self._contents.with_checksum(file)

    def _fetch(self, file: StoredFile) -> IO[bytes]:
        if file.problem:
            raise FileUnreadable(file.problem)
        return self._contents.fetch(file)

    def _read_version(self, file: StoredFile, download: Future[IO[bytes]] | None) -> ReadFile:
        known = self._contents.own_checksum(file)
        with (
            needing_room(),
            download.result() if download else self._fetch(file) as stream,
            nullcontext() if known else hashing(stream, file.size) as checksum,
        ):
            read = self._reader.read(stream, file, was_loaded=self._plan.was_loaded(file))
            read.file = replace(file, checksum=checksum() if checksum else known)
        self._contents.store.verify(file)
        return read
