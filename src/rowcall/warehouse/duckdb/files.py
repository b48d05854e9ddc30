"""A DuckDB warehouse's file, and those beside it: its log, its write lock and its change token."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from rowcall.config.project import Project
from rowcall.core.digest import digest
from rowcall.core.locks import file_lock
from rowcall.warehouse.duckdb.file_locks import thread_lock


class WarehouseFiles:
    def __init__(self, path: Path, project: Project | None) -> None:
        self.path, self._project = path, project

    @property
    def repaired(self) -> Path:
        """A repaired file, on its way to take this one's place."""
        return Path(f"{self.path.resolve()}.repaired")

    @property
    def metadata_copy(self) -> Path:
        return self._own_file("metadata")

    def _own_file(self, ending: str) -> Path:
        """Beside the warehouse, unless that is in a folder of an adopted project's team, where git would find it."""
        place, project = self.path.resolve(), self._project
        if project and not project.has_rowcall_layout and not place.is_relative_to(project.state_dir):
            place = project.state_dir / "duckdb" / f"{digest(os.path.relpath(place, project.root))[:8]}-{place.name}"
        return Path(f"{place}.{ending}")

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The write lock. Readers of other processes do not take it, and so never wait for a run that itself waits."""
        waiting = "Waiting for another run to finish with the warehouse"
        with file_lock(self._own_file("lock"), waiting), thread_lock(self.path):
            yield

    def storage_copies(self) -> list[Path]:
        place, endings = self.path.resolve(), ("damaged-*", "copying", "repairing")
        return sorted(path for end in endings for path in place.parent.glob(f"{glob.escape(place.name)}.{end}/"))


def wal_of(path: Path) -> Path:
    return Path(f"{path}.wal")


def file_state(path: Path) -> str:
    """Changes with any write to the file."""
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"


@dataclass(frozen=True)
class ChangeToken:
    """Tells whether a program other than Rowcall has changed the warehouse. Use it while DuckDB has that locked."""

    warehouse: Path
    file: Path
    """Holds the token, with the warehouse's size, time and inode."""

    def read(self) -> str:
        """The recorded token if the warehouse is as it was left, or else a new one."""
        with suppress(OSError):
            token, _, state = self.file.read_text(encoding="ascii", errors="replace").partition(" ")
            if state == file_state(self.warehouse) and not wal_of(self.warehouse).exists():
                return token
        return uuid4().hex

    def record(self, token: str) -> None:
        """Call it after the last checkpoint. A token that is lost only costs time."""
        with suppress(OSError):
            if not wal_of(self.warehouse).exists():
                self.file.write_text(f"{token} {file_state(self.warehouse)}", encoding="ascii")
