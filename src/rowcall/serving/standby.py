"""The Prefect server of a project that has no other. It stays up for a while, since starting one takes seconds.

Commands run their flows themselves, so it holds none of the project's code. A note in its folder says where it is. Each
command holds a shared lock on the note, and the keeper ends the server once nobody does and the note is old or gone.
"""

import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import BinaryIO

from filelock import Timeout
from msgspec import DecodeError, json

from rowcall import prefect_internals
from rowcall.core import progress
from rowcall.core.digest import digest
from rowcall.core.locks import file_lock
from rowcall.core.processes import free_port, wait_until
from rowcall.serving.server import (
    api_url,
    is_healthy,
    local_server,
    most_bytes,
    not_started,
    server_lock,
    serving_api,
    whole_number,
)

_SECONDS = "ROWCALL_STANDBY_SECONDS"
_POLL_SECONDS = 0.2
_KEEPER = "import sys; from rowcall.serving.standby import keep; keep(*sys.argv[1:])"


@dataclass(frozen=True)
class Standby:
    url: str
    process: int
    seconds: int
    origin: str
    """Of all that it was started from. A command of another origin replaces it."""

    def __str__(self) -> str:
        return (
            f"This project's Prefect server stays up for {self.seconds:,} s after the last command, so that the next "
            f"starts sooner. `kill {self.process}` ends it now, and {_SECONDS}=0 turns this off."
        )


def running_standby(home: Path) -> Standby | None:
    with suppress(FileNotFoundError, DecodeError):
        standby = json.decode(_note(home).read_bytes(), type=Standby)
        return standby if _is_taken(home) and is_healthy(standby.url) else None
    return None


@contextmanager
def local_api(home: Path) -> Iterator[tuple[str, Standby | None]]:
    """The address of the server of `rowcall serve`, or else of the standby. Also the standby, if it was left anew."""
    seconds = whole_number(_SECONDS, 300, "seconds")
    with ExitStack() as stack:
        with _starting(home):
            url, new = serving_api(home) or _join(stack, home, seconds) or _dismiss(home), None
            if not url:
                new = _start(stack, home, seconds)
                url = new.url
        yield url, new if seconds else None


@contextmanager
def replacing_standby(home: Path) -> Iterator[None]:
    """Ends the standby, and keeps commands from starting one until the block has taken the server's lock."""
    with _starting(home):
        _dismiss(home)
        yield


def _note(home: Path) -> Path:
    return home / "standby.json"


@contextmanager
def _starting(home: Path) -> Iterator[None]:
    with file_lock(home / "start.lock", "Waiting for another command to start the Prefect server"):
        yield


def _origin(home: Path, seconds: int) -> str:
    folders = (Path(__file__).parent, Path(prefect_internals.__file__).parent)
    code = [(file.name, file.stat().st_mtime_ns) for folder in folders for file in sorted(folder.glob("*.py"))]
    settings = sorted(item for item in os.environ.items() if item[0].startswith("PREFECT_SERVER_"))
    limits = (seconds, most_bytes())
    return digest(str(home.resolve()), sys.executable, __file__, version("prefect"), code, settings, limits)


def _is_taken(home: Path) -> bool:
    """A note in a copy of the project, or one that a kill has left, stands for no server."""
    try:
        with server_lock(home).acquire(timeout=0):
            return False
    except Timeout:
        return True


def _use(stack: ExitStack, note: BinaryIO) -> None:
    stack.enter_context(note)
    fcntl.flock(note, fcntl.LOCK_SH)
    stack.callback(os.utime, note.fileno())


def _join(stack: ExitStack, home: Path, seconds: int) -> str | None:
    with ExitStack() as attempt, suppress(FileNotFoundError):
        _use(attempt, _note(home).open("rb"))
        if (standby := running_standby(home)) and standby.origin == _origin(home, seconds):
            stack.enter_context(attempt.pop_all())
            return standby.url
    return None


def _dismiss(home: Path) -> str | None:
    """Waits until the folder has no server, or gives the address of `rowcall serve` if that has taken it."""
    _note(home).unlink(missing_ok=True)
    while _is_taken(home):
        if url := serving_api(home):
            return url
        progress.say("Waiting for this project's last Prefect server to end")
        time.sleep(_POLL_SECONDS)
    return None


def _start(stack: ExitStack, home: Path, seconds: int) -> Standby:
    progress.say("Starting a Prefect server")
    port = free_port()
    with ExitStack() as held:
        _use(held, note := _note(home).open("wb", buffering=0))
        keeper = subprocess.Popen(
            [sys.executable, "-P", "-c", _KEEPER, str(home.resolve()), str(port), str(seconds)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
        standby = Standby(api_url(port), keeper.pid, seconds, _origin(home, seconds))
        note.write(json.encode(standby))
        if not wait_until(lambda: is_healthy(standby.url), keeper):
            _note(home).unlink(missing_ok=True)
            raise not_started(home)
        if not seconds:
            stack.callback(wait_until, lambda: _is_in_use(home), keeper)
        stack.enter_context(held.pop_all())
    return standby


def _is_in_use(home: Path) -> bool:
    with suppress(FileNotFoundError), _note(home).open("rb") as note:
        return not _try_lock(note)
    return False


def _try_lock(note: BinaryIO) -> bool:
    try:
        fcntl.flock(note, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def keep(folder: str, port: str, seconds: str) -> None:
    """The keeper's process. If it is killed, the server ends with it."""
    home = Path(folder)
    with _note(home).open("rb") as note, server_lock(home), local_server(home, int(port)) as server:
        last_use, last_time = time.monotonic(), None
        while server.process.poll() is None:
            time.sleep(_POLL_SECONDS)
            is_free, status = _try_lock(note), os.fstat(note.fileno())
            if not is_free or status.st_mtime_ns != last_time:
                last_use, last_time = time.monotonic(), status.st_mtime_ns
            if is_free and (not status.st_nlink or time.monotonic() - last_use >= int(seconds)):
                if status.st_nlink:
                    _note(home).unlink(missing_ok=True)
                break
            fcntl.flock(note, fcntl.LOCK_UN)
        fcntl.flock(note, fcntl.LOCK_UN)
