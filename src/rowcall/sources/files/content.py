"""The checksums by which a file is known.

Only bytes that were hashed, or an equal ETag on S3, prove two files the same: an uploader can give Azure any MD5.
"""

import hashlib
import os
import re
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import IO, TypeVar

from rowcall.core.errors import RowcallError, TransientError
from rowcall.ledger.files import FileEntry
from rowcall.sources.files.stores.interface import (
    IN_MEMORY_BYTES,
    REQUESTS_AT_ONCE,
    FileChanged,
    FileUnreadable,
    Store,
    StoredFile,
)
from rowcall.warehouse.spool import needing_room

T = TypeVar("T")
R = TypeVar("R")

_OWN = "sha256"  # Processors have instructions for it, which make it several times as fast as MD5.
_CHUNK_BYTES = 1 << 20
_KEPT_BYTES = 128 << 20


@contextmanager
def hashing(stream: IO[bytes], size: int) -> Iterator[Callable[[], str]]:
    """Gives a way to get the stream's checksum. A large file is hashed while the block reads it."""
    if size <= IN_MEMORY_BYTES:
        checksum = _checksums([stream.read()], [_OWN])[_OWN]
        stream.seek(0)
        yield lambda: checksum
        return
    with open(os.dup(stream.fileno()), "rb") as own, ThreadPoolExecutor(1) as pool:
        hashed = pool.submit(_checksums, _chunks(own.fileno()), [_OWN])
        yield lambda: hashed.result()[_OWN]


def _chunks(descriptor: int) -> Iterator[bytes]:
    offset = 0
    while chunk := os.pread(descriptor, _CHUNK_BYTES, offset):
        yield chunk
        offset += len(chunk)


def _checksums(chunks: Iterable[bytes], algorithms: Iterable[str]) -> dict[str, str]:
    """Rowcall's own is marked with its algorithm. An MD5 is bare, as the stores give it."""
    digests = {name: hashlib.new(name, usedforsecurity=False) for name in algorithms}
    for chunk in chunks:
        for digest in digests.values():
            digest.update(chunk)
    return {name: (f"{_OWN}:" if name == _OWN else "") + digest.hexdigest()[:32] for name, digest in digests.items()}


def is_own(checksum: str | None) -> bool:
    return (checksum or "").startswith(f"{_OWN}:")


def is_md5(checksum: str | None) -> bool:
    return re.fullmatch(r"[0-9a-f]{32}", checksum or "") is not None


def marks_of(entry: FileEntry) -> set[str]:
    """Any of these proves a file to have the entry's bytes. A version does so only on S3, where it is an ETag."""
    return {entry.checksum or entry.version, entry.version}


@contextmanager
def _of_one_file() -> Iterator[None]:
    """Files are compared before any table loads. What fails then is reported with its table, and holds up no other."""
    try:
        yield
    except TransientError:
        raise
    except RowcallError as error:
        raise FileUnreadable(str(error)) from None


class Contents:
    """What one load knows of its files' bytes. A download that was made for a checksum is kept for its rows."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._hashed: dict[StoredFile, dict[str, str]] = {}
        self._stated: dict[StoredFile, str | None] = {}
        self._kept: dict[StoredFile, IO[bytes]] = {}
        self._kept_bytes = 0
        self._lock = threading.Lock()

    def each(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """For work that makes a request for each item."""
        if self.store.is_local or len(items) < 2:
            return list(map(work, items))
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            return list(pool.map(work, items))

    def fetch(self, file: StoredFile) -> IO[bytes]:
        return self._kept.pop(file, None) or self.store.fetch(file)

    def own_checksum(self, file: StoredFile) -> str | None:
        """If it has been hashed."""
        return self._hashed.get(file, {}).get(_OWN)

    def marks(self, file: StoredFile, entries: Iterable[FileEntry] = ()) -> set[str]:
        """Hashes the file, in one pass, so that it can be compared with these. Raises as `Store.fetch` does."""
        algorithms = {_OWN, *("md5" for entry in entries if is_md5(entry.checksum or entry.version))}
        if not self._hashed.get(file, {}).keys() >= algorithms:
            with needing_room(), _of_one_file(), ExitStack() as stack:
                stream = stack.enter_context(self.fetch(file))
                found = _checksums(iter(lambda: stream.read(min(file.size + 1, _CHUNK_BYTES)), b""), algorithms)
                self.store.verify(file)
                self._hashed[file] = found
                if self._may_keep(file):
                    stream.seek(0)
                    self._kept[file] = stream
                    stack.pop_all()
        return set(self._hashed[file].values())

    def _may_keep(self, file: StoredFile) -> bool:
        """A large download waits in an open file. Counting it at the limit of memory bounds those too."""
        with self._lock:
            self._kept_bytes += min(file.size, IN_MEMORY_BYTES)
            return not self.store.is_local and self._kept_bytes <= _KEPT_BYTES

    def stated(self, file: StoredFile) -> str | None:
        """The store's checksum. A listing does not show whether an ETag is one, so this asks for the object."""
        if file not in self._stated and not self.store.is_local:
            with suppress(FileUnreadable), _of_one_file():
                current = self.store.stat(file.path)
                self._stated[file] = current.checksum if current and current == file else None
        return self._stated.get(file)

    def told_apart(self, files: Sequence[StoredFile], entries: Collection[FileEntry]) -> set[StoredFile]:
        """The files that differ from all the others by the store's MD5 alone, and so need no download."""
        if not all(is_md5(entry.checksum) for entry in entries):
            return set()
        stated = [self.stated(file) for file in files]
        if not all(map(is_md5, stated)):
            return set()
        counts = Counter([*stated, *(entry.checksum for entry in entries)])
        return {file for file, checksum in zip(files, stated, strict=True) if counts[checksum] == 1}

    def with_checksum(self, file: StoredFile) -> StoredFile:
        """For a file that is entered in the ledger unread. It is downloaded only if the store has no checksum of it."""
        if not (self.own_checksum(file) or self.stated(file)):
            with suppress(FileChanged, FileUnreadable):
                self.marks(file)
        return replace(file, checksum=self.own_checksum(file) or self.stated(file))

    def close(self) -> None:
        while self._kept:
            self._kept.popitem()[1].close()
