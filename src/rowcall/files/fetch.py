"""Downloads a few files ahead of the reader, and makes sure that each is read as one version."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO

from rowcall import progress
from rowcall.files.plan import Plan
from rowcall.files.read import ReadFile, TableReader
from rowcall.files.stores.interface import FileChanged, FileUnreadable, Store, StoredFile
from rowcall.warehouse.spool import needing_room

_AHEAD_FILES = 8
_AHEAD_BYTES = 256 << 20
_ATTEMPTS = 3


class Fetcher:
    def __init__(self, store: Store, plan: Plan, known: Iterable[str], problems: list[str]) -> None:
        self._store, self._plan, self._problems = store, plan, problems
        self._known: list[str] = []
        self.learn(known)

    def learn(self, columns: Iterable[str]) -> None:
        """Columns that the table has, to which files' headers are matched."""
        self._known += columns
        self._reader = TableReader(self._plan.table.settings, self._known)

    def read_all(self, files: Iterable[StoredFile]) -> Generator[ReadFile, None, None]:
        """In order. A file that cannot be had is left out, and stays due."""
        ahead: deque[tuple[StoredFile, Future[IO[bytes]]]] = deque()
        with ThreadPoolExecutor(_AHEAD_FILES) as pool:
            for file in files:
                ahead.append((file, pool.submit(self._store.fetch, file)))
                while len(ahead) >= _AHEAD_FILES or sum(waiting.size for waiting, _ in ahead) > _AHEAD_BYTES:
                    yield from filter(None, [self.read(*ahead.popleft())])
            while ahead:
                yield from filter(None, [self.read(*ahead.popleft())])

    def read(self, file: StoredFile, download: Future[IO[bytes]] | None = None) -> ReadFile | None:
        progress.say(f"Reading {self._plan.table.source}: {file.path}")
        for _ in range(_ATTEMPTS):
            try:
                with needing_room(), download.result() if download else self._store.fetch(file) as stream:
                    read = self._reader.read(stream, file, was_loaded=self._plan.was_loaded(file))
                self._store.verify(file)
                return read
            except FileUnreadable as error:
                self._problems.append(str(error))
                return None
            except FileChanged:
                if (newer := self._store.stat(file.path)) is None:
                    return None
                file, download = newer, None
        self._problems.append(f"{file.path} kept changing while it was read. The next run tries it again.")
        return None
