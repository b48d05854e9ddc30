"""Prefect's server, as uvicorn loads it, with less delay between an event and its run, and a bounded history."""

import asyncio
import math
import time
from dataclasses import dataclass
from http import HTTPStatus
from typing import cast

import tenacity
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rowcall.core.garbage_collection import collect_regularly, reduce_gc
from rowcall.prefect_internals.server import create_server
from rowcall.serving.server import most_bytes

_PAUSES = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8)
_HOLD_SECONDS, _AWAKE_HOLD_SECONDS, _AWAKE_SECONDS, _STEP_SECONDS = 3, 0.5, 5, 0.02
_RECENT_SECONDS = 0.15
"""Longer than the runner's pause between two polls, so that a run which is created in that pause waits for none."""


def create_app() -> ASGIApp:
    reduce_gc()
    app = create_server(most_bytes())
    app.add_middleware(RetryWhenBusy)
    app.add_middleware(HoldIdlePolls)
    collect_regularly()
    return cast(ASGIApp, app)


@dataclass
class HoldIdlePolls:
    """Long polling for the runner, which asks for runs again and again: its answer waits until a run is created.

    Runs also become due by their schedules, so the wait has an end. That comes soon while events are arriving.
    """

    app: ASGIApp
    _last_event: float = -math.inf
    _last_run: float = -math.inf

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, asked = scope.get("path", ""), time.monotonic()

        async def receive_and_note() -> Message:
            message = await receive()
            self._last_event = time.monotonic()
            return message

        if path.endswith("/deployments/get_scheduled_flow_runs"):
            while self._last_run < asked - _RECENT_SECONDS and time.monotonic() < asked + self._hold_seconds():
                await asyncio.sleep(_STEP_SECONDS)
        await self.app(scope, receive_and_note if path.endswith(("/events/in", "/events")) else receive, send)
        if path.endswith("/create_flow_run"):
            self._last_run = time.monotonic()

    def _hold_seconds(self) -> float:
        return _AWAKE_HOLD_SECONDS if time.monotonic() < self._last_event + _AWAKE_SECONDS else _HOLD_SECONDS


@dataclass
class RetryWhenBusy:
    """When two requests write to SQLite at once, one gets 503, and its client would pause for 2, 4, 8... seconds."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        body = await Request(scope, receive).body()
        async for attempt in tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(tenacity.TryAgain),
            wait=tenacity.wait_chain(*map(tenacity.wait_fixed, _PAUSES)),
        ):
            with attempt:
                await self._try(scope, body, receive, send, is_last=attempt.retry_state.attempt_number > len(_PAUSES))

    async def _try(self, scope: Scope, body: bytes, receive: Receive, send: Send, *, is_last: bool) -> None:
        """Raises TryAgain if the server was busy, and the client has been told nothing."""
        unread, is_busy = [{"type": "http.request", "body": body}], False

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async def send_unless_busy(message: Message) -> None:
            nonlocal is_busy
            is_busy |= message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE and not is_last
            if not is_busy:
                await send(message)

        try:
            await self.app(dict(scope), receive_again, send_unless_busy)
        except Exception:
            if not is_busy:  # Starlette raises an error again once it has answered it.
                raise
        if is_busy:
            raise tenacity.TryAgain
