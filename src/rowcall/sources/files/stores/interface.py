"""What a store of files, and the queue of its notifications, must do."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import IO, Protocol

from rowcall.core.errors import RowcallError, TransientError

REQUESTS_AT_ONCE = 8
IN_MEMORY_BYTES = 4 << 20


@dataclass(frozen=True, slots=True)
class StoredFile:
    """One version of one object."""

    path: str
    """Below the source's url, with `/` between folders."""
    version: str
    modified: datetime
    size: int
    checksum: str | None = field(default=None, compare=False)
    """The MD5 of its bytes, or what the store gives in its place."""
    is_encoded: bool = field(default=False, compare=False)
    """Whether it is known to have a Content-Encoding."""
    first_modified: datetime | None = field(default=None, compare=False)
    """Its time when it first had these bytes, if the ledger knows them."""
    first_seen: datetime | None = field(default=None, compare=False)
    """When a load first saw these bytes, if an earlier one did."""
    copy_of: str | None = field(default=None, compare=False)
    """The path of a file that had these bytes before it."""
    moved_from: str | None = field(default=None, compare=False)
    """The path of a loaded file whose rows must give way to this one's."""
    changed: datetime | None = field(default=None, compare=False)
    """In a folder, where a writer can give a file any `modified`: when it was last written or renamed."""
    problem: str | None = field(default=None, compare=False)
    """Why it could not be compared with the ledger. It must then not be loaded."""

    @property
    def content_modified(self) -> datetime:
        return self.first_modified or self.modified

    @property
    def written(self) -> datetime:
        return self.changed or self.modified


class FileChanged(TransientError):
    """The object was overwritten or removed after it was listed."""


class FileUnreadable(RowcallError):
    """One object cannot be fetched, though the store can be reached."""


class MissingFolder(RowcallError):
    pass


class StoreSettings(Protocol):
    """Those of a source of files, or of a lakehouse."""

    @property
    def url(self) -> str | None: ...

    @property
    def credentials(self) -> str | None: ...


class Store(Protocol):
    is_local: bool = False
    """Whether `fetch` downloads nothing."""

    def list(self) -> Iterator[StoredFile]:
        """Every object below the url."""

    def stat(self, path: str) -> StoredFile | None:
        """The object's current version, or None when there is none. Raises FileUnreadable if it cannot tell."""

    def fetch(self, file: StoredFile) -> IO[bytes]:
        """The stored bytes of exactly that version, in a seekable file. Raises FileChanged or FileUnreadable."""

    def verify(self, file: StoredFile) -> None:
        """Raises FileChanged if what `fetch` gave may have changed while it was read. A bucket's cannot have."""
        return

    def is_being_written(self, file: StoredFile) -> bool:
        """Whether a writer is known to hold it open."""
        return False


@dataclass(frozen=True)
class QueueMessage:
    id: str
    body: str
    receipt: str


class Queue(Protocol):
    def receive(self) -> list[QueueMessage]:
        """Waits a little when the queue is empty."""

    def delete(self, messages: Sequence[QueueMessage]) -> None:
        """A delete that fails only makes the message come again."""

    def check(self) -> None:
        """Raises if the queue cannot be reached. Takes no message."""


def list_files(store: Store, *, may_be_missing: bool = False) -> dict[str, StoredFile]:
    """Gives every file by its path. Once a folder has had files, it must be there: its disk may be unmounted."""
    with suppress(MissingFolder) if may_be_missing else nullcontext():
        return {file.path: file for file in store.list() if file.path}
    return {}


def stat_all(store: Store, paths: Iterable[str]) -> list[StoredFile | None]:
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(store.stat, paths))


def split_url(url: str) -> tuple[str, str]:
    """The bucket or container, and the prefix as a folder: `logs` does not take `logs-old/a.csv`."""
    bucket, _, prefix = url.partition("://")[2].partition("/")
    return bucket, f"{prefix.strip('/')}/" if prefix.strip("/") else ""


def to_the_second(moment: datetime) -> datetime:
    """In UTC. Listings can be more precise than the headers of the same object."""
    return moment.astimezone(UTC).replace(tzinfo=None, microsecond=0)


def download(file: StoredFile, write_to: Callable[[IO[bytes]], object]) -> IO[bytes]:
    """Gives what was written as a seekable file. The request must name the version, so that it cannot mix two."""
    with ExitStack() as on_failure:
        buffer = on_failure.enter_context(tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES, prefix="rowcall-"))
        write_to(buffer)
        if buffer.tell() != file.size:
            raise FileChanged(file.path)
        buffer.seek(0)
        on_failure.pop_all()
        return buffer
