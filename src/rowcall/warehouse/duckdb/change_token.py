"""Tells whether a program other than Rowcall has changed a DuckDB file."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4


def wal_of(path: Path) -> Path:
    return Path(f"{path}.wal")


def file_state(path: Path) -> str:
    """Changes with any write to the file."""
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"


@dataclass(frozen=True)
class WriteMark:
    """Use it while DuckDB has the warehouse locked."""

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
        """Call it after the last checkpoint. A mark that is lost only costs time."""
        with suppress(OSError):
            if not wal_of(self.warehouse).exists():
                self.file.write_text(f"{token} {file_state(self.warehouse)}", encoding="ascii")
