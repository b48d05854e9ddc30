"""The store of any file system that fsspec reaches. A subclass connects, and says what its listings and errors mean."""

import tempfile
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from threading import Lock
from typing import IO, Any

from rowcall.config.files import FileSource
from rowcall.core.errors import RowcallError, TransientError
from rowcall.sources.files.stores.interface import FileChanged, FileUnreadable, Store, StoredFile
from rowcall.warehouse.spool import needing_room

Details = Mapping[str, Any]
"""What fsspec tells of a file."""


class FsspecStore(Store):
    def __init__(self, source: FileSource, prefix: str) -> None:
        """`prefix` starts the file system's name of each file. Nothing connects yet."""
        self.source, self.url, self.prefix = source, source.url or "", prefix
        self._connection: Any = None
        self._lock = Lock()

    @abstractmethod
    def _connect(self) -> Any:
        """Gives a file system that caches no listing."""

    @abstractmethod
    def _walk(self, files: Any) -> Iterator[Details]:
        """Gives everything below the url. It must raise where a folder cannot be listed, or files would seem gone."""

    @abstractmethod
    def _stored(self, path: str, details: Details) -> StoredFile | None:
        """Gives the file's version, or None for a file that no load may see."""

    @abstractmethod
    def _explain(self, error: Exception, path: str | None) -> RowcallError | None:
        """Translates an error of the library, without its text. `path` is the file that the request was for."""

    def _download(self, files: Any, name: str, to: str) -> None:
        files.get_file(name, to)

    def list(self) -> Iterator[StoredFile]:
        with self._connected() as files:
            yield from filter(None, (self._file(d["name"].removeprefix(self.prefix), d) for d in self._walk(files)))

    def stat(self, path: str) -> StoredFile | None:
        if path.startswith("/") or ".." in path.split("/"):
            return None
        with self._connected(path) as files:
            try:
                return self._file(path, files.info(self.prefix + path))
            except (FileNotFoundError, NotADirectoryError):
                return None

    def fetch(self, file: StoredFile) -> IO[bytes]:
        """fsspec cannot ask for a version, so the file must be the same after the download as it was in the listing."""
        with (
            self._connected(file.path) as files,
            needing_room(),
            tempfile.TemporaryDirectory(prefix="rowcall-") as folder,
        ):
            try:
                self._download(files, self.prefix + file.path, f"{folder}/file")
            except FileNotFoundError:
                raise FileChanged(file.path) from None
            if self.stat(file.path) != file:
                raise FileChanged(file.path)
            stream = open(f"{folder}/file", "rb")  # noqa: SIM115
        if stream.seek(0, 2) != file.size and not file.is_encoded:
            stream.close()
            raise FileUnreadable(f"{file.path} cannot be read: the store sent another number of bytes than it lists.")
        stream.seek(0)
        return stream

    def _file(self, path: str, details: Details) -> StoredFile | None:
        if path != path.encode(errors="replace").decode():
            raise RowcallError(f"The name of the file {path!a} in {self.url} is not UTF-8. Rename it.")
        return self._stored(path, details) if details["type"] == "file" else None

    @contextmanager
    def _connected(self, path: str | None = None) -> Iterator[Any]:
        """Gives the file system. After a connection has failed, the next request makes a new one."""
        try:
            with self._lock:
                files = self._connection = self._connection or self._connect()
        except RowcallError:
            raise
        except Exception as error:
            raise self._failure(error, None) from None
        try:
            yield files
        except RowcallError:
            raise
        except Exception as error:
            raise self._failure(error, path) from None

    def _failure(self, error: Exception, path: str | None) -> RowcallError:
        failure = self._explain(error, path) or TransientError(
            f"{self.url}: the connection failed ({type(error).__name__})."
        )
        if isinstance(failure, TransientError):
            self._connection = None
        return failure


def read_secret(block: str) -> Any:
    """Gives the value of a Prefect Secret block."""
    from prefect.blocks.system import Secret

    from rowcall.prefect_internals.blocks import load_block

    return load_block(Secret, block).get()
