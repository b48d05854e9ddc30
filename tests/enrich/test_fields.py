"""`extract` and `embed`: typed columns, of which every value is checked."""

import json
from datetime import date, datetime
from decimal import Decimal

import pytest

from rowcall.enrich.fields import Field, NoAnswer
from tests.support.llm import completion

FIELDS = {
    "queue": {"choices": {"Billing": "about invoices", "IT": None}},
    "refund": {"type": "boolean", "description": "Money back is asked for"},
    "amount": {"type": "decimal(6,2)", "nullable": True},
    "items": {"type": "integer"},
    "due": {"type": "date"},
    "seen": {"type": "timestamp"},
    "gist": None,
}
GOOD = {
    "queue": "billing",
    "refund": True,
    "amount": 12.5,
    "items": 3,
    "due": "2024-02-29",
    "seen": "2024-01-01T10:00:00+02:00",
    "gist": 'It\'s "so"',
}
ROW = ("Billing", True, Decimal("12.50"), 3, date(2024, 2, 29), datetime(2024, 1, 1, 8), 'It\'s "so"')


def test_one_call_gives_typed_columns_and_a_reply_that_is_not_of_those_types_is_a_failed_row(notes, server):
    replies = {
        "plain": json.dumps(GOOD),
        "fenced": f"```json\n{json.dumps(GOOD | {'amount': None, 'more': 1})}\n```",
        "refusal": "I cannot help with that.",
        "refused": completion(None),
        "lacking": json.dumps({"queue": "IT"}),
        "null": json.dumps(GOOD | {"items": None}),
        "rounded": json.dumps(GOOD | {"amount": 1.005}),
    }
    extract = {"prompt": "{note}", "fields": FIELDS}
    notes.set_up(server, key="id", extract=extract, system="Be brief.", temperature=0.5, max_unanswered=1)
    notes.hold(*replies, "")
    server.script = lambda text, _: replies[text]
    outcome = notes.enrich()
    assert (outcome.calls, outcome.newly_failed) == (7, 5)
    rows = notes.rows("select * exclude (_version, _input_key) from enriched.label order by id")
    assert [row[1:] for row in rows[:2]] == [(*ROW, "tiny"), (*ROW[:2], None, *ROW[3:], "tiny")]
    assert [row[1:] for row in rows[2:]] == [(None,) * 8] * 6
    assert notes.rows("select distinct _version from enriched.label") == [(notes.status.version,)]

    request = server.requests[0]
    system, schema = request["messages"][0]["content"], request["response_format"]["json_schema"]["schema"]
    assert system.startswith("Be brief.") and "Billing (about invoices), IT" in system
    assert (request["temperature"], schema["required"]) == (0.5, list(FIELDS))
    assert schema["properties"]["refund"] == {"type": "boolean", "description": "Money back is asked for"}


@pytest.mark.parametrize(
    ("kind", "right", "wrong"),
    [
        ("integer", {7: "7", "12": "12", Decimal("3.0"): "3"}, [True, Decimal("3.5"), 2**63, "1_0", "", [1], "١"]),
        ("decimal(4,1)", {Decimal("999.9"): "999.9", -1: "-1.0"}, [1000, Decimal("0.25"), "NaN", "1e999"]),
        ("float", {Decimal("0.1"): "0.1", 2: "2.0"}, [float("nan"), "inf", "1e999", False]),
        ("boolean", {False: "false", "True": "true"}, [1, "maybe", None]),
        ("date", {"2024-01-31": "2024-01-31"}, ["2023-02-29", "01/02/2024", "2024-01-31T10:00"]),
        ("text", {" a ": "a", 7: "7"}, [" ", {"a": 1}, "\ud800"]),
    ],
)
def test_a_value_counts_only_if_its_type_holds_it_exactly(kind, right, wrong):
    assert {value: Field("x", kind).checked(value) for value in right} == right
    for value in wrong:
        with pytest.raises(NoAnswer):
            Field("x", kind).checked(value)


def test_the_warehouse_searches_an_embedding_and_a_changed_text_gets_its_new_vector(notes, server):
    vectors = {"cat": [1, 0, 0], "kitten": [0.9, 0.1, 0], "tax": [0, 0, 1], "zero": [0, 0, 0], "words": ["a"]}
    server.script = lambda text, _: vectors[text]
    notes.set_up(server, key="id", embed={"column": "note"}, llm={"model": "small"}, max_unanswered=1)
    notes.hold(*vectors)
    assert notes.enrich().newly_failed == 2
    assert {request["model"] for request in server.requests} == {"small"}
    nearest = (
        "select id::int from enriched.label order by array_cosine_distance(embedding, [0, 0, 1]::float[3]), id limit 1"
    )
    assert notes.value(nearest) == 2
    notes.hold("tax", "kitten", "cat")
    assert (notes.enrich().calls, notes.value(nearest)) == (0, 0)

    server.script = lambda *_: [1, 2]
    notes.set_up(server, key="id", embed={"column": "note"})
    notes.enrich()
    assert notes.rows("select distinct embedding, _model from enriched.label") == [((1, 2), "tiny")]
