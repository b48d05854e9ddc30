"""Never pay twice for an answer, and never pay more than was allowed."""

import hashlib
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from rowcall.config.warehouse import DuckDBSettings
from rowcall.enrich.run import run_enrichment
from tests.support.llm import Response, completion
from tests.support.project import eventually

MANY = [f"note {n}" for n in range(12)]


def test_each_distinct_live_input_is_asked_once(notes, server):
    notes.hold("a", "b", "a", "", " \t", "gone")
    notes.hold("a", "b", "a", "", " \t")
    first = notes.enrich()
    assert (sorted(server.asked), first.calls, first.tokens, first.changed) == (["a", "b"], 2, 14, True)
    assert notes.answers == [("a", "A"), ("b", "B")]

    second = notes.enrich()
    assert (len(server.asked), second.cache_hits, second.changed) == (2, 2, False)

    notes.hold("a", "c")
    assert notes.enrich().changed
    assert (server.asked[2:], notes.answers) == (["c"], [("a", "A"), ("c", "C")])
    notes.hold("a", "b")
    assert (notes.enrich().calls, notes.answers) == (0, [("a", "A"), ("b", "B")])
    status = notes.status
    assert (status.calls, status.tokens, status.cache_hits, status.waiting, status.problem) == (3, 21, 2, 0, None)


def test_a_new_prompt_or_model_asks_again_and_a_new_language_asks_only_for_itself(notes, server):
    notes.hold("a")
    notes.enrich()
    notes.set_up(server, complete={"prompt": "Say {note}"})
    assert (notes.enrich().calls, notes.answers) == (1, [("a", "SAY A")])
    notes.set_up(server, {"model": "other"})
    assert notes.enrich().calls == 1
    notes.set_up(server)
    assert (notes.enrich().calls, notes.answers) == (0, [("a", "A")])

    server.script = lambda text, request: request["messages"][0]["content"].partition(".")[0]
    notes.set_up(server, translate={"column": "note", "to": "es"})
    notes.enrich()
    notes.set_up(server, translate={"column": "note", "to": ["es", "de"]})
    assert notes.enrich().calls == 1
    assert notes.rows("select note, note_es, note_de from enriched.label") == [
        ("a", "Translate this text to Spanish", "Translate this text to German")
    ]


def test_the_cap_holds_for_24_hours_and_a_later_run_goes_on(notes, server):
    notes.set_up(server, {"batch_size": 2}, max_calls=5)
    notes.hold(*MANY)
    for _ in range(2):
        assert notes.enrich().problem.startswith("7 rows remain. It has reached max_calls")
        assert (len(server.asked), len(notes.answers)) == (5, 5)
    assert (notes.status.waiting, notes.status.calls_left, "max_calls" in notes.status.problem) == (7, 0, True)

    for hours, calls in ((23, 5), (2, 10), (25, 12)):
        notes.rows(f"update rowcall.calls set ended_at = ended_at - interval {hours} hour")
        outcome = notes.enrich()
        assert len(server.asked) == calls
    assert (outcome.problem, sorted(server.asked)) == (None, sorted(MANY))


def test_retries_count_against_the_cap(notes, server):
    notes.set_up(server, max_calls=5)
    notes.hold("a", "b")
    server.script = lambda *_: Response(500)
    assert "max_calls" in notes.enrich().problem
    assert len(server.asked) == 5


@pytest.mark.parametrize("cap", [7, 100])
def test_two_machines_at_once_share_the_cap_and_the_work(notes, server, tmp_path, cap):
    notes.set_up(server, {"batch_size": 2, "concurrency": 1}, max_calls=cap)
    notes.hold(*MANY)
    here = notes.settings
    there = replace(here, root=tmp_path / "there", warehouse=DuckDBSettings(type="duckdb", path=notes.warehouse.path))
    both_are_asking = threading.Barrier(2, timeout=60)

    def script(text, _):
        if len(server.requests) <= 2:
            both_are_asking.wait()
        return text

    server.script = script
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(lambda project: run_enrichment(project, "label"), [here, there]))
    assert all(outcome.calls for outcome in outcomes)
    assert len(server.asked) == len(set(server.asked)) == len(notes.answers) == min(cap, len(MANY))


def test_a_killed_run_repeats_at_most_one_batch_and_its_calls_stay_counted(notes, server):
    notes.set_up(server, {"batch_size": 3, "concurrency": 1})
    notes.hold(*MANY)
    killed = threading.Event()

    def script(text, _):
        if len(server.requests) == 8:
            killed.wait(60)
        return text

    server.script = script
    code = "from rowcall.config.read import read_project as p; from rowcall.enrich.run import *; "
    with subprocess.Popen([sys.executable, "-c", code + "run_enrichment(p(), 'label')"], cwd=notes.root) as run:
        eventually(lambda: len(server.requests) == 8)
        run.kill()
    killed.set()
    outcome = notes.enrich()
    assert (outcome.cache_hits, outcome.calls, len(notes.answers)) == (6, 6, 12)
    assert notes.status.calls == 15


def test_max_cost_holds_also_if_every_answer_is_as_long_as_it_may_be(notes, server):
    def script(text, request):
        response = completion(text)
        response.body["usage"] = {"prompt_tokens": len(text), "completion_tokens": request["max_tokens"]}
        return response

    server.script = script
    notes.set_up(server, {"price": {"input": 10, "output": 1000}}, max_cost=0.55, max_tokens=100)
    notes.hold(*MANY)
    assert "max_cost" in notes.enrich().problem
    status, characters = notes.status, sum(map(len, server.asked))
    assert (status.calls, status.input_tokens, status.output_tokens) == (5, characters, 500)
    assert status.cost == pytest.approx(0.5 + characters * 1e-5)


def test_a_run_that_is_stopped_frees_its_rows_and_counts_the_calls_that_it_made(notes, server, tmp_path):
    notes.set_up(server, {"concurrency": 2})
    notes.hold(*MANY)
    over = threading.Event()
    server.script = lambda text, _: text if text in server.asked[:3] or over.wait(60) else ""
    code = "from rowcall.config.read import read_project as p; from rowcall.enrich.run import *; "
    with subprocess.Popen([sys.executable, "-c", code + "run_enrichment(p(), 'label')"], cwd=notes.root) as run:
        eventually(lambda: len(server.requests) == 5)
        run.send_signal(signal.SIGINT)
    over.set()
    assert (notes.status.calls, notes.status.answered) == (5, 3)
    warehouse = DuckDBSettings(type="duckdb", path=notes.warehouse.path)
    outcome = run_enrichment(replace(notes.settings, root=tmp_path / "there", warehouse=warehouse), "label")
    assert (outcome.calls, outcome.tally.answered) == (9, 12)


def test_answers_that_release_0_2_0_cached_are_found(notes, server):
    notes.set_up(server, complete={"prompt": "{note}", "choices": ["b", "a"]})
    notes.hold("a")
    task = hashlib.sha256(b'["openai", "tiny", "complete", ["a", "b"]]').hexdigest()[:24]
    notes.rows(f"insert into rowcall.answers (task, input_key, answer) values ('{task}', md5('a'), 'b')")
    assert (notes.enrich().calls, notes.answers) == (0, [("a", "b")])
