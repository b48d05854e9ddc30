"""A folder on this machine. Its large files are read in place. Each file is checked after it was read."""

import fcntl
import os
import signal
import stat
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import IO

from rowcall.core.errors import RowcallError
from rowcall.sources.files.stores.interface import (
    IN_MEMORY_BYTES,
    FileChanged,
    FileUnreadable,
    MissingFolder,
    StoredFile,
    StoreSettings,
)

_EPOCH = datetime(1970, 1, 1)


class FolderStore:
    is_local = True

    def __init__(self, project_root: Path, source: StoreSettings) -> None:
        self.root = project_root / Path(source.url or ".").expanduser()

    def list(self) -> Iterator[StoredFile]:
        if not self.root.is_dir():
            raise MissingFolder(f"The folder {self.root} does not exist.")
        for folder, subfolders, names in os.walk(self.root, onerror=_cannot_list, followlinks=True):
            subfolders[:] = [name for name in subfolders if not _is_hidden_or_loop(folder, name)]
            below = Path(folder).relative_to(self.root).as_posix()
            prefix = "" if below == "." else f"{below}/"
            yield from filter(None, (self.stat(prefix + name) for name in names))

    def stat(self, path: str) -> StoredFile | None:
        if path.startswith("/") or ".." in path.split("/"):
            return None
        try:
            found = os.stat(f"{self.root}/{path}")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:  # In a listing this stops the source: a link like this may stand for a whole folder.
            raise FileUnreadable(f"{path} in {self.root} cannot be looked at: {error.strerror}.") from None
        if not stat.S_ISREG(found.st_mode):
            return None
        if not path.isprintable() and path != path.encode(errors="replace").decode():
            raise RowcallError(f"The name of the file {path!a} in {self.root} is not UTF-8. Rename it.")
        # The change time also catches a copy that keeps the old size and modification time.
        version = f"{found.st_size}-{found.st_mtime_ns}-{found.st_ctime_ns}"
        return StoredFile(path, version, _time(found.st_mtime_ns), found.st_size, changed=_time(found.st_ctime_ns))

    def fetch(self, file: StoredFile) -> IO[bytes]:
        try:
            if file.size > IN_MEMORY_BYTES:
                return open(f"{self.root}/{file.path}", "rb")
            with open(f"{self.root}/{file.path}", "rb") as small:
                return BytesIO(small.read(file.size))
        except FileNotFoundError:
            raise FileChanged(file.path) from None
        except OSError as error:
            raise FileUnreadable(f"{file.path} cannot be read: {error.strerror}.") from None

    def verify(self, file: StoredFile) -> None:
        if self.stat(file.path) != file:
            raise FileChanged(file.path)

    def is_being_written(self, file: StoredFile) -> bool:
        """Linux denies a read lease on a file that is open for writing. It tells only the file's owner, or root."""
        if sys.platform != "linux" or self._leases_fail:
            return False
        try:
            with open(f"{self.root}/{file.path}", "rb", buffering=0) as stream:
                fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGURG)  # The default, SIGIO, would end this process.
                fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    @cached_property
    def _leases_fail(self) -> bool:
        """NFS and SMB deny a lease on any file that their server has not handed over, open or not."""
        try:
            mounts = [line.split()[1:3] for line in Path("/proc/self/mounts").read_text(errors="replace").splitlines()]
        except OSError:
            return True
        root = self.root.resolve()
        above = [(len(at), kind) for at, kind in mounts if root.is_relative_to(at.replace("\\040", " "))]
        return max(above, default=(0, ""))[1].startswith(("nfs", "cifs", "smb"))


def _time(nanoseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)


def _is_hidden_or_loop(folder: str, name: str) -> bool:
    path = Path(folder, name)
    return name.startswith(".") or (path.is_symlink() and Path(folder).resolve().is_relative_to(path.resolve()))


def _cannot_list(error: OSError) -> None:
    """A folder that is skipped would read as files that were removed."""
    if not isinstance(error, FileNotFoundError):
        raise RowcallError(f"Cannot list {error.filename}: {error.strerror}.")
