"""A lakehouse in a folder."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import Self

from rowcall.core.errors import RowcallError
from rowcall.sources.files.stores.folder import FolderStore
from rowcall.sources.files.stores.interface import StoredFile


class WritableFolder(FolderStore):
    def connect(self) -> None:
        with self._errors():
            self.root.mkdir(parents=True, exist_ok=True)
            os.listdir(self.root)

    def below(self, folder: str) -> Self:
        other = copy(self)
        other.root = self.root / folder
        return other

    def list(self) -> Iterator[StoredFile]:
        with self._errors():
            yield from super().list() if self.root.exists() else ()

    def put(self, path: str, file: Path) -> None:
        with self._errors():
            self.root.mkdir(parents=True, exist_ok=True)
            with open(shutil.copyfile(file, self.root / path), "rb") as written:
                os.fsync(written.fileno())

    def delete(self, paths: Sequence[str]) -> None:
        files = [self.root / path for path in paths]
        with self._errors():
            for file in files:
                file.unlink(missing_ok=True)
        for folder in sorted({file.parent for file in files}, reverse=True):
            with suppress(OSError):  # It is not empty.
                folder.rmdir()

    def for_deltalake(self) -> tuple[str, dict[str, str]]:
        return self.root.resolve().as_uri(), {}

    def for_databricks(self) -> str:
        return str(self.root.resolve())

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RowcallError(f"Cannot use the folder {self.root}: {error.strerror}.") from None
