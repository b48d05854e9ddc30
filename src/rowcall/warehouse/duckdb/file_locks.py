"""Waits for the programs that have a DuckDB file open, and names them.

DuckDB takes a POSIX lock on the whole file: shared to read, exclusive to write. Such a lock belongs to a process, and
closing any handle of the file drops it.
"""

import fcntl
import os
import re
import struct
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

import tenacity

from rowcall.core import progress
from rowcall.core.errors import RowcallError

T = TypeVar("T")

_QUIET_SECONDS = 1
_CONFLICT = re.compile(r'Could not set lock on file "(.+?)": (?:Conflicting lock|Resource temporarily|Permission)')
_LAYOUT = struct.Struct("qqihh" if sys.platform == "darwin" else "hhqqi4x")
"""The layout of the system's `struct flock`."""
_thread_locks: dict[Path, threading.Lock] = {}


def thread_lock(path: Path) -> threading.Lock:
    """Keeps apart the threads of this process, which the file's lock does not."""
    return _thread_locks.setdefault(path.resolve(), threading.Lock())


def take_lock(file: BinaryIO, *, shared: bool = False, note: Path | None = None) -> None:
    """Takes DuckDB's lock, however long that needs. The system hands it over the moment that it is free.

    During a long wait, `note` is a file that tells other processes for whom.
    """
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    with suppress(BlockingIOError, PermissionError):
        fcntl.lockf(file, mode | fcntl.LOCK_NB)
        return
    notice = threading.Timer(_QUIET_SECONDS, _say_who, [file, shared, note])
    notice.start()
    try:
        fcntl.lockf(file, mode)
    finally:
        notice.cancel()
        notice.join()
        if note:
            note.unlink(missing_ok=True)


def read_note(note: Path) -> str | None:
    """What a process that is still alive waits for."""
    with suppress(OSError, ValueError):
        pid, text = note.read_text(encoding="utf-8").split(" ", 1)
        with suppress(PermissionError):  # It is another user's.
            os.kill(int(pid), 0)
        return text
    return None


def once_unlocked(attempt: Callable[[], T], *, shared: bool) -> T:
    """Tries again each time that DuckDB fails on another program's lock, as soon as that lock has gone."""

    def has_waited(error: BaseException) -> bool:
        if conflict := _CONFLICT.search(error.detail if isinstance(error, RowcallError) else str(error)):
            with Path(conflict[1]).open("rb" if shared else "r+b") as file:
                take_lock(file, shared=shared)
        return bool(conflict)

    return tenacity.Retrying(retry=tenacity.retry_if_exception(has_waited))(attempt)


def holder(file: BinaryIO, *, shared: bool = False) -> str | None:
    """Another process that has the file open, by name and number. With `shared`, only one that may write counts."""
    kind = fcntl.F_RDLCK if shared else fcntl.F_WRLCK
    if sys.platform == "darwin":
        *_, pid, kind, _ = _LAYOUT.unpack(fcntl.fcntl(file, fcntl.F_GETLK, _LAYOUT.pack(0, 0, 0, kind, os.SEEK_SET)))
    else:
        kind, *_, pid = _LAYOUT.unpack(fcntl.fcntl(file, fcntl.F_GETLK, _LAYOUT.pack(kind, os.SEEK_SET, 0, 0, 0)))
    if kind == fcntl.F_UNLCK:
        return None
    return f"{_program(pid)} (PID {pid})" if pid > 0 else "a program of another container or machine"


def _program(pid: int) -> str:
    """Its name alone, since its arguments may hold a secret."""
    name = ""
    with suppress(OSError):
        if Path("/proc").is_dir():
            name = Path(f"/proc/{pid}/comm").read_text(encoding="utf-8", errors="replace")
        else:
            name = subprocess.run(["ps", "-co", "comm=", str(pid)], capture_output=True, text=True, check=False).stdout
    return "".join(filter(str.isprintable, name)) or "another program"


def _say_who(file: BinaryIO, shared: bool, note: Path | None) -> None:
    what = f"{holder(file, shared=shared) or 'another program'} to close {Path(file.name).name}"
    if note:
        with suppress(OSError):
            note.write_text(f"{os.getpid()} {what}", encoding="utf-8")
    progress.say_waiting(f"Waiting for {what}")
