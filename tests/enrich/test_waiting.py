"""A model waits for its answers. Readers never get a row that was not asked about, or two versions at once."""

import os
import random
import signal
from datetime import timedelta

import pytest

from rowcall.enrich.run import run_enrichment
from rowcall.ledger.state import utc_now
from rowcall.operations.history import read_history
from rowcall.operations.status import read_alerts, read_status
from rowcall.sandbox.run import run_sandbox
from tests.support import forks
from tests.support.llm import Response
from tests.support.project import seeds

SOURCES = """
sources:
  - {name: desk, schema: raw_desk, tables: [{name: notes}]}
  - {name: enriched, tables: [{name: label}]}
"""
NOT_NULL = "models: [{name: labelled, columns: [{name: answer, data_tests: [not_null]}]}]"
STAGING = "select id::int as id, note, _fivetran_synced from {{ source('desk', 'notes') }} where not _fivetran_deleted"
MART = (
    "select id, note, answer, _version"
    " from {{ ref('stg_notes') }} left join {{ source('enriched', 'label') }} using (id)"
)


@pytest.fixture
def desk(notes, server):
    notes.write("dbt/models/sources.yml", SOURCES)
    notes.write("dbt/models/staging/stg_notes.sql", STAGING)
    notes.write("dbt/models/marts/desk/labelled.sql", MART)
    notes.write("dbt/models/marts/desk/plain.sql", "select id from {{ ref('stg_notes') }}")
    notes.edit = lambda llm=None, **more: notes.set_up(server, llm, input="stg_notes", key="id", **more)
    notes.edit()
    return notes


def status(desk):
    with desk.warehouse.read() as db:
        return read_status(db, desk.settings), read_alerts(db, desk.settings)


def built(desk):
    report = desk.build()
    return report.pipelines[0].status, report.failures


def answers(desk):
    return [answer for (answer,) in desk.rows("select answer from desk.labelled order by id")]


def test_waiting_is_no_failure_until_it_lasts_and_a_new_version_comes_all_at_once(desk, server, monkeypatch):
    desk.write("dbt/models/marts/desk/tests.yml", NOT_NULL)
    desk.hold("a", "b")
    assert built(desk) == ("waiting", [])
    assert desk.rows("select table_name from duckdb_tables() where schema_name = 'desk'") == [("plain",)]
    found, alerts = status(desk)
    assert (found.attention, alerts, found.enrichments[0].waiting_models) == ([], [], ["labelled"])
    assert [model.state for model in found.models if model.name == "labelled"] == ["waiting"]
    assert desk.enrich().changed
    assert (built(desk), answers(desk)) == (("published", []), ["A", "B"])

    desk.hold("b", "a", "a")  # The cache has these, so one build is enough.
    assert (built(desk), answers(desk), len(server.asked)) == (("published", []), ["B", "A", "A"], 2)

    desk.edit(complete={"prompt": "v2 {note}"}, max_calls=3)
    assert "was edited" in run_sandbox(desk.settings, "mine").warnings[0].message
    desk.hold("b", "a", "a", "a")
    assert built(desk) == ("waiting", [])
    assert "1 row remains" in desk.enrich().problem
    assert (built(desk), answers(desk)) == (("waiting", []), ["B", "A", "A"])
    assert desk.value("select count(*) from desk.plain") == 3
    monkeypatch.setattr("rowcall.enrich.status.utc_now", lambda: utc_now() + timedelta(hours=2))
    assert ["missing in labelled" in alert.message for alert in status(desk)[1]] == [True]

    desk.edit(complete={"prompt": "v2 {note}"})
    desk.enrich()
    assert (built(desk), answers(desk)) == (("published", []), ["V2 B", "V2 A", "V2 A", "V2 A"])
    version = desk.value("select max(_version) from desk.labelled")
    with desk.warehouse.read() as db:
        assert f"new answers: version {version} of label, by tiny" in read_history(db)[0].causes
    assert status(desk)[1] == []


