"""The films pipeline on Cortex. The emulator has no model, so SQL stands in, with the documented replies."""

import csv
import io
import re

import pytest
import yaml

from rowcall.demo.films import HEADER
from rowcall.enrich.providers import check_llm
from rowcall.enrich.run import run_enrichment
from tests.support.examples import example

pytestmark = pytest.mark.snowflake

ODD = 'It\'s "odd": {x} \\n ? %s $1'
FILMS = {
    "One": ("Anna Weber", ODD),
    "Two": ("Anna Weber", "Fails."),
    "Three": ("Jo Smith", "Unasked."),
    "Four": ("Nil", "-"),
}
# Each pattern is the whole call, so that one with other arguments fails.
COMPLETE = (
    r"ai_complete\(model => 'llama3\.3-70b', prompt => (.+?),"
    r" model_parameters => \{'temperature': 0, 'max_tokens': \d+\}"
    r"(, response_format => \{'type': 'json', 'schema': \{.+?\}\})?, show_details => true\)"
)
USAGE = (
    '"created": 1, "model": "llama3.3-70b", "usage": {"completion_tokens": 2, "prompt_tokens": 9, "total_tokens": 11}'
)
CHOICE = (
    """case when input not like '%Nil%' then '{"structured_output": [{"type": "json", "raw_message": {"answer": "'"""
    f""" || iff(input like '%Weber%', 'German', 'English') || '"}}}}], {USAGE}}}' end"""
)
TEXT = f"""'{{"choices": [{{"messages": " Fine."}}], {USAGE}}}'"""


@pytest.mark.slow
def test_films_are_labelled_and_translated_by_a_statement_for_each_batch(tmp_path, snowflake):
    films = example(tmp_path, "films")
    llm = {"provider": "cortex", "model": "llama3.3-70b"}
    films.configure(targets={"prod": {"warehouse": snowflake.settings, "llm": llm}})
    enrichments = yaml.safe_load((films.root / "rowcall.yml").read_text())["enrichments"]
    films.configure(enrichments={name: each | {"max_unanswered": 0.5} for name, each in enrichments.items()})
    snowflake.rewrite(COMPLETE.replace(r"\}\})?", r"\}\})"), CHOICE)
    snowflake.rewrite(COMPLETE, TEXT)
    snowflake.rewrite(r"ai_translate\(input, 'en', 'es'\)", "nullif('ES ' || input, 'ES Fails.')")
    text = io.StringIO()
    writer = csv.DictWriter(text, HEADER)
    writer.writeheader()
    writer.writerows({"Series_Title": title, "Director": d, "Overview": o} for title, (d, o) in FILMS.items())
    films.write("landing/films/imdb_top_1000.csv", text.getvalue())
    assert not films.load("films").failures and not films.build().failures
    assert check_llm(films.settings) == []

    snowflake.fail("ai_complete", 2140, "SQL compilation error: Unknown function AI_COMPLETE")
    refused = run_enrichment(films.settings, "name_origin")
    assert ("CORTEX_USER" in refused.problem, refused.calls) == (True, 0)
    assert "CORTEX_USER" in check_llm(films.settings)[0]
    snowflake.mend()

    snowflake.statements()
    labels = run_enrichment(films.settings, "name_origin")
    assert (labels.calls, labels.tokens, labels.tally.answered, labels.newly_failed) == (3, 22, 2, 1)
    assert not films.build().failures
    assert run_enrichment(films.settings, "overview").calls == 2
    assert len([sent for sent in snowflake.statements() if re.search(r"\bai_\w+\(", sent["sql"])]) == 2
    assert not films.build().failures
    assert films.rows("select title, name_origin, overview_es from films.german_directed_films order by 1") == [
        ("One", "German", f"ES {ODD}"),
        ("Two", "German", None),
    ]
    assert run_enrichment(films.settings, "name_origin").calls == 1  # Only the row that failed.

    films.configure(enrichments={"review": {"input": "raw_films.films", "complete": {"prompt": "Is {director} good?"}}})
    assert run_enrichment(films.settings, "review").tokens == 33
    assert films.rows("select distinct answer from enriched.review") == [("Fine.",)]
