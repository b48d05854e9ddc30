from concurrent.futures import ThreadPoolExecutor
from threading import Event
from types import SimpleNamespace

from rowcall.orchestration import coalescing
from tests.support.project import eventually


def test_one_run_works_one_waits_and_the_others_end(project, monkeypatch):
    context = SimpleNamespace(flow_run=SimpleNamespace(deployment_id="served"))
    monkeypatch.setattr(coalescing.FlowRunContext, "get", lambda: context)
    monkeypatch.setattr(coalescing, "get_run_logger", lambda: SimpleNamespace(info=print))
    settings, may_end, worked = project.settings, Event(), []

    def run():
        with coalescing.coalesced(settings, "transform") as is_needed:
            if is_needed:
                worked.append(may_end.is_set())
                may_end.wait(60)

    with ThreadPoolExecutor(5) as pool:
        pool.submit(run)
        eventually(lambda: worked)
        others = [pool.submit(run) for _ in range(4)]
        eventually(lambda: sum(other.done() for other in others) == 3)
        context.flow_run.deployment_id = None
        with coalescing.coalesced(settings, "transform") as is_needed:
            assert is_needed  # A command's run.
        may_end.set()
    assert worked == [False, True]