@pytest.mark.extended
def test_failed_inputs_hold_back_only_above_their_share_and_a_seed_corrects_them(desk, server):
    server.script = lambda text, _: Response(400) if text == "poison" else text.upper()
    desk.hold("a", "b", "c", "poison")
    desk.build()
    desk.enrich()
    state, failures = built(desk)
    assert (state, "1 of its 4 inputs failed" in failures[0]) == ("held back", True)
    desk.edit(max_unanswered=0.25)
    assert (built(desk), answers(desk)) == (("published", []), ["A", "B", "C", None])
    desk.write("dbt/seeds/corrections.csv", "id,answer\n3,mine\n")
    desk.edit(overrides="corrections")
    assert (built(desk), answers(desk)) == (("published", []), ["A", "B", "C", "mine"])

    desk.edit({"provider": ""}, overrides="corrections")  # With no model, the answers that there are stay in use.
    desk.hold("c", "b", "a", "poison")
    assert (built(desk), answers(desk)) == (("published", []), ["C", "B", "A", "mine"])
    desk.hold("c", "b", "new", "poison")
    assert (built(desk), answers(desk)[2]) == (("waiting", []), "A")
    assert ["no language model" in note for note in status(desk)[0].notes] == [True]


@pytest.mark.extended
def test_rows_that_keep_overtaking_the_answers_do_not_keep_a_mart_waiting(desk, server):
    desk.write("dbt/models/staging/stg_notes.sql", STAGING + " and now() is not null")  # It is always due, too.
    states = []
    for count in range(1, 4):
        desk.hold(*"abc"[:count])
        states.append(built(desk)[0])
        desk.enrich()
    assert (states, answers(desk), sorted(server.asked)) == (["waiting", "waiting", "published"], [*"ABC"], [*"abc"])


@pytest.mark.extended
@pytest.mark.parametrize("seed", seeds(4))
def test_through_new_rows_edits_caps_failures_and_kills_readers_have_whole_answers_of_one_version(desk, server, seed):
    chance, texts, replied = random.Random(seed), ["n0", "n1", "n2"], set()
    version, fate = 0, {"kill at": None, "refuses": False, "is down": False}

    def script(text, _):
        if len(server.requests) == fate["kill at"]:
            os.kill(int((desk.root / "pid").read_text()), signal.SIGKILL)
        if fate["is down"]:
            return Response(503)
        replied.add(text)
        return Response(400) if fate["refuses"] and chance.random() < 0.3 else f"to {text}"

    def configure(room):
        spent = desk.value("select coalesce(sum(calls), 0) from rowcall.calls")
        prompt = {"prompt": f"v{version} {{note}}"}
        desk.edit({"batch_size": 2}, complete=prompt, max_calls=int(spent) + room, max_unanswered=0.3)

    def check():
        desk.build()
        if desk.rows("select 1 from duckdb_tables() where schema_name = 'desk' and table_name = 'labelled'"):
            rows = desk.rows("select note, answer, _version from desk.labelled")
            [prompt] = {answer.split()[1] for _, answer, _ in rows if answer}
            assert len({version for _, _, version in rows}) == 1
            assert all(
                f"{prompt} {note}" in replied and answer in (None, f"to {prompt} {note}") for note, answer, _ in rows
            )
            assert len({note for note, answer, _ in rows if not answer}) <= 0.3 * len({row[0] for row in rows})
            assert desk.value("select count(*) from desk.plain") == len(rows)

    server.script = script
    desk.hold(*texts)
    events = ["rows", "edit", "cap", "refusals", "kill", "outage"]
    for event in [*chance.sample(events, len(events)), *chance.choices(events, k=2)]:
        version += event == "edit" or chance.random() < 0.3
        texts += [f"n{len(texts) + n}" for n in range(chance.randint(2, 3))]
        texts[chance.randrange(len(texts))] = f"n{chance.randrange(len(texts))}"
        desk.hold(*texts)
        configure(1 if event == "cap" else 1000)
        check()
        fate |= {"refuses": event == "refusals", "is down": event == "outage"}
        if event == "kill":
            fate["kill at"] = len(server.requests) + 2
            assert forks.python("-c", KILLED, cwd=desk.root).returncode != 0
        else:
            desk.enrich()
        check()
    fate |= {"refuses": False, "is down": False}
    configure(1000)
    run_enrichment(desk.settings, "label", retry_failed=True)
    assert (built(desk), answers(desk)) == (("published", []), [f"to v{version} {text}" for text in texts])


KILLED = """
import os, pathlib
from rowcall.config.read import read_project
from rowcall.enrich.run import run_enrichment
pathlib.Path("pid").write_text(str(os.getpid()))
run_enrichment(read_project(), "label")
"""
