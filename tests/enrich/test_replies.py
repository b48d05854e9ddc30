"""What reaches the model, and what becomes of replies that are no answer."""

import json
import threading
import time

import pytest

from rowcall.core.errors import SettingsError
from rowcall.core.processes import free_port
from rowcall.enrich.providers import check_llm
from rowcall.enrich.report import EnrichReport
from tests.support.llm import Response, completion

CHOOSE = {"prompt": "{note}", "choices": ["German", "Other"]}


def test_row_text_reaches_the_model_unchanged(notes, server):
    texts = ['it\'s "so"; --', "{note} {0} {{ ref('x') }} {% if %}", "back\\slash \\n %s ? $1", " é\n漢 "]
    notes.set_up(server, complete={"prompt": 'Why? {{x}} {"id": {id}} <{Note}>'})
    notes.hold(*texts)
    notes.enrich()
    assert sorted(server.asked) == [f'Why? {{x}} {{"id": {n}}} <{text}>' for n, text in enumerate(texts)]
    assert notes.rows("select note from enriched.label order by id") == [(text,) for text in texts]


def test_only_a_whole_choice_is_an_answer_and_a_failed_row_is_tried_in_three_runs(notes, server):
    notes.set_up(server, complete=CHOOSE)
    notes.hold('{"answer": "German"}', "other.", "not German", '{"answer": "Germanic"}')
    server.script = lambda text, _: text
    outcome = notes.enrich()
    assert notes.answers == [("other.", "Other"), ('{"answer": "German"}', "German")]
    schema = server.requests[0]["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["answer"]["enum"] == ["German", "Other"]
    assert ("not German", "not one of the choices: 'not German'") in notes.rows(
        "select input, reason from rowcall.answers"
    )
    failure, held = EnrichReport((outcome,)).failures
    assert "2 rows failed" in failure and "max_unanswered" in held and "German" not in failure + held

    assert [notes.enrich().calls for _ in range(4)] == [2, 2, 0, 0]
    assert (notes.status.failed, "--retry-failed" in notes.status.problem) == (2, True)
    server.script = lambda *_: "Other"
    assert (notes.enrich(retry_failed=True).calls, len(notes.answers), notes.status.problem) == (2, 4, None)


def test_passing_faults_are_retried_and_no_failure_stops_another_row(notes, server, monkeypatch):
    waits, over = [], threading.Event()
    monkeypatch.setattr(
        "rowcall.enrich.asking.time", type("Clock", (), {"sleep": waits.append, "monotonic": time.monotonic})
    )
    notes.set_up(server, {"timeout": "2s", "api_key": "sk-secret"})
    once = {
        "limited": lambda: Response(429, headers={"Retry-After": 7}),
        "flaky": lambda: Response(500),
        "slow": lambda: over.wait(30) and "late",
    }
    always = {
        "broken": Response(500),
        "too long": Response(400, "too long for sk-secret"),
        "cut": completion("half an ans", "length"),
        "empty": completion(None),
        "html": Response(200, "<html>"),
    }
    server.script = lambda text, _: once.pop(text)() if text in once else always.get(text, "fine")
    notes.hold(*once, *always)
    outcome = notes.enrich()
    over.set()
    assert [note for note, _ in notes.answers] == ["flaky", "limited", "slow"]
    assert (outcome.newly_failed, outcome.problem, waits[0]) == (5, None, 7)
    assert (server.asked.count("broken"), server.asked.count("too long"), outcome.calls) == (4, 1, len(server.asked))
    assert server.keys == {"Bearer sk-secret"}
    assert notes.value("select reason from rowcall.answers where input = 'too long'").endswith("for <api_key>")


@pytest.mark.parametrize(
    ("response", "most_calls", "advice"),
    [(Response(401, "bad key"), 4, "api_key"), (Response(404), 4, "`model`"), (Response(503), 16, "busy")],
)
def test_a_server_that_cannot_answer_wastes_no_cap_no_tries_and_no_table(notes, server, response, most_calls, advice):
    notes.hold(*map(str, range(10)))
    notes.enrich()
    notes.set_up(server, {"model": "mistyped", "batch_size": 4})
    server.script = lambda *_: response
    outcome = notes.enrich()
    assert advice in outcome.problem and outcome.calls == len(server.asked) - 10 <= most_calls
    assert (notes.status.failed, notes.status.waiting, len(notes.answers)) == (0, 10, 10)


def test_a_server_that_turns_down_every_call_is_not_asked_for_every_row(notes, server):
    notes.hold(*map(str, range(100)))
    server.script = lambda *_: Response(400)
    assert "all failed" in notes.enrich().problem
    assert len(server.asked) == 20


def test_a_server_without_structured_output_is_asked_in_plain_words(notes, server):
    notes.set_up(server, complete=CHOOSE)
    notes.hold("a", "b")
    refusal = Response(400, json.dumps({"error": "response_format is not supported"}))
    server.script = lambda _, request: refusal if "response_format" in request else "German"
    notes.enrich()
    assert notes.answers == [("a", "German"), ("b", "German")]


def test_checking_and_a_server_that_is_down_cost_nothing(notes, server):
    assert check_llm(notes.settings) == []
    for llm, advice in (
        ({"model": "huge"}, "has no model huge"),
        ({"provider": "cortex"}, "runs inside Snowflake"),
        ({"base_url": server.url.removesuffix("/v1")}, "ends in /v1"),
        ({"base_url": f"http://127.0.0.1:{free_port()}/v1"}, "cannot be reached"),
    ):
        notes.set_up(server, llm)
        [problem] = check_llm(notes.settings)
        assert advice in problem
    notes.hold("a")
    assert "cannot be reached" in notes.enrich().problem
    assert (server.asked, notes.status.calls, notes.status.waiting) == ([], 0, 1)


@pytest.mark.parametrize(
    ("llm", "enrichment", "message"),
    [
        ({"base_url": ""}, {}, "needs a `base_url`"),
        ({"api_key": "sk-secret\n"}, {}, "no spaces"),
        ({}, {"complete": {"prompt": "Hello"}}, "names no column"),
        ({}, {"complete": {"prompt": "{answer}"}}, "answer_column"),
        ({}, {"translate": {"column": "note", "to": ["Spanish"]}}, "two-letter"),
        ({}, {"complete": None}, "either"),
        ({}, {"input": "staging.stg_notes"}, "without its schema"),
    ],
)
def test_wrong_settings_say_what_to_write(notes, server, llm, enrichment, message):
    notes.set_up(server, llm, **enrichment)
    with pytest.raises(SettingsError, match=message) as error:
        notes.enrich()
    assert "sk-secret" not in str(error.value)


def test_the_local_provider_without_its_extra_says_how_to_install_it_and_reserves_nothing(notes, server, monkeypatch):
    monkeypatch.setattr("rowcall.enrich.providers.local.find_spec", lambda _: None)
    notes.set_up(server, {"provider": "local", "model": ""})
    notes.hold("a")
    assert [notes.enrich().problem] == check_llm(notes.settings)
    assert (".[local]" in notes.status.problem, notes.status.calls, notes.status.waiting) == (True, 0, 1)
