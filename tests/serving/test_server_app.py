"""The local server tries a request again when its database is busy, and spares an idle runner its requests."""

import asyncio

import httpx
import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from rowcall.serving.server_app import HoldIdlePolls, RetryWhenBusy


@pytest.mark.parametrize(
    ("error", "failures", "status", "tries"), [(503, 2, 201, 3), (503, 99, 503, 7), (500, 2, 500, 1)]
)
def test_only_a_busy_answer_is_tried_again_with_the_same_body_and_not_for_ever(error, failures, status, tries):
    bodies = []

    async def write(request):
        bodies.append(await request.body())
        if len(bodies) <= failures:
            raise OSError
        return Response("made", 201)

    async def post():
        handlers = {Exception: lambda *_: Response("failed", error)}
        app = RetryWhenBusy(Starlette(routes=[Route("/", write, methods=["POST"])], exception_handlers=handlers))
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app, raise_app_exceptions=False)) as client:
            return await client.post("http://127.0.0.1/", content=b"a run")

    reply = asyncio.run(post())
    assert (reply.status_code, reply.text) == (status, "made" if status == 201 else "failed")
    assert bodies == [b"a run"] * tries


@pytest.mark.parametrize(
    ("awake_hold", "paths"),
    [(0, ["/api/flow_runs/filter", "/api/events"]), (600, ["/api/events", "/api/deployments/1/create_flow_run"])],
)
def test_a_runners_poll_is_held_until_a_run_is_created_or_may_be_due(monkeypatch, awake_hold, paths):
    monkeypatch.setattr("rowcall.serving.server_app._HOLD_SECONDS", 600)
    monkeypatch.setattr("rowcall.serving.server_app._AWAKE_HOLD_SECONDS", awake_hold)
    poll, answered = "/api/deployments/get_scheduled_flow_runs", []

    async def answer(request):
        await request.body()
        answered.append(request.url.path)
        return Response()

    async def ask():
        app = HoldIdlePolls(Starlette(routes=[Route("/{path:path}", answer, methods=["POST"])]))
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as client:
            waiting = asyncio.create_task(client.post(poll))
            for path in paths:
                await asyncio.sleep(0.1)
                await client.post(path)
            await waiting

    asyncio.run(ask())
    assert answered == [*paths, poll]
