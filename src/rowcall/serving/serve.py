"""Everything on one machine: a server unless one is configured, a runner for the deployments, and the listener."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

from filelock import FileLock, Timeout

from rowcall.config.project import Project
from rowcall.core import progress
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.core.processes import child, free_port, is_listening, wait_until
from rowcall.events.listener import listening
from rowcall.orchestration.deployments import CLEAR_SCHEDULES, read_definitions
from rowcall.serving.server import (
    address_file,
    configured_api,
    local_server,
    pointed_at,
    server_lock,
    serving_api,
)
from rowcall.serving.standby import replacing_standby

_USUAL_PORT = 4200
# The runner's pause between polls. Rowcall's own server holds each answer until there is a run, and a configured one
# may limit the rate of requests, as Prefect Cloud does.
_LOCAL_POLL_SECONDS, _CONFIGURED_POLL_SECONDS = 0.05, 1.5
# Not `-m`: each flow run's process would run that module again.
_RUNNER = "import sys; from rowcall.serving.runner import main; main(*sys.argv[1:])"


@dataclass(frozen=True)
class Served:
    ui: str
    children: dict[Path, "Popen[bytes]"]
    """Each process, by its log."""

    def check(self) -> None:
        for log, process in self.children.items():
            if process.poll() is not None:
                raise RowcallError(f"The {log.stem.partition('-')[0]} has stopped. Its log is {log}.")


@contextmanager
def serving(project: Project, port: int | None = None) -> Iterator[Served]:
    read_definitions(project)  # A mistake is told here, and not in the runner's log.
    home = project.prefect_dir
    home.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(home / f"serve-{project.target}.lock").acquire(timeout=0))
        except Timeout:
            raise SettingsError(f"`rowcall serve` is running already for the target {project.target}.") from None
        children, poll_seconds = {}, _LOCAL_POLL_SECONDS
        if configured_api():
            ui, poll_seconds = _configured_ui(), _CONFIGURED_POLL_SECONDS
        elif url := serving_api(home):  # That of another target.
            stack.enter_context(pointed_at(url))
            ui = url.removesuffix("/api")
        else:
            url, children[home / "server.log"] = _start_server(stack, home, port)
            ui = url.removesuffix("/api")
        log, ready = home / f"runner-{project.target}.log", home / f"runner-{project.target}.ready"
        ready.unlink(missing_ok=True)
        progress.say("Registering the deployments of prefect.yaml")
        command: list[str | Path] = [sys.executable, "-P", "-c", _RUNNER, project.target, ready]
        command.append(str(poll_seconds))
        environment = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO", "ROWCALL_PROJECT": str(project.root)}
        children[log] = stack.enter_context(child(command, log, environment | CLEAR_SCHEDULES, cwd=project.root))
        if not wait_until(ready.exists, children[log]):
            last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise RowcallError(f"The deployments of prefect.yaml could not be served: {last_line}\nSee {log}.")
        stack.enter_context(listening(project))
        yield Served(ui, children)


def _start_server(stack: ExitStack, home: Path, port: int | None) -> tuple[str, "Popen[bytes]"]:
    if port and is_listening(port):
        raise SettingsError(f"Port {port} is in use. Name another with --port.")
    progress.say("Starting a Prefect server")
    with replacing_standby(home):
        stack.enter_context(server_lock(home))
    port = port or (free_port() if is_listening(_USUAL_PORT) else _USUAL_PORT)
    server = stack.enter_context(local_server(home, port, ui=True))
    address_file(home).write_text(server.url)
    stack.callback(address_file(home).unlink, missing_ok=True)
    stack.enter_context(pointed_at(server.url))
    return server.url, server.process


def _configured_ui() -> str:
    from prefect.settings import get_current_settings

    return get_current_settings().ui_url or ""
