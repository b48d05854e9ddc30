"""A lock between the processes of one machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from rowcall.core import progress


@contextmanager
def file_lock(file: Path, waiting: str) -> Iterator[None]:
    """The system frees the lock when its holder dies. `waiting` is said if the wait is long."""
    file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(file)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        progress.say_waiting(waiting)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
