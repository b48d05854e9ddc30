"""When an input may be read."""

import pytest

SOURCES = """
sources:
  - {name: desk, schema: raw_desk, tables: [{name: notes}]}
  - {name: enriched, tables: [{name: label}]}
models:
  - {name: stg_notes, columns: [{name: note, data_tests: [unique]}]}
"""


def test_a_model_is_read_only_once_its_present_rows_have_passed_their_tests(notes, server):
    notes.set_up(server, input="stg_notes")
    notes.write("dbt/models/sources.yml", SOURCES)
    notes.write("dbt/models/staging/stg_notes.sql", "select * from {{ source('desk', 'notes') }}")
    notes.write("dbt/models/marts/desk/labels.sql", "select * from {{ source('enriched', 'label') }}")
    notes.hold("a")
    assert notes.enrich().waits_for == "stg_notes has not been built yet"
    assert not notes.build().failures
    assert notes.enrich().calls == 1
    assert not notes.build().failures

    notes.hold("a", "b", "b")
    assert notes.enrich().waits_for == "stg_notes is due to be built and tested"
    notes.build()
    assert notes.enrich().waits_for == "stg_notes has not passed its checks"
    assert (server.asked, notes.rows("select * from desk.labels")) == (["a"], [("a", "A")])

    notes.set_up(server, input="labels")
    assert "depends on its own answers" in notes.enrich().problem
    notes.set_up(server, input="stg_nots")
    assert "no model stg_nots" in notes.enrich().problem


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"complete": {"prompt": "{nope}"}}, "has no column nope"), ({"input": "raw_dusk.notes"}, "no source loads")],
)
def test_a_wrong_input_is_named(notes, server, settings, message):
    notes.set_up(server, **settings)
    notes.hold("a")
    assert message in notes.enrich().problem
    assert message in notes.status.problem


def test_a_strangers_table_is_left_alone(notes):
    notes.hold("a")
    notes.rows("create schema enriched; create table enriched.label as select 1 as theirs")
    assert "did not create it" in notes.enrich().problem
    assert notes.answers == [(1,)]
