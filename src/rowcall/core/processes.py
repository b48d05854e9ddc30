"""Servers that Rowcall starts. They end when it does, even if it is killed.

Run as a script, this file is the tether: it starts a command, and stops it once its own standard input
closes. So it imports nothing from Rowcall.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

LOOPBACK = "127.0.0.1"
_GRACE_SECONDS = 15
LOG_BYTES = 8 << 20


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextmanager
def child(
    command: Sequence[str | Path],
    log: Path,
    environment: Mapping[str, str] | None = None,
    *,
    cwd: Path | None = None,
    stop_signal: signal.Signals = signal.SIGTERM,
) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs a command, and all that it starts, for the length of the block. `environment` adds to ours."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("a+b") as output:
        output.truncate(0)
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, str(stop_signal.value), *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(environment or {})},
            cwd=cwd,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        assert process.stdin
        process.stdin.close()
        process.wait()


def wait_until(is_ready: Callable[[], bool], process: "subprocess.Popen[bytes]", seconds: float = 180) -> bool:
    """False if the process ends, or the time runs out, before it is ready."""
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        if is_ready():
            return True
        time.sleep(0.05)
    return False


def _keep_log_short(log: int = 1) -> None:
    """Past its limit, the log keeps only its last quarter. Every writer appends, so none has to open it again."""
    while True:
        time.sleep(1)
        with suppress(OSError):
            if (size := os.fstat(log).st_size) > LOG_BYTES:
                end = os.pread(log, LOG_BYTES, size - LOG_BYTES // 4)
                os.ftruncate(log, 0)
                os.write(log, end.partition(b"\n")[2])


def _tether(stop_signal: int, command: list[str]) -> int:
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)

    def stop_when_let_go() -> None:
        os.read(0, 1)
        process.send_signal(stop_signal)
        time.sleep(_GRACE_SECONDS)
        process.kill()

    signal.signal(signal.SIGTERM, lambda *_: process.send_signal(stop_signal))
    for job in (stop_when_let_go, _keep_log_short):
        threading.Thread(target=job, daemon=True).start()
    code = process.wait()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    return code


if __name__ == "__main__":
    sys.exit(_tether(int(sys.argv[1]), sys.argv[2:]))
