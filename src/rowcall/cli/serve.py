"""What `serve`, `deploy` and `listen` print, and how those that stay up stop."""

import itertools
import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas import filters
from prefect.client.schemas.objects import StateType
from prefect.client.schemas.sorting import FlowRunSort
from prefect.types import DateTime

from rowcall.cli.console import say, show_log, showing_progress
from rowcall.config.project import Project
from rowcall.core.errors import SettingsError
from rowcall.core.garbage_collection import collect_regularly
from rowcall.events.listener import describe, listening
from rowcall.ledger.connect import open_warehouse
from rowcall.orchestration.deployments import deploy
from rowcall.scaffold.upgrade import require_current
from rowcall.serving.report import ReportKeeper
from rowcall.serving.serve import serving
from rowcall.serving.server import configured_api

_FINAL = [StateType.COMPLETED, StateType.FAILED, StateType.CRASHED, StateType.CANCELLED]
_SHARED_SERVER_SECONDS = 5  # A configured server may limit the rate of requests.


def serve_project(project: Project, port: int | None = None, each_second: Callable[[], None] | None = None) -> None:
    require_current(project.root)
    run_log_seconds = _SHARED_SERVER_SECONDS if configured_api() else 2
    with _until_stopped(), ExitStack() as stack:
        with showing_progress():
            served = stack.enter_context(serving(project, port))
        _show_sources(project)
        say(f"Prefect's UI: {served.ui}", "bold")
        say(f"The report, updated after each change: {project.state_dir / 'report.html'}")
        say("Ctrl-C stops it.\n")
        runs = _RunLog(stack.enter_context(get_client(sync_client=True)), project.target)
        warehouse, delay, report = open_warehouse(project), None, ReportKeeper(project, stack)
        for second in itertools.count():
            time.sleep(1)
            served.check()
            shown, delay = delay, warehouse.delay()
            if delay and delay != shown:
                note(delay, "yellow")
            if second % run_log_seconds == 0:
                runs.show_new()
            if report.step():
                note(f"The report could not be written. Its log is {report.log}.", "yellow")
            if each_second:
                each_second()


def deploy_project(project: Project) -> None:
    require_current(project.root)
    if not configured_api():
        raise SettingsError(
            "Set PREFECT_API_URL to the server that is to have the deployments, or use `rowcall serve`."
        )
    made, left_out = deploy(project)
    say(f"Deployed for the target {project.target}: {', '.join(made)}.", "bold")
    if left_out:
        say(f"Left out, since the target does not use them: {', '.join(left_out)}. Deploy again when it does.")


def listen_to_project(project: Project) -> None:
    require_current(project.root)
    if not configured_api():
        raise SettingsError("Set PREFECT_API_URL to the server that has the deployments, or use `rowcall serve`.")
    with _until_stopped(), listening(project):
        _show_sources(project)
        while True:
            signal.pause()


def note(text: str, style: str = "") -> None:
    say(f"{datetime.now():%H:%M:%S}  {text}", style)


def _show_sources(project: Project) -> None:
    say(f"Watching, for the target {project.target}", "bold")
    for line in describe(project):
        say(f"  {line}")


@contextmanager
def _until_stopped() -> Iterator[None]:
    """Ctrl-C, SIGTERM and a closed terminal end the block in good order. A second signal does not cut that short."""
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def stop(*_: object) -> None:
        for each in signals:
            signal.signal(each, lambda *_: None)
        raise KeyboardInterrupt

    logger = logging.getLogger("rowcall.listener")
    show_log(logger, lambda record: note(record.getMessage(), "yellow" if record.levelno >= logging.WARNING else ""))
    logger.propagate = False
    for each in signals:
        if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN:  # nohup means what it says.
            signal.signal(each, stop)
    collect_regularly()
    with suppress(KeyboardInterrupt):
        yield
    say("Stopped.")


class _RunLog:
    """A line for each run of a deployment that ends."""

    def __init__(self, client: SyncPrefectClient, target: str) -> None:
        self._client, self._target, self._since = client, target, DateTime.now(UTC)
        self._shown: set[UUID] = set()

    def show_new(self) -> None:
        wanted = filters.FlowRunFilter(
            deployment_id=filters.FlowRunFilterDeploymentId(is_null_=False),
            end_time=filters.FlowRunFilterEndTime(after_=self._since),
            state=filters.FlowRunFilterState(type=filters.FlowRunFilterStateType(any_=_FINAL)),
        )
        try:
            runs = self._client.read_flow_runs(flow_run_filter=wanted, sort=FlowRunSort.END_TIME_DESC, limit=20)
        except (httpx.HTTPError, RuntimeError):  # The listener reports a server that has gone.
            return
        for run in reversed(runs):
            if run.id not in self._shown and run.state and run.parameters.get("target") == self._target:
                if run.state.is_completed():
                    note(f"{run.name}: done in {run.total_run_time.total_seconds():.0f} s")
                else:
                    message = run.state.message or ""
                    reason = message.split(": ", 2)[-1] if run.state.is_failed() else message
                    note(f"{run.name}: {run.state.type.value.lower()}. {reason}", "red")
        self._shown = {run.id for run in runs}
