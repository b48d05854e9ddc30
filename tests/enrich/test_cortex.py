"""Cortex when it cannot answer. The emulator has no model, so SQL and scripted errors stand in."""

import pytest

from rowcall.core.errors import unredacted
from rowcall.enrich.providers import check_llm
from rowcall.enrich.report import EnrichReport

pytestmark = pytest.mark.snowflake

CALL = r"ai_complete\(model => .+? show_details => true\)"
REAL_CALL = r"ai_complete(?!.*where false)"


@pytest.fixture
def cortex(notes, snowflake):
    llm = {"provider": "cortex", "model": "old-model"}
    notes.configure(targets={"prod": {"warehouse": snowflake.settings, "llm": llm}})
    return notes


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


def test_check_makes_one_short_call_and_finds_a_model_that_answers_nothing(cortex, snowflake):
    snowflake.rewrite(CALL, "null")
    enrichment = {"input": "raw_desk.notes", "complete": {"prompt": "{note}"}}
    cortex.configure(enrichments={"one": enrichment, "two": enrichment})
    assert "no answer to a trial call" in check_llm(cortex.settings)[0]
    [call] = [s["sql"] for s in snowflake.statements() if "ai_complete" in s["sql"] and "where false" not in s["sql"]]
    assert "'max_tokens': 16" in call
