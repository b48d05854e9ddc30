"""When a dispatcher sends an arrival, and when it sends it again."""

import threading
from types import SimpleNamespace
from uuid import uuid4

import pytest
from prefect.states import Completed, Crashed, Failed

from rowcall.events import dispatch
from rowcall.events.dispatch import Dispatcher
from rowcall.sources.watching import Pending


class ScriptedServer:
    """Each event gets a run that ends in the given state, with that ending as its label; or no run for None."""

    outages = 0

    def __init__(self, state, meanwhile=lambda: None, ending=None):
        self.labels = {"rowcall.ending": ending} if ending else {}
        self.state, self.meanwhile, self.sent, self.runs = state, meanwhile, [], {}

    def send(self, event, resource, payload):
        self.sent.append(payload["paths"])
        self.meanwhile()
        if self.state:
            self.runs[uuid4()] = None

    def recent_runs(self, flow, parameters):
        return dict(self.runs)

    def run(self, id):
        return SimpleNamespace(state=self.state, labels=self.labels)


def dispatcher(server, **options):
    made = Dispatcher(
        server, Pending(), threading.Event(), "arrived", {"prefect.resource.name": "shop"}, "load", {}, **options
    )
    made.pending.add(["a.csv"])
    return made


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr("rowcall.sources.watching.QUIET_SECONDS", 0)
    monkeypatch.setattr(dispatch, "_APPEAR_SECONDS", 0)


@pytest.mark.parametrize(
    ("state", "ending", "repeats_itself", "times"),
    [
        (Completed(), None, False, 1),
        (Failed(message="Incomplete: TransientError.csv is refused"), "incomplete", False, 1),
        (Failed(message="Incomplete: public.t has no key"), "incomplete", True, 1),
        (Failed(message="LeaseLost: another took over"), "transient", False, 2),
        (Failed(message="RowcallError: access is denied"), "failed", False, 1),
        (Failed(message="RowcallError: access is denied"), "failed", True, 2),
        (Failed(), None, False, 2),
        (Crashed(), None, False, 2),
        (None, None, False, 2),
    ],
)
def test_an_arrival_is_sent_again_unless_a_run_dealt_with_it(state, ending, repeats_itself, times):
    shop = dispatcher(server := ScriptedServer(state, ending=ending), repeats_itself=repeats_itself)
    pause = shop.look()
    shop.look()
    assert server.sent == [["a.csv"]] * times
    assert (pause > 0) == (times == 2)


def test_a_file_that_arrives_during_a_run_gets_the_next_one_after_min_interval():
    shop = dispatcher(server := ScriptedServer(Completed(), lambda: shop.pending.add(["b.csv"])), min_interval=3600)
    assert shop.look() > 3000
    shop.look()
    assert server.sent == [["a.csv"], ["b.csv"]]
