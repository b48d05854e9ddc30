"""Finds a Prefect server, starts one on loopback, and points this process at one."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

import httpx
from filelock import FileLock

from rowcall.core.checks import ProblemsAndNote
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.core.garbage_collection import preload
from rowcall.core.processes import LOOPBACK, child, wait_until
from rowcall.core.telemetry import NO_TELEMETRY
from rowcall.prefect_internals import send_logs_and_events

_LEAST_FREE_BYTES = 1 << 20
_PRUNED = "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED"  # By default Prefect keeps every flow run for good.


def whole_number(variable: str, default: int, unit: str) -> int:
    """Reads an environment variable that sets a limit on the local server."""
    text = os.environ.get(variable) or str(default)
    if not text.isdecimal():
        raise SettingsError(f"{variable} must be a whole number of {unit}.")
    return int(text)


def most_bytes() -> int:
    return whole_number("ROWCALL_HISTORY_MB", 500, "megabytes") << 20


def configured_api() -> str | None:
    preload("prefect.main")
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


def may_be_configured() -> bool:
    """False if none of the places that Prefect reads names a server. Asking Prefect takes most of a second."""
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    profiles = Path(os.environ.get("PREFECT_PROFILES_PATH") or home / "profiles.toml")
    signs = {profiles: b"api_url", Path(".env"): b"prefect_", Path("pyproject.toml"): b"tool.prefect"}
    is_in_file = any(file.is_file() and sign in file.read_bytes().lower() for file, sign in signs.items())
    return bool(os.environ.get("PREFECT_API_URL")) or Path("prefect.toml").exists() or is_in_file


def check_api() -> ProblemsAndNote:
    if not configured_api():
        return [], "no server is configured, so commands start their own"
    from prefect import get_client

    with get_client(sync_client=True, httpx_settings={"timeout": 10}) as client:
        try:
            client.read_flows(limit=1)
        except Exception as error:  # Its text can hold the address, and so a password.
            problem = f"The server does not answer ({type(error).__name__}). Check PREFECT_API_URL and PREFECT_API_KEY."
            return [problem], ""
    return [], ""


def server_lock(home: Path) -> FileLock:
    return FileLock(home / "server.lock")


def address_file(home: Path) -> Path:
    """Where `rowcall serve` leaves its server's address."""
    return home / "address"


def serving_api(home: Path) -> str | None:
    try:
        url = address_file(home).read_text()
    except FileNotFoundError:
        return None
    return url if url and is_healthy(url) else None


def is_healthy(url: str) -> bool:
    try:
        return httpx.get(f"{url}/health", timeout=5, trust_env=False, verify=False).is_success  # Plain HTTP.
    except httpx.HTTPError:
        return False


@dataclass(frozen=True)
class LocalServer:
    url: str
    process: "Popen[bytes]"


@contextmanager
def local_server(home: Path, port: int, *, ui: bool = False) -> Iterator[LocalServer]:
    """A Prefect server on loopback, with its history in `home`."""
    most_bytes()  # A wrong value is told here, and not in the server's log.
    url, log = api_url(port), home / "server.log"
    environment = NO_TELEMETRY | {
        "PREFECT_HOME": str(home),
        "PREFECT_API_URL": url,
        "PREFECT_SERVER_UI_ENABLED": str(ui),
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # The API has no sign-in, so a web page from elsewhere must not be able to call it.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"http://{LOOPBACK}:{port}",
        "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
        _PRUNED: os.environ.get(_PRUNED, "events,flow_runs"),
        # By default it commits each state of each task by itself, which keeps a core busy while dbt builds.
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO",
        # Each connection to SQLite is a thread, and glibc would grow a heap for each that it never gives back.
        "MALLOC_ARENA_MAX": "1",
    }
    command = [
        *(sys.executable, "-P", "-m", "uvicorn", "--factory", "rowcall.serving.server_app:create_app"),
        *("--host", LOOPBACK, "--port", str(port), "--log-level", "warning", "--timeout-graceful-shutdown", "2"),
    ]
    with child(command, log, environment, cwd=home) as process:
        if not wait_until(lambda: is_healthy(url), process):
            raise not_started(home)
        yield LocalServer(url, process)


def api_url(port: int) -> str:
    return f"http://{LOOPBACK}:{port}/api"


def not_started(home: Path) -> RowcallError:
    cause = ", and its disk is full" if shutil.disk_usage(home).free < _LEAST_FREE_BYTES else ""
    return RowcallError(f"The local Prefect server did not start{cause}. Its log is {home / 'server.log'}.")


@contextmanager
def pointed_at(url: str) -> Iterator[None]:
    from prefect.context import refresh_global_settings_context

    # For every thread: one that saw no address would start a server of its own.
    os.environ["PREFECT_API_URL"] = url
    refresh_global_settings_context()
    try:
        yield
    finally:
        send_logs_and_events()
        del os.environ["PREFECT_API_URL"]
        refresh_global_settings_context()
