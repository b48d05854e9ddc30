"""Replies that look like an answer and are none, and errors that blame the wrong party."""

import pytest

from tests.support.llm import Response, completion, error, ollama

pytestmark = pytest.mark.extended


def reasons(notes):
    return dict(notes.rows("select input, reason from rowcall.answers where answer is null"))


def test_an_answer_that_the_model_did_not_finish_is_a_failed_row(notes, server):
    notes.hold("stop", "eos", "error", "abort", "tool_calls", "something_new", "unsaid", "unsaid by ollama")
    script = {"unsaid": completion("text", None), "unsaid by ollama": completion("text", None)}
    script["unsaid by ollama"].body["system_fingerprint"] = "fp_ollama"
    server.script = lambda text, _: script.get(text) or completion("text", text)
    assert notes.enrich().newly_failed == 5
    assert [note for note, _ in notes.answers] == ["eos", "stop", "unsaid"]
    assert "abort" in reasons(notes)["abort"]


THOUGHTFUL = {
    "block": ("<think>\nHm.\n</think>\n\nYes", "Yes"),
    "opened by the template": ("Hm.</think>Yes", "Yes"),
    "other tags": ("[THINK]Hm.[/THINK]Yes", "Yes"),
    "about tags": ("Write <think>so</think>.", "Write <think>so</think>."),
    "a row with </think> in it": ("<think>Hm.</think>Yes", "Yes"),
    "<think>a row's own</think> text": ("<think>de la fila</think> texto", "<think>de la fila</think> texto"),
    "Give your <reasoning> first": ("<reasoning>So.</reasoning>Yes", "<reasoning>So.</reasoning>Yes"),
    "never closed": ("<think>Hm, hm", None),
    "only thoughts": ("<think>Hm.</think>", None),
}
ANSWERS = sorted((note, answer) for note, (_, answer) in THOUGHTFUL.items() if answer)


def test_thoughts_are_no_part_of_an_answer(notes, server):
    replies = {note: reply for note, (reply, _) in THOUGHTFUL.items()}
    replies["quoted"] = "<think>It says </think>, so</think>Yes"
    replies["parts"] = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Yes"}]
    notes.hold(*replies)
    server.script = lambda text, _: replies[text]
    notes.enrich()
    assert notes.answers == sorted([*ANSWERS, ("parts", "Yes")])
    assert "thoughts" in reasons(notes)["quoted"]


def test_a_choice_may_follow_thoughts(notes, server):
    notes.set_up(server, complete={"prompt": "{note}", "choices": ["German", "Other"]})
    notes.hold("a")
    server.script = lambda *_: '<think>Other?</think>{"answer": "German"}'
    notes.enrich()
    assert notes.answers == [("a", "German")]


def test_thoughts_that_an_earlier_release_cached_are_taken_out_and_only_a_missing_answer_is_asked_for(notes, server):
    notes.hold(*THOUGHTFUL)
    notes.enrich()
    with notes.warehouse.write() as db:
        for note, (reply, _) in THOUGHTFUL.items():
            db.execute("update rowcall.answers set answer = ? where input_key = md5(?)", [reply, note])
        db.execute("update rowcall.answers set version = null; update rowcall.enrichments set version = null")
        db.execute("update rowcall.state set value = '1' where name = 'format'")
    server.requests.clear()
    server.script = lambda *_: "Anew"
    assert notes.enrich().changed
    assert sorted(server.asked) == ["never closed", "only thoughts"]
    assert notes.answers == sorted([*ANSWERS, ("never closed", "Anew"), ("only thoughts", "Anew")])


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Only the default is supported.", param="temperature", code="unsupported_value"),
        Response(400, "temperature is not supported"),
    ],
)
def test_a_model_that_takes_no_temperature_answers_prompts_that_hold_the_word(notes, server, refusal):
    notes.set_up(server, {"batch_size": 1})
    notes.hold("the temperature today", "the temperature tomorrow")
    server.script = lambda _, request: refusal if "temperature" in request else "Warm"
    assert (notes.enrich().calls, len(notes.answers)) == (3, 2)


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Too long for any temperature.", param="messages", code="context_length_exceeded"),
        Response(400, "Bad input: temperature"),
    ],
)
def test_an_error_about_one_input_costs_the_others_no_option(notes, server, refusal):
    notes.set_up(server, {"batch_size": 1})
    bad = "too long" if isinstance(refusal.body, dict) else "temperature"
    notes.hold(bad, *"abcdefgh")
    server.script = lambda text, _: refusal if text == bad else "fine"
    assert notes.enrich().newly_failed == 1
    assert all(
        "temperature" in request for request, text in zip(server.requests, server.asked, strict=True) if text != bad
    )


