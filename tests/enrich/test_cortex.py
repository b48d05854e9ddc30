"""Cortex. The emulator has no model, so SQL and scripted errors stand in."""

from unittest.mock import patch

import pytest

from rowcall.core.errors import unredacted
from rowcall.enrich.providers import check_llm
from rowcall.enrich.report import EnrichReport
from rowcall.enrich.sample import sample
from rowcall.enrich.task import Task

pytestmark = pytest.mark.snowflake

CALL = r"ai_complete\(model => .+? show_details => true\)"
REAL_CALL = r"ai_complete(?!.*where false)"


@pytest.fixture
def cortex(notes, snowflake):
    llm = {"provider": "cortex", "model": "old-model"}
    notes.configure(targets={"prod": {"warehouse": snowflake.settings, "llm": llm}})
    return notes


@pytest.mark.extended
def test_a_statement_that_fails_blames_no_row_and_check_finds_it(cortex, snowflake):
    snowflake.rewrite(CALL, """'{"choices": [{"messages": "Fine."}]}'""")
    cortex.hold("a", "b")
    for message, calls in (("The model old-model is deprecated", 0), ("Request failed for 'private'", 2)):
        snowflake.fail(REAL_CALL, 100351, message)
        outcome = cortex.enrich()
        assert (outcome.newly_failed, outcome.calls, outcome.tally.waiting) == (0, calls, 2)
        [failure] = EnrichReport((outcome,)).failures
        assert "private" not in failure and message in unredacted(failure)
    assert message in check_llm(cortex.settings)[0]
    snowflake.mend()
    assert cortex.enrich().tally.answered == 2
    assert snowflake.unparsable() == {}


def test_check_makes_one_short_call_and_finds_a_model_that_answers_nothing(cortex, snowflake):
    snowflake.rewrite(CALL, "null")
    enrichment = {"input": "raw_desk.notes", "complete": {"prompt": "{note}"}}
    cortex.configure(enrichments={"one": enrichment, "two": enrichment})
    assert "no answer to a trial call" in check_llm(cortex.settings)[0]
    [call] = [s["sql"] for s in snowflake.statements() if "ai_complete" in s["sql"] and "where false" not in s["sql"]]
    assert "'max_tokens': 16" in call


EXTRACTED = (
    """'{"structured_output": [{"raw_message": {"size": ' || length(input) || ', "polite": true}}], "usage": {}}'"""
)


def test_no_text_leaves_the_warehouse_and_bookkeeping_takes_under_five_statements_for_100_answers(cortex, snowflake):
    snowflake.rewrite(CALL, f"case when input <> 'private 7' then {EXTRACTED} end")
    extract = {"prompt": "{note}", "fields": {"size": {"type": "integer"}, "polite": {"type": "boolean"}}}
    cortex.configure(
        enrichments={"label": {"input": "raw_desk.notes", "key": "id", "extract": extract, "max_calls": 5000}}
    )
    cortex.hold(*(f"private {number}" for number in range(3000)))
    snowflake.statements()
    with patch.object(Task, "answer_in", autospec=True, side_effect=Task.answer_in) as answer_in:
        outcome = cortex.enrich()
    assert (outcome.calls, outcome.newly_failed, outcome.assessment.standing) == (3000, 1, "ready")
    assert len(snowflake.statements()) <= 5 * 30
    assert {call.args[2] for call in answer_in.call_args_list} == {""}
    assert cortex.rows("select size, polite, count(*) from enriched.label group by 1, 2 order by 1") == [
        *((9, True, 9), (10, True, 90), (11, True, 900), (12, True, 2000)),
        (None, None, 1),
    ]
    assert cortex.rows("select input from rowcall.answers where answer is null") == [("private 7",)]


def test_an_embedding_is_a_vector_and_overrides_win(cortex, snowflake):
    snowflake.rewrite(
        r"to_json\(cast\(ai_embed\('snowflake-arctic-embed-l-v2\.0', input\) as array\)\)",
        "'[1, ' || length(input) || ']'",
    )
    snowflake.rewrite(CALL, """'{"choices": [{"messages": "Fine."}]}'""")
    snowflake.rewrite(r"as array\) as vector\(float, [12]\)\)", "as variant) as variant)")  # The emulator has none.
    right = {
        "key": "id",
        "overrides": "raw_desk.right",
        "labels": "raw_desk.right",
        "complete": {"prompt": "It's \\ {note}?"},
    }
    cortex.hold("a", "bb")
    cortex.hold_right_answers("id,answer\n1,mine\n")
    cortex.configure(enrichments={"label": {"input": "raw_desk.notes", "embed": {"column": "note"}}})
    assert (unredacted(cortex.enrich().problem or ""), check_llm(cortex.settings)) == ("", [])
    assert cortex.rows("select note, embedding[1]::int from enriched.label order by 1") == [("a", 1), ("bb", 2)]
    cortex.configure(enrichments={"label": {"input": "raw_desk.notes", **right}})
    assert [row.published for row in sample(cortex.settings, "label", 1).rows] == [{}]
    assert [str(score) for score in cortex.enrich().assessment.scores] == ["answer 0.0% (0 of 1)"]
    assert cortex.rows("select answer from enriched.label order by id") == [("Fine.",), ("mine",)]
