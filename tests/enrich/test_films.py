"""The films pipeline through the commands, with a real Prefect server and a scripted model."""

import json
import os

import pytest

from rowcall.demo.films import write_sample
from tests.support.examples import example
from tests.support.project import eventually

pytestmark = pytest.mark.extended
GERMAN = ("Zimmermann", "Pfeiffer")


def script(text, request):
    if "response_format" in request:
        return json.dumps({"answer": "German" if any(name in text for name in GERMAN) else "Other"})
    return f"ES {text}"


def test_films_are_built_without_a_model_and_one_run_with_it_comes_to_rest(tmp_path, server, prefect):
    films = example(tmp_path, "films")
    write_sample(tmp_path / "landing/films", films=60)
    films.load("films")
    assert not films.build().failures
    assert films.rows("select count(*), count(release_year), count(votes) from films.dim_films") == [(60, 59, 60)]
    assert films.rows("select 1 from duckdb_tables() where table_name = 'german_directed_films'") == []
    assert "missing in german_directed_films" in films.cli("status").stdout
    assert "LLM_PROVIDER=local" in films.cli("enrich").stdout

    server.script = script
    os.environ.update(LLM_PROVIDER="openai", LLM_MODEL="tiny", LLM_BASE_URL=server.url)
    directors = films.value("select count(distinct director) from films.dim_films")
    plan = films.cli("enrich", "--dry-run").stdout
    assert f"name_origin: {directors} calls to make" in plan and "Which language does the name" in plan
    assert server.asked == []

    films.cli("run")
    german = "from films.dim_films where director in ('Heike Zimmermann', 'Ulrike Pfeiffer')"
    expected = films.rows(f"select film_id, 'German', 'ES ' || overview {german} order by 1")
    assert (
        films.rows("select film_id, name_origin, overview_es from films.german_directed_films order by 1") == expected
    )
    assert sorted(server.asked[directors:]) == sorted({row[2].removeprefix("ES ") for row in expected}) != []

    capped = films.settings.enrichments["name_origin"].model_dump(mode="json", exclude_defaults=True) | {"max_calls": 0}
    films.configure(enrichments={"name_origin": capped})
    os.environ["LLM_MODEL"] = "other"
    assert f"{directors} rows remain" in films.cli("enrich", "name_origin", exits=1).stdout

    def announced():
        query = {"filter": {"event": {"name": ["rowcall.enriched"]}}}
        return sorted(
            event["payload"]["enrichments"] for event in prefect.post("/events/filter", json=query).json()["events"]
        )

    assert eventually(lambda: len(announced()) >= 2 and announced()) == [["name_origin"], ["overview"]]
    told = prefect.post("/logs/filter").text + prefect.post("/artifacts/filter").text
    assert "name_origin" in told and "Zimmermann" not in told
