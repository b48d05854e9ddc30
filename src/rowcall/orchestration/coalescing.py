"""Merges the runs of a deployment that would all do the same, by two of Prefect's global concurrency limits.

The limits only save work: the warehouse's lock keeps writers apart. So whatever goes wrong here, the run goes ahead.

Prefect's own `concurrency()` holds a slot by a lease, which a self-hosted server forgets when it restarts, while the
slot stays taken for good. Here a slot's holder keeps writing to the limit, and the others watch for that heartbeat.
"""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus

import httpx
from prefect import get_client, get_run_logger
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import GlobalConcurrencyLimitCreate, GlobalConcurrencyLimitUpdate
from prefect.client.schemas.responses import GlobalConcurrencyLimitResponse
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound

from rowcall.config.project import Project

_HEARTBEAT_SECONDS = 3.0
_ABANDONED_SECONDS = 30.0
_FIRST_POLL_SECONDS = 0.25
_REFUSALS = (httpx.HTTPError, ObjectNotFound)


@contextmanager
def coalesced(project: Project, work: str) -> Iterator[bool]:
    """Gives false if another run waits to do this work, and so will see all the data that this one would.

    So one run works, one waits, and any other ends. A run that a command or another flow started is never merged: its
    caller needs the work done.
    """
    context = FlowRunContext.get()
    if not (context and context.flow_run and (deployment := context.flow_run.deployment_id)):
        yield True
        return
    name = re.sub(r"[^\w-]+", "-", f"rowcall-{project.target}-{work}-{deployment.hex[-8:]}")
    with get_client(sync_client=True) as client, ExitStack() as stack:
        try:
            is_needed = _wait_for_turn(_Slot(client, f"{name}-waiting"), _Slot(client, f"{name}-working"), stack)
        except _REFUSALS as error:
            why = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
            get_run_logger().warning(f"The concurrency limits {name}-* cannot be used ({why}), so this run goes ahead.")
            is_needed = True
        yield is_needed


def _wait_for_turn(waiting: "_Slot", working: "_Slot", stack: ExitStack) -> bool:
    if not waiting.take():
        get_run_logger().info("Another run is waiting to do the same, so this one ends.")
        return False
    with waiting.held():
        if not working.take():
            get_run_logger().info("Another run is at work. This one waits for it.")
            while not working.take():
                pass
        stack.enter_context(working.held())
    return True


@dataclass
class _Slot:
    """The one slot of a concurrency limit."""

    client: SyncPrefectClient
    name: str
    _pause: float = _FIRST_POLL_SECONDS

    def take(self) -> bool:
        """Takes the slot if it is free or abandoned. Returns false once its holder has shown that it is alive."""
        first = limit = self._read()
        deadline = time.monotonic() + _ABANDONED_SECONDS
        while limit.active_slots:
            if limit.updated != first.updated:
                return False
            if time.monotonic() > deadline:
                get_run_logger().warning(f"The run that held {self.name} has gone silent. This one takes its place.")
                self._occupy(1)
                return True
            time.sleep(self._pause)
            self._pause = min(self._pause * 1.05, _HEARTBEAT_SECONDS)
            limit = self._read()
        try:
            self.client.increment_concurrency_slots([self.name], 1, "concurrency")
        except httpx.HTTPStatusError as error:
            if error.response.status_code != HTTPStatus.LOCKED:
                raise
            return self.take()
        return True

    @contextmanager
    def held(self) -> Iterator[None]:
        """Sends the heartbeat of a slot that was taken, and then frees it."""
        stop = threading.Event()

        def beat() -> None:
            while not stop.wait(_HEARTBEAT_SECONDS):
                with suppress(*_REFUSALS):
                    self._occupy(1)

        thread = threading.Thread(target=beat, name=self.name, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            with suppress(*_REFUSALS):  # Then the next run finds it abandoned.
                self._occupy(0)

    def _occupy(self, slots: int) -> None:
        self.client.update_global_concurrency_limit(self.name, GlobalConcurrencyLimitUpdate(active_slots=slots))

    def _read(self) -> GlobalConcurrencyLimitResponse:
        with suppress(ObjectNotFound):
            return self.client.read_global_concurrency_limit_by_name(self.name)
        with suppress(ObjectAlreadyExists):
            self.client.create_global_concurrency_limit(GlobalConcurrencyLimitCreate(name=self.name, limit=1))
        return self.client.read_global_concurrency_limit_by_name(self.name)
