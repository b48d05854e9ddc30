"""Runs are threads here. They share only a real Prefect server, as workers without a common disk do."""

import logging
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from types import SimpleNamespace
from unittest.mock import Mock
from uuid import uuid4

import httpx
import pytest

from rowcall.orchestration import coalescing, steps
from rowcall.serving.server import pointed_at
from tests.support.project import eventually


@pytest.fixture
def flow_run(prefect, prefect_url, monkeypatch):
    run = SimpleNamespace(deployment_id=uuid4())
    monkeypatch.setattr(coalescing, "FlowRunContext", SimpleNamespace(get=lambda: SimpleNamespace(flow_run=run)))
    monkeypatch.setattr(coalescing, "get_run_logger", lambda: logging.getLogger(__name__))
    monkeypatch.setattr(coalescing, "_HEARTBEAT_SECONDS", 0.2)
    with pointed_at(prefect_url):
        yield run


def slots(prefect, flow_run):
    limits = prefect.post("/v2/concurrency_limits/filter", json={}).json()
    return {each["name"]: each["active_slots"] for each in limits if flow_run.deployment_id.hex[-8:] in each["name"]}


def test_one_run_works_one_waits_and_the_others_end(project, prefect, flow_run, monkeypatch):
    settings, may_end, worked = project.settings, Event(), []

    def run():
        with coalescing.coalesced(settings, "transform") as is_needed:
            if is_needed:
                worked.append(may_end.is_set())
                may_end.wait(60)

    with ThreadPoolExecutor(5) as pool:
        first = pool.submit(run)
        eventually(lambda: worked)
        others = [pool.submit(run) for _ in range(4)]
        eventually(lambda: sum(other.done() for other in others) == 3)

        monkeypatch.setattr("rowcall.transform.build.build", built := Mock())
        monkeypatch.setattr(steps, "log_build", Mock())
        steps.build(settings)
        assert not built.called
        steps.build(settings, event_time_start="2024-01-01", event_time_end="2024-01-02")
        steps.build(settings, full_refresh=True)
        assert built.call_count == 2

        deployment, flow_run.deployment_id = flow_run.deployment_id, None
        with coalescing.coalesced(settings, "transform") as is_needed:
            assert is_needed  # A command's run.
        flow_run.deployment_id = deployment
        may_end.set()
    assert [each.exception() for each in (first, *others)] == [None] * 5
    assert worked == [False, True]
    assert list(slots(prefect, flow_run).values()) == [0, 0]


def test_slots_that_dead_runs_have_left_taken_neither_end_a_run_nor_block_it(project, prefect, flow_run, monkeypatch):
    monkeypatch.setattr(coalescing, "_ABANDONED_SECONDS", 0.5)
    with pytest.raises(KeyError), coalescing.coalesced(project.settings, "transform"):
        raise KeyError
    names = list(slots(prefect, flow_run))
    assert slots(prefect, flow_run) == dict.fromkeys(names, 0)
    prefect.post("/v2/concurrency_limits/increment", json={"names": names, "slots": 1}).raise_for_status()
    with coalescing.coalesced(project.settings, "transform") as is_needed:
        assert is_needed
    assert list(slots(prefect, flow_run).values()) == [0, 0]


def test_a_run_that_may_not_make_limits_goes_ahead_and_says_so(project, flow_run, monkeypatch, caplog):
    refusal = httpx.HTTPStatusError("", request=Mock(), response=httpx.Response(403))
    monkeypatch.setattr(coalescing.SyncPrefectClient, "create_global_concurrency_limit", Mock(side_effect=refusal))
    with coalescing.coalesced(project.settings, "transform") as is_needed:
        assert is_needed
    assert "cannot be used (403)" in caplog.text
