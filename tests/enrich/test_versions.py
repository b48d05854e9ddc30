"""Keys, overrides and labels; and a new version, which replaces the old one only when it is ready."""

import json

import pytest

from rowcall.enrich.sample import sample
from tests.support.llm import Response

MANY = [f"note {n}" for n in range(10)]


def test_a_key_gives_a_row_for_each_and_a_correction_lasts(notes, server):
    notes.set_up(server, key=["id"], overrides="raw_desk.right")
    server.script = lambda text, _: Response(400) if text == "hard" else text.upper()
    notes.hold("a", "a", "", "hard")
    notes.hold_right_answers("id,answer\n1,mine\n3,by hand\n0,\n99,nobody's\n")
    query = "select id::int, answer, _is_overridden from enriched.label order by 1"
    expected = [(0, "A", False), (1, "mine", True), (2, None, False), (3, "by hand", True)]
    assert (notes.enrich().assessment.standing, notes.rows(query)) == ("ready", expected)
    assert (notes.enrich().calls, notes.status.problem) == (0, None)

    notes.set_up(server, key=["id"], overrides="raw_desk.right", complete={"prompt": "new {note}"})
    notes.enrich()
    assert notes.rows(query) == [(0, "NEW A", False), *expected[1:]]


@pytest.mark.parametrize(
    ("settings", "right", "message"),
    [
        ({"key": "_file"}, "", "repeats with different inputs"),
        ({"key": "nope"}, "", "has no column nope"),
        ({"key": "id", "overrides": "raw_desk.right"}, "id,answer\n1,x\n1,y\n", "different rows for one id"),
        ({"key": "id", "labels": "raw_desk.right"}, "id,other\n1,x\n", "none of the answers' columns"),
        (
            {"overrides": "raw_desk.right", "extract": {"prompt": "{note}", "fields": {"n": {"type": "integer"}}}},
            "note,n\na,many\n",
            "not of the type integer",
        ),
        ({"max_cost": 1}, "", "needs a price"),
    ],
)
def test_what_cannot_be_right_is_named_before_anything_is_paid(notes, server, settings, right, message):
    notes.set_up(server, **settings)
    notes.hold("a", "b")
    if right:
        notes.hold_right_answers(right)
    assert (message in notes.enrich().problem, server.asked) == (True, [])


def test_adding_a_key_pays_for_no_answer_again(notes, server):
    notes.hold("a", "b")
    notes.enrich()
    notes.set_up(server, key="id")
    assert (notes.enrich().calls, notes.rows("select answer from enriched.label order by id")) == (0, [("A",), ("B",)])


def test_the_table_keeps_the_old_version_until_the_new_one_is_complete(notes, server):
    notes.hold(*MANY)
    notes.enrich()
    old, version = notes.answers, notes.status.version
    notes.set_up(server, complete={"prompt": "v2 {note}", "answer_column": "label"}, max_calls=14)
    assert ("6 rows remain" in notes.enrich().problem, notes.answers) == (True, old)
    assert notes.status.version == version != notes.status.next_version
    notes.set_up(server, complete={"prompt": "v2 {note}", "answer_column": "label"})
    assert notes.enrich().calls == 6
    assert notes.rows("select count(*) from enriched.label where label like 'V2 %'") == [(10,)]
    assert (notes.status.version != version, notes.status.next_version) == (True, None)


def test_a_version_that_scores_too_low_is_not_published_and_only_its_labelled_rows_are_paid_for(notes, server):
    def set_up(prompt):
        extract = {"prompt": prompt, "fields": {"odd": {"type": "boolean"}, "word": {}}}
        notes.set_up(server, key="id", extract=extract, labels="raw_desk.right", min_accuracy=0.75)

    server.script = lambda text, _: json.dumps({"odd": "good" in text and int(text[-1]) % 2 == 1, "word": "Note"})
    set_up("bad {note}")
    notes.hold(*MANY)
    notes.hold_right_answers("id,odd,word\n0,false,note\n1,true,note\n2,false,\n3,true,other\n4,false,note\n")
    outcome = notes.enrich()
    assert (outcome.calls, notes.answers) == (5, [])
    assert "odd 60.0% (3 of 5)" in outcome.assessment.reason and "word" not in outcome.assessment.reason

    set_up("good {note}")
    assert (notes.enrich().calls, notes.status.accuracy, len(notes.answers)) == (10, {"odd": 1, "word": 0.75}, 10)
    good = notes.answers
    set_up("bad {note}")
    assert (notes.enrich().calls, notes.answers, "min_accuracy" in notes.status.problem) == (0, good, True)


def test_a_sample_compares_and_forecasts_and_changes_no_table(notes, server):
    notes.hold(*MANY)
    notes.enrich()
    old = notes.answers
    server.script = lambda text, _: "other" if text[-1] in "01234" else text.upper().removeprefix("V2 ")
    price = {"price": {"input": 1000, "output": 5000}}
    notes.set_up(server, price, complete={"prompt": "v2 {note}"}, max_calls=14)
    found = sample(notes.settings, "label", 4)
    assert (len(found.rows), found.spent.calls, notes.answers) == (4, 4, old)
    for row in found.rows:
        assert (row.published, row.has_changed) == ({"answer": row.input.upper()}, row.input[-1] in "01234")
    rest = found.rest
    assert (rest.calls, rest.input_tokens, rest.output_tokens, round(rest.cost, 6), rest.days) == (6, 30, 12, 0.09, 2)
    again = sample(notes.settings, "label", 4)
    assert (again.rows, again.spent.calls, again.rest) == (found.rows, 0, rest)
