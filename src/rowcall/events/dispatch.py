"""Hands arrivals to Prefect as events, one run at a time for each source, and sees that each gets its run."""

import asyncio
import logging
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, timedelta
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.client.schemas import filters
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events import Event
from prefect.events.clients import get_events_client
from prefect.types import DateTime

from rowcall.core.attention import Attention
from rowcall.core.retries import doubling_pause
from rowcall.events.announce import ALERTS
from rowcall.events.failure_kind import FailureKind, read_failure_kind
from rowcall.sources.watching import Arrival, Pending, Watcher

logger = logging.getLogger("rowcall.listener")

_APPEAR_SECONDS = 20
# A run whose worker died stays "running". Two runs at once are safe, so waiting for one has an end.
_RUN_SECONDS = 300
_LONGEST_PAUSE = 300
_CLOCK_SKEW = timedelta(minutes=10)


class Server:
    """The Prefect API, as the listener uses it."""

    def __init__(self) -> None:
        self._client = get_client(sync_client=True)
        self._client.__enter__()
        self.outages = 0
        """Counts the times that it was out of reach. Events and runs of those times may be lost."""

    def is_up(self) -> bool:
        return self._client.api_healthcheck() is None

    def send(self, event: str, resource: Mapping[str, str], payload: dict[str, Any]) -> None:
        """`emit_event` would only queue it in memory, and give up for good after a few failures."""

        async def deliver() -> None:
            async with get_events_client(reconnection_attempts=0) as client:
                await client.emit(Event.model_validate({"event": event, "resource": resource, "payload": payload}))

        asyncio.run(deliver())

    def recent_runs(self, flow: str, parameters: Mapping[str, object]) -> dict[UUID, FlowRun]:
        """The runs that a trigger started."""
        runs = self._client.read_flow_runs(
            flow_filter=filters.FlowFilter(name=filters.FlowFilterName(any_=[flow])),
            flow_run_filter=filters.FlowRunFilter(
                deployment_id=filters.FlowRunFilterDeploymentId(is_null_=False),
                expected_start_time=filters.FlowRunFilterExpectedStartTime(after_=DateTime.now(UTC) - _CLOCK_SKEW),
            ),
            sort=FlowRunSort.EXPECTED_START_TIME_DESC,
            limit=50,
        )
        return {run.id: run for run in runs if not run.auto_scheduled and parameters.items() <= run.parameters.items()}

    def run(self, id: UUID) -> FlowRun:
        return self._client.read_flow_run(id)


@dataclass
class Dispatcher(Watcher):
    """Sends what is pending to one deployment as an event, and waits for its run before it sends more."""

    server: Server
    pending: Pending
    stop: threading.Event
    event: str
    resource: Mapping[str, str]
    flow: str
    parameters: Mapping[str, object]
    """By which its runs are known. They are also the event's payload."""
    min_interval: float = 0
    repeats_itself: bool = False
    """Its watcher announces the same news again until a run has dealt with it, so a failure must back off."""
    is_busy: bool = False
    _failures: int = 0

    def __post_init__(self) -> None:
        self.name = self.resource["prefect.resource.name"]

    def alert(self, item: Attention) -> None:
        self.server.send(ALERTS + item.alert, self.resource, {"message": item.message})

    def look(self) -> float:
        if (arrival := self.pending.take()) is None:
            return 0.05
        started, self.is_busy = time.monotonic(), True
        try:
            is_done = self._see_through(arrival)
        except BaseException:
            self.pending.add(arrival.paths)
            raise
        finally:
            self.is_busy = False
        self._failures = 0 if is_done else self._failures + 1
        if not is_done:
            self.pending.add(arrival.paths)
        back_off = doubling_pause(self._failures + 1, _LONGEST_PAUSE) if self._failures else 0
        return max(back_off, started + self.min_interval - time.monotonic())

    def _see_through(self, arrival: Arrival) -> bool:
        """False when the arrival should be sent again, after a pause."""
        outages, earlier = self.server.outages, self.server.recent_runs(self.flow, self.parameters).keys()
        self.server.send(self.event, self.resource, {**self.parameters, "paths": arrival.paths})
        deadline = time.monotonic() + _APPEAR_SECONDS
        while not (new := self.server.recent_runs(self.flow, self.parameters).keys() - earlier):
            if self.stop.wait(0.5) or time.monotonic() > deadline:
                logger.warning(
                    "%s: the event started no run of %s. Is it deployed for this target?", self.name, self.flow
                )
                return False
        id, deadline = new.pop(), time.monotonic() + _RUN_SECONDS
        while not ((state := (run := self.server.run(id)).state) and state.is_final()):
            if self.stop.wait(0.5) or self.server.outages != outages:
                return False
            if time.monotonic() > deadline:
                return True
        if state.is_failed():
            ending = read_failure_kind(run)
            return ending == FailureKind.INCOMPLETE or (ending == FailureKind.FAILED and not self.repeats_itself)
        return not state.is_crashed()