@pytest.mark.parametrize("refusal", [error(403, "Your input was flagged.", code=403), Response(403, "<h1>Forbidden")])
def test_a_403_for_one_input_fails_that_row_alone(notes, server, refusal):
    notes.hold("a", "rude", "b")
    server.script = lambda text, _: refusal if text == "rude" else "fine"
    for _ in range(2):  # The second time it is the only input.
        outcome = notes.enrich()
        assert (outcome.problem, outcome.newly_failed, len(notes.answers)) == (None, 1, 2)
    assert notes.status.calls == len(server.asked)
    assert reasons(notes)["rude"].startswith("HTTP 403")


@pytest.mark.parametrize(
    ("refusal", "most_calls", "advice"),
    [
        (error(429, "No quota.", type="insufficient_quota", code="insufficient_quota"), 4, "credit"),
        (error(400, "Gone.", code="model_decommissioned"), 4, "`model`"),
        (error(403, "No access.", code="model_not_found"), 4, "`model`"),
        (Response(403), 24, "`api_key`"),
    ],
)
def test_an_account_that_can_make_no_call_stops_the_run_and_blames_no_row(notes, server, refusal, most_calls, advice):
    notes.hold(*map(str, range(50)))
    server.script = lambda *_: refusal
    outcome = notes.enrich()
    assert advice in outcome.problem and outcome.calls == len(server.asked) <= most_calls
    assert (notes.status.failed, notes.status.waiting) == (0, 50)


def words(count, first="say"):
    return " ".join([first, *["word"] * (count - 1)])


@pytest.mark.parametrize(
    ("cuts_to", "fingerprint"), [(3000, "fp_ollama"), (2999, "fp_ollama"), (1502, "fp_ollama"), (2048, None)]
)
@pytest.mark.parametrize("batch_size", [1, 20])
def test_an_answer_to_an_input_that_the_server_cut_is_a_failed_row(notes, server, cuts_to, fingerprint, batch_size):
    window = 3000 if fingerprint else 2048
    whole, cut = [5, 300, 900, 1400, 1800, window - 20], [window + 1, window + 500, 4 * window]
    notes.set_up(server, {"batch_size": batch_size})
    notes.hold(*map(words, whole + cut))
    server.script = ollama(window, cuts_to, fingerprint)
    outcome = notes.enrich()
    assert {answer for _, answer in notes.answers} == {f"saw {count}" for count in whole}
    assert (outcome.newly_failed, outcome.calls) == (3, len(server.asked))
    assert all("context window" in reason for reason in reasons(notes).values())


def test_an_answer_that_pushed_its_input_out_of_the_window_is_a_failed_row(notes, server):
    notes.hold(words(1500, "expand"), words(1000, "expand"))
    server.script = ollama(2048, 1026)
    assert (notes.enrich().newly_failed, [answer for _, answer in notes.answers]) == (1, ["saw 1000"])


def test_one_extra_call_settles_the_window_for_many_inputs(notes, server):
    notes.hold(*map(words, range(400, 440)))
    server.script = ollama(4096, 2050)
    assert (notes.enrich().calls, len(notes.answers)) == (41, 40)
