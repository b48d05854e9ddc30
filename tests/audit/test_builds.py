"""The audit as part of a build: what it holds back, and what it remembers."""

import json

import pytest

from tests.support.faults import PLANTED, plant
from tests.support.project import eventually


def states(report):
    return {pipeline.name: pipeline.status for pipeline in report.pipelines}


def test_the_planted_faults_are_found_and_only_errors_hold_back(desk):
    assert [(f.check, f.subject, f.severity) for f in desk.report.findings] == PLANTED
    assert states(desk.report) == {"desk": "held back", "terms": "held back", "sound": "published"}
    assert desk.rows("select distinct table_schema from information_schema.tables where table_name = 'fct_cases'") == [
        ("marts",)
    ]


def test_the_command_gives_findings_with_their_samples_and_exits_1(desk):
    findings = desk.cli_json("audit", exits=1)
    assert [(f["check"], f["subject"], f["severity"]) for f in findings] == PLANTED
    assert all(list(finding) == ["check", "subject", "severity", "message"] for finding in findings)
    assert "drops 1 of 4 rows" in findings[0]["message"] and "'lost-client'" in findings[0]["message"]
    done = desk.cli("audit", exits=1)
    assert "2 errors, 6 warnings" in done.stdout and done.stderr == ""


def test_a_check_that_crashes_holds_back_until_a_build_finishes_it(project, monkeypatch):
    project.write(
        "dbt/models/marts/m/pairs.sql", "select n from (select 1 as n) as a join (select 1 as n) as b using (n)"
    )
    with monkeypatch.context() as patch:
        patch.setattr("rowcall.audit.model.steps_of", lambda *_: {}["gone"])
        assert [(p.status, p.reason) for p in project.build().pipelines] == [("held back", "check_crashed in pairs")]
    report = project.build()
    assert (report.built, report.findings, states(report)) == ((), (), {"m": "published"})


def test_a_project_that_was_never_built_does_not_pass(project):
    assert "Nothing has been built" in project.cli("audit", exits=1).stderr


@pytest.mark.extended
def test_findings_reach_the_flow_run_without_row_values(project, prefect):
    assert "'lost-client'" in plant(project).cli("build", exits=1).stdout

    def told():
        texts = [prefect.post(f"/{kind}/filter", json={"sort": sort}).text for kind, sort in kinds]
        return "join_drops_rows in int_client_cases" in texts[-1] and texts

    kinds = (("artifacts", "CREATED_DESC"), ("flow_runs", "START_TIME_DESC"), ("logs", "TIMESTAMP_DESC"))
    artifacts, *others = eventually(told)
    assert "cast_loses_values" in artifacts
    events = json.dumps(prefect.post("/events/filter", json={}).json())
    assert not any(value in text for value in ("lost-client", "soon") for text in (artifacts, events, *others))


def test_an_incremental_model_stays_held_back_until_its_lost_rows_are_in_it(project):
    tables = {name: {"files": f"{name}*.csv"} for name in ("sales", "shops")}
    project.configure(sources={"till": {"url": "landing", "tables": tables}})
    project.write(
        "dbt/models/s.yml", "sources: [{name: till, schema: raw_till, tables: [{name: sales}, {name: shops}]}]"
    )
    model = """{{ config(materialized='incremental') }}
        select id, city from {{ source('till', 'sales') }} join {{ source('till', 'shops') }} using (shop)
        {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"""

    def arrive(**files):
        for name, content in files.items():
            project.write(f"landing/{name}.csv", content)
        project.load("till")
        return project.build()

    project.write("dbt/models/marts/till/fct_sales.sql", model)
    assert not arrive(sales="id,shop\n1,a\n", shops="shop,city\na,Oslo\n").failures

    project.write("dbt/models/marts/till/fct_sales.sql", f"{model} -- Edited, so that its whole SQL is not at hand.")
    assert "`rowcall build` audits them again" in project.cli("audit").stderr
    [finding] = arrive(sales2="id,shop\n2,b\n3,a\n").findings
    assert (finding.check, finding.samples) == ("join_drops_rows", "Sample keys: 'b'.")

    again = project.build()
    assert (again.findings, again.new_findings, states(again)) == ((finding,), (), {"till": "held back"})

    assert project.rows("select id from marts.fct_sales") == [("1",)]  # It has not passed the lost row by.
    assert not arrive(shops2="shop,city\nb,Rome\n").failures
    assert project.rows("select id from till.fct_sales order by id") == [("1",), ("2",), ("3",)]


def test_a_relationships_test_makes_a_join_a_lookup(project):
    project.write("dbt/seeds/calls.csv", "call_id,caller\n1,a\n2,b\n3,b\n")
    project.write("dbt/seeds/people.csv", "login,name\na,A\n")
    join = "select * from {{ ref('calls') }} join {{ ref('people') }} on login = caller"
    project.write("dbt/models/marts/m/named_calls.sql", join)
    assert [(f.check, f.severity) for f in project.build().findings] == [("join_drops_rows", "warning")]
    test = "{relationships: {arguments: {to: ref('people'), field: login}, config: {severity: warn}}}"
    project.write("dbt/seeds/s.yml", f"seeds: [{{name: calls, columns: [{{name: caller, data_tests: [{test}]}}]}}]")
    assert [(f.check, f.severity) for f in project.build().findings] == [("join_drops_rows", "error")]
